"""The shape of every table and kernel launch, as plain values. planner.py chooses them."""

import math
from dataclasses import dataclass
from functools import cached_property

from ...params import Params
from .placement import Placement, place

WORD_BYTES = 4
# Memory is written in sectors of 32 bytes. Writing part of a sector costs more than writing it all.
SECTOR_WORDS = 8
# Counters that work-items update at random are a cache line apart, to avoid contention for a line.
_SPACED_COUNTERS = 32
# With this many rows a line is seldom contended, and spaced counters would crowd the cache.
_LEAST_UNCONTENDED_ROWS = 1 << 15
_HASH_GROUP_SIZE = 128
_MOST_STAGED = 768

# When only one nonce is in flight, the hash kernel is fastest with many short-lived groups.
LONE_DIGESTS_PER_ITEM = 4
MOST_BANKS = 4
CANDIDATES = 16384
_LEAST_SOLUTIONS = 32
_SOLUTION_BYTES = 32 * 1024


@dataclass(frozen=True)
class Form:
    """How a round reads its table, and writes the next."""

    row_entries: int  # in an average row; fewer where such rows do not fit
    group_size: int = 256
    local_bytes: int | None = None  # the most that a group may take
    sort_pairs: bool = False  # reserve a run of slots with one atomic, instead of each slot
    share_rows: bool = False  # several groups read a row that is too long for one
    padded: bool = True  # slots are 8, 16 or 32 bytes long, so that none straddles two sectors


@dataclass(frozen=True)
class Layout:
    """The choices from which, with the parameters and a card, a geometry follows."""

    name: str
    forms: tuple[Form, ...]  # each round takes one of these
    spared_bits: int = 0  # a string's last bits that only recovery checks, if that saves bytes
    list_pairs: bool = False  # refer to a pair by its position in a list, if that shortens a slot
    lean: bool = False  # overwrite a table once it is read, and save only its references
    unspaced: bool = False  # even the counters of an unsorted table lie side by side
    rotate64: bool = False  # BLAKE2b rotates whole words, not their halves
    digests_per_item: int = LONE_DIGESTS_PER_ITEM  # while other nonces are in flight
    in_flight: int = 3

    @property
    def group_size(self) -> int:
        return max(form.group_size for form in self.forms)


@dataclass(frozen=True)
class Table:
    """`2**row_bits` rows of `slots` slots, each of `words` 32-bit words."""

    row_bits: int
    slots: int
    rest_bits: int  # the bits of the string that remain after the row's bits
    is_sorted: bool = False  # its writers sort their pairs by row, and write them in runs
    is_listed: bool = False  # its references are positions in a list of pairs
    reference_bits: int = 0
    words: int = 0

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
        """The size of a saved reference: a 32-bit word, and as many more bytes as it needs."""
        return max(4, math.ceil(self.reference_bits / 8))


