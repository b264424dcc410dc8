"""The devices of this machine, and the choice between them."""

import re
from dataclasses import dataclass
from typing import Literal

from .errors import DeviceError, InputError

INSTALL_ADVICE = (
    "Install your GPU's driver with its OpenCL part (NVIDIA's driver, AMD's ROCm or Mesa, Intel's "
    "compute runtime) or, to run OpenCL on the processor, PoCL: `apt install pocl-opencl-icd`."
)


@dataclass(frozen=True)
class Limits:
    group_size: int  # work-items in one group
    local_bytes: int  # local memory of one group
    buffer_bytes: int  # one allocation
    device_bytes: int  # all allocations


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    kind: Literal["gpu", "cpu"]
    driver: str
    compute_units: int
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

    return opencl.devices()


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
    present = devices()
    if name == "all":
        matches = [device for device in present if device.kind == "gpu" and not device.duplicate]
    else:
        matches = [device for device in present if name in ("auto", device.id, device.runtime)]
        matches = sorted(matches, key=_strength, reverse=True)[:1]
    if not matches:
        wanted = {"all": "GPU", "auto": "device"}.get(name, f"device {name}")
        listing = ", ".join(map(str, present)) or "none"
        raise DeviceError(f"found no {wanted}; this machine has {listing}. {INSTALL_ADVICE}")
    return matches


def _strength(device: Device) -> tuple[bool, bool, int]:
    return device.kind == "gpu", not device.duplicate, device.compute_units
