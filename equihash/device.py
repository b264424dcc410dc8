"""The devices of this machine, and the choice between them."""

import platform
import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Literal

from . import host
from .errors import DeviceError, InputError
from .native import chosen_lanes

INSTALL_ADVICE = (
    "To use a GPU, install its driver with the OpenCL part: NVIDIA's driver, AMD's ROCm or Mesa, "
    "or Intel's compute runtime. PoCL (`apt install pocl-opencl-icd`) runs OpenCL without one."
)
_METAL_ADVICE = "Metal exists only on macOS, where it needs pyobjc-framework-Metal."


@dataclass(frozen=True)
class Limits:
    group_size: int  # work-items in one group; 0 for the native solver, which has none
    local_bytes: int  # local memory of one group; likewise
    buffer_bytes: int  # one allocation
    device_bytes: int  # all allocations


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    kind: Literal["gpu", "cpu"]
    driver: str
    compute_units: int  # 0 where the driver does not say
    limits: Limits
    duplicate: bool = False  # the same hardware has an earlier id, under another driver

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"

    @property
    def runtime(self) -> str:
        return self.id.partition(":")[0]


def devices() -> list[Device]:
    """Every device that can solve. This loads the drivers."""
    from .gpu import opencl

    metal = _metal_devices()
    # Apple's OpenCL is deprecated, and lists the same GPUs.
    others = [
        replace(device, duplicate=True) if metal and device.kind == "gpu" else device
        for device in opencl.devices()
    ]
    return [*metal, *others, native_device()]


def _metal_devices() -> list[Device]:
    if find_spec("Metal") is None:
        return []
    from .gpu import metal

    return metal.devices()


def native_device() -> Device:
    memory = host.total_memory()
    name = f"{platform.machine()} processor, {chosen_lanes()}"
    return Device("cpu", name, "cpu", "native", host.core_count(), Limits(0, 0, memory, memory))


def choose(request: str) -> list[Device]:
    """The devices that a `device` argument names, each once."""
    if not isinstance(request, str):
        raise TypeError(f"device must be a str, such as a Device's id, not {request!r}")
    names = [name.strip().lower() for name in request.split(",")]
    for name in names:
        if not re.fullmatch(r"auto|all|cpu|(opencl|metal)(:\d+)?", name):
            raise InputError(
                f"unknown device {name!r}: give auto, cpu, opencl, metal, all, or ids such as "
                "opencl:0 joined by commas"
            )
    return list(dict.fromkeys(device for name in names for device in _named(name)))


def _named(name: str) -> list[Device]:
    if name == "cpu":
        return [native_device()]
    present = devices()
    if name == "all":
        matches = [device for device in present if device.kind == "gpu" and not device.duplicate]
    else:
        matches = [device for device in present if name in ("auto", device.id, device.runtime)]
        matches = sorted(matches, key=_strength, reverse=True)[:1]
    if not matches:
        wanted = "GPU" if name == "all" else f"device {name}"
        listing = ", ".join(map(str, present))
        advice = _METAL_ADVICE if name.startswith("metal") else INSTALL_ADVICE
        raise DeviceError(f"found no {wanted}; this machine has {listing}. {advice}")
    return matches


def _strength(device: Device) -> tuple[bool, bool, bool, int]:
    return device.kind == "gpu", device.id == "cpu", not device.duplicate, device.compute_units
