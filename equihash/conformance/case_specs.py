"""The cases that a set of vectors should have, and the search that each one needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ..header import DATA_SIZE
from ..params import Params
from ..verdict import Reason
from ..wire import with_size
from .trees import Tree, doubled, regrouped, swapped

# The 4-byte counter follows the input: it ends a block at 124, and straddles two from 125 to 127.
_OTHER_LENGTHS = (1, 64, 124, 125, 128, 129, 300)
_OTHER_PERSONALIZATIONS = (b"Example!", b"Another!")
_EXACTLY_ONE = math.exp(-1)  # the chance of one flipped string in a tree that has one on average


@dataclass(frozen=True)
class Search:
    """A stream of inputs to solve, in whose strings one bit may be flipped.

    A solution with exactly one flipped string then misses at that bit, and nowhere else.
    """

    params: Params
    length: int = DATA_SIZE
    flipped_bit: int = 0
    flipped_indices: range = range(0)


@dataclass(frozen=True)
class CaseSpec:
    name: str
    catches: str  # completes "a verifier that gets this wrong ..."
    reasons: tuple[Reason, ...]  # exactly the rules that the case must break
    make: Callable[[Tree], bytes | None]  # the case's solution, if this tree gives one
    search: Search
    share: float = 1.0  # the approximate fraction of the search's trees that give a solution
    fallback: "CaseSpec | None" = None  # a looser spec, used if this one would take too long


def case_specs(params: Params) -> Iterator[CaseSpec]:
    yield from _valid(params)
    yield from _lengths(Search(params))
    yield from _repeats(Search(params))
    for level in range(1, params.k + 1):
        yield from _orders(Search(params), level)
    for level in range(1, params.k + 2):
        yield from _misses(params, level)
    for level in range(1, params.k):
        what = f"accepts two missing collisions at level {level} that leave the whole XOR zero"
        make = _of_valid(partial(regrouped, level=level))
        yield CaseSpec(f"regrouped-{level}", what, (Reason.NO_COLLISION,), make, Search(params))


def _of_valid(change: Callable[[Tree], bytes | None]) -> Callable[[Tree], bytes | None]:
    return lambda tree: None if tree.breaks else change(tree)


def _valid(params: Params) -> Iterator[CaseSpec]:
    def spec(name: str, what: str, search: Search) -> CaseSpec:
        return CaseSpec(name, f"rejects a valid solution {what}", (), _of_valid(bytes), search)

    yield spec("valid", "of a 140-byte header whose nonce fills its 32 bytes", Search(params))
    for length in _OTHER_LENGTHS:
        yield spec(f"input-{length}", f"of a {length}-byte input", Search(params, length))
    other = next(word for word in _OTHER_PERSONALIZATIONS if word != params.personalization)
    search = Search(replace(params, personalization=other))
    yield spec("personalization", "under another personalisation", search)


def _lengths(search: Search) -> Iterator[CaseSpec]:
    def spec(name: str, what: str, change: Callable[[bytes], bytes | None]) -> CaseSpec:
        make = _of_valid(lambda tree: change(bytes(tree)))
        return CaseSpec(name, f"accepts {what}", (Reason.WRONG_LENGTH,), make, search)

    yield spec("empty", "an empty solution", lambda _: b"")
    yield spec("half", "the first half of a solution", lambda valid: valid[: len(valid) // 2])
    what = "a solution that lacks its last byte"
    zero = spec("short", f"{what}, a zero", lambda valid: None if valid[-1] else valid[:-1])
    yield replace(zero, share=1 / 256, fallback=spec("short", what, lambda valid: valid[:-1]))
    yield spec("long", "a zero byte after a valid solution", lambda valid: valid + b"\0")
    yield spec("twice", "a second solution after a valid one", lambda valid: 2 * valid)
    yield spec("prefixed", "a solution with its compact size in front", with_size)


def _repeats(search: Search) -> Iterator[CaseSpec]:
    params = search.params
    # Two equal indices side by side are also out of order, as are two equal subtrees.
    both = (Reason.DUPLICATE_INDICES, Reason.OUT_OF_ORDER)
    for level, name, what in (
        (1, "leaves", "an index repeated within a pair"),
        (2, "pairs", "a pair repeated beside itself"),
        (params.k, "half", "a solution's first half repeated as its second"),
    ):
        make = _of_valid(partial(doubled, level=level))
        yield CaseSpec(f"doubled-{name}", f"accepts {what}", both, make, search)

    def repeating(tree: Tree, levels: range) -> bytes | None:
        return bytes(tree) if tree.only(Reason.DUPLICATE_INDICES, levels) else None

    share = params.index_count**2 / 4 / params.string_count
    for name, where, levels in (
        ("pairs", "in two pairs of one half", range(2, params.k)),
        ("halves", "once in each half", range(params.k, params.k + 1)),
    ):
        yield CaseSpec(
            f"repeat-between-{name}",
            f"accepts an index that stands {where}, with all else holding",
            (Reason.DUPLICATE_INDICES,),
            partial(repeating, levels=levels),
            search,
            min(share, 1),
        )


def _orders(search: Search, level: int) -> Iterator[CaseSpec]:
    pairs = search.params.index_count >> level

    def spec(place: str, choices: range, share: float = 1.0) -> CaseSpec:
        def make(tree: Tree) -> bytes | None:
            trees = (swapped(tree, level, pair) for pair in choices)
            return next((bytes(each) for each in trees if len(each.breaks) == 1), None)

        where = "" if pairs == 1 else f", in {place} pair"
        catches = f"accepts a wrong order at level {level}{where}"
        name = f"order-{level}-{place.split()[-1]}"
        return CaseSpec(name, catches, (Reason.OUT_OF_ORDER,), _of_valid(make), search, share)

    # Swapping a first pair also breaks the order above it, unless it holds the two least indices.
    if pairs > 1:
        early = spec("an early", range(pairs - 1))
        yield replace(spec("its first", range(1), 1 / (2 * pairs)), fallback=early)
    if pairs > 2:
        yield spec("a middle", range(pairs // 2 - 1, pairs - 1))
    yield spec("its last", range(pairs - 1, pairs))


def _misses(params: Params, level: int) -> Iterator[CaseSpec]:
    """Level k + 1 stands for the root, whose last digit must be zero."""
    is_root = level > params.k
    pairs = max(1, params.index_count >> level)
    reason = Reason.NONZERO_ROOT if is_root else Reason.NO_COLLISION
    # On average a tree has one index from each of these ranges. A low index comes first in its
    # tree, and a high one seldom does.
    count = max(1, params.string_count // params.index_count)
    low, high = range(count), range(params.string_count - count, params.string_count)

    def spec(bit_name: str, bit: int, place: str, choices: range, indices: range) -> CaseSpec:
        def make(tree: Tree) -> bytes | None:
            levels = range(min(level, params.k), level + 1)
            return bytes(tree) if tree.only(reason, levels, choices) else None

        what = "a root that is not zero" if is_root else f"a missing collision at level {level}"
        where = "" if pairs == 1 else f", in {place} pair"
        return CaseSpec(
            f"{'root' if is_root else f'collision-{level}'}-{bit_name}-bit",
            f"accepts {what}{where}, where only the digit's {bit_name} bit is wrong",
            (reason,),
            make,
            Search(params, DATA_SIZE, (level - 1) * params.digit_bits + bit, indices),
            _EXACTLY_ONE * (1 if indices is low else len(choices) / pairs),
        )

    last_bit = params.digit_bits - 1
    yield spec("first", 0, "its first", range(1), low)
    yield spec("middle", last_bit // 2, "some", range(pairs), high)
    late = spec("last", last_bit, "a late", range(pairs // 2, pairs), high)
    yield replace(spec("last", last_bit, "its last", range(pairs - 1, pairs), high), fallback=late)
