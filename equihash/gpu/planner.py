"""Works a layout out for one parameter set: each table's rows, parts, references and slots."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..params import Params
from . import capacity
from .geometry import CANDIDATES, SECTOR_WORDS, Geometry, Layout, Round, Table, round_up, words_for

_LEAST_ROW_BITS = 6
# The last round but one drops pairs whose XOR is zero in all but the spared bits. If this many bits
# of the last digit are not spared, at most about one such pair in a million is part of a solution.
_LEAST_UNSPARED_BITS = 9
# Sorting needs a counter for each row, and is not used if the counters would fill a quarter of
# local memory.
_LOCAL_BYTES_FOR_A_ROW = 16
# The most words of strings that a work-item holds in registers while its group loads a whole row.
_MOST_HELD_WORDS = 40
# With up to 2**13 rows, the cache holds the sector that each is filling, and merges writes to it.
_MOST_MERGED_ROW_BITS = 13
# The hash does not sort, so table 0 gains nothing from long rows, and short rows are read faster.
_FIRST_TABLE_MORE_ROW_BITS = 2


def derive_geometry(params: Params, layout: Layout) -> Geometry:
    most_spared = min(
        layout.spared_bits, 32 - params.index_bits, params.digit_bits - _LEAST_UNSPARED_BITS
    )
    geometries = (_derive(params, layout, bits) for bits in sorted({0, max(0, most_spared)}))
    return min(geometries, key=lambda geometry: geometry.bytes_moved)


def table(params: Params, number: int, row_bits: int, spared_bits: int) -> Table:
    """Table `number`, without the references that the round before it decides."""
    if number == params.k:
        return Table(0, CANDIDATES, params.digit_bits - spared_bits)
    slots = capacity.entries(params, number, 1 << params.digit_bits - row_bits)
    return Table(row_bits, slots, params.n - spared_bits - number * params.digit_bits - row_bits)


def round_from(params: Params, number: int, source: Table, target: Table, parts: int) -> Round:
    """The round that reads table `number`."""
    key_bits = params.digit_bits - source.row_bits
    keys = math.ceil((1 << key_bits) / parts)
    entries, pairs = capacity.entries(params, number, keys), capacity.pairs(params, number, keys)
    return Round(source, target, key_bits, parts, entries, pairs)


def reference_bits(step: Round, *, is_listed: bool) -> int:
    """The width of a reference in the table that `step` fills."""
    if is_listed:
        return (step.groups * step.pairs - 1).bit_length()
    return step.source.row_bits + 2 * step.source.slot_bits


def _derive(params: Params, layout: Layout, spared_bits: int) -> Geometry:
    # What a round keeps in local memory depends on the next table, so rows are chosen last first.
    rounds: list[Round] = []
    target = table(params, params.k, 0, spared_bits)
    for number in reversed(range(params.k)):
        for step in _round_options(params, layout, spared_bits, number, target):
            if _fits(layout, step):
                break
        rounds.insert(0, step)
        target = step.source

    # A reference depends on the table before, so slots are sized first to last.
    source = _with_reference(layout, rounds[0].source, params.index_bits + spared_bits)
    for number, step in enumerate(rounds):
        target = _with_reference(layout, step.target, reference_bits(step, is_listed=False))
        position_bits = reference_bits(step, is_listed=True)
        listed = replace(_with_reference(layout, step.target, position_bits), is_listed=True)
        if layout.list_pairs and listed.words < target.words and position_bits <= 32:
            target = listed
        rounds[number], source = replace(step, source=source, target=target), target
    return Geometry(params, layout, tuple(rounds), spared_bits)


def _round_options(
    params: Params, layout: Layout, spared_bits: int, number: int, target: Table
) -> Iterator[Round]:
    """Rounds that read table `number`: the layout's own, then ones that need less local memory."""
    entries = capacity.growth(params, number) * params.string_count
    row_bits = max(0, math.ceil(math.log2(entries / (1.5 * layout.row_entries))))
    has_runs = layout.sort_pairs and _can_sort(layout, row_bits)
    if layout.share_rows and number == 0:
        row_bits += _FIRST_TABLE_MORE_ROW_BITS
    row_bits, parts = min(max(row_bits, _LEAST_ROW_BITS), params.digit_bits), 1
    while True:
        is_sorted = has_runs and number > 0 and _can_sort(layout, row_bits)
        source = replace(table(params, number, row_bits, spared_bits), is_sorted=is_sorted)
        yield (step := round_from(params, number, source, target, parts))
        if step.entries <= capacity.LEAST_SLOTS or step.keys == 1:
            return
        if layout.share_rows and has_runs:
            parts += 1
        else:
            row_bits += 1


def _fits(layout: Layout, step: Round) -> bool:
    if layout.local_bytes is None:
        return True
    held_slots = step.batch(layout.group_size) if step.parts == 1 else 1
    held_words = held_slots * words_for(step.source.rest_bits)
    return step.local_bytes <= layout.local_bytes and held_words <= _MOST_HELD_WORDS


def _can_sort(layout: Layout, row_bits: int) -> bool:
    return _LOCAL_BYTES_FOR_A_ROW << row_bits <= (layout.local_bytes or math.inf)


def _with_reference(layout: Layout, table: Table, bits: int) -> Table:
    words = max(2, words_for(table.rest_bits + bits))
    if layout.padded:
        if not table.is_sorted and table.row_bits > _MOST_MERGED_ROW_BITS:
            words = max(words, SECTOR_WORDS)
        words = 1 << (words - 1).bit_length() if words < SECTOR_WORDS else round_up(words, 2)
    return replace(table, reference_bits=bits, words=words)
