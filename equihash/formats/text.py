"""Text: hex, JSON and tables, in any mixture, holding no more than one record at a time."""

import binascii
import io
import re
from collections.abc import Iterator

from .._encoding.hex_text import BLANK, QUOTES
from ..errors import InputError
from ..header import DATA_SIZE
from . import embedded, wrapping
from .entry import MAX_CHARACTERS, MAX_NESTING, Entry
from .json_lines import OpenObject
from .words import Words
from .wrapping import Digits

_BEFORE_OBJECT = re.compile(rf"[][,{BLANK}]*+(?=\{{)")
_BRACKETS = re.compile(r"([][])")
_BETWEEN_STRINGS = re.compile(rf"(?<=[{QUOTES}])\s*,\s*(?=[{QUOTES}])")
_AROUND_HEX = f" \t\n,{QUOTES}"


def entries(text: io.TextIOWrapper, *, split: bool) -> Iterator[Entry]:
    return wrapping.entries(_Reader().tokens(text), split=split)


class _Reader:
    """An outer JSON array is read as punctuation, so that its elements stream."""

    def __init__(self) -> None:
        self._words = Words()
        self._object: OpenObject | None = None
        self._open_arrays = 0

    def tokens(self, text: io.TextIOWrapper) -> Iterator[Digits | Entry]:
        number, is_plain = 0, False
        while line := text.readline(MAX_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_CHARACTERS:  # it may never end, so nothing after it is read
                fault = f"the line is longer than {MAX_CHARACTERS:,} characters"
                yield Entry(number, InputError(fault))
                return
            # A long line of nothing but hex is the commonest by far, and worth a short cut.
            if is_plain and len(line) > 2 * DATA_SIZE and (digits := _plain_hex(number, line)):
                yield digits
                continue
            try:
                yield from self._line(number, line)
            except InputError as error:
                self._object, self._open_arrays = None, 0
                yield Entry(number, error)
            is_plain = self._words.is_plain and not self._object
        yield from self._words.finish()
        if self._object:
            yield from self._close(self._object)
        elif self._open_arrays > 0:
            yield Entry(number, InputError("the JSON array is cut short"))

    def _line(self, number: int, line: str) -> Iterator[Digits | Entry]:
        if self._object and self._object.is_cut_off_by(line):
            yield from self._close(self._object)
        start = 0
        while self._object or (before := _BEFORE_OBJECT.match(line, start)):
            if not self._object:
                assert before
                self._count_arrays(before[0])
                yield from self._words.finish()
                self._object, start = OpenObject(number), before.end()
            if (end := self._object.feed(line, start)) is None:
                return
            yield from self._close(self._object)
            start = end
        yield from self._outside_objects(number, line[start:])

    def _outside_objects(self, number: int, text: str) -> Iterator[Digits | Entry]:
        """Each array, and each string in one, is apart from its neighbours."""
        is_listed = self._open_arrays > 0 or re.match(rf"[{BLANK}]*[][]", text)
        if not is_listed:
            yield from self._words.feed(number, text)
            return
        for part in _BRACKETS.split(text):
            if part in ("[", "]"):
                self._count_arrays(part)
                yield from self._words.feed(number, "")
            elif part.strip(", \t\n"):
                for string in _BETWEEN_STRINGS.split(part):
                    yield from self._words.feed(number, string)
                    if (
                        string.rstrip(", \t\n").endswith(tuple(QUOTES))
                        and len(string) > 2 * DATA_SIZE
                    ):
                        yield Digits(number)

    def _close(self, finished: OpenObject) -> Iterator[Entry]:
        self._object = None
        position, content = entry = finished.parse()
        if isinstance(content, dict):
            yield from (Entry(position, record) for record in embedded.records(content))
        else:
            yield entry

    def _count_arrays(self, punctuation: str) -> None:
        self._open_arrays += punctuation.count("[")
        if self._open_arrays > MAX_NESTING:
            raise InputError(f"the JSON nests more than {MAX_NESTING} deep")
        self._open_arrays = max(0, self._open_arrays - punctuation.count("]"))


def _plain_hex(number: int, line: str) -> Digits | None:
    digits = line.strip(_AROUND_HEX).removeprefix("0x")
    try:
        binascii.a2b_hex(digits)
        return Digits(number, digits)
    except ValueError:
        return None
