"""A node's `blk*.dat` or `bootstrap.dat`.

file  = (frame zero*)*
frame = 4 magic bytes, a length in 4 bytes, and one block of exactly that length
"""

import re
from collections.abc import Iterator

from ..errors import InputError
from ..wire import MAX_BLOCK_SIZE, blocks
from ..wire.header_start import (
    START_SIZE,
    announced_end,
    has_usual_size,
    has_usual_version,
    is_usual,
)
from ..wire.lookahead import Lookahead
from .record import BlockStart, Entry

_FRAME_SIZE = 8
_ZCASH_MAGICS = tuple(map(bytes.fromhex, ("24e92764", "fa1af9bf", "aae83f5f")))
_NOT_ZERO = re.compile(rb"[^\0]")


def starts(buffer: Lookahead) -> bool:
    """Each fork has its own magic, so a frame is also known by the header in it."""
    in_frame = blocks.start_at(buffer, _FRAME_SIZE)
    holds_header = is_usual(in_frame) and not is_usual(buffer.data)
    is_frame = holds_header or buffer.data.startswith(_ZCASH_MAGICS)
    return is_frame and _length(buffer) <= MAX_BLOCK_SIZE


def entries(buffer: Lookahead) -> Iterator[Entry]:
    """Like a node, this goes on at the next magic after a frame that is wrong."""
    magic = bytes(buffer.data[:4])
    while buffer.has(1):
        position = buffer.position
        try:
            yield from _frame(buffer, magic)
            buffer.skip(_NOT_ZERO)  # a node makes its files in advance, of zeros
        except InputError as error:
            size = buffer.skip(re.compile(re.escape(magic)) if buffer.has(_FRAME_SIZE) else None)
            yield position, InputError(f"{error}, so {size:,} bytes are passed over")


def _frame(buffer: Lookahead, magic: bytes) -> Iterator[Entry]:
    """Takes a frame that holds exactly one block. Otherwise it raises, after any header."""
    if not (buffer.has(_FRAME_SIZE) and buffer.data.startswith(magic)):
        raise InputError("no block's frame starts here")
    length = _length(buffer)
    buffer.take(_FRAME_SIZE)
    is_whole = length <= MAX_BLOCK_SIZE and buffer.has(length)
    size = announced_end(buffer.data)
    is_header = has_usual_size(buffer.data) or has_usual_version(buffer.data)
    if not (is_header and size and size <= min(length, len(buffer.data))):
        raise InputError("the frame holds no header" if is_whole else "the block is cut short")
    position, header, end = buffer.position, buffer.take(size), length - size
    yield position, BlockStart(header) if end else header

    is_framed = is_whole and _is_frames_end(buffer, end, magic)
    if not is_framed or blocks.fault_in_rest(bytes(buffer.data[:end]), header):
        raise InputError(f"the block does not have the {length:,} bytes that its frame states")
    buffer.take(end)


def _is_frames_end(buffer: Lookahead, end: int, magic: bytes) -> bool:
    """Whether a frame or padding comes next. Zeros within the next frame do not count."""
    buffer.has(end + len(magic))
    following = bytes(buffer.data[end : end + len(magic)])
    before = buffer.data[max(0, end - _FRAME_SIZE - START_SIZE) : end]
    return magic.startswith(following) or (following[0] == 0 and magic not in before)


def _length(buffer: Lookahead) -> int:
    return int.from_bytes(buffer.data[4:_FRAME_SIZE], "little")
