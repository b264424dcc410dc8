"""What a source is cut into."""

from typing import NamedTuple

from ..wire.blocks import Remark
from .record import Content


class Entry(NamedTuple):
    position: int  # a line of text, or an offset into a binary file
    content: Content | Remark
