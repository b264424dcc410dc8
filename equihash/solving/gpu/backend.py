"""Sets a GPU up for one parameter set: the best layout that fits, builds and passes its test."""

import logging
from collections.abc import Iterable
from contextlib import closing

from ...errors import DeviceError, DeviceMemoryError
from ...params import Params
from ..backend import Plan, Stage, mebibytes
from ..device import Device
from . import layouts, self_test, tuned
from .geometry import Geometry
from .pipeline import GpuRunner, Pipeline, Tables
from .profile import profile
from .runtime import Runtime, open_runtime

log = logging.getLogger(__name__)


class GpuBackend:
    def __init__(self, runtime: Runtime, geometry: Geometry, memory: int) -> None:
        tables = Tables(runtime, geometry)  # first, so a lack of memory shows before a slow build
        self.pipeline = Pipeline(runtime, geometry)
        self._runners = [GpuRunner(self.pipeline, tables)]
        self._given = 0
        self_test.check(self.pipeline, self._runners[0])
        in_flight = layouts.in_flight(geometry, memory)
        sizes = geometry.device_bytes, geometry.bytes_moved
        self.plan = Plan(runtime.device, geometry.layout.name, in_flight, *sizes)
        # A second input is queued on each set of tables, so that no set idles until the next poll.
        self.most_runners = 2 * in_flight
        self._table_sets = in_flight  # the first runners each have one

    def new_runner(self) -> GpuRunner:
        if self._given == len(self._runners):
            self._runners.append(self._another_runner())
        self._given += 1
        return self._runners[self._given - 1]

    def profile(self, inputs: Iterable[bytes]) -> list[Stage]:
        for runner in self._runners:  # cancelled inputs may still be running
            runner.close()
        with closing(GpuRunner(self.pipeline, self._runners[0].tables, timed=True)) as timed:
            return profile(self.pipeline, timed, inputs)

    def close(self) -> None:
        self._runners.clear()

    def _another_runner(self) -> GpuRunner:
        if len(self._runners) < self._table_sets:
            try:
                return GpuRunner(self.pipeline)
            except DeviceMemoryError:
                self._table_sets = len(self._runners)
        if len(self._runners) == 2 * self._table_sets:
            raise DeviceMemoryError(f"{self.plan.device} has no room for more tables")
        ahead = self._runners[-self._table_sets]
        return GpuRunner(self.pipeline, ahead.tables, behind=ahead)


def open_backend(
    device: Device, params: Params, layout: str | None = None, cap: int | None = None
) -> GpuBackend:
    runtime = open_runtime(device)
    memory = layouts.budget(device, runtime.free_memory(), cap)
    geometries = layouts.candidates(params, device, layout, memory)
    remembered = None if layout else tuned.geometry_for(device, params, memory)
    untried = [remembered, *geometries] if remembered else list(geometries)
    while untried:
        geometry = untried.pop(0)
        try:
            return GpuBackend(runtime, geometry, memory)
        except DeviceMemoryError as error:
            refusal = str(error)  # the error itself would keep the tables alive
        except DeviceError as error:
            if geometry is not remembered:
                untried = [g for g in untried if layouts.is_within_reported_limits(g, device)]
                if not untried or layouts.is_within_reported_limits(geometry, device):
                    raise
            refusal = str(error)
            runtime = open_runtime(device)  # a kernel's fault makes its context unusable
        log.warning("The layout %s is passed over: %s", geometry.layout.name, refusal)
    least = min(geometry.device_bytes for geometry in geometries)
    raise DeviceMemoryError(
        f"{device} cannot hold {params}: it needs {least:,} free bytes ({mebibytes(least)} MiB), "
        f"and {refusal}"
    )
