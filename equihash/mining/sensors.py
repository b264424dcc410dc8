"""Private. Reads a card's temperature, power and fan. Nothing here sets anything."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..device import NVIDIA, Device

_PCI_DEVICES = Path("/sys/bus/pci/devices")


class Reading(NamedTuple):
    """Each is None where the system does not give it."""

    temperature: float | None = None  # degrees Celsius
    power: float | None = None  # watts
    fan: float | None = None  # percent


def read(device: Device) -> Reading:
    if device.bus_id is None:
        return Reading()
    return _from_nvml(device.bus_id) if device.vendor_id == NVIDIA else _from_hwmon(device.bus_id)


@cache
def _nvml() -> Any:
    import pynvml

    with suppress(pynvml.NVMLError):  # then each question fails in the same way
        pynvml.nvmlInit()
    return pynvml


def _from_nvml(bus_id: str) -> Reading:
    nvml = _nvml()

    def ask(question: Callable[..., float], *arguments: int, per_unit: int = 1) -> float | None:
        with suppress(nvml.NVMLError):
            return question(nvml.nvmlDeviceGetHandleByPciBusId(bus_id), *arguments) / per_unit
        return None

    return Reading(
        ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
        ask(nvml.nvmlDeviceGetPowerUsage, per_unit=1000),
        ask(nvml.nvmlDeviceGetFanSpeed),
    )


def _from_hwmon(bus_id: str) -> Reading:
    """Linux's hwmon, as AMD's driver fills it: millidegrees, microwatts, and a duty of 0 to 255."""

    def ask(*names: str, per_unit: float) -> float | None:
        for name in names:
            for path in (_PCI_DEVICES / bus_id).glob(f"hwmon/hwmon*/{name}"):
                with suppress(OSError, ValueError):
                    return round(int(path.read_text()) / per_unit, 1)
        return None

    return Reading(
        ask("temp1_input", per_unit=1000),
        ask("power1_average", "power1_input", per_unit=10**6),
        ask("pwm1", per_unit=2.55),
    )
