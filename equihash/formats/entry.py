"""What a source is cut into, and the limits on it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import InputError

# A 4 MB block is 8 million hex digits, and its most verbose JSON a few times that.
MAX_CHARACTERS = 64 << 20  # of a line, or of one record over several
MAX_BLOCK_SIZE = MAX_CHARACTERS // 2
MAX_NESTING = 64  # the most verbose reply of a node nests 8 deep

Content = bytes | dict[str, Any] | InputError


class UnknownBytesError(InputError):
    """The bytes were read, but are no header."""


@dataclass(frozen=True)
class Remark:
    """Accounts for bytes that are no record and no error, and that the user should know of."""

    text: str


class Entry(NamedTuple):
    """A header's bytes, a JSON object, or what stands in their place."""

    position: int  # a line of text, or an offset into a binary file
    content: Content | Remark
