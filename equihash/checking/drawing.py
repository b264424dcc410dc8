"""Draws a solution's XOR tree, as docs/design.md does."""

from .. import reference
from ..params import Params
from .diagnosis import Explanation

_WIDEST_WHOLE_TREE = 48  # bits in a string; the drawing then has 32 rows of 130 characters


def draw(data: bytes, found: Explanation, params: Params) -> list[str]:
    """A small tree whole. Of a large one, two levels around the broken pair, or below the root.

    The broken pair is joined by an X. Each row starts with the first index of its subtree.
    """
    level, pair = found.level or params.k, found.pair or 0
    top = params.k if params.n <= _WIDEST_WHOLE_TREE else max(level, 2)
    bottom = 0 if params.n <= _WIDEST_WHOLE_TREE else top - 2
    first = pair << level >> top << top
    indices = found.indices[first : first + (1 << top)]
    xors = [reference.string(data, index, params) for index in indices]
    rows = [f"{index:>{len(str(params.string_count))}}  " for index in indices[:: 1 << bottom]]
    heading = f"{'index':>{len(rows[0]) - 2}}  "
    rows = [row.rjust(len(heading)) for row in rows]
    for height in range(top + 1):
        if height > bottom:
            is_broken = height == found.level
            _join(rows, 1 << height - bottom, pair - (first >> level) if is_broken else None)
        if height >= bottom:
            heading = heading.ljust(len(rows[0])) + (f"level {height}" if height else "string")
            for number, xor in enumerate(xors):
                digits = (reference.digit(xor, at, params) for at in range(bottom, top + 1))
                text = " ".join(f"{digit:0{-(-params.digit_bits // 4)}x}" for digit in digits)
                rows[number << height - bottom] += text
            rows = [row.ljust(len(rows[0])) for row in rows]
        xors = [a ^ b for a, b in zip(xors[::2], xors[1::2], strict=False)]
    if top - bottom < params.k:
        heading += f", digits {bottom} to {top} only"
    return [heading, *map(str.rstrip, rows)]


def _join(rows: list[str], span: int, broken: int | None) -> None:
    """Adds the lines that join the two halves of every `span` rows."""
    for number in range(len(rows)):
        pair, place = divmod(number, span)
        if place == 0:
            rows[number] += " ─X─ " if pair == broken else " ─┬─ "
        else:
            rows[number] += "  │  " if place < span // 2 else " ─┘  " * (place == span // 2)
