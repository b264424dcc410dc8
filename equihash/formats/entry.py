"""What a source is cut into, and the limits on it."""

from typing import Any, NamedTuple

from ..errors import InputError

# A 4 MB block is 8 million hex digits, and its most verbose JSON a few times that.
MAX_CHARACTERS = 64 << 20  # of a line, or of one record over several
MAX_NESTING = 64  # the most verbose reply of a node nests 8 deep


class Entry(NamedTuple):
    """A header's bytes, a JSON object, or what is wrong in its place."""

    position: int  # a line of text, or an offset into a binary file
    content: bytes | dict[str, Any] | InputError
