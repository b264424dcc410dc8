"""A peer's `headers` message, or a wallet's list of headers.

message  = envelope? count (header zero)*   with as many headers as the count says
list     = count header*                    the same
envelope = 4 magic bytes, "headers" padded to 12 bytes, a length and a checksum
"""

import re
from collections.abc import Iterator

from ..errors import InputError
from ..wire import DATA_SIZE, blocks, header_start
from ..wire.lookahead import Lookahead
from .record import Entry

_BEFORE_HEADERS = re.compile(rb"(.{4}headers\0{5}.{8})?(?:([\x01-\xfc])|\xfd(..))", re.DOTALL)


def starts(buffer: Lookahead) -> bool:
    if not buffer.has(DATA_SIZE) or _is_header_at(buffer, 0):
        return False
    before = _BEFORE_HEADERS.match(bytes(buffer.data[:DATA_SIZE]))
    return before is not None and _is_header_at(buffer, before.end())


def entries(buffer: Lookahead) -> Iterator[Entry]:
    before = _BEFORE_HEADERS.match(bytes(buffer.data[:DATA_SIZE]))
    assert before
    buffer.take(before.end())
    count = int.from_bytes(before[2] or before[3], "little")
    header, has_zeros = b"", bool(before[1])
    for number in range(count):
        size = buffer.has(1) and blocks.header_size(buffer, header)
        if size:
            yield buffer.position, (header := buffer.take(size))
        if number == 0 and buffer.has(1) and buffer.data[0] == 0:
            has_zeros |= not _is_header_at(buffer, 0)  # a version may start with a zero too
        if not size or (has_zeros and buffer.read(1) != b"\0"):
            fault = f"the message announces {count:,} headers, and only {number:,} are whole"
            yield buffer.position, InputError(fault)
            return


def _is_header_at(buffer: Lookahead, offset: int) -> bool:
    start = blocks.start_at(buffer, offset)
    return header_start.is_common(start[:4].hex()) and header_start.is_usual(start)
