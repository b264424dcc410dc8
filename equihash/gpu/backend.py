"""Sets a GPU up for one parameter set: the best layout that builds, fits and passes its tests."""

from ..backend import Plan
from ..device import Device
from ..errors import DeviceError, DeviceMemoryError
from ..params import Params
from . import layouts, self_test
from .geometry import Geometry
from .pipeline import GpuLane, Pipeline
from .runtime import Runtime


def open_runtime(device: Device) -> Runtime:
    if device.runtime == "metal":
        from .metal import MetalRuntime

        return MetalRuntime(device)
    from .opencl import OpenCLRuntime

    return OpenCLRuntime(device)


class GpuBackend:
    def __init__(self, runtime: Runtime, geometry: Geometry) -> None:
        device = runtime.device
        self.pipeline = Pipeline(runtime, geometry)
        self._first_lane: GpuLane | None = GpuLane(self.pipeline)
        self_test.check_stages(runtime, geometry.layout)
        if layouts.exceeds_local_memory_freely(geometry, device):
            self_test.check_genesis(runtime, self._first_lane)
        self.most_lanes = layouts.in_flight(geometry, device)
        self.plan = Plan(device, geometry.layout.name, self.most_lanes, geometry.device_bytes)

    def new_lane(self) -> GpuLane:
        lane, self._first_lane = self._first_lane, None
        return lane or GpuLane(self.pipeline)

    def close(self) -> None:
        self._first_lane = None


def open_backend(device: Device, params: Params, layout: str | None) -> GpuBackend:
    *preferred, last = layouts.candidates(params, device, layout)
    runtime = open_runtime(device)
    for geometry in preferred:
        try:
            return GpuBackend(runtime, geometry)
        except DeviceMemoryError:
            continue
        except DeviceError:
            if not geometry.layout.beyond_limits:
                raise
            runtime = open_runtime(device)  # a kernel that faults takes its context with it
    try:
        return GpuBackend(runtime, last)
    except DeviceMemoryError as error:
        raise DeviceMemoryError(
            f"{device} cannot hold {params}: it needs {last.device_bytes:,} free bytes ({error})"
        ) from error
