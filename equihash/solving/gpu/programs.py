"""Specialises the kernel files for one geometry, by putting constants in front of them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files

from .geometry import CANDIDATES, Geometry
from .runtime import Kernel

_RESET_GROUP_SIZE = 128
_RECOVER_GROUP_SIZE = 256
# More groups than a usual nonce has candidates.
_RECOVER_GROUPS = 2048


@cache
def kernel_file(name: str) -> str:
    """A file of `kernels/`, marked so that a compiler's messages point into it."""
    text = files("equihash.kernels").joinpath(name).read_text(encoding="utf-8")
    return f'#line 1 "{name}"\n{text}'


def specialise(
    name: str,
    helpers: list[str],
    groups: int,
    group_size: int,
    constants: Mapping[str, int | str],
    local_bytes: int = 0,
) -> Kernel:
    """The kernel in `name`.cl. Sources are joined here since drivers differ on #include."""
    shape = {"GROUPS": groups, "GROUP_SIZE": group_size, "LOCAL_BYTES": local_bytes}
    shape |= {"ROTATE_WHOLE": 0}
    defines = [f"#define {key} {value}\n" for key, value in {**shape, **constants}.items()]
    sources = [kernel_file(f"{file}.cl") for file in ("common", *helpers, name)]
    return Kernel(name, "".join(defines + sources), groups, group_size, local_bytes)


def solver_kernels(geometry: Geometry, tail_size: int) -> list[Kernel]:
    """In the order in which they run."""
    rounds = [collide_kernel(geometry, number) for number in range(1, geometry.params.k + 1)]
    hashing = hash_kernel(geometry, tail_size)
    return [reset_kernel(geometry), hashing, *rounds, recover_kernel(geometry)]


def reset_kernel(geometry: Geometry) -> Kernel:
    groups = math.ceil(geometry.counter_words / _RESET_GROUP_SIZE)
    constants = {"BANKS": geometry.banks, "COUNTER_WORDS": geometry.counter_words}
    return specialise("reset", ["tables"], groups, _RESET_GROUP_SIZE, constants)


def hash_kernel(geometry: Geometry, tail_size: int) -> Kernel:
    """For inputs whose length is `tail_size` modulo 128."""
    params = geometry.params
    constants = {
        "BANKS": geometry.banks,
        "N": params.n,
        "SPARED_BITS": geometry.spared_bits,
        "STRING_COUNT": params.string_count,
        "STRINGS_PER_DIGEST": params.strings_per_digest,
        "TAIL_SIZE": tail_size,
        "ROTATE_WHOLE": int(geometry.layout.rotate64),
        **_table_constants("OUT", geometry, 0),
    }
    groups = geometry.hash_groups(geometry.layout.digests_per_item)
    helpers, group_size = ["blake2b", "slots", "tables", "output"], geometry.hash_group_size
    return specialise("hash", helpers, groups, group_size, constants, geometry.hash_local_bytes)


def collide_kernel(geometry: Geometry, number: int) -> Kernel:
    """The round that fills table `number`."""
    params, step = geometry.params, geometry.rounds[number - 1]
    saved_offset = geometry.placement.saved.get(number - 1)
    usual_slots = min(params.string_count // step.source.rows, step.source.slots)
    constants: dict[str, int | str] = {
        "BANKS": geometry.banks,
        "DIGIT_BITS": params.digit_bits,
        "LAST_ROUND": str(number == params.k).lower(),
        "PARTS": step.parts,
        "GROUP_ROWS": step.group_rows,
        "ENTRIES": step.entries,
        "ENTRY_BITS": step.entry_bits,
        "BATCH": step.batch,
        "PAIRS": step.pairs,
        "SORT_PAIRS": str(step.target.is_sorted).lower(),
        "LIST_PAIRS": str(step.target.is_listed).lower(),
        "LIST_OFFSET": geometry.placement.lists.get(number, 0),
        "IN_SLOT_BITS": step.source.slot_bits,
        "IN_USUAL_SLOTS": usual_slots,
        "IN_IS_SAVED": str(saved_offset is not None).lower(),
        "IN_SAVED_OFFSET": saved_offset or 0,
        "IN_BANK_SLOTS": geometry.bank_slots(step.source),
        **_table_constants("IN", geometry, number - 1),
        **_table_constants("OUT", geometry, number),
    }
    shape = step.groups, step.group_size
    helpers = ["slots", "tables", "input", "output"]
    kernel = specialise("collide", helpers, *shape, constants, step.local_bytes)
    # Bandwidth-bound rounds gain nothing from running together, but overlap well with the others.
    return replace(
        kernel, is_low_priority=step.is_bandwidth_bound, resident_groups=step.resident_groups
    )


def recover_kernel(geometry: Geometry) -> Kernel:
    params = geometry.params
    constants: dict[str, int | str] = {
        "BANKS": geometry.banks,
        "K": params.k,
        "INDEX_BITS": params.index_bits,
        "SPARED_BITS": geometry.spared_bits,
        "CANDIDATES": CANDIDATES,
        "CANDIDATE_COUNTER": geometry.counter_offset(params.k),
        "SOLUTIONS": geometry.solutions,
        "SOLUTION_SIZE": params.solution_size,
        "EACH_LATER_TABLE(X)": " ".join(f"X({number})" for number in range(params.k, 0, -1)),
        **{f"TABLE_{number}": _references(geometry, number) for number in range(params.k + 1)},
    }
    shape = _RECOVER_GROUPS, min(_RECOVER_GROUP_SIZE, geometry.layout.group_size)
    return specialise(
        "recover", ["slots", "tables"], *shape, constants, geometry.recover_local_bytes
    )


def _references(geometry: Geometry, number: int) -> str:
    """The initialiser of a `Table` in recover.cl. Table 0 has no parent, so it is its own."""
    table, parent = geometry.tables[number], geometry.tables[max(number - 1, 0)]
    placement, step = geometry.placement, geometry.rounds[number - 1]
    fields = (
        placement.saved.get(number, placement.tables[number]),
        geometry.bank_slots(table),
        placement.lists.get(number, 0),
        int(number in placement.saved),
        table.words,
        table.reference_bits,
        parent.rows,
        parent.slots,
        parent.slot_bits,
        int(table.is_listed),
        step.parts * step.pairs,
    )
    return f"{{{', '.join(map(str, fields))}}}"


def _table_constants(side: str, geometry: Geometry, number: int) -> dict[str, int]:
    """Gives OUT_ROW_BITS and the like, where `side` is OUT."""
    table = geometry.tables[number]
    constants = {
        "ROW_BITS": table.row_bits,
        "SLOTS": table.slots,
        "WORDS": table.words,
        "REST_BITS": table.rest_bits,
        "REFERENCE_BITS": table.reference_bits,
        "OFFSET": geometry.placement.tables[number],
        "COUNTERS": geometry.counter_offset(number),
        "COUNTER_STRIDE": geometry.counter_stride(table),
    }
    return {f"{side}_{name}": value for name, value in constants.items()}
