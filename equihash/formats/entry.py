"""What a source is cut into."""

from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from .record import Content


class UnknownBytesError(InputError):
    """The bytes were read, but are no header."""


@dataclass(frozen=True)
class Remark:
    """Accounts for input that is no record and no error, and that the user should know of."""

    text: str


class Entry(NamedTuple):
    position: int  # a line of text, or an offset into a binary file
    content: Content | Remark
