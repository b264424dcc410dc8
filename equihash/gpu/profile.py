"""Where one nonce's time goes, by the device's own clock."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from .geometry import Geometry
from .pipeline import GpuLane, Pipeline
from .programs import specialise
from .runtime import Runtime, wait

_COPY_BYTES = 256 << 20  # well past any cache
_COPY_GROUP_SIZE = 128
_COPIES = 5


@dataclass(frozen=True)
class Stage:
    """One kernel: its median time, and the table bytes that it reads and writes."""

    kernel: str
    seconds: float
    bytes_moved: int
    bandwidth_share: float  # against a plain copy on the same device


def profile(pipeline: Pipeline, lane: GpuLane, inputs: Iterable[bytes]) -> list[Stage]:
    """Runs the inputs one at a time on a timed lane, so that no kernel overlaps another."""
    bandwidth = copy_bandwidth(pipeline.runtime)
    samples = []
    for data in inputs:
        lane.solve(data, pipeline.geometry.params)
        samples.append(lane.queue.seconds())
    lane.close()
    medians = map(statistics.median, zip(*samples, strict=True))
    return [
        Stage(kernel, seconds, moved, moved / seconds / bandwidth)
        for (kernel, moved), seconds in zip(_traffic(pipeline.geometry), medians, strict=True)
    ]


def copy_bandwidth(runtime: Runtime) -> float:
    """Bytes read and written in a second."""
    groups = _COPY_BYTES // 16 // _COPY_GROUP_SIZE
    program = runtime.build(specialise("copy", [], groups, _COPY_GROUP_SIZE, {}))
    launch = runtime.bind(program, [runtime.allocate(_COPY_BYTES) for _ in range(2)])
    queue = runtime.queue(runtime.allocate(4), timed=True)
    queue.submit([launch] * _COPIES, {})
    wait(queue)
    return 2 * _COPY_BYTES / min(queue.seconds())


def _traffic(geometry: Geometry) -> list[tuple[str, int]]:
    """Every table but the last holds about as many entries as there are strings."""
    filled = [geometry.params.string_count * table.slot_bytes for table in geometry.tables[:-1]]
    filled.append(0)
    rounds = [(f"round {n}", filled[n - 1] + filled[n]) for n in range(1, len(filled))]
    return [("reset", 4 * geometry.counter_words), ("hash", filled[0]), *rounds, ("recover", 0)]
