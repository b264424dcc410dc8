"""Joins the lines of a wrapped header or block, and keeps other lines apart."""

from binascii import a2b_hex
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError
from ..header import NONCE_OFFSET
from ..wire import blocks, header_start
from ..wire.lookahead import Lookahead
from .entry import Entry


class Digits(NamedTuple):
    """A line of hex. One without digits ends whatever came before it."""

    line: int
    digits: str = ""


Tokens = Iterator[Digits | Entry]


def entries(tokens: Tokens, *, split: bool) -> Iterator[Entry]:
    """Passes entries on, and turns the lines of hex between them into entries."""
    token = next(tokens, None)
    while token:
        if isinstance(token, Entry):
            yield token
        elif token.digits:
            run = _Run(token, tokens)
            for entry in blocks.entries(run.buffer) if split else blocks.whole(run.buffer):
                # Half a byte explains why the last entry is not whole, so only that is reported.
                if not run.odd_line or run.buffer.data or (split and _is_header(entry)):
                    yield Entry(*entry)
            if run.odd_line:
                yield Entry(run.odd_line, InputError("there is an odd number of hex digits"))
            token = run.next_token
            continue
        token = next(tokens, None)


class _Run:
    """Lines of hex in a row. It ends where a record is unfinished and a line starts another."""

    def __init__(self, first: Digits, tokens: Tokens) -> None:
        self.buffer = Lookahead(self._pieces(first, tokens))
        self.next_token: Digits | Entry | None = None
        self.odd_line: int | None = None  # where it ended on half a byte

    def _pieces(self, token: Digits, tokens: Tokens) -> Iterator[tuple[int, bytes]]:
        half, width = "", 0
        while True:
            digits = half + token.digits
            even = len(digits) & ~1
            half = digits[even:]
            yield token.line, a2b_hex(digits[:even])
            ahead = next(tokens, None)
            if not isinstance(ahead, Digits) or not ahead.digits:
                break
            # Wrapped text has lines of one width, until the last.
            is_after_last = len(token.digits) < max(width, len(ahead.digits))
            if (half or self.buffer.data) and _starts_header(ahead.digits, is_after_last):
                break
            token, width = ahead, len(token.digits)
        self.next_token, self.odd_line = ahead, token.line if half else None


def _starts_header(digits: str, is_after_last: bool) -> bool:
    found = header_start.score_of_hex(digits) if len(digits) >= 2 * NONCE_OFFSET else 0
    hints = found == 2, digits.startswith(header_start.COMMON_VERSIONS), is_after_last
    return found == 3 or sum(hints) >= 2


def _is_header(entry: blocks.Part) -> bool:
    content = entry.content
    return isinstance(content, bytes) and header_start.announced_end(content) == len(content)
