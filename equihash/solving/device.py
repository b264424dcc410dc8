"""The devices of this machine, and the choice between them."""

import logging
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from ..errors import DeviceError, DeviceMemoryError, InputError
from ..system import host
from ..system.advice import FOR_A_GPU, for_extra
from ..system.native import chosen_lanes
from .gpu.runtimes import RUNTIMES, has_nvidia_driver
from .limits import LIMITS_VARIABLE, StandIn, stand_in
from .limits import Limits as Limits

T = TypeVar("T")

NVIDIA = 0x10DE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    kind: Literal["gpu", "cpu"]
    driver: str
    compute_units: int  # 0 where the driver does not say
    limits: Limits
    duplicate: bool = False  # the same hardware has an earlier id, under another driver
    vendor_id: int = 0  # PCI's; 0 where the driver does not say
    bus_id: str | None = None  # PCI's, such as 0000:01:00.0
    integrated: bool = False  # it uses the processor's memory

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"

    @property
    def runtime(self) -> str:
        return self.id.partition(":")[0]

    def is_twin_of(self, other: "Device") -> bool:
        """Whether two drivers list the same hardware, judging by what they report."""
        if (self.runtime, self.driver) == (other.runtime, other.driver) or self.kind != other.kind:
            return False
        if self.bus_id and other.bus_id:
            return self.bus_id == other.bus_id
        # Metal names no vendor, and lists every GPU of a Mac.
        unknown = self.kind == "gpu" and not (self.vendor_id and other.vendor_id)
        return unknown or self.vendor_id == other.vendor_id


@dataclass(frozen=True)
class Skipped:
    """A runtime, a platform or a device that cannot be used."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} is skipped: {self.reason}"


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...] = ()  # without the native solver
    skipped: tuple[Skipped, ...] = ()

    @property
    def gpus(self) -> list[Device]:
        """Each card once, under the first runtime that lists it."""
        return [device for device in self.devices if device.kind == "gpu" and not device.duplicate]

    def unused_driver(self) -> str | None:
        """A message to show if NVIDIA's driver is installed but no runtime lists an NVIDIA card."""
        if any(device.vendor_id == NVIDIA for device in self.devices) or not has_nvidia_driver():
            return None
        reasons = (entry.reason for entry in self.skipped if entry.name.startswith("cuda"))
        reason = next(reasons, "it lists no card")
        return f"An NVIDIA driver is present, but nothing can use it: {reason}"

    def advice(self) -> str | None:
        """What to do about a missing GPU, if one seems to be missing."""
        return self.unused_driver() or (None if self.gpus else f"No GPU was found. {FOR_A_GPU}")


def devices() -> list[Device]:
    """Every device that can solve. This loads the drivers."""
    return [*survey().devices, native_device()]


def survey(enough: Callable[[str, Survey], bool] = lambda *_: False) -> Survey:
    """Asks each runtime in turn. Drivers are slow to load, so it stops once it has `enough`."""
    found, held = Survey(), stand_in()
    if held:
        log.info("%s holds each GPU to %s.", LIMITS_VARIABLE, held)
    for runtime in RUNTIMES:
        for entry in _listed_by(runtime):
            if isinstance(entry, Skipped):
                found = replace(found, skipped=(*found.skipped, entry))
            else:
                is_listed = entry.duplicate or any(map(entry.is_twin_of, found.devices))
                device = replace(_held_to(held, entry) if held else entry, duplicate=is_listed)
                found = replace(found, devices=(*found.devices, device))
        if enough(runtime, found):
            break
    return found


def _held_to(held: StandIn, device: Device) -> Device:
    units, limits = device.compute_units, held.lower(device.limits)
    if RUNTIMES[device.runtime].can_use_fewer_units and 0 < held.compute_units < units:
        balance = limits.bytes_per_cycle * units / held.compute_units
        units, limits = held.compute_units, replace(limits, bytes_per_cycle=balance)
    return replace(device, compute_units=units, limits=limits)


def _listed_by(runtime: str) -> list[Device | Skipped]:
    entry = RUNTIMES[runtime]
    try:
        return list(entry.load().devices())
    except Exception as error:  # a broken binding may raise any exception
        if not entry.is_expected():
            return []
        if isinstance(error, ModuleNotFoundError) and entry.extra:
            return [Skipped(runtime, for_extra(entry.extra))]
        return [Skipped(runtime, " ".join(str(error).split()))]


def native_device() -> Device:
    memory = host.total_memory()
    name = f"{platform.machine()} processor, {chosen_lanes()}"
    return Device("cpu", name, "cpu", "native", host.core_count(), Limits(0, 0, memory, memory))


