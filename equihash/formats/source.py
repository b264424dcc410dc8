"""Cuts a file of hex, JSON or raw bytes into entries, holding no more than one at a time."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from ..header import DATA_SIZE
from .entry import MAX_CHARACTERS, MAX_NESTING, Entry
from .hex_lines import HexLines
from .hex_text import BLANK, QUOTES
from .json_lines import OpenObject
from .splitter import BinarySplitter, Collector, Splitter

Content = bytes | dict[str, Any] | InputError

_BEFORE_OBJECT = re.compile(rf"[][,{BLANK}]*+(?=\{{)")
_CHUNK_SIZE = 1 << 16


def read(
    stream: io.BufferedReader, name: str, *, split: bool = True
) -> Iterator[tuple[str, Content]]:
    """Each entry with its place, in words. Without `split`, bytes are not taken for headers."""
    head = stream.peek(DATA_SIZE)[:DATA_SIZE]
    encoding = json.detect_encoding(head)
    if _is_binary(head, encoding):
        entries = _binary_entries(stream, BinarySplitter() if split else Collector())
        place = "{}, byte {}"
    else:
        text = io.TextIOWrapper(stream, encoding, errors="replace")
        entries = _TextReader(Splitter if split else Collector).entries(text)
        place = "{}:{}"
    empty = True
    for position, content in entries:
        empty = False
        yield place.format(name, position), content
    if empty:
        yield name, InputError("there is no record in it")


def _is_binary(head: bytes, encoding: str) -> bool:
    """A version such as 04 00 00 00 can pass for UTF-32, but not for printable text."""
    opening = head[:32].decode(encoding, "replace")[:8]
    if re.fullmatch(rf"[{BLANK}{QUOTES} -~]*", opening):
        return False
    return b"\0" in head[:32] or bool(re.search(r"[\x01-\x08\x0e-\x19\ufffd]", opening))


def _binary_entries(stream: io.BufferedReader, collector: Collector) -> Iterator[Entry]:
    while chunk := stream.read1(_CHUNK_SIZE):
        yield from collector.feed(0, chunk)
    yield from collector.finish()


class _TextReader:
    """An outer JSON array is read as punctuation, so that its elements stream."""

    def __init__(self, collector: type[Collector]) -> None:
        self._hex = HexLines(collector)
        self._object: OpenObject | None = None
        self._open_arrays = 0

    def entries(self, text: io.TextIOWrapper) -> Iterator[Entry]:
        number = 0
        while line := text.readline(MAX_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_CHARACTERS:  # it may never end, so nothing after it is read
                fault = f"the line is longer than {MAX_CHARACTERS:,} characters"
                yield Entry(number, InputError(fault))
                return
            try:
                yield from self._line(number, line)
            except InputError as error:
                self._object, self._open_arrays = None, 0
                yield Entry(number, error)
        yield from self._hex.finish()
        if self._object:
            yield self._object.parse()
        elif self._open_arrays > 0:
            yield Entry(number, InputError("the JSON array is cut short"))

    def _line(self, number: int, line: str) -> Iterator[Entry]:
        if self._object and self._object.is_cut_off_by(line):
            yield self._object.parse()
            self._object = None
        start = 0
        while self._object or (before := _BEFORE_OBJECT.match(line, start)):
            if not self._object:
                assert before
                self._count_arrays(before[0])
                yield from self._hex.finish()
                self._object, start = OpenObject(number), before.end()
            if (end := self._object.feed(line, start)) is None:
                return
            yield self._object.parse()
            self._object, start = None, end
        rest = line[start:]
        if inner := re.fullmatch(rf"([\[{BLANK}]*+)([^][]*+)([],{BLANK}]*+)", rest):
            self._count_arrays(inner[1] + inner[3])
            rest = inner[2]
        yield from self._hex.feed(number, rest)

    def _count_arrays(self, punctuation: str) -> None:
        self._open_arrays += punctuation.count("[")
        if self._open_arrays > MAX_NESTING:
            raise InputError(f"the JSON nests more than {MAX_NESTING} deep")
        self._open_arrays -= punctuation.count("]")
