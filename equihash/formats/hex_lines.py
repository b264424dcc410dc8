"""Joins the lines of a wrapped header or block, and keeps other lines apart."""

from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError
from ..header import DATA_SIZE, NONCE_OFFSET
from . import signs
from .entry import Entry
from .splitter import Splitter, whole
from .window import Window

_SIZE = slice(DATA_SIZE, DATA_SIZE + 3)


class Digits(NamedTuple):
    """A line of hex. One without digits ends whatever came before it."""

    line: int
    digits: str = ""
    decoded: bytes = b""  # where the reader has already decoded them


class HexLines:
    """Passes entries on, and turns the lines of hex between them into entries."""

    def __init__(self, tokens: Iterator[Digits | Entry], *, split: bool) -> None:
        self._tokens = tokens
        self._split = split
        self._ahead: Digits | Entry | None = None  # that ended the latest run
        self._window = Window(iter(()))
        self._splitter: Splitter | None = None
        self._odd_line: int | None = None  # where the latest run ended on half a byte

    def entries(self) -> Iterator[Entry]:
        header = b""  # that filled the line before
        while token := self._ahead or next(self._tokens, None):
            self._ahead = None
            if isinstance(token, Entry):
                header = b""
                yield token
            elif self._split and _is_one_header(token.decoded, header):
                header = token.decoded
                yield Entry(token.line, header)
            else:
                after, header = header, b""
                if token.digits:
                    yield from self._run(token, after)

    def _run(self, first: Digits, after: bytes) -> Iterator[Entry]:
        self._odd_line = None
        window = self._window = Window(self._pieces(first))
        self._splitter = Splitter(window, after, is_framed=True) if self._split else None
        for entry in self._splitter.entries() if self._splitter else whole(window):
            # The half byte explains why the last entry is not whole, so only that is reported.
            if self._odd_line is None or window.data or (self._split and _is_whole(entry)):
                yield entry
        if self._odd_line is not None:
            yield Entry(self._odd_line, InputError("there is an odd number of hex digits"))

    def _pieces(self, first: Digits) -> Iterator[tuple[int, bytes]]:
        latest, half = first, ""
        while True:
            digits = half + latest.digits
            even = len(digits) & ~1
            half = digits[even:]
            yield latest.line, bytes.fromhex(digits[:even])
            token = next(self._tokens, None)
            if not isinstance(token, Digits) or not self._continues(first, latest, token):
                self._ahead, self._odd_line = token, latest.line if half else None
                return
            latest = token

    def _continues(self, first: Digits, latest: Digits, token: Digits) -> bool:
        """Wrapped text has lines of one width, until the last."""
        if not (digits := token.digits):
            return False
        is_expected = not self._window.data or digits[:8] == first.digits[:8]
        if is_expected and _is_one_header(token.decoded):
            return False
        is_after_end = len(latest.digits) < len(first.digits) or len(digits) > len(first.digits)
        found = signs.count_in_hex(digits) if len(digits) >= 2 * NONCE_OFFSET else 0
        is_unsolved = len(digits) in (2 * NONCE_OFFSET, 2 * DATA_SIZE) and _starts_usually(digits)
        if found == 3 or is_unsolved or (found == 2 and (is_after_end or _starts_usually(digits))):
            return False
        if self._splitter and self._splitter.is_in_unknown_layout:
            # Only the lines can say where this block ends.
            starts_alike = latest is first and first.digits.startswith(digits[:8])
            return not (is_after_end or starts_alike)
        return not (is_after_end and _starts_usually(digits))


def _is_whole(entry: Entry) -> bool:
    content = entry.content
    return isinstance(content, bytes) and signs.announced_end(content) == len(content)


def _starts_usually(digits: str) -> bool:
    return digits[:8].lower() in ("03000000", "04000000", "00000020")


def _is_one_header(raw: bytes, before: bytes = b"") -> bool:
    """The commonest line by far, which is worth a short cut."""
    if before and len(raw) == len(before) and raw[_SIZE] == before[_SIZE]:
        return True
    return signs.announced_end(raw) == len(raw) and signs.has_usual_size(raw)
