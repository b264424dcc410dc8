"""Cuts a run of bytes into the headers that it holds, and accounts for every other byte."""

import re
from collections.abc import Iterator

from .._encoding import transactions
from .._encoding.window import Window
from .._encoding.wire import MAX_BLOCK_SIZE, compact_size, sha256d
from ..errors import InputError
from ..header import DATA_SIZE, read_solution
from ..params import MAX_SOLUTION_SIZE
from . import signs
from .entry import Entry, Remark, UnknownBytesError

# No header has so many zeros. A wallet's file has them in place of headers not yet fetched.
_PADDING = bytes(DATA_SIZE + 1)
_LONGEST_HEADER = signs.START_SIZE + MAX_SOLUTION_SIZE
# A peer's `headers` message, with or without its envelope, up to its first header.
_MESSAGE = re.compile(rb"(.{4}headers\0{5}.{8})?(?:([\x01-\xfc])|\xfd(..))", re.S)
# A count, then a small version: how transactions start even where their layout is unknown.
_OTHER_TRANSACTIONS = re.compile(transactions.COUNT + rb"[\x01-\x0f]\0\0[\0\x80].{40}", re.S)
# Horizen's blocks of this version have sidechain certificates after their transactions.
_CERTIFICATES_VERSION = b"\3\0\0\0"


def whole(window: Window) -> Iterator[Entry]:
    """The run as one entry."""
    if window.has(MAX_BLOCK_SIZE + 1):
        yield Entry(window.position, InputError(f"it is longer than {MAX_BLOCK_SIZE:,} bytes"))
        window.skip()
    elif window.data:
        yield Entry(window.position, window.take(MAX_BLOCK_SIZE))


def entries(window: Window) -> Iterator[Entry]:
    header = b""
    while window.has(1):
        position = window.position
        if not (size := _size_if_like(window, header)) and (message := _message_start(window)):
            yield from _message(window, message)
        elif size := size or _header_size(window, header):
            yield Entry(position, header := window.take(size))
            if starts_transactions(window, header):
                start = window.position
                if outcome := pass_transactions(window, header, position):
                    yield Entry(start, outcome)
        elif window.data[0] == 0 and window.has(len(_PADDING)) and window.data.startswith(_PADDING):
            yield Entry(position, _pass_padding(window))
        else:
            yield Entry(position, _rest(window))


def _size_if_like(window: Window, latest: bytes) -> int | None:
    """A short cut for a header of the same version and size as the one before."""
    data = window.data
    is_like = len(data) >= len(latest) > 0 and data[:4] == latest[:4] != bytes(4)
    return len(latest) if is_like and signs.announced_end(data) == len(latest) else None


def _signs_at(window: Window, offset: int) -> int:
    """Reads no further than the shortest header reaches, so that a pipe's writer need not."""
    if window.has(offset + DATA_SIZE + 1) and window.data[offset + DATA_SIZE] > 0xFC:
        window.has(offset + signs.START_SIZE)
    return signs.count(window.data[offset : offset + signs.START_SIZE])


def _header_size(window: Window, latest: bytes) -> int | None:
    """Of the header that comes next, or None unless enough says that it is one."""
    found, size = _signs_at(window, 0), signs.announced_end(window.data)
    if not size or size > _LONGEST_HEADER or not window.has(size):
        return None
    is_unsolved_genesis = size == DATA_SIZE + 1 and not any(window.data[4:36])
    if found + (size == len(latest) or is_unsolved_genesis) >= 3 or window.ends_at(size):
        return size
    if not signs.has_usual_size(window.data):
        return None
    window.has(size + signs.START_SIZE)
    following = window.data[size : size + signs.START_SIZE]
    is_followed = signs.announced_end(following) == size or transactions.START.match(following)
    return size if is_followed else None


def _message_start(window: Window) -> re.Match[bytes] | None:
    def is_header_at(offset: int) -> bool:
        version = window.data[offset : offset + 4].hex()
        return version in signs.COMMON_VERSIONS and _signs_at(window, offset) == 3

    if not window.has(DATA_SIZE) or is_header_at(0):
        return None
    start = _MESSAGE.match(bytes(window.data[:DATA_SIZE]))
    return start if start and is_header_at(start.end()) else None


