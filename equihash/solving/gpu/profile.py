"""Where one nonce's time goes, by the device's own clock."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from .pipeline import GpuRunner, Pipeline
from .programs import specialise
from .runtime import Runtime, wait

COPY_BYTES = 256 << 20  # well past any cache
_COPY_GROUP_SIZE = 128
_COPIES = 5


@dataclass(frozen=True)
class Stage:
    """A kernel, or a round on the processor: its median time, and the table bytes that it moves."""

    kernel: str
    seconds: float
    bytes_moved: int
    bandwidth_share: float  # against a plain copy on the same device
    entries: int | None = None  # that a round on the processor gave: the last gives solutions


def profile(pipeline: Pipeline, runner: GpuRunner, inputs: Iterable[bytes]) -> list[Stage]:
    """Runs the inputs one at a time on a timed runner, so that no kernel overlaps another."""
    bandwidth = copy_bandwidth(pipeline.runtime)
    samples = []
    for data in inputs:
        runner.solve(data, pipeline.geometry.params)
        samples.append(runner.queue.seconds())
    runner.close()
    medians = map(statistics.median, zip(*samples, strict=True))
    traffic = pipeline.geometry.traffic.items()
    return [
        Stage(kernel, seconds, moved, moved / seconds / bandwidth)
        for (kernel, moved), seconds in zip(traffic, medians, strict=True)
    ]


def copy_bandwidth(runtime: Runtime) -> float:
    """Bytes read and written in a second."""
    groups = COPY_BYTES // 16 // _COPY_GROUP_SIZE
    program = runtime.build(specialise("copy", [], groups, _COPY_GROUP_SIZE, {}))
    launch = runtime.bind(program, [runtime.allocate(COPY_BYTES) for _ in range(2)])
    queue = runtime.queue(runtime.allocate(4), timed=True)
    queue.submit([launch] * _COPIES, {})
    wait(queue)
    return 2 * COPY_BYTES / min(queue.seconds())
