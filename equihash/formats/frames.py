"""A node's `blk*.dat`: before each block stand 4 magic bytes and its length."""

import re
from collections.abc import Iterator

from .._encoding.window import Window
from .._encoding.wire import MAX_BLOCK_SIZE
from ..errors import InputError
from . import blocks, signs
from .entry import Entry

_FRAME_SIZE = 8
_ZCASH_MAGICS = tuple(map(bytes.fromhex, ("24e92764", "fa1af9bf", "aae83f5f")))
_NOT_ZERO = re.compile(rb"[^\0]")
_PIECE_SIZE = 1 << 16


def is_framed(window: Window) -> bool:
    """Each fork has its own magic, so a frame is also known by the header in it."""
    window.has(_FRAME_SIZE + signs.START_SIZE)
    in_frame = signs.count(window.data[_FRAME_SIZE : _FRAME_SIZE + signs.START_SIZE])
    is_found = in_frame > max(1, signs.count(window.data)) or window.data.startswith(_ZCASH_MAGICS)
    return is_found and _length(window) <= MAX_BLOCK_SIZE


def entries(window: Window) -> Iterator[Entry]:
    """Like a node, this goes on at the next magic after a frame that is wrong."""
    magic = bytes(window.data[:4])
    while window.has(1):
        position = window.position
        try:
            yield from _frame(window, magic)
            window.skip(_NOT_ZERO)  # a node makes its files in advance, of zeros
        except InputError as error:
            size = window.skip(re.compile(re.escape(magic)) if window.has(_FRAME_SIZE) else None)
            yield Entry(position, InputError(f"{error}, so {size:,} bytes are passed over"))


def _frame(window: Window, magic: bytes) -> Iterator[Entry]:
    """Takes a frame that holds exactly one block. Of any other it takes at most the header."""
    if not (window.has(_FRAME_SIZE) and window.data.startswith(magic)):
        raise InputError("no block's frame starts here")
    length = _length(window)
    window.take(_FRAME_SIZE)
    is_whole = length <= MAX_BLOCK_SIZE and window.has(length)
    size = signs.announced_end(window.data)
    if not size or size > min(length, len(window.data)) or not signs.count(window.data):
        raise InputError("the frame holds no header" if is_whole else "the block is cut short")
    yield Entry(window.position, header := window.take(size))

    end = length - size
    starts = range(0, end, _PIECE_SIZE)
    body = Window((None, bytes(window.data[at : min(at + _PIECE_SIZE, end)])) for at in starts)
    if is_whole and _is_frames_end(window, end, magic):
        is_usual = blocks.starts_transactions(body, header)
        outcome = blocks.pass_transactions(body, header, 0) if end else None
        if not (isinstance(outcome, InputError) or body.has(1)):
            if outcome and not is_usual:
                yield Entry(window.position, outcome)
            window.take(end)
            return
    raise InputError(f"the block does not have the {length:,} bytes that its frame states")


def _is_frames_end(window: Window, end: int, magic: bytes) -> bool:
    """A block that was cut short reaches into the next frame, which may have zeros there."""
    window.has(end + len(magic))
    following = bytes(window.data[end : end + len(magic)])
    before = window.data[max(0, end - _FRAME_SIZE - signs.START_SIZE) : end]
    return magic.startswith(following) or (following[0] == 0 and magic not in before)


def _length(window: Window) -> int:
    return int.from_bytes(window.data[4:_FRAME_SIZE], "little")
