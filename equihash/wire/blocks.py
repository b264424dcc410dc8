"""Finds where a header ends, and where its block does.

block        = header transactions?
header       = 140 bytes, a compact size, and a solution of that size
transactions = a count, and that many in a layout that transactions.py knows; or else any bytes
               up to the end of the record's lines, or up to a header that names this one
"""

import re

from ..errors import InputError
from ..params import MAX_SOLUTION_SIZE
from . import DATA_SIZE, compact_size, header_start, read_solution, sha256d, transactions
from .lookahead import Lookahead

LONGEST_HEADER = header_start.START_SIZE + MAX_SOLUTION_SIZE
SEVERAL_HEADERS = "it holds several headers; read them with read_records"
# A count, then a small version: how transactions start even where their layout is unknown.
_OTHER_TRANSACTIONS = re.compile(transactions.COUNT + rb"[\x01-\x0f]\0\0[\0\x80].{40}", re.S)
# Horizen's blocks of this version have sidechain certificates after their transactions.
_CERTIFICATES_VERSION = b"\3\0\0\0"


class Remark(str):
    """A note for the user, about input that is neither a record nor an error."""


def start_at(buffer: Lookahead, offset: int) -> bytearray:
    """The start of a header at `offset`. It waits for no more bytes than that header must have."""
    if buffer.has(offset + DATA_SIZE + 1) and buffer.data[offset + DATA_SIZE] > 0xFC:
        buffer.has(offset + header_start.START_SIZE)
    return buffer.data[offset : offset + header_start.START_SIZE]


def header_size(buffer: Lookahead, latest: bytes) -> int | None:
    """The size of the header that comes next, or None if these bytes are no header.

    Almost any bytes announce some size. So a header must also be usual, or like the `latest` one,
    or end with its line.
    """
    size = header_start.announced_end(start := start_at(buffer, 0))
    if not size or size > LONGEST_HEADER or not buffer.has(size):
        return None
    is_known = header_start.is_like(start, latest) or header_start.is_usual(start)
    return size if is_known or buffer.ends_at(size) else None


def starts_transactions(buffer: Lookahead, header: bytes) -> bool:
    if not buffer.has(1) or buffer.data.startswith(header[:4]):
        return False
    buffer.has(transactions.START_SIZE)
    if transactions.START.match(buffer.data):
        return True
    # A header whose version is damaged starts so too.
    return bool(_OTHER_TRANSACTIONS.match(buffer.data)) and not _is_boundary(buffer, header, 0)


def pass_transactions(buffer: Lookahead, header: bytes, line: int) -> Remark | InputError | None:
    """Takes the rest of the block whose `header` starts on `line`. Gives any note or error."""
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


def fault_in_rest(rest: bytes, header: bytes) -> str | None:
    """Why `rest` is not exactly the transactions of the block that starts with `header`."""
    buffer, outcome = Lookahead.of(rest), None
    if starts_transactions(buffer, header):
        outcome = pass_transactions(buffer, header, 0)
    if header_size(buffer, header):
        return SEVERAL_HEADERS
    if outcome or buffer.data:
        return str(
            outcome or f"{len(rest):,} bytes follow the header, and are not its transactions"
        )
    return None


def _another(header: bytes) -> list[re.Pattern[bytes]]:
    """Patterns for a coinbase, and for a header like this one with any one field damaged."""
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
    """Whether the run ends there, or a header starts there, even a damaged or cut one."""
    following = start_at(buffer, offset)
    return header.startswith(following[:4]) or header_start.is_like(following, header)
