"""Lines with several words: a table's row, bytes in decimal, or hex in groups."""

import re
from collections.abc import Iterator

from .._encoding.hex_text import BLANK, QUOTES, hex_digits
from ..errors import InputError
from ..header import DATA_SIZE
from . import signs
from .entry import Entry
from .wrapping import Digits

_WORD = re.compile(rf"[^{BLANK}{QUOTES},;|]+")
# PostgreSQL writes \x before bytes.
_HEX_WORD = re.compile(r"(?:0[xX]|\\{1,2}x)?([0-9a-fA-F]+)")
_DECIMAL_BYTE = re.compile(r"-?(?:0|[1-9][0-9]{0,2})")
_RULE = re.compile(r"[-+=:]+")
_COLUMN_NAME = re.compile(r"\w*(?:header|block|hex|raw)\w*", re.IGNORECASE)


class Words:
    """Remembers which form the lines before had, since a damaged line may not show it."""

    def __init__(self) -> None:
        self._is_first = True
        self._heading: tuple[Entry, bool] | None = None  # its error; whether it names one column
        self._in_table = self._in_decimal = False

    @property
    def is_plain(self) -> bool:
        """Whether a line of hex would be just that."""
        return not (self._is_first or self._heading or self._in_table or self._in_decimal)

    def feed(self, number: int, line: str) -> Iterator[Digits | Entry]:
        words = _WORD.findall(line)
        if all(map(_RULE.fullmatch, words)):
            self._in_decimal = False
            yield Digits(number)
            return
        is_first, self._is_first = self._is_first, False
        hexes = [match[1] for word in words if (match := _HEX_WORD.fullmatch(word))]
        headers = [digits for digits in hexes if _is_header(digits)]
        self._in_table |= len(words) > 1 and bool(headers)
        if self._heading and (self._in_table or (self._heading[1] and hexes)):
            self._heading = None
        yield from self.finish()

        if self._in_table:
            yield from _row(number, hexes, headers)
        elif (decimal := self._decimal(line, words)) is not None:
            yield Digits(number, decimal.hex())
        else:
            try:
                yield Digits(number, _joined(line, words))
            except InputError as error:
                if is_first and not hexes and not re.search("[0-9a-fA-F]{8}", line):
                    names_one = len(words) == 1 and bool(_COLUMN_NAME.fullmatch(words[0]))
                    self._heading = Entry(number, error), names_one
                else:
                    yield Entry(number, error)

    def finish(self) -> Iterator[Entry]:
        """A first line that no table follows was no heading."""
        heading, self._heading = self._heading, None
        if heading:
            yield heading[0]

    def _decimal(self, line: str, words: list[str]) -> bytes | None:
        """A header in decimal starts with a single digit, which no byte in hex does."""
        starts = len(words[0]) == 1 and (len(words) > 1 or "," in line)
        self._in_decimal = (self._in_decimal or starts) and all(
            _DECIMAL_BYTE.fullmatch(word) and -128 <= int(word) < 256 for word in words
        )
        return bytes(int(word) % 256 for word in words) if self._in_decimal else None


def _is_header(digits: str) -> bool:
    return len(digits) > 2 * DATA_SIZE and signs.count_in_hex(digits) >= 2


def _row(number: int, hexes: list[str], headers: list[str]) -> Iterator[Digits | Entry]:
    if not headers:
        yield Entry(number, InputError("no column of this row holds a whole header"))
        return
    for digits in hexes:
        # In a list of headers, one that is cut short is no mere column. A hash has 64 digits.
        if _is_header(digits) or (digits.startswith(headers[0][:8]) and len(digits) != 64):
            yield from (Digits(number), Digits(number, digits), Digits(number))


def _joined(line: str, words: list[str]) -> str:
    """Spaces may stand anywhere between bytes. Other separators must part groups of one size."""
    digits = hex_digits(line)
    sizes = [max(2, len(word.lower().removeprefix("0x"))) for word in words]
    is_uneven = len(set(sizes[:-1])) > 1 or sizes[-1] > sizes[0]
    if is_uneven and re.search(r"[,\t]", line.strip(", \t\n")):
        raise InputError("this looks like a table's row, and no column of it holds a whole header")
    return digits
