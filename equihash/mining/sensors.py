"""Reads a card's temperature, power and fan. Nothing here sets anything."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..solving.device import NVIDIA, Device
from .messages import Measured

Reading = tuple[float | None, float | None, float | None]


def read(device: Device, pci_devices: Path = Path("/sys/bus/pci/devices")) -> Measured:
    if device.bus_id is None:
        return Measured(device.id)
    if device.vendor_id == NVIDIA:
        return Measured(device.id, *from_nvml(_nvml(), device.bus_id))
    return Measured(device.id, *_from_hwmon(pci_devices / device.bus_id))


@cache
def _nvml() -> Any:
    import pynvml

    with suppress(pynvml.NVMLError):  # then each question fails in the same way
        pynvml.nvmlInit()
    return pynvml


def from_nvml(nvml: Any, bus_id: str) -> Reading:
    def ask(question: Callable[..., float], *arguments: int, per_unit: int = 1) -> float | None:
        with suppress(nvml.NVMLError):
            return question(nvml.nvmlDeviceGetHandleByPciBusId(bus_id), *arguments) / per_unit
        return None

    return (
        ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
        ask(nvml.nvmlDeviceGetPowerUsage, per_unit=1000),
        ask(nvml.nvmlDeviceGetFanSpeed),
    )


def _from_hwmon(folder: Path) -> Reading:
    """Linux's hwmon, as AMD's driver fills it: millidegrees, microwatts, and a duty of 0 to 255."""

    def ask(*names: str, per_unit: float) -> float | None:
        for name in names:
            for path in folder.glob(f"hwmon/hwmon*/{name}"):
                with suppress(OSError, ValueError):
                    return round(int(path.read_text()) / per_unit, 1)
        return None

    return (
        ask("temp1_input", per_unit=1000),
        ask("power1_average", "power1_input", per_unit=10**6),
        ask("pwm1", per_unit=2.55),
    )