@dataclass(frozen=True)
class Round:
    """Each row of `source` has `parts` parts, and one group takes each part."""

    source: Table
    target: Table
    key_bits: int
    parts: int
    entries: int  # the most that one part holds
    pairs: int  # the most that one part can yield
    group_size: int
    batch_words: int = 16  # how much of a shared row a work-item loads at once
    group_rows: int = 1  # the rows that a group takes, one after another
    resident_groups: int = 0  # how many a multiprocessor runs at once; 0 if that is not known

    @property
    def groups(self) -> int:
        return self.source.rows // self.group_rows * self.parts

    @property
    def keys(self) -> int:
        """The number of keys in one part."""
        return math.ceil((1 << self.key_bits) / self.parts)

    @property
    def entry_bits(self) -> int:
        """Enough for every entry, and for one more value that means none."""
        return self.entries.bit_length()

    @property
    def is_bandwidth_bound(self) -> bool:
        """True for long slots. Rounds with shorter slots are limited by latency and barriers."""
        return self.source.words > SECTOR_WORDS // 2

    @property
    def local_bytes(self) -> int:
        """The size of `Work` in collide.cl."""
        rest_words = words_for(self.target.rest_bits + (self.parts > 1) * self.source.slot_bits)
        runs = self.target.rows if self.target.is_sorted else 1
        counts = max(self.keys, self.pairs) + max(self.entries, self.pairs) + runs + 3
        return round_up(WORD_BYTES * (self.entries * rest_words + counts), 16)

    @property
    def batch(self) -> int:
        """The slots that a work-item loads at once: its whole share, if the row has one part."""
        if self.parts == 1:
            return math.ceil(self.source.slots / self.group_size)
        return max(1, self.batch_words // self.source.words)


@dataclass(frozen=True)
class Geometry:
    """Table 0 holds the strings; round r fills table r; table k holds the candidates."""

    params: Params
    layout: Layout
    rounds: tuple[Round, ...]
    spared_bits: int = 0
    banks: int = 1  # the buffers across which each table's rows are interleaved

    @property
    def tables(self) -> tuple[Table, ...]:
        return (self.rounds[0].source, *(step.target for step in self.rounds))

    @property
    def overwritten(self) -> tuple[Table, ...]:
        """The tables that a lean layout overwrites.

        The last two tables of strings stay, since nothing large is written after they are read.
        """
        return self.tables[:-3] if self.layout.lean else ()

    @property
    def hash_group_size(self) -> int:
        """Smaller if each digest gives many strings, since all are staged in local memory."""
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
        return place(
            [self.bank_slots(table) * table.slot_bytes for table in self.tables],
            [self.bank_slots(table) * table.reference_bytes for table in self.overwritten],
            {
                number: math.ceil(step.source.rows / self.banks) * step.parts * step.pairs * 4
                for number, step in enumerate(self.rounds, start=1)
                if step.target.is_listed
            },
        )

    @property
    def place_bits(self) -> int:
        return max(table.row_bits + table.slot_bits for table in self.tables)

    def counter_stride(self, table: Table) -> int:
        is_contended = 1 < table.rows < _LEAST_UNCONTENDED_ROWS and not table.is_sorted
        return _SPACED_COUNTERS if is_contended and not self.layout.unspaced else 1

    def counter_offset(self, number: int) -> int:
        """Where table `number`'s counters start, in the one buffer that holds them all."""
        return sum(table.rows * self.counter_stride(table) for table in self.tables[:number])

    @property
    def counter_words(self) -> int:
        return self.counter_offset(len(self.tables))

    @property
    def solutions(self) -> int:
        """How many solutions the report holds. An input has about two; one at (48,5) had eleven."""
        return max(_LEAST_SOLUTIONS, _SOLUTION_BYTES // self.params.solution_size)

    @property
    def report_bytes(self) -> int:
        return 8 + self.solutions * self.params.solution_size

    @property
    def device_bytes(self) -> int:
        """The device memory of one nonce in flight."""
        return self.banks * self.placement.size + 4 * self.counter_words + self.report_bytes

    @property
    def traffic(self) -> dict[str, int]:
        """By kernel, the bytes of device memory that it reads and writes for one nonce.

        Every table but the last holds about as many entries as there are strings. A shared row
        counts once, since its other readers find it in the cache.
        """
        count, filled = self.params.string_count, self.tables[:-1]
        written = [count * (table.slot_bytes + 4 * table.is_listed) for table in filled] + [0]
        traffic = {"reset": 4 * self.counter_words, "hash": written[0]}
        for number, source in enumerate(filled, start=1):
            saved = source.reference_bytes if number <= len(self.overwritten) else 0
            traffic[f"round {number}"] = count * (source.slot_bytes + saved) + written[number]
        return traffic | {"recover": 0}

    @property
    def bytes_moved(self) -> int:
        return sum(self.traffic.values())

    @property
    def hash_local_bytes(self) -> int:
        """The size of `Staged` in hash.cl."""
        staged = self.hash_group_size * self.params.strings_per_digest
        return round_up((staged + 4) * self.tables[0].slot_bytes + 4 * staged, 16)

    @property
    def recover_local_bytes(self) -> int:
        """The size of `Tree` in recover.cl."""
        return 4 * (6 * self.params.index_count + self.params.k + 2)

    @property
    def local_bytes(self) -> int:
        """The most local memory that any kernel declares."""
        rounds = (step.local_bytes for step in self.rounds)
        return max(self.hash_local_bytes, self.recover_local_bytes, *rounds)


def words_for(bits: int) -> int:
    return math.ceil(bits / (8 * WORD_BYTES))


def round_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