def _message(window: Window, start: re.Match[bytes]) -> Iterator[Entry]:
    """A count, and then that many headers, each followed by a zero byte."""
    window.take(start.end())
    count = int.from_bytes(start[2] or start[3], "little")
    header = b""
    for number in range(count):
        size = window.has(1) and _header_size(window, header)
        if size:
            yield Entry(window.position, header := window.take(size))
        if not size or window.read(1) != b"\0":
            fault = f"the message announces {count:,} headers, and only {number:,} are whole"
            yield Entry(window.position, InputError(fault))
            return


def starts_transactions(window: Window, header: bytes) -> bool:
    if not window.has(1) or window.data.startswith(header[:4]):
        return False
    window.has(transactions.START_SIZE)
    if transactions.START.match(window.data):
        return True
    if not _OTHER_TRANSACTIONS.match(window.data):
        return False
    # A header whose version is damaged starts so too.
    return not (_is_boundary(window, header, 0) and signs.count(bytes(4) + window.data[4:200]) == 2)


def pass_transactions(window: Window, header: bytes, line: int) -> Remark | InputError | None:
    """Takes the rest of the block whose `header` starts on `line`. None if nothing is in doubt."""
    parent, fault = sha256d(header), None  # the next header would name it
    try:
        if transactions.START.match(window.data):
            size = transactions.size(window, header, lambda end: _is_boundary(window, header, end))
            if not _is_boundary(window, header, size) and parent in window.data[: size + 36]:
                raise InputError("they are cut short")  # and so reach into the next block
            window.take(size)
            if not header.startswith(_CERTIFICATES_VERSION) or _is_boundary(window, header, 0):
                return None
    except transactions.UnknownLayoutError:
        pass
    except InputError as error:
        fault = f"of a block's transactions: {error}"

    coinbase = transactions.START.match(window.data)
    size, tail, another = len(window.take(coinbase.end() if coinbase else 0)), b"", _another(header)
    for part in window.pass_over(re.compile(b".{4}" + re.escape(parent), re.S), line):
        if not fault and any(pattern.search(tail + part) for pattern in another):
            fault = (
                "that seem to hold further blocks. The layout of this chain's transactions is "
                "unknown, so give its blocks one a line, or as blk*.dat"
            )
        size, tail = size + len(part), (tail + part)[-signs.START_SIZE :]
    if fault:
        return InputError(f"passed over {size:,} bytes {fault}")
    if window.line == line and not window.data:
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


def _is_boundary(window: Window, header: bytes, offset: int) -> bool:
    """Whether the run ends there, or a header starts, though it be damaged or cut short."""
    found, following = _signs_at(window, offset), window.data[offset : offset + signs.START_SIZE]
    is_damaged = found >= 2 and signs.announced_end(following) == len(header)
    return is_damaged or header.startswith(following[:4])


def _pass_padding(window: Window) -> Remark | InputError:
    """A version may start with up to three zeros, which are the next header's."""
    size = window.skip(re.compile(rb"\0{0,3}[^\0]"), line := window.position)
    if window.line == line and not window.data:
        return InputError(f"there are {size:,} zero bytes in place of a header")
    zeros = len(window.data[:3]) - len(window.data[:3].lstrip(b"\0"))
    best = max(range(zeros, -1, -1), key=lambda offset: _signs_at(window, offset))
    return Remark(f"passed over {size + len(window.take(best)):,} zero bytes")


def _rest(window: Window) -> bytes | InputError:
    """Nothing says where a later header would start, so all that is left is one entry."""
    if not window.has(_LONGEST_HEADER):
        size, end = len(window.data), signs.announced_end(window.data)
        is_cut_short = signs.count(window.data) > 0 and (end is None or end > size)
        if size <= DATA_SIZE or is_cut_short:  # the record's parser says what it lacks
            return window.take(size)
    size = window.skip()
    return UnknownBytesError(f"no header or block starts here, so {size:,} bytes are passed over")
