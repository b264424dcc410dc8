"""Bytes in decimal that are not JSON, as Go, Java and `od -An -tu1` write them.

    run  = line+                 joined and read as lines of hex are
    line = numbers from -128 to 255, with any brackets, commas and spaces

The first number has one digit, as a header's first byte does in decimal, and no byte does in hex.
"""

import re
from collections.abc import Iterator

from ..errors import InputError
from . import hex_lines, json_values, table
from .record import Entry
from .text import Text

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,2})")


def starts(line: str) -> bool:
    return bool(re.match(r"\W*+[0-9](?:,|\s+\S)", line) and _as_bytes(line))


def entries(text: Text, split: bool) -> Iterator[Entry]:
    return hex_lines.run_entries(text, split, _digits)


def _as_bytes(line: str) -> bytes | None:
    words = table.words_of(line)
    is_decimal = all(map(_NUMBER.fullmatch, words))
    return json_values.as_bytes(list(map(int, words))) if is_decimal else None


def _digits(line: str) -> str:
    if not (raw := _as_bytes(line)):
        raise InputError("the line is not bytes in decimal")
    return raw.hex()
