"""Runs one nonce through the kernels. Every runtime shares this code."""

import struct
from functools import cache

from ...header import DATA_SIZE
from ...params import Params
from ...system.native import hash_prefix
from ..backend import Found
from . import programs
from .geometry import LONE_DIGESTS_PER_ITEM, MOST_BANKS, Geometry
from .runtime import Program, Queue, Runtime, build_all, wait

_BLOCK_SIZE = 128
_REPORT_COUNTS = struct.Struct("<II")


def hash_task(data: bytes, params: Params, digests_per_item: int) -> bytes:
    """The `Task` of hash.cl."""
    return hash_prefix(data, params) + digests_per_item.to_bytes(8, "little")


class Pipeline:
    """The built kernels of one geometry, which all its runners share."""

    def __init__(self, runtime: Runtime, geometry: Geometry) -> None:
        self.runtime = runtime
        self.geometry = geometry
        header_tail = DATA_SIZE % _BLOCK_SIZE
        kernels = programs.solver_kernels(geometry, header_tail)
        self.reset, header_hash, *self.search = build_all(runtime, kernels)
        self._hashes = {header_tail: header_hash}

    def hash(self, tail_size: int) -> Program:
        if tail_size not in self._hashes:
            kernel = programs.hash_kernel(self.geometry, tail_size)
            self._hashes[tail_size] = self.runtime.build(kernel)
        return self._hashes[tail_size]


class Tables:
    """The device memory of one nonce in flight."""

    def __init__(self, runtime: Runtime, geometry: Geometry) -> None:
        banks = [runtime.allocate(geometry.placement.size) for _ in range(geometry.banks)]
        self.counters = runtime.allocate(4 * geometry.counter_words)
        self.report = runtime.allocate(geometry.report_bytes)
        # TABLE_BUFFERS in tables.cl, which names every bank, whether it is in use or not.
        self.buffers = [self.counters, self.report, *banks * (MOST_BANKS // len(banks))]


class GpuRunner:
    """Solves one input at a time in its tables. A runner `behind` another shares its tables and
    queues work after it, so the device starts the next input without waiting for the host."""

    def __init__(
        self,
        pipeline: Pipeline,
        tables: Tables | None = None,
        *,
        behind: "GpuRunner | None" = None,
        timed: bool = False,
    ) -> None:
        runtime = pipeline.runtime
        self._pipeline = pipeline
        self.tables = tables or Tables(runtime, pipeline.geometry)
        buffers = self.tables.buffers
        self.queue: Queue = runtime.queue(
            self.tables.report, timed=timed, behind=behind and behind.queue
        )
        self._reset = runtime.bind(pipeline.reset, buffers)
        self._hash = cache(
            lambda tail, digests: runtime.bind(
                pipeline.hash(tail), buffers, pipeline.geometry.hash_groups(digests)
            )
        )
        self._search = [runtime.bind(program, buffers) for program in pipeline.search]

    def start(self, data: bytes, params: Params, is_alone: bool) -> None:
        layout = self._pipeline.geometry.layout
        digests = LONE_DIGESTS_PER_ITEM if is_alone else layout.digests_per_item
        hash_launch = self._hash(len(data) % _BLOCK_SIZE, digests)
        task = hash_task(data, params, digests)
        self.queue.submit([self._reset, hash_launch, *self._search], {hash_launch: task})

    def poll(self) -> Found | None:
        report = self.queue.report()
        return None if report is None else self._parse(report)

    def solve(self, data: bytes, params: Params) -> Found:
        self.start(data, params, is_alone=True)
        return self._parse(wait(self.queue))

    def table_sizes(self) -> list[tuple[int, int]]:
        """The entries that the finished solve sent to each half of each table's rows."""
        geometry = self._pipeline.geometry
        counters = memoryview(self._pipeline.runtime.read(self.tables.counters)).cast("I")
        sizes = []
        for number, table in enumerate(geometry.tables):
            start, stride = geometry.counter_offset(number), geometry.counter_stride(table)
            fills = counters[start::stride][: table.rows]
            half = (table.rows + 1) // 2
            sizes.append((sum(fills[:half]), sum(fills[half:])))
        return sizes

    def cancel(self) -> None:
        """A queue cannot drop its work; the next input simply runs after it."""

    def close(self) -> None:
        self.queue.drain()

    def _parse(self, report: bytes) -> Found:
        geometry = self._pipeline.geometry
        count, dropped = _REPORT_COUNTS.unpack_from(report)
        kept, size = min(count, geometry.solutions), geometry.params.solution_size
        starts = range(_REPORT_COUNTS.size, _REPORT_COUNTS.size + kept * size, size)
        return Found([report[at : at + size] for at in starts], dropped + count - kept)
