"""JSON and JSON Lines. `json` does the parsing, and json_values.py finds the records.

    text = (object | row | list)*    with any commas and blanks between them
    row  = an array that starts with a number or a hash
    list = any other array. It is read an item at a time, so it may be of any length

A value that is not JSON is one error. Reading goes on at the next line, or after the value's last
line if it is pretty-printed.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..errors import InputError
from ..wire.hex_text import BLANK
from . import json_values
from .record import Entry
from .text import Text, check_size

MAX_NESTING = 64  # the most verbose reply of a node nests 8 deep
_BETWEEN_ITEMS = re.compile(rf"[,{BLANK}]+")
_BETWEEN_VALUES = re.compile(rf"(?:(?!\n)[,{BLANK}])*\n?")
_START = re.compile(rf"(?:(?!\n)[,{BLANK}])*(?=[\[{{])")
_NOT_JSON = re.compile(
    r"""\[[\s\[\d,]*['`\u2018\u201c(]  # Python's and JavaScript's quotes and tuples
    | \[[\s\[]*0[\dxX]                 # bare hex
    | \[[\s\[]*\d+[- :/]+\d            # Go's bytes, or a log's date
    | \[\n(?:\s+\d,\n){3}              # Rust's bytes, which end with a comma
    | \{\s*\d                          # C's and Java's bytes""",
    re.VERBOSE,
)
_LIST = re.compile(r'\[\s*+(?!-?[0-9]|"(?:0x)?[0-9a-fA-F]{64}")')
_TOO_DEEP = f"the JSON nests more than {MAX_NESTING} deep"


def starts(start: str) -> bool:
    before = _START.match(start)
    return before is not None and not _NOT_JSON.match(start, before.end())


def entries(text: Text, split: bool) -> Iterator[Entry]:
    """The entries of one object or array."""
    _skip_blanks(text)
    first = line = text.line
    try:
        for line in _items(text) if _LIST.match(text.peek_start()) else [first]:
            value, found = _value(text), None
            if not split:  # hex or a list of bytes is just its bytes
                with suppress(InputError):
                    found = [json_values.as_bytes(value)]
            yield from ((line, content) for content in found or json_values.records(value))
            line = first
        _skip_blanks(text)
    except InputError as error:
        yield line, error
        _pass_broken(text)


def _items(text: Text) -> Iterator[int]:
    """Stops at each item of a list, for the caller to take, and gives its line."""
    text.skip(1)
    while not (start := text.peek_start()).startswith("]"):
        if not start:
            raise InputError("the JSON array is cut short")
        if gap := _BETWEEN_ITEMS.match(start):
            text.skip(gap.end())
        else:
            yield text.line
    text.skip(1)


def _value(text: Text) -> object:
    """Takes the value at the text's position. It raises if nothing shows where that value ends."""
    while True:
        try:
            value, end = _DECODER.raw_decode(text.buffer, text.at)
            break
        except json.JSONDecodeError as error:
            line = text.line + text.buffer.count("\n", text.at, error.pos)
            # Nothing in JSON spans two lines, so a fault is sure once its line is whole.
            if text.buffer.find("\n", error.pos) >= 0 or not text.read_more():
                fault = f"{error.msg.removesuffix(' at')} on line {line}"
                raise InputError(f"the JSON is cut short or damaged: {fault}") from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        except ValueError:
            raise InputError("a number in the JSON has thousands of digits") from None
    check_size(size := end - text.at)
    text.skip(size)
    return InputError(_TOO_DEEP) if _is_too_deep(value) else value


def _pass_broken(text: Text) -> None:
    if text.take_line().strip() in ("{", "["):  # it is pretty-printed
        indent = re.match(r"[ \t]+", text.peek_start())
        while indent and text.peek_start().startswith(indent[0]):
            text.take_line()
        if text.peek_start().lstrip(" \t").startswith(("}", "]")):
            text.take_line()


def _skip_blanks(text: Text) -> None:
    if blanks := _BETWEEN_VALUES.match(text.peek_start()):
        text.skip(blanks.end())


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [each for each in level if type(each) in (dict, list)]
        if not containers:
            return False
        level = [x for each in containers for x in (each.values() if type(each) is dict else each)]
    return True


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any] | InputError:
    """Of two fields with one name, `json` would drop the first."""
    value = dict(pairs)
    if len(value) < len(pairs) and (lost := [name for name, old in pairs if value[name] != old]):
        return InputError(f"the object has two values for {lost[0]!r:.40}")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
