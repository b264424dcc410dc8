"""Reads a JSON object or array, so that a broken one does not take its neighbours with it."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from ..wire.cursor import MAX_CHARACTERS, Cursor, TooLongError
from ..wire.hex_text import BLANK, QUOTES
from . import json_values
from .entry import Entry
from .lines import decimal_bytes
from .wrapping import Digits, Tokens

_BETWEEN_ITEMS = re.compile(rf"[,{BLANK}]*+")
_BARE_ITEM = re.compile(rf"[^],{BLANK}]*+")
_BYTE = re.compile(r"(?:-?\d{1,3}|(?:0[xX])?[0-9a-fA-F]{1,2})\b")
_WORD = re.compile(rf"[^][(),{BLANK}{QUOTES}]+")
# Text and whole strings that hold no bracket.
_NO_BRACKET = re.compile(r'(?:[^][(){}"\\\n]++|"[^][(){}"\\\n]*+")*+')
_LINE_OF_HEX = re.compile(r"(?:0[xX])?[0-9a-fA-F]{64}")
_CLOSING_QUOTES = {"\u2018": "\u2019", "\u201c": "\u201d"}
MAX_NESTING = 64  # the most verbose reply of a node nests 8 deep
_MOST_CELLS = 16  # an array of more items is no row, so they need not be held


def tokens(cursor: Cursor, *, split: bool) -> Tokens:
    """Of the object or array at the cursor. An array's items are read one at a time."""
    line = cursor.line
    if cursor.peek().startswith("{"):
        yield from _entries(*_container(cursor), split)
        return
    cursor.take(1)
    cursor.take_while(_BETWEEN_ITEMS)
    if _BYTE.match(start := cursor.peek()):
        yield from _entries(line, _container(cursor, "[")[1], split)
        return
    items = _items(cursor)
    first = list(islice(items, (_MOST_CELLS + 1) * (split and not start.startswith("{"))))
    if 0 < len(first) <= _MOST_CELLS:
        found = json_values.in_list([item for _, item in first], is_meant=True)
        for (line, _), contents in zip(first, found, strict=True):
            yield from (Entry(line, content) for content in contents)
    else:
        for line, item in chain(first, items):
            yield from _entries(line, item, split)


def _entries(line: int, value: object, split: bool) -> Tokens:
    """Without `split`, a string or a list of bytes is just its bytes."""
    if not split and (raw := json_values.as_bytes(value)):
        value = raw.hex()
    if not split and isinstance(value, str) and re.fullmatch(r"(0x)?[0-9a-fA-F]+", value):
        yield from (Digits(line, value.removeprefix("0x")), Digits(line))
    else:
        yield from (Entry(line, content) for content in json_values.records(value))


def _items(cursor: Cursor) -> Iterator[tuple[int, Any]]:
    """As Python and JavaScript print them too: in any quotes, or in none."""
    while True:
        cursor.take_while(_BETWEEN_ITEMS)
        line, mark = cursor.line, cursor.peek()[:1]
        if not mark:
            yield cursor.record_line, InputError("the JSON array is cut short")
            return
        if mark == "]":
            cursor.take(1)
            return
        if mark in "{[(":
            yield _container(cursor)
        elif mark in QUOTES:
            cursor.take(1)
            yield line, cursor.take_until(_CLOSING_QUOTES.get(mark, mark)).replace("\\\\x", "")
            cursor.take(1)
        else:
            yield line, _bare(cursor.take_while(_BARE_ITEM))


def _container(cursor: Cursor, start: str = "") -> tuple[int, Any]:
    """Its line and its value, or else its fault's. `start` has been taken already."""
    line, (text, at) = cursor.line, cursor.buffered()
    try:
        value, end = _DECODER.raw_decode(text, at) if not start else (None, at)
        if at < end and text.count("{", at, end) + text.count("[", at, end) <= MAX_NESTING:
            cursor.take(end - at)
            return line, value
    except (ValueError, RecursionError):
        pass  # it is broken, or not all here yet
    text, is_closed = _bracketed(cursor, start)
    if not is_closed:
        return line, InputError(f"the JSON {'object' if text[0] == '{' else 'array'} is cut short")
    try:
        return line, _DECODER.decode(text)
    except InputError as error:
        return line, error
    except json.JSONDecodeError as error:
        if "{" in text:
            return line + error.lineno - 1, InputError(f"bad JSON: {error.msg}")
    except ValueError:
        return line, InputError("bad JSON: a number has thousands of digits")
    words = _WORD.findall(text)
    if any(map(json_values.may_be_header, words)):
        return line, list(map(_bare, words))
    return line, list(decimal_bytes(words) or b"") or " ".join(words)


def _bracketed(cursor: Cursor, start: str) -> tuple[str, bool]:
    """The text up to the closing bracket or the next record, and whether it is closed."""
    text, opened, in_string, first_line = io.StringIO(), list(start), False, ""
    text.write(start)
    while True:
        text.write(cursor.take_while(_NO_BRACKET))
        text.write(mark := cursor.take(1))
        if mark == "\\" and cursor.peek()[:1] != "\n":
            text.write(cursor.take(1))
        in_string = mark != "\n" and in_string != (mark == '"')
        if mark == "\n":
            # Inside an object a brace is indented, unless it is pretty-printed with no indent.
            first_line, following = first_line or text.getvalue().strip(), cursor.peek()
            is_listed = opened[-1] == "[" and len(first_line) == 1
            is_hex = opened[0] == "{" and _LINE_OF_HEX.match(following)
            mark = "" if is_hex or (following.startswith("{") and not is_listed) else mark
        if not mark:
            return text.getvalue(), False
        if not in_string and mark in "{[(":
            opened.append(mark)
        elif not in_string and mark in "}])" and opened.pop() and not opened:
            return text.getvalue(), True
        if len(opened) > MAX_NESTING:
            raise InputError(f"the JSON nests more than {MAX_NESTING} deep")
        if text.tell() > MAX_CHARACTERS:
            raise TooLongError(f"the JSON is longer than {MAX_CHARACTERS:,} characters")


def _bare(word: str) -> object:
    return int(word) if re.fullmatch(r"[0-9]{1,80}", word) else {"null": None}.get(word, word)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two fields with one name, `json` would drop the first."""
    value = dict(pairs)
    if len(value) < len(pairs) and (lost := [name for name, old in pairs if value[name] != old]):
        raise InputError(f"the object has two values for {lost[0]!r:.40}")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
