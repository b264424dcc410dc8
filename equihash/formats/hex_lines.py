"""Decides which lines of hex continue a wrapped header or block, and which begin the next."""

import re
from collections.abc import Iterator

from ..errors import InputError
from ..header import NONCE_OFFSET
from .entry import Entry
from .hex_text import QUOTES, hex_digits
from .splitter import Collector

_USUAL_VERSION = re.compile("0[1-4]000000|00000020")
_BETWEEN_STRINGS = re.compile(rf"[{QUOTES}]\s*,\s*[{QUOTES}]")


class HexLines:
    def __init__(self, collector: type[Collector]) -> None:
        self._new_collector = collector
        self._reset()

    def feed(self, number: int, line: str) -> Iterator[Entry]:
        for text in _BETWEEN_STRINGS.split(line) if "," in line else [line]:
            try:
                digits = hex_digits(text)
            except InputError as error:
                yield from self.finish()
                yield Entry(number, error)
                continue
            if not digits or self._begins_a_header(digits):
                yield from self.finish()
            if digits:
                yield from self._append(number, digits)

    def finish(self) -> Iterator[Entry]:
        if self._odd_digit:
            yield Entry(self._last_line, InputError("there is an odd number of hex digits"))
        else:
            yield from self._collector.finish()
        self._reset()

    def _reset(self) -> None:
        self._collector = self._new_collector()
        self._version = self._odd_digit = ""
        self._first_width = self._last_width = self._last_line = self._lines = 0

    def _begins_a_header(self, digits: str) -> bool:
        """Wrapped text is narrow, and its lines are of one width until the last."""
        after_short_line = self._last_width < self._first_width
        if self._collector.in_transactions and (after_short_line or self._lines == 1):
            return True
        if len(digits) >= 2 * NONCE_OFFSET:
            return digits[:8] == self._version or bool(_USUAL_VERSION.match(digits))
        return after_short_line and bool(_USUAL_VERSION.match(digits))

    def _append(self, number: int, digits: str) -> Iterator[Entry]:
        if not self._lines:
            self._version, self._first_width = digits[:8], len(digits)
        self._lines += 1
        self._last_width, self._last_line = len(digits), number
        digits = self._odd_digit + digits
        even = len(digits) & ~1
        self._odd_digit = digits[even:]
        yield from self._collector.feed(number, bytes.fromhex(digits[:even]))
