"""Hex as it is pasted: any case, with 0x, quotes, commas, spaces and line breaks."""

import binascii
import re

from ..errors import InputError, WrongTypeError

# What editors and web pages leave besides white space: a byte-order mark, a zero-width space, and
# DOS's end of file.
BLANK = r"\s\ufeff\u200b\x1a"
QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_DECORATION = re.compile(rf"\b0[xX]|[{BLANK}{QUOTES},]+")
_ONE_DIGIT = re.compile(r"\b0[xX]([0-9a-fA-F])\b")  # a byte, as C's %#x writes it
# A word with an odd number of digits is allowed only at a line's end, where wrapping split a byte.
_ODD_WORD = re.compile(r"\b((?:\w\w)*+\w)[ \t,]+\w")
_NOT_HEX = re.compile(r"[^0-9a-fA-F]")


def hex_digits(text: str) -> str:
    """The digits alone, in lower case."""
    digits = text.strip()
    if _NOT_HEX.search(digits):
        digits = _DECORATION.sub("", _ONE_DIGIT.sub(r"0\1", digits))
        if stray := _NOT_HEX.search(digits):
            raise InputError(f"{stray[0]!r} is not a hex digit, in {text.strip()[:40]!r}")
        if odd := _ODD_WORD.search(_ONE_DIGIT.sub("", text)):
            raise InputError(
                f"{odd[1]!r:.40} has an odd number of digits, so it is not bytes in hex"
            )
    return digits.lower()


def from_hex(text: object, name: str) -> bytes:
    if not isinstance(text, str):
        raise WrongTypeError(f"{name} must be a string of hex, not {text!r:.40}")
    try:
        return binascii.a2b_hex(text)  # bare hex is the usual case, and this is ten times as fast
    except ValueError:
        pass
    try:
        digits = hex_digits(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(digits) % 2:
        raise InputError(f"{name} has an odd number of hex digits, {len(digits):,}")
    return bytes.fromhex(digits)
