"""Bytes as text: hex as it is pasted or wrapped, or decimal as Go, Java and `od` write it.

    run     = hex+ | decimal+    the lines' bytes are joined, and read as in binary.py
    hex     = hex digits, with any 0x, quotes, brackets, commas and spaces between bytes
    decimal = numbers from -128 to 255, with any brackets, commas and spaces

A run is decimal if its first number has one digit, as a header's first byte then has. It ends at
any other line. So that a record that is cut short hides no other, it also ends before a line that
opens a header: one with a common version, which shows `bits` or follows a short line.
"""

import re
from binascii import a2b_hex
from collections.abc import Iterator
from contextlib import suppress

from ..errors import InputError
from ..wire import NONCE_OFFSET, header_start
from ..wire.hex_text import QUOTES, hex_digits
from ..wire.lookahead import Lookahead
from . import binary, json_values, table
from .record import Entry
from .text import Text

# PostgreSQL's prefix, and what a program prints around a list.
_WRAPPING = re.compile(r"\\{1,2}x|[][(){}]|(?<=});")
_DECIMAL_START = re.compile(r"\W*+[0-9](?=,|\s+\S)[\W0-9]*+")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,2})")


class _OddDigitsError(Exception):
    """Not an `InputError`, which the reader of transactions may catch to try another layout."""


def entries(text: Text, split: bool) -> Iterator[Entry]:
    digits_of = _from_decimal if _DECIMAL_START.fullmatch(text.peek_line()) else _digits
    number = text.line

    def pieces() -> Iterator[tuple[int, bytes]]:
        nonlocal number
        digits, half, width = digits_of(text.take_line()), "", 0
        while True:
            joined = half + digits
            half = joined[len(joined) & ~1 :]
            yield number, a2b_hex(joined.removesuffix(half))
            text.start_record()
            try:
                ahead = digits_of(text.peek_line())
            except InputError:
                break
            # Wrapped text has lines of one width, until the last.
            is_after_short = len(digits) < max(width, len(ahead))
            if not ahead or ((half or buffer.data) and _opens_header(ahead, is_after_short)):
                break
            number, digits, width = text.line, ahead, len(digits)
            text.take_line()
        if half:
            raise _OddDigitsError

    buffer = Lookahead(pieces())
    try:
        yield from binary.entries(buffer, split)
    except _OddDigitsError:
        yield number, InputError("there is an odd number of hex digits")
    except InputError as error:
        yield number, error


def _digits(line: str) -> str:
    with suppress(ValueError):  # nothing but hex is the commonest line, and worth a short cut
        a2b_hex(digits := line.strip(f" \t\n,{QUOTES}").removeprefix("0x"))
        return digits
    line = _WRAPPING.sub(" ", line)
    digits = hex_digits(line)
    # Spaces may stand anywhere between bytes. Other separators must divide groups of one size.
    sizes = [max(2, len(word.lower().removeprefix("0x"))) for word in table.words_of(line)]
    is_uneven = len(set(sizes[:-1])) > 1 or sizes[-1:] > sizes[:1]
    if table.is_row(line) or (is_uneven and re.search(r"[,\t]", line.strip(", \t\n"))):
        raise InputError("this looks like a table's row, and no column of it holds a whole header")
    return digits


def _from_decimal(line: str) -> str:
    words = table.words_of(line)
    if not (words and all(map(_NUMBER.fullmatch, words))):
        raise InputError("the line is not bytes in decimal")
    return json_values.as_bytes(list(map(int, words)), "the line").hex()


def _opens_header(digits: str, is_after_short: bool) -> bool:
    start = a2b_hex(digits[: min(2 * NONCE_OFFSET, len(digits) & ~1)])
    return header_start.is_common(digits) and (is_after_short or header_start.has_usual_bits(start))
