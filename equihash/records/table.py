"""A table: CSV, TSV, a database's output, a log or a printed list. `csv` splits the cells.

    table   = title* heading? row* footer?     blank lines and rules may stand anywhere
    title   = a line of words, with no hex and no number
    heading = the last title, or the first that names a column of headers. It shows the separator
    row     = cells, of which at least one is a header or a block in hex
    footer  = a count of the rows, such as "(2 rows)"

Under a heading, a row means what a JSON object with those names does, and else what an array does.
Titles stand only at the start of a source or after a footer. With no table below, they are errors.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import InputError
from ..wire import DATA_SIZE, header_start, replies
from ..wire.hex_text import BLANK, QUOTES, hex_digits
from . import json_text, json_values, statements
from .json_values import Found, may_be_header
from .record import Entry
from .text import MAX_CHARACTERS, Text, check_size

_SEPARATORS = "\t|\u2502;,"
_PUNCTUATION = rf"{BLANK}{QUOTES}{_SEPARATORS}()\[\]{{}}"
_MOST_TITLES = 32
_WORD = re.compile(rf"[^{_PUNCTUATION}]+")
_PREFIX = r"(?:0[xX]|\\{1,2}x)?"  # PostgreSQL writes \x before bytes
_HEX_WORD = re.compile(rf"{_PREFIX}([0-9a-fA-F]+)")
_LIKE_A_HASH = re.compile(rf"{_PREFIX}[0-9a-fA-F]{{63,65}}")
_LONG_HEX = re.compile(rf"(?<![0-9a-fA-F])[0-9a-fA-F]{{{2 * DATA_SIZE + 1}}}")
_BLANK_OR_RULE = re.compile(rf"[-+=:\u2500-\u257f{_PUNCTUATION}]*+")
_COLUMN_NAME = re.compile(r"\W*+(?=\w*(?:header|block|hex|raw))\w++\W*", re.IGNORECASE)
# As psql, MySQL, Oracle and SQL Server end their output.
_FOOTER = re.compile(r"\s*\(?([0-9]{1,12}) rows?(?: in set.*| selected\.?| affected)?\)?\s*")


def words_of(line: str) -> list[str]:
    return _WORD.findall(line)


def is_row(line: str) -> bool:
    """Whether a header stands beside something else."""
    words = words_of(line)
    hexes = (_HEX_WORD.fullmatch(word) for word in words if len(word) > 2 * DATA_SIZE + 1)
    return len(words) > 1 and any(found and _is_header(found[1]) for found in hexes)


def _is_header(digits: str) -> bool:
    start = bytes.fromhex(digits[: min(2 * header_start.START_SIZE, len(digits) & ~1)])
    is_known = header_start.is_common(digits) or header_start.is_usual(start)
    return is_known and len(start) > DATA_SIZE


class Table:
    """Remembers the heading and the count of rows, from one line to the next."""

    def __init__(self) -> None:
        self._heading = ""
        self._is_open = False  # then every line is a row, however damaged it is
        self._rows = self._latest_row = 0

    def count(self, line: int) -> None:
        """Call it for every entry, since a table with one column is read as lines of hex."""
        self._rows += line != self._latest_row
        self._latest_row = line

    def entries(self, text: Text) -> Iterable[Entry] | None:
        """Takes the next row, or a table's other lines. None if the next line is in no table."""
        number, line = text.line, text.peek_line()
        if _BLANK_OR_RULE.fullmatch(line) or line == self._heading:  # tables may have been joined
            text.take_line()
            return []
        if footer := _FOOTER.fullmatch(line):
            text.take_line()
            stated, rows = int(footer[1]), self._rows
            self._heading, self._is_open, self._rows = "", False, 0
            fault = f"the footer counts {stated:,} rows, and {rows:,} stand above it"
            return [] if stated == rows else [(number, InputError(fault))]
        if self._is_open or is_row(line):
            self._is_open = True
            return [(number, content) for content in self._row(text)]
        return self._titles(text) if not self._rows and _is_title(line) else None

    def _titles(self, text: Text) -> Iterator[Entry]:
        titles, is_ruled = [(text.line, text.take_line())], False
        while text.start_record() and not json_text.starts(text.peek_start()) and text.peek_line():
            (_, heading), line = titles[-1], text.peek_line()
            separator, opens_quote = _separator(heading), line.count('"') % 2 == 1
            names_headers = any(map(_COLUMN_NAME.fullmatch, _cells(heading, separator)))
            if _BLANK_OR_RULE.fullmatch(line):
                is_ruled |= bool(words_of(line))
            elif _is_title(line) and not (names_headers or opens_quote or titles[_MOST_TITLES:]):
                titles, is_ruled = [*titles, (text.line, line)], False
            else:
                has_cells = separator is not None and (separator in line or opens_quote)
                self._is_open = is_ruled or has_cells or is_row(line)
                if self._is_open or names_headers:
                    self._heading = heading
                    return
                break
            text.take_line()
        for number, title in titles:
            try:
                hex_digits(title)  # it may have been meant as hex, and this says where it is not
                raise InputError("no table follows this line")
            except InputError as error:
                yield number, error

    def _row(self, text: Text) -> Found:
        try:
            separator = _separator(self._heading or text.peek_line())
            cells = _cells(line := text.take_line(), separator, text)
            found = _named(_cells(self._heading, separator), cells) or _unnamed(line, cells)
        except InputError as error:
            return [error]
        return found or [InputError("no column of this row holds a whole header")]


