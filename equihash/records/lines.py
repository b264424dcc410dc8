"""Lines that are not JSON: hex, bytes in decimal, and the rows of a table."""

import re
from binascii import a2b_hex
from contextlib import suppress

from ..errors import InputError
from ..header import DATA_SIZE
from ..wire import header_start, replies
from ..wire.hex_text import BLANK, QUOTES, hex_digits
from . import json_values, statements
from .entry import Entry
from .json_values import Found, may_be_header
from .wrapping import Digits

_WORD = re.compile(rf"[^{BLANK}{QUOTES},;|\u2502]+")
# PostgreSQL writes \x before bytes.
_HEX_WORD = re.compile(r"(?:0[xX]|\\{1,2}x)?([0-9a-fA-F]+)")
_RULE = re.compile(r"[-+=:\u2500-\u257f]+")
_COLUMN_NAME = re.compile(r"\w*(?:header|block|hex|raw)\w*", re.IGNORECASE)
# As psql, MySQL, Oracle and SQL Server end their output.
_FOOTER = re.compile(r"\s*\(?([0-9]{1,12}) rows?(?: in set.*| selected\.?| affected)?\)?\s*")


class Lines:
    """Remembers which form the lines before had, since a damaged line may not show it."""

    def __init__(self) -> None:
        self._count = 0  # of the lines with data since the start, or the last table's footer
        self._heading = ""
        self._doubt: Entry | None = None  # the heading's error, until a table follows it
        self._in_table = self._in_decimal = False

    def tokens(self, number: int, line: str) -> list[Digits | Entry]:
        if len(line) > 2 * DATA_SIZE and not (self._in_table or self._doubt):
            # A long line of nothing but hex is the commonest by far, and worth a short cut.
            with suppress(ValueError):
                a2b_hex(digits := line.strip(f" \t,{QUOTES}").removeprefix("0x"))
                self._count += 1
                return [Digits(number, digits)]
        words = _WORD.findall(line)
        if all(map(_RULE.fullmatch, words)):
            self._in_decimal = False
            if words and self._doubt:
                self._doubt, self._in_table = None, True
            return [Digits(number)]
        if line == self._heading and self._in_table:  # two tables were joined
            return []
        if footer := _FOOTER.fullmatch(line):
            return self._footer(number, int(footer[1]))

        hexes = [match[1] for word in words if (match := _HEX_WORD.fullmatch(word))]
        self._in_table |= len(words) > 1 and any(map(_is_header, hexes))
        if self._in_table or (hexes and _COLUMN_NAME.fullmatch(self._heading.strip(f" {QUOTES}"))):
            self._doubt = None
        self._count += 1
        try:
            return [*self.finish(), *self._data(number, line, words, hexes)]
        except InputError as error:
            is_text = not hexes and not re.search("[0-9a-fA-F]{8}", line)
            if is_text and self._count == 1 and not self._heading:
                self._count, self._heading, self._doubt = 0, line, Entry(number, error)
                return []
            return [*self.finish(), Entry(number, error)]

    def finish(self) -> list[Entry]:
        """A first line that no table follows was no heading."""
        doubt, self._doubt = self._doubt, None
        self._heading = "" if doubt else self._heading
        return [doubt] if doubt else []

    def _data(
        self, number: int, line: str, words: list[str], hexes: list[str]
    ) -> list[Digits | Entry]:
        if self._in_table:
            found = _named_row(self._heading, line) or _row(words)
            if not found:
                raise InputError("no column of this row holds a whole header")
            return [Entry(number, content) for content in found]
        is_decimal = len(words) > 1 or "," in line or self._in_decimal
        decimal = decimal_bytes(words, goes_on=self._in_decimal) if is_decimal else None
        self._in_decimal = decimal is not None
        if len(words) == len(hexes) == 1 and "\\" in line:
            return [Digits(number, hexes[0])]
        return [Digits(number, decimal.hex() if decimal else _joined(line, words))]

    def _footer(self, number: int, stated: int) -> list[Digits | Entry]:
        errors = self.finish()
        if stated != self._count:
            fault = f"the footer counts {stated:,} rows, and {self._count:,} stand above it"
            errors.append(Entry(number, InputError(fault)))
        self._count, self._heading, self._in_table = 0, "", False
        return [Digits(number), *errors]


def decimal_bytes(words: list[str], *, goes_on: bool = False) -> bytes | None:
    """A header in decimal starts with a single digit, which no byte in hex does."""
    is_decimal = all(re.fullmatch(r"-?(?:0|[1-9][0-9]{0,2})", word) for word in words)
    is_start = goes_on or (bool(words) and len(words[0]) == 1)
    return json_values.as_bytes(list(map(int, words))) if is_decimal and is_start else None


def _named_row(heading: str, line: str) -> Found:
    """Reads the cells as an object's fields. Nothing if the heading does not fit the row."""
    names, cells = _cells(heading, heading), _cells(line, heading)
    if len(cells) != len(names) > 1 and re.search(r"(?i)height.*[\t|;,]|[\t|;,].*height", heading):
        raise InputError(f"the row has {len(cells)} cells, and its headings are {len(names)}")
    if not len(cells) == len(names) > 1 or len(set(filter(None, names))) < sum(map(bool, names)):
        return []
    fields = {}
    for number, (name, cell) in enumerate(zip(names, cells, strict=True)):
        plain = replies.field_name(name)
        if plain in ("id", "block") and statements.as_hash(cell):
            fields["block hash"] = cell
        elif plain == "input" or not name:  # these mean nothing special in a table
            fields[f"column {number + 1}"] = cell
        elif may_be_header(cell) or (plain in statements.NAMES and cell.lower() != "null"):
            fields[name] = cell
    return json_values.records(fields) if any(map(may_be_header, cells)) else []


def _cells(line: str, heading: str) -> list[str]:
    separator = next((mark for mark in "\t|\u2502;," if mark in heading), "")
    if not separator:
        return line.split()
    cells = re.findall(rf'((?:[^{separator}"]++|"[^"]*+"|")*+)[{separator}]', line + separator)
    return [re.sub(rf"^[{BLANK}{QUOTES}]+", "", cell).rstrip(f" \xa0{QUOTES}") for cell in cells]


def _row(words: list[str]) -> Found:
    """Beside one header any text may stand. Beside several, it is a damaged one."""
    headers = [word for word in words if may_be_header(word)]
    if len({word[: 2 * DATA_SIZE] for word in headers}) > 1 or len(headers) > 2:
        items: list[object] = [word for word in words if not word.isdigit()]
    else:
        is_two_forms = len(set(map(len, headers))) == 2
        items = [dict(zip(("raw", "hex"), headers, strict=True))] if is_two_forms else [*headers]
        items += (word for word in words if re.fullmatch(r"(0x|\\+x)?[0-9a-fA-F]{63,65}", word))
    found = json_values.in_list(items, is_meant=False)
    return [content for each in found for content in each]


def _is_header(digits: str) -> bool:
    return len(digits) > 2 * DATA_SIZE and header_start.score_of_hex(digits) >= 2


def _joined(line: str, words: list[str]) -> str:
    """Spaces may stand anywhere between bytes. Other separators must part groups of one size."""
    digits = hex_digits(line)
    sizes = [max(2, len(word.lower().removeprefix("0x"))) for word in words]
    is_uneven = len(set(sizes[:-1])) > 1 or sizes[-1] > sizes[0]
    if is_uneven and re.search(r"[,\t]", line.strip(", \t")):
        raise InputError("this looks like a table's row, and no column of it holds a whole header")
    return digits
