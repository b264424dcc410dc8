"""Headers and blocks as raw bytes. The readers of text pass their bytes on to this one.

    run     = (block | message | padding)*
    block   = header transactions?         see wire/blocks.py
    message = a peer's `headers` message   see headers_message.py
    padding = more than 140 zero bytes

Nothing marks where a header starts, so from the first byte that fits none of these, the rest of
the run is one error.
"""

import re
from collections.abc import Iterator

from ..errors import InputError
from ..wire import DATA_SIZE, MAX_BLOCK_SIZE, blocks, header_start
from ..wire.blocks import Remark
from ..wire.lookahead import Lookahead
from . import headers_message
from .record import BlockStart, Entry

# No header has so many zeros. A wallet's file has them in place of headers not yet fetched.
_PADDING = bytes(DATA_SIZE + 1)


class UnknownBytesError(InputError):
    """The bytes were read, but are no header."""


def entries(buffer: Lookahead, split: bool = True) -> Iterator[Entry]:
    """Without `split`, the bytes are not taken for headers, and the whole run is one entry."""
    return _headers(buffer) if split else _whole(buffer)


def _whole(buffer: Lookahead) -> Iterator[Entry]:
    if buffer.has(MAX_BLOCK_SIZE + 1):
        yield buffer.position, InputError(f"it is longer than {MAX_BLOCK_SIZE:,} bytes")
        buffer.skip()
    elif buffer.data:
        yield buffer.position, buffer.take(MAX_BLOCK_SIZE)


def _headers(buffer: Lookahead) -> Iterator[Entry]:
    header = b""
    while buffer.has(1):
        position = buffer.position
        # A header like the one before is the usual case, and worth a short cut.
        is_like = header_start.is_like(buffer.data, header) and len(buffer.data) >= len(header)
        if not is_like and headers_message.starts(buffer):
            yield from headers_message.entries(buffer)
        elif size := len(header) if is_like else blocks.header_size(buffer, header):
            header = buffer.take(size)
            # A pipe's writer may be waiting for the answer to this line, so do not read past it.
            fills_line = not buffer.data and buffer.line == position
            is_block = False
            try:
                is_block = not fills_line and blocks.starts_transactions(buffer, header)
            finally:  # the header is whole, even if what follows cannot be read
                yield position, BlockStart(header) if is_block else header
            if is_block or blocks.starts_transactions(buffer, header):
                start = buffer.position
                if outcome := blocks.pass_transactions(buffer, header, position):
                    yield start, outcome
        elif buffer.data.startswith(_PADDING):
            yield position, _pass_padding(buffer)
        else:
            yield position, _rest(buffer)


def _pass_padding(buffer: Lookahead) -> Remark | InputError:
    """Leaves the last zeros, up to three, if the next header's version starts with them."""
    size = buffer.skip(re.compile(rb"\0{0,3}[^\0]"), line := buffer.position)
    if buffer.line == line and not buffer.data:
        return InputError(f"there are {size:,} zero bytes in place of a header")
    zeros = len(buffer.data[:3]) - len(buffer.data[:3].lstrip(b"\0"))
    starts = (at for at in range(zeros + 1) if header_start.is_usual(blocks.start_at(buffer, at)))
    return Remark(f"passed over {size + len(buffer.take(next(starts, zeros))):,} zero bytes")


def _rest(buffer: Lookahead) -> bytes | InputError:
    if not buffer.has(blocks.LONGEST_HEADER):
        size, end = len(buffer.data), header_start.announced_end(buffer.data)
        is_cut_short = header_start.has_usual_version(buffer.data) and (end is None or end > size)
        if size <= DATA_SIZE or is_cut_short:  # the record's parser says what it lacks
            return buffer.take(size)
    size = buffer.skip()
    return UnknownBytesError(f"no header or block starts here, so {size:,} bytes are passed over")