@dataclass(frozen=True)
class Choice:
    """One device to work on, and which substitutes the request allows."""

    device: Device
    any_runtime: bool  # the same card may run under a runtime that tuning found faster
    any_device: bool  # the next best device may be taken, if this one is too small
    native: bool  # that may be the native solver, which can do only Equihash

    def in_order(self) -> Iterator[Device]:
        """The device, and then its substitutes. Only those need every driver loaded."""
        yield self.device
        if self.any_device:
            others = _auto(survey(), self.native)
            yield from (other for other in others if not _is_same(other, self.device))


def choices_for(request: str, *, native: bool = True) -> list[Choice]:
    """The devices that a `device` argument names, each once.

    Without `native`, the work needs a runtime, and `auto` takes one even on a processor.
    """
    if not isinstance(request, str):
        raise TypeError(f"device must be a str, such as a Device's id, not {request!r}")
    names = [name.strip().lower() for name in request.split(",")]
    for name in names:
        if not re.fullmatch(rf"auto|all|cpu|[0-9]{{1,3}}|({'|'.join(RUNTIMES)})(:\d+)?", name):
            raise InputError(
                f"unknown device {name!r}: give auto, cpu, {', '.join(RUNTIMES)}, all, or GPUs "
                "such as 0 or opencl:0 joined by commas"
            )
    if "cpu" in names and not native:
        raise InputError("a search runs on one OpenCL or Metal device, or one of CUDA's, not cpu")
    choices: list[Choice] = []
    for name in names:
        any_runtime = name in ("auto", "all") or name.isdigit()
        for device in _named(name, native):
            if not any(_is_same(device, earlier.device) for earlier in choices):
                choices.append(Choice(device, any_runtime, name == "auto", native))
    return choices


def open_first(choice: Choice, open_device: Callable[[Device], T]) -> T:
    """Opens the first of a choice's devices that has room."""
    refusals: list[str] = []
    for device in choice.in_order():
        try:
            opened = open_device(device)
        except DeviceMemoryError as error:
            refusals.append(str(error))
            continue
        if refusals:
            log.warning("%s. Taking %s.", refusals[0], device)
        return opened
    raise DeviceMemoryError("; and ".join(refusals))


def _is_same(first: Device, second: Device) -> bool:
    """Two ids are the same card only if their bus ids show it. Otherwise they may be two cards."""
    is_listed_twice = first.is_twin_of(second) or first.duplicate or second.duplicate
    has_one_bus_id = first.bus_id is not None and first.bus_id == second.bus_id
    return first.id == second.id or (has_one_bus_id and is_listed_twice)


def _named(name: str, native: bool) -> list[Device]:
    if name == "cpu":
        return [native_device()]
    runtime = name.partition(":")[0]
    if name == "auto":
        found = survey(lambda _, so_far: any(map(_is_discrete, so_far.devices)))
        matches = _auto(found, native)[:1]
        if not any(map(_is_discrete, matches)) and (remark := found.unused_driver()):
            log.warning(remark)
    elif name == "all" or name.isdigit():
        found = survey()
        matches = found.gpus if name == "all" else [*(found.gpus or found.devices)][int(name) :][:1]
    else:
        found = survey(lambda latest, _: latest == runtime)
        matches = _best_first(d for d in found.devices if name in (d.id, d.runtime))[:1]
    if not matches:
        raise DeviceError(_not_found(name, survey()))
    return matches


def _not_found(name: str, found: Survey) -> str:
    runtime, remedy = name.partition(":")[0], found.advice()
    if runtime in RUNTIMES:
        reasons = [str(entry) for entry in found.skipped if entry.name.startswith(runtime)]
        has_runtime = any(device.runtime == runtime for device in found.devices)
        remedy = "; ".join(reasons) or ("" if has_runtime else RUNTIMES[runtime].advice)
    listing = ", ".join(map(str, [*found.devices, native_device()]))
    wanted = "to work on" if name in ("auto", "all") else name
    return f"found no device {wanted}; this machine has {listing}. {remedy or ''}".rstrip()


def _auto(found: Survey, native: bool) -> list[Device]:
    """The GPUs, then the native solver, which is faster on a processor than any runtime."""
    ranked = _best_first(device for device in found.devices if not device.duplicate)
    return [*(gpu for gpu in ranked if gpu.kind == "gpu"), native_device()] if native else ranked


def _best_first(candidates: Iterable[Device]) -> list[Device]:
    """Compute units compare only within a vendor, so memory chooses between vendors."""
    listed = list(candidates)

    def strength(device: Device) -> tuple[bool, bool, bool, int, int]:
        family = (device.kind, device.integrated, device.vendor_id)
        memory = max(
            other.limits.device_bytes
            for other in listed
            if (other.kind, other.integrated, other.vendor_id) == family
        )
        # On a processor, the first driver is as good as any.
        size = (memory, device.compute_units) if device.kind == "gpu" else (0, 0)
        return device.kind == "gpu", _is_discrete(device), not device.duplicate, *size

    return sorted(listed, key=strength, reverse=True)


def _is_discrete(device: Device) -> bool:
    return device.kind == "gpu" and not device.integrated
