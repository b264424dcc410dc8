"""Works a layout out for one parameter set and card: each round's form, and each table's shape."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from ...params import Params
from ..limits import REGISTERS, Limits, Multiprocessor
from . import capacity, cost
from .geometry import (
    CANDIDATES,
    SECTOR_WORDS,
    Form,
    Geometry,
    Layout,
    Round,
    Table,
    round_up,
    words_for,
)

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
# Loading further ahead than these gains nothing.
_MOST_BATCH_WORDS = 24
_MOST_GROUP_ROWS = 8
# Enough to fill the largest cards.
_LEAST_GROUPS = 256


def derive_geometry(params: Params, layout: Layout, limits: Limits | None = None) -> Geometry:
    """Of several forms, each round gets the one that makes a nonce fastest on such a card."""
    most_spared = min(
        layout.spared_bits, 32 - params.index_bits, params.digit_bits - _LEAST_UNSPARED_BITS
    )

    def with_fewest_bytes(forms: Sequence[Form]) -> Geometry:
        options = (_derive(params, layout, forms, bits) for bits in {0, max(0, most_spared)})
        return min(options, key=lambda geometry: (geometry.bytes_moved, geometry.spared_bits))

    geometries = map(with_fewest_bytes, _sequences(layout.forms, params.k))
    best = min(geometries, key=lambda geometry: cost.cycles(geometry, limits))
    # Forms that state no local memory are for any device, and leave the registers to its compiler.
    if limits and (unit := limits.multiprocessor) and layout.forms[0].local_bytes:
        return replace(best, rounds=tuple(_loading_ahead(step, unit) for step in best.rounds))
    return best


def _loading_ahead(step: Round, unit: Multiprocessor) -> Round:
    """Spends the registers that few resident groups leave free on loading slots early."""
    resident = unit.resident(step.group_size, step.local_bytes)
    spare_words = REGISTERS // (resident * step.group_size) // 2
    step = replace(step, resident_groups=resident)
    if step.parts > 1:  # groups that took several rows would drift apart, and miss the cache
        return replace(step, batch_words=min(max(step.batch_words, spare_words), _MOST_BATCH_WORDS))
    if step.batch * step.source.words > spare_words:
        return step
    group_rows = min(_MOST_GROUP_ROWS, step.source.rows // _LEAST_GROUPS)
    return replace(step, group_rows=max(1, group_rows))


def _sequences(forms: Sequence[Form], rounds: int) -> Iterator[list[Form]]:
    """Slots only get shorter from round to round, so the best form changes at most once."""
    yield from ([form] * rounds for form in forms)
    for first, second in permutations(forms, 2):
        yield from ([first] * count + [second] * (rounds - count) for count in range(1, rounds))


def table(params: Params, number: int, row_bits: int, spared_bits: int) -> Table:
    """Table `number`, without the references that the round before it decides."""
    if number == params.k:
        return Table(0, CANDIDATES, params.digit_bits - spared_bits)
    slots = capacity.entries(params, number, 1 << params.digit_bits - row_bits)
    return Table(row_bits, slots, params.n - spared_bits - number * params.digit_bits - row_bits)


def round_from(
    params: Params, number: int, source: Table, target: Table, parts: int, group_size: int
) -> Round:
    """The round that reads table `number`."""
    key_bits = params.digit_bits - source.row_bits
    keys = math.ceil((1 << key_bits) / parts)
    entries, pairs = capacity.entries(params, number, keys), capacity.pairs(params, number, keys)
    return Round(source, target, key_bits, parts, entries, pairs, group_size)


def reference_bits(step: Round, *, is_listed: bool) -> int:
    """The width of a reference in the table that `step` fills."""
    if is_listed:
        return (step.source.rows * step.parts * step.pairs - 1).bit_length()
    return step.source.row_bits + 2 * step.source.slot_bits


def _derive(params: Params, layout: Layout, forms: Sequence[Form], spared_bits: int) -> Geometry:
    # What a round keeps in local memory depends on the next table, so rows are chosen last first.
    rounds: list[Round] = []
    target = table(params, params.k, 0, spared_bits)
    for number in reversed(range(params.k)):
        rounds.insert(0, _round(params, forms[number], spared_bits, number, target))
        target = rounds[0].source

    # A reference depends on the table before, so slots are sized first to last.
    source = _with_reference(forms[0], rounds[0].source, params.index_bits + spared_bits)
    for number, (step, form) in enumerate(zip(rounds, forms, strict=True)):
        target = _with_reference(form, step.target, reference_bits(step, is_listed=False))
        position_bits = reference_bits(step, is_listed=True)
        listed = replace(_with_reference(form, step.target, position_bits), is_listed=True)
        if layout.list_pairs and listed.words < target.words and position_bits <= 32:
            target = listed
        rounds[number], source = replace(step, source=source, target=target), target
    layout = replace(layout, forms=tuple(dict.fromkeys(forms)))
    return Geometry(params, layout, tuple(rounds), spared_bits)


def _round(params: Params, form: Form, spared_bits: int, number: int, target: Table) -> Round:
    """The round that reads table `number`: in the form's own rows, or in the longest that fit."""
    entries = capacity.growth(params, number) * params.string_count
    row_bits = max(0, math.ceil(math.log2(entries / (1.5 * form.row_entries))))
    has_runs = form.sort_pairs and _can_sort(form, row_bits)
    if has_runs and target.rows > 1 and _can_sort(form, target.row_bits):
        target = replace(target, is_sorted=True)
    if form.share_rows and number == 0:
        row_bits += _FIRST_TABLE_MORE_ROW_BITS
    row_bits, parts = min(max(row_bits, _LEAST_ROW_BITS), params.digit_bits), 1
    while True:
        source = table(params, number, row_bits, spared_bits)
        step = round_from(params, number, source, target, parts, form.group_size)
        if _fits(form, step) or step.entries <= capacity.LEAST_SLOTS or step.keys == 1:
            return step
        if form.share_rows and has_runs:
            parts += 1
        else:
            row_bits += 1


def _fits(form: Form, step: Round) -> bool:
    if form.local_bytes is None:
        return True
    held_words = (step.batch if step.parts == 1 else 1) * words_for(step.source.rest_bits)
    return step.local_bytes <= form.local_bytes and held_words <= _MOST_HELD_WORDS


def _can_sort(form: Form, row_bits: int) -> bool:
    return _LOCAL_BYTES_FOR_A_ROW << row_bits <= (form.local_bytes or math.inf)


def _with_reference(form: Form, table: Table, bits: int) -> Table:
    words = max(2, words_for(table.rest_bits + bits))
    if form.padded:
        if not table.is_sorted and table.row_bits > _MOST_MERGED_ROW_BITS:
            words = max(words, SECTOR_WORDS)
        words = 1 << (words - 1).bit_length() if words < SECTOR_WORDS else round_up(words, 2)
    return replace(table, reference_bits=bits, words=words)
