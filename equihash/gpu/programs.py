"""Specialises the kernel files for one geometry, by putting constants in front of them."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from .geometry import CANDIDATES, Geometry
from .runtime import Kernel

_RESET_GROUP_SIZE = 128
_RECOVER_GROUP_SIZE = 128
# About as many as one nonce has candidates.
_RECOVER_GROUPS = 1024


@cache
def kernel_file(name: str) -> str:
    """A file of `kernels/`, marked so that a compiler's messages point into it."""
    text = files("equihash.kernels").joinpath(name).read_text(encoding="utf-8")
    return f'#line 1 "{name}"\n{text}'


def specialise(
    name: str, helpers: list[str], groups: int, group_size: int, constants: Mapping[str, int | str]
) -> Kernel:
    """The kernel in `name`.cl. Sources are joined here since drivers differ on #include."""
    constants = {"GROUPS": groups, "GROUP_SIZE": group_size, **constants}
    defines = [f"#define {key} {value}\n" for key, value in constants.items()]
    sources = [kernel_file(f"{file}.cl") for file in ("common", *helpers, name)]
    return Kernel(name, "".join(defines + sources), groups, group_size)


def reset_kernel(geometry: Geometry) -> Kernel:
    groups = math.ceil(geometry.counter_words / _RESET_GROUP_SIZE)
    constants = {"COUNTER_WORDS": geometry.counter_words}
    return specialise("reset", [], groups, _RESET_GROUP_SIZE, constants)


def hash_kernel(geometry: Geometry, tail_size: int) -> Kernel:
    """For inputs whose length is `tail_size` modulo 128."""
    params = geometry.params
    strings = (
        geometry.hash_group_size * geometry.layout.digests_per_item * params.strings_per_digest
    )
    constants = {
        "N": params.n,
        "STRING_COUNT": params.string_count,
        "STRINGS_PER_DIGEST": params.strings_per_digest,
        "DIGESTS_PER_ITEM": geometry.layout.digests_per_item,
        "TAIL_SIZE": tail_size,
        **_table_constants("OUT", geometry, 0),
    }
    groups = math.ceil(params.string_count / strings)
    return specialise("hash", ["blake2b", "output"], groups, geometry.hash_group_size, constants)


def collide_kernel(geometry: Geometry, number: int) -> Kernel:
    """The round that fills table `number`."""
    params, step = geometry.params, geometry.rounds[number - 1]
    constants: dict[str, int | str] = {
        "DIGIT_BITS": params.digit_bits,
        "LAST_ROUND": str(number == params.k).lower(),
        "PAIRS": step.pairs,
        "SORT_PAIRS": str(step.sort_pairs).lower(),
        "IN_USUAL_SLOTS": min(params.string_count // step.source.rows, step.source.slots),
        **_table_constants("IN", geometry, number - 1),
        **_table_constants("OUT", geometry, number),
    }
    return specialise(
        "collide", ["output"], step.source.rows, geometry.layout.group_size, constants
    )


def recover_kernel(geometry: Geometry) -> Kernel:
    params = geometry.params
    listing = " ".join(
        f"X({number}, {step.target.words}, {step.target.reference_bits}, "
        f"{step.source.slots}, {step.source.slot_bits})"
        for number, step in reversed(list(enumerate(geometry.rounds, start=1)))
    )
    constants: dict[str, int | str] = {
        "K": params.k,
        "INDEX_BITS": params.index_bits,
        "FIRST_WORDS": geometry.tables[0].words,
        "EACH_TABLE(X)": listing,
        "CANDIDATES": CANDIDATES,
        "CANDIDATE_COUNTER": geometry.counter_offset(params.k),
        "SOLUTIONS": geometry.solutions,
        "SOLUTION_SIZE": params.solution_size,
    }
    return specialise("recover", [], _RECOVER_GROUPS, _RECOVER_GROUP_SIZE, constants)


def _table_constants(prefix: str, geometry: Geometry, number: int) -> dict[str, int]:
    table = geometry.tables[number]
    names = (*vars(table), "slot_bits")
    constants = {f"{prefix}_{name.upper()}": getattr(table, name) for name in names}
    return {**constants, f"{prefix}_COUNTERS": geometry.counter_offset(number)}