def _is_title(line: str) -> bool:
    has_hex = re.search("[0-9a-fA-F]{8}", line) or any(map(_HEX_WORD.fullmatch, words_of(line)))
    return not has_hex


def _separator(line: str) -> str | None:
    return next((mark for mark in _SEPARATORS if mark in line), None)


def _cells(line: str, separator: str | None, text: Text | None = None) -> list[str]:
    """A quoted cell may go on over the next lines of `text`."""

    def lines() -> Iterator[str]:
        size = len(line)
        yield line
        # A quote that was never closed must not hide the rows after it.
        while text and (more := text.peek_line()) and not _LONG_HEX.search(more.partition('"')[0]):
            check_size(size := size + len(more))
            yield text.take_line()
        if text:
            raise InputError("a quote in this row is never closed")

    cells = line.split(separator)
    if separator and '"' in line:
        # The limit is the whole process's, and by default too small for a block.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        cells = next(csv.reader(lines(), delimiter=separator, skipinitialspace=True))
        if any("\n" in cell.strip() and _LONG_HEX.search(cell) for cell in cells):
            raise InputError("a quote in this row is never closed")
    return [cell.strip().strip(f" \ufeff\u200b\x1a{QUOTES}") for cell in cells]


def _named(names: list[str], cells: list[str]) -> Found:
    """Reads a row by its headings. Empty if they do not fit it, since they may be just a title."""
    if len(cells) != len(names) > 1 and "height" in map(replies.field_name, names):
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


def _unnamed(line: str, cells: list[str]) -> Found:
    """Any text may stand beside one header. Among several, or in a list, it is an error."""
    is_list = line.startswith("['")  # as Python prints one
    words = words_of(line.replace("''", "None") if is_list else " ".join(cells))
    headers: list[Any] = list(filter(may_be_header, words))
    starts, sizes = {each[: 2 * DATA_SIZE] for each in headers}, set(map(len, headers))
    if (len(headers), len(starts), len(sizes)) == (2, 1, 2):
        headers = [{"raw": headers[0], "hex": headers[1]}]  # a header and its block
    if is_list or len(headers) > 1:
        return json_values.in_list([word for word in words if not word.isdigit()])
    return json_values.in_list([*headers, *filter(_LIKE_A_HASH.fullmatch, words)])
