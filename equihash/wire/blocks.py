"""Cuts a run of bytes into the headers that it holds, and accounts for every other byte."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from ..params import MAX_SOLUTION_SIZE
from . import (
    DATA_SIZE,
    MAX_BLOCK_SIZE,
    compact_size,
    header_start,
    read_solution,
    sha256d,
    transactions,
)
from .lookahead import Lookahead

# No header has so many zeros. A wallet's file has them in place of headers not yet fetched.
_PADDING = bytes(DATA_SIZE + 1)
_LONGEST_HEADER = header_start.START_SIZE + MAX_SOLUTION_SIZE
# A peer's `headers` message, with or without its envelope, up to its first header.
_MESSAGE = re.compile(rb"(.{4}headers\0{5}.{8})?(?:([\x01-\xfc])|\xfd(..))", re.S)
# A count, then a small version: how transactions start even where their layout is unknown.
_OTHER_TRANSACTIONS = re.compile(transactions.COUNT + rb"[\x01-\x0f]\0\0[\0\x80].{40}", re.S)
# Horizen's blocks of this version have sidechain certificates after their transactions.
_CERTIFICATES_VERSION = b"\3\0\0\0"


class UnknownBytesError(InputError):
    """The bytes were read, but are no header."""


@dataclass(frozen=True)
class Remark:
    """Accounts for input that is no record and no error, and that the user should know of."""

    text: str


class BlockStart(bytes):
    """A header that its transactions follow."""


class Part(NamedTuple):
    position: int  # a line of text, or an offset into a binary file
    content: bytes | InputError | Remark


def whole(buffer: Lookahead) -> Iterator[Part]:
    """The run as one entry."""
    if buffer.has(MAX_BLOCK_SIZE + 1):
        yield Part(buffer.position, InputError(f"it is longer than {MAX_BLOCK_SIZE:,} bytes"))
        buffer.skip()
    elif buffer.data:
        yield Part(buffer.position, buffer.take(MAX_BLOCK_SIZE))


def entries(buffer: Lookahead) -> Iterator[Part]:
    header = b""
    while buffer.has(1):
        position = buffer.position
        if not (size := _size_if_like(buffer, header)) and (message := _message_start(buffer)):
            yield from _message(buffer, message)
        elif size := size or _header_size(buffer, header):
            header = buffer.take(size)
            # A pipe's writer may be waiting for the answer to this line, so do not read past it.
            fills_line = not buffer.data and buffer.line == position
            is_block = False
            try:
                is_block = not fills_line and starts_transactions(buffer, header)
            finally:  # the header is whole, even if what follows cannot be read
                yield Part(position, BlockStart(header) if is_block else header)
            if is_block or starts_transactions(buffer, header):
                start = buffer.position
                if outcome := pass_transactions(buffer, header, position):
                    yield Part(start, outcome)
        elif buffer.data[0] == 0 and buffer.has(len(_PADDING)) and buffer.data.startswith(_PADDING):
            yield Part(position, _pass_padding(buffer))
        else:
            yield Part(position, _rest(buffer))


def _size_if_like(buffer: Lookahead, latest: bytes) -> int | None:
    """A short cut for a header of the same version and size as the one before."""
    data = buffer.data
    is_like = len(data) >= len(latest) > 0 and data[:4] == latest[:4] != bytes(4)
    return len(latest) if is_like and header_start.announced_end(data) == len(latest) else None


def _score_at(buffer: Lookahead, offset: int) -> int:
    """Reads no further than the shortest header reaches, so that a pipe's writer need not."""
    if buffer.has(offset + DATA_SIZE + 1) and buffer.data[offset + DATA_SIZE] > 0xFC:
        buffer.has(offset + header_start.START_SIZE)
    return header_start.score(buffer.data[offset : offset + header_start.START_SIZE])


def _header_size(buffer: Lookahead, latest: bytes) -> int | None:
    """Of the header that comes next, or None unless enough says that it is one."""
    found, size = _score_at(buffer, 0), header_start.announced_end(buffer.data)
    if not size or size > _LONGEST_HEADER or not buffer.has(size):
        return None
    is_unsolved_genesis = size == DATA_SIZE + 1 and not any(buffer.data[4:36])
    if found + (size == len(latest) or is_unsolved_genesis) >= 3 or buffer.ends_at(size):
        return size
    if not header_start.has_usual_size(buffer.data):
        return None
    buffer.has(size + header_start.START_SIZE)
    following = buffer.data[size : size + header_start.START_SIZE]
    is_followed = header_start.announced_end(following) == size or transactions.START.match(
        following
    )
    return size if is_followed else None


def _message_start(buffer: Lookahead) -> re.Match[bytes] | None:
    def is_header_at(offset: int) -> bool:
        version = buffer.data[offset : offset + 4].hex()
        return version in header_start.COMMON_VERSIONS and _score_at(buffer, offset) == 3

    if not buffer.has(DATA_SIZE) or is_header_at(0):
        return None
    start = _MESSAGE.match(bytes(buffer.data[:DATA_SIZE]))
    return start if start and is_header_at(start.end()) else None


