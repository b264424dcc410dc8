"""The shape of every table and kernel launch, as plain values. Needs no device.

docs/design.md derives the capacities.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ..native import c_params, lib
from ..params import Params
from .placement import Placement, place

WORD_BYTES = 8
# Memory is written in sectors of 32 bytes, and a part of one costs more than the whole.
SECTOR_WORDS = 4
_HALF_SECTOR_WORDS = 2
# Counters that work-items hit at random are kept a cache line apart, or they queue behind it.
SPACED_COUNTERS = 32

# Standard deviations of room for a row's pairs.
_PAIR_SIGMAS = 5.0
# Tiny tables have heavier tails than the model, and room for them costs nothing.
_LEAST_SLOTS = 512
_LEAST_PAIRS = 1024
_LEAST_ROW_BITS = 6
# With shorter digits, pairs that cancel on the bits left would too often be parts of solutions.
_LEAST_SPARING_DIGIT = 20
_HASH_GROUP_SIZE = 128
_MOST_STAGED = 768

# With the GPU to itself, the hash is done soonest in many short groups.
LONE_DIGESTS_PER_ITEM = 4
MOST_BANKS = 4
CANDIDATES = 16384
_LEAST_SOLUTIONS = 32
_SOLUTION_BYTES = 32 * 1024


@dataclass(frozen=True)
class Layout:
    """The choices from which, with the parameters, a geometry follows."""

    name: str
    row_entries: int  # in an average row
    group_size: int = 256
    sort_pairs: bool = False  # reserve a run of slots with one atomic, instead of each slot
    padded_words: tuple[int, ...] = (3,)  # slots of these sizes are padded to a sector
    digests_per_item: int = LONE_DIGESTS_PER_ITEM  # while other nonces are in flight
    in_flight: int = 3
    doubled_rest_bits: int = 0  # rows are twice as long where the next table keeps no more bits
    spared_bits: int = 0  # a string's last bits that only recovery checks, if that shortens a slot
    lean: bool = False  # overwrite a table once it is read, and save only its references


@dataclass(frozen=True)
class Table:
    """`2**row_bits` rows of `slots` slots, each of `words` 64-bit words."""

    row_bits: int
    slots: int
    words: int
    rest_bits: int  # of the string, once the row is known
    reference_bits: int
    counter_stride: int
    list_bits: int = 0  # of a position in a list of pairs, if its references point into one

    @property
    def rows(self) -> int:
        return 1 << self.row_bits

    @property
    def slot_bits(self) -> int:
        """Enough for every slot, and for one more value that means none."""
        return self.slots.bit_length()

    @property
    def slot_bytes(self) -> int:
        return self.words * WORD_BYTES

    @property
    def reference_bytes(self) -> int:
        """Of one saved reference: a 32-bit word, and as many more bytes as it needs."""
        return max(4, math.ceil(self.reference_bits / 8))


@dataclass(frozen=True)
class Round:
    source: Table
    target: Table
    pairs: int  # the most that one row can yield
    sort_pairs: bool
    key_bits: int

    @property
    def is_bandwidth_bound(self) -> bool:
        """Rounds with shorter slots wait on latency and barriers instead."""
        return self.source.words > _HALF_SECTOR_WORDS

    @property
    def local_bytes(self) -> int:
        """The size of `Work` in collide.cl."""
        slots, pairs = self.source.slots, self.pairs
        rests = slots * _words(self.target.rest_bits) * WORD_BYTES
        runs = self.target.rows if self.sort_pairs else 1
        counts = max(1 << self.key_bits, pairs) + max(slots, pairs) + runs + 2
        return _round_up(rests + 4 * counts, 16)


@dataclass(frozen=True)
class Geometry:
    """Table 0 holds the strings; round r fills table r; table k holds the candidates."""

    params: Params
    layout: Layout
    rounds: tuple[Round, ...]
    spared_bits: int = 0
    banks: int = 1  # the buffers among which each table's rows take turns

    @property
    def tables(self) -> tuple[Table, ...]:
        return (self.rounds[0].source, *(step.target for step in self.rounds))

    @property
    def hash_group_size(self) -> int:
        """Fewer items where each digest gives many strings, which all wait in local memory."""
        fitting = 1 << (_MOST_STAGED // self.params.strings_per_digest).bit_length() - 1
        return min(_HASH_GROUP_SIZE, fitting)

    def hash_groups(self, digests_per_item: int) -> int:
        strings = self.hash_group_size * digests_per_item * self.params.strings_per_digest
        return math.ceil(self.params.string_count / strings)

    def bank_slots(self, table: Table) -> int:
        """How many of a table's slots lie in each bank."""
        return math.ceil(table.rows / self.banks) * table.slots

    @cached_property
    def placement(self) -> Placement:
        # The last two tables of strings are read only when nothing large is left to write.
        overwritten = self.tables[:-3] if self.layout.lean else ()
        return place(
            [self.bank_slots(table) * table.slot_bytes for table in self.tables],
            [self.bank_slots(table) * table.reference_bytes for table in overwritten],
            {
                number: math.ceil(step.source.rows / self.banks) * step.pairs * 4
                for number, step in enumerate(self.rounds, start=1)
                if step.target.list_bits
            },
        )

    @property
    def place_bits(self) -> int:
        rows, slots = zip(*((t.row_bits, t.slot_bits) for t in self.tables[:-1]), strict=True)
        return int(max(rows) + max(slots))

    def counter_offset(self, number: int) -> int:
        """Where table `number`'s counters start, in the one buffer that holds them all."""
        return sum(table.rows * table.counter_stride for table in self.tables[:number])

    @property
    def counter_words(self) -> int:
        return self.counter_offset(len(self.tables))

    @property
    def solutions(self) -> int:
        """How many the report holds. One input has about two; (48,5) has shown eleven."""
        return max(_LEAST_SOLUTIONS, _SOLUTION_BYTES // self.params.solution_size)

    @property
    def report_bytes(self) -> int:
        return 8 + self.solutions * self.params.solution_size

    @property
    def device_bytes(self) -> int:
        """The device memory of one nonce in flight."""
        return self.banks * self.placement.size + 4 * self.counter_words + self.report_bytes

    @property
    def hash_local_bytes(self) -> int:
        """The size of `Staged` in hash.cl."""
        staged = self.hash_group_size * self.params.strings_per_digest
        return (staged + 4) * self.tables[0].slot_bytes + 4 * staged

    @property
    def recover_local_bytes(self) -> int:
        """The size of `Tree` in recover.cl."""
        return 4 * (6 * self.params.index_count + self.params.k + 2)

    @property
    def local_bytes(self) -> int:
        """The most local memory that any kernel declares."""
        rounds = (step.local_bytes for step in self.rounds)
        return max(self.hash_local_bytes, self.recover_local_bytes, *rounds)


def growth(params: Params, number: int) -> float:
    """How much larger than its mean table `number` may be. csrc/capacity.c has the model."""
    return float(lib.equihash_table_growth(c_params(params), number))


def row_capacity(params: Params, number: int, row_bits: int) -> int:
    """Rounded up so that every row starts on a 128-byte line."""
    entries = lib.equihash_row_capacity(c_params(params), number, row_bits)
    return max(_LEAST_SLOTS, _round_up(entries, 16))


def pair_capacity(params: Params, number: int, row_bits: int) -> int:
    """The pairs from one row of table `number`.

    Keys with Poisson(m) entries give m**2 / 2 pairs each, with a variance of 1 + 2m times that.
    """
    if number == params.k - 1:  # it collides two digits at once, and few pairs survive
        return _LEAST_PAIRS
    mean = growth(params, number + 1) * (params.string_count >> row_bits)
    variance = mean * (1 + 4 * growth(params, number))
    return max(_LEAST_PAIRS, _round_up(mean + _PAIR_SIGMAS * math.sqrt(variance), 16))


def row_bits(params: Params, layout: Layout, number: int, spared_bits: int = 0) -> int:
    """The fewest rows that keep a well-filled table `number` near the layout's row length."""
    entries = growth(params, number) * params.string_count
    bits = math.ceil(math.log2(entries / (1.5 * layout.row_entries)))
    # Short slots leave room in local memory for longer rows, whose longer runs fill whole sectors.
    next_rest_bits = params.n - spared_bits - (number + 1) * params.digit_bits - (bits - 1)
    if next_rest_bits <= layout.doubled_rest_bits:
        bits -= 1
    return max(_LEAST_ROW_BITS, bits)


def plan(params: Params, layout: Layout) -> Geometry:
    may_spare = (
        params.digit_bits >= _LEAST_SPARING_DIGIT and params.index_bits + layout.spared_bits <= 32
    )
    if layout.spared_bits and may_spare:
        sparing = _plan(params, layout, layout.spared_bits)
        if any(table.list_bits for table in sparing.tables):
            return sparing
    return _plan(params, layout, 0)


def _plan(params: Params, layout: Layout, spared_bits: int) -> Geometry:
    tables: list[Table] = []
    reference_bits, stride = params.index_bits + spared_bits, SPACED_COUNTERS
    for number in range(params.k):
        bits = min(row_bits(params, layout, number, spared_bits), params.digit_bits)
        rest_bits = params.n - spared_bits - number * params.digit_bits - bits
        list_bits = 0
        if spared_bits and number and _words(rest_bits + reference_bits) > _HALF_SECTOR_WORDS:
            # A position in a list is shorter than two slots. The list pays if it halves the slot.
            parent_bits = tables[-1].row_bits
            position_bits = pair_capacity(params, number - 1, parent_bits).bit_length()
            if _words(rest_bits + parent_bits + position_bits) == _HALF_SECTOR_WORDS:
                list_bits, reference_bits = position_bits, parent_bits + position_bits
        words = _words(rest_bits + reference_bits)
        words = SECTOR_WORDS if words in layout.padded_words else words
        slots = row_capacity(params, number, bits)
        tables.append(Table(bits, slots, words, rest_bits, reference_bits, stride, list_bits))
        reference_bits = bits + 2 * tables[-1].slot_bits
        stride = 1 if layout.sort_pairs else SPACED_COUNTERS
    tables.append(Table(0, CANDIDATES, 1, params.digit_bits - spared_bits, reference_bits, 1))
    rounds = tuple(
        Round(
            source,
            target,
            pairs=pair_capacity(params, number, source.row_bits),
            sort_pairs=layout.sort_pairs and number < params.k - 1,
            key_bits=params.digit_bits - source.row_bits,
        )
        for number, (source, target) in enumerate(pairwise(tables))
    )
    return Geometry(params, layout, rounds, spared_bits)


def _words(bits: int) -> int:
    return math.ceil(bits / (8 * WORD_BYTES))


def _round_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
