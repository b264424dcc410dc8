"""One nonce's way through the kernels, written once for every runtime."""

import struct
from functools import cache

from ..backend import Found
from ..native import hash_prefix
from ..params import Params
from . import programs
from .geometry import Geometry
from .runtime import Launch, Program, Runtime, wait

_BLOCK_SIZE = 128
_REPORT_COUNTS = struct.Struct("<II")


class Pipeline:
    """The built kernels of one geometry, which all its lanes share."""

    def __init__(self, runtime: Runtime, geometry: Geometry) -> None:
        self.runtime = runtime
        self.geometry = geometry
        self.reset = runtime.build(programs.reset_kernel(geometry))
        self.rounds = [
            runtime.build(programs.collide_kernel(geometry, number))
            for number in range(1, geometry.params.k + 1)
        ]
        self.recover = runtime.build(programs.recover_kernel(geometry))
        self._hashes: dict[int, Program] = {}

    def hash(self, tail_size: int) -> Program:
        if tail_size not in self._hashes:
            kernel = programs.hash_kernel(self.geometry, tail_size)
            self._hashes[tail_size] = self.runtime.build(kernel)
        return self._hashes[tail_size]


class GpuLane:
    """The tables and the queue of one nonce in flight."""

    def __init__(self, pipeline: Pipeline, *, timed: bool = False) -> None:
        runtime, geometry = pipeline.runtime, pipeline.geometry
        self._pipeline = pipeline
        tables = [runtime.allocate(table.size) for table in geometry.tables]
        self.counters = counters = runtime.allocate(4 * geometry.counter_words)
        report = runtime.allocate(geometry.report_bytes)
        self.queue = runtime.queue(report, timed=timed)

        self._reset = runtime.bind(pipeline.reset, [counters, report])
        self._hash = cache(lambda tail: runtime.bind(pipeline.hash(tail), [tables[0], counters]))
        self._search: list[Launch] = [
            runtime.bind(program, [tables[number], tables[number + 1], counters, report])
            for number, program in enumerate(pipeline.rounds)
        ]
        self._search.append(runtime.bind(pipeline.recover, [counters, report, *tables[::-1]]))

    def start(self, data: bytes, params: Params) -> None:
        hash_launch = self._hash(len(data) % _BLOCK_SIZE)
        self.queue.launch(self._reset)
        self.queue.launch(hash_launch, hash_prefix(data, params))
        for launch in self._search:
            self.queue.launch(launch)
        self.queue.submit()

    def poll(self) -> Found | None:
        report = self.queue.report()
        return None if report is None else self._parse(report)

    def solve(self, data: bytes, params: Params) -> Found:
        self.start(data, params)
        return self._parse(wait(self.queue))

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
