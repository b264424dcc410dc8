"""Known answers, so that a driver that miscompiles a kernel is an error and not a low rate."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from .. import reference
from ..errors import DeviceError
from ..header import ZCASH_GENESIS, ZCASH_GENESIS_HASH
from ..params import ZCASH, Params
from .geometry import Layout, plan
from .pipeline import GpuLane, Pipeline
from .runtime import Runtime

PARAMS = Params(48, 5)
DATA = bytes(range(11, 151))  # it has three solutions


def check_stages(runtime: Runtime, layout: Layout) -> None:
    """Solves a tiny input, and compares each table's row counts, then the solutions."""
    geometry = plan(PARAMS, layout)
    lane = GpuLane(Pipeline(runtime, geometry))
    found = lane.solve(DATA, PARAMS)
    counters = memoryview(runtime.read(lane.counters)).cast("I")
    lane.close()
    for number, (table, entries) in enumerate(zip(geometry.tables, _tables(), strict=True)):
        fills = Counter(entry >> table.rest_bits for entry in entries)
        counted = counters[geometry.counter_offset(number) :: table.counter_stride][: table.rows]
        if list(counted) != [fills[row] for row in range(table.rows)]:
            raise _failure(runtime, f"round {number}" if number else "BLAKE2b")
    if sorted(found.encodings) != list(map(bytes, reference.solve(DATA, PARAMS))):
        raise _failure(runtime, "recovery")


def check_genesis(runtime: Runtime, lane: GpuLane) -> None:
    """Holds the very kernels that will run, built for (200,9), against Zcash's first block."""
    found = lane.solve(ZCASH_GENESIS.data, ZCASH)
    hashes = [ZCASH_GENESIS.replace(solution=encoding).hash for encoding in found.encodings]
    if ZCASH_GENESIS_HASH not in hashes:
        raise _failure(runtime, "Zcash's genesis block")


def _tables() -> Iterator[list[int]]:
    """The entries of each table, as the kernels should find them."""
    entries = [reference.string(DATA, index, PARAMS) for index in range(PARAMS.string_count)]
    yield entries
    for number in range(1, PARAMS.k + 1):
        groups = defaultdict(list)
        for entry in entries:
            groups[entry >> PARAMS.n - number * PARAMS.digit_bits].append(entry)
        pairs = (pair for group in groups.values() for pair in combinations(group, 2))
        entries = [a ^ b for a, b in pairs if (a == b) == (number == PARAMS.k)]
        yield entries


def _failure(runtime: Runtime, stage: str) -> DeviceError:
    return DeviceError(
        f"{runtime.device} failed its self-test at {stage}: its driver, {runtime.device.driver}, "
        "gives wrong results. Please report this with the output of `equihash devices --check`."
    )
