"""Where one nonce's time goes, by the device's own clock."""

from collections.abc import Iterable

from ..backend import Stage, Traffic, median_stages
from .pipeline import GpuRunner, Pipeline
from .programs import specialise
from .runtime import Runtime, wait

COPY_BYTES = 256 << 20  # well past any cache
_COPY_GROUP_SIZE = 128
_COPIES = 5


def profile(pipeline: Pipeline, runner: GpuRunner, inputs: Iterable[bytes]) -> list[Stage]:
    """Runs the inputs one at a time on a timed runner, so that no kernel overlaps another."""
    geometry, bandwidth = pipeline.geometry, copy_bandwidth(pipeline.runtime)
    samples = []
    for data in inputs:
        found = runner.solve(data, geometry.params)
        samples.append(runner.queue.seconds())
    # The first kernel only resets the counters. Each other fills a table, or finds the solutions.
    entries = [None, *map(sum, runner.table_sizes()), len(found.encodings)]
    traffic = map(Traffic, geometry.traffic, geometry.traffic.values(), entries)
    return median_stages(samples, list(traffic), bandwidth)


def copy_bandwidth(runtime: Runtime) -> float:
    """Bytes read and written in a second."""
    groups = COPY_BYTES // 16 // _COPY_GROUP_SIZE
    program = runtime.build(specialise("copy", [], groups, _COPY_GROUP_SIZE, {}))
    launch = runtime.bind(program, [runtime.allocate(COPY_BYTES) for _ in range(2)])
    queue = runtime.queue(runtime.allocate(4), timed=True)
    queue.submit([launch] * _COPIES, {})
    wait(queue)
    return 2 * COPY_BYTES / min(queue.seconds())
