"""Binary files: a node's `blk*.dat`, or headers and blocks back to back."""

import re
from collections.abc import Iterator

from ..errors import InputError
from . import signs
from .entry import MAX_BLOCK_SIZE, Entry
from .splitter import NOT_ZERO, Splitter
from .window import Window

# Before each block of a node's file: 4 magic bytes, and its length.
_FRAME_SIZE = 8
_ZCASH_MAGICS = tuple(map(bytes.fromhex, ("24e92764", "fa1af9bf", "aae83f5f")))


def entries(window: Window) -> Iterator[Entry]:
    window.has(_FRAME_SIZE + signs.START_SIZE)
    # Each fork has its own magic, so a frame is known by the header in it.
    in_frame = signs.count(window.data[_FRAME_SIZE : _FRAME_SIZE + signs.START_SIZE])
    is_framed = in_frame > max(1, signs.count(window.data)) and _length(window) <= MAX_BLOCK_SIZE
    if is_framed or window.data.startswith(_ZCASH_MAGICS):
        return _framed(window, bytes(window.data[:4]))
    return Splitter(window).entries()


def _framed(window: Window, magic: bytes) -> Iterator[Entry]:
    """Like a node, this goes on at the next magic after a frame that is wrong."""
    next_magic = re.compile(re.escape(magic))
    while window.has(1):
        position, fault = window.position, "no block's frame starts here"
        if window.has(_FRAME_SIZE) and window.data.startswith(magic):
            length = _length(window)
            window.take(_FRAME_SIZE)
            is_whole = length <= MAX_BLOCK_SIZE and window.has(length)
            size = signs.announced_end(window.data)
            fault = "the frame holds no header" if is_whole else "the block is cut short"
            if size and size <= min(length, len(window.data)) and signs.count(window.data):
                yield Entry(window.position, window.take(size))
                fault = f"the block does not have the {length:,} bytes that its frame states"
                if is_whole and _is_frames_end(window, length - size, magic):
                    window.take(length - size)
                    window.skip(NOT_ZERO)  # a node makes its files in advance, of zeros
                    continue
        size = window.skip(next_magic if window.has(_FRAME_SIZE) else None)
        yield Entry(position, InputError(f"{fault}, so {size:,} bytes are passed over"))


def _is_frames_end(window: Window, offset: int, magic: bytes) -> bool:
    window.has(offset + len(magic))
    following = bytes(window.data[offset : offset + len(magic)])
    # A block that was cut short would reach into the next one, which may have zeros there.
    is_padding = not following.lstrip(b"\0") or following[0] == 0
    if is_padding and following:
        return re.search(re.escape(magic) + rb"..[\0-\x7f]\0", window.data[:offset], re.S) is None
    return magic.startswith(following)


def _length(window: Window) -> int:
    return int.from_bytes(window.data[4:_FRAME_SIZE], "little")