def _message(buffer: Lookahead, start: re.Match[bytes]) -> Iterator[Part]:
    """A count and that many headers. A peer puts a zero byte after each; a wallet does not."""
    buffer.take(start.end())
    count = int.from_bytes(start[2] or start[3], "little")
    header, has_zeros = b"", bool(start[1])
    for number in range(count):
        size = buffer.has(1) and _header_size(buffer, header)
        if size:
            yield Part(buffer.position, header := buffer.take(size))
        if number == 0 and buffer.has(1) and buffer.data[0] == 0:
            has_zeros |= _score_at(buffer, 0) < 3  # or that zero starts the next header's version
        if not size or (has_zeros and buffer.read(1) != b"\0"):
            fault = f"the message announces {count:,} headers, and only {number:,} are whole"
            yield Part(buffer.position, InputError(fault))
            return


def starts_transactions(buffer: Lookahead, header: bytes) -> bool:
    if not buffer.has(1) or buffer.data.startswith(header[:4]):
        return False
    buffer.has(transactions.START_SIZE)
    if transactions.START.match(buffer.data):
        return True
    if not _OTHER_TRANSACTIONS.match(buffer.data):
        return False
    # A header whose version is damaged starts so too.
    return not (
        _is_boundary(buffer, header, 0) and header_start.score(bytes(4) + buffer.data[4:200]) == 2
    )


def pass_transactions(buffer: Lookahead, header: bytes, line: int) -> Remark | InputError | None:
    """Takes the rest of the block whose `header` starts on `line`. None if nothing is in doubt."""
    parent, fault = sha256d(header), None  # the next header would name it
    try:
        if transactions.START.match(buffer.data):
            size = transactions.size(buffer, header, lambda end: _is_boundary(buffer, header, end))
            if not _is_boundary(buffer, header, size) and parent in buffer.data[: size + 36]:
                raise InputError("they are cut short")  # and so reach into the next block
            buffer.take(size)
            if not header.startswith(_CERTIFICATES_VERSION) or _is_boundary(buffer, header, 0):
                return None
    except transactions.UnknownLayoutError:
        pass
    except InputError as error:
        fault = f"of a block's transactions: {error}"

    coinbase = transactions.START.match(buffer.data)
    size, tail, another = len(buffer.take(coinbase.end() if coinbase else 0)), b"", _another(header)
    for part in buffer.pass_over(re.compile(b".{4}" + re.escape(parent), re.S), line):
        if not fault and any(pattern.search(tail + part) for pattern in another):
            fault = (
                "that seem to hold further blocks. The layout of this chain's transactions is "
                "unknown, so give its blocks one a line, or as blk*.dat"
            )
        size, tail = size + len(part), (tail + part)[-header_start.START_SIZE :]
    if fault:
        return InputError(f"passed over {size:,} bytes {fault}")
    if buffer.line == line and not buffer.data:
        return None
    return Remark(f"passed over {size:,} bytes, taken for transactions of an unknown layout")


def _another(header: bytes) -> list[re.Pattern[bytes]]:
    """They match a coinbase, or a header like this one, though one of its parts be damaged."""
    version, time, bits = map(re.escape, (header[:4], header[103:104], header[107:108]))
    size = re.escape(compact_size(len(read_solution(header))))
    patterns = (
        transactions.COINBASE_INPUT,
        b"%b.{99}%b.{3}%b" % (version, time, bits),
        b"%b.{99}%b.{36}%b" % (version, time, size),
        b"%b.{103}[\x18-\x21].{32}%b" % (version, size),
        # Five bytes at least, or chance would match in every few megabytes.
        b"%b..%b.{32}%b" % (re.escape(header[102:104]), re.escape(header[106:108]), size),
    )
    return [re.compile(pattern, re.S) for pattern in patterns]  # joined, they are much slower


def _is_boundary(buffer: Lookahead, header: bytes, offset: int) -> bool:
    """Whether the run ends there, or a header starts, though it be damaged or cut short."""
    found, following = (
        _score_at(buffer, offset),
        buffer.data[offset : offset + header_start.START_SIZE],
    )
    is_damaged = found >= 2 and header_start.announced_end(following) == len(header)
    return is_damaged or header.startswith(following[:4])


def _pass_padding(buffer: Lookahead) -> Remark | InputError:
    """A version may start with up to three zeros, which are the next header's."""
    size = buffer.skip(re.compile(rb"\0{0,3}[^\0]"), line := buffer.position)
    if buffer.line == line and not buffer.data:
        return InputError(f"there are {size:,} zero bytes in place of a header")
    zeros = len(buffer.data[:3]) - len(buffer.data[:3].lstrip(b"\0"))
    best = max(range(zeros, -1, -1), key=lambda offset: _score_at(buffer, offset))
    return Remark(f"passed over {size + len(buffer.take(best)):,} zero bytes")


def _rest(buffer: Lookahead) -> bytes | InputError:
    """Nothing says where a later header would start, so all that is left is one entry."""
    if not buffer.has(_LONGEST_HEADER):
        size, end = len(buffer.data), header_start.announced_end(buffer.data)
        is_cut_short = header_start.score(buffer.data) > 0 and (end is None or end > size)
        if size <= DATA_SIZE or is_cut_short:  # the record's parser says what it lacks
            return buffer.take(size)
    size = buffer.skip()
    return UnknownBytesError(f"no header or block starts here, so {size:,} bytes are passed over")
