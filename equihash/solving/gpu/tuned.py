"""What `equihash tune` remembers: one small JSON file for a card, a runtime and a parameter set."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..._version import __version__
from ...params import Params
from ...system.storage import state_folder, write_whole
from ..device import Device, survey
from ..limits import stand_in
from . import layouts
from .geometry import Geometry, Layout

_FORMAT = 1
IN_FLIGHT_COUNTS = (1, 2, 3, 4, 6, 8)


@dataclass(frozen=True)
class Setting:
    """The choices that tuning makes for one runtime."""

    layout: str
    group_size: int
    in_flight: int

    @staticmethod
    def of(layout: Layout) -> "Setting":
        return Setting(layout.name, layout.group_size, layout.in_flight)

    def geometry(self, params: Params, device: Device) -> Geometry:
        layout = replace(layouts.named(self.layout), in_flight=self.in_flight)
        limits = layouts.usable_limits(params, device)
        return layouts.fitted(params, limits, layout, self.group_size)


def remember(device: Device, params: Params, setting: Setting, fastest: Device) -> None:
    """`fastest` is the same card under the fastest runtime. May raise `OSError`."""
    record = _stamp(device) | asdict(setting) | {"fastest_runtime": fastest.runtime}
    write_whole(_path(device, params), json.dumps(record).encode())


def forget(device: Device, params: Params) -> bool:
    """Deletes the record, and any made under imposed limits. Returns whether there were any."""
    pattern = f"{model(device)}-{params.n}-{params.k}[-.]*json"
    paths = list(_path(device, params).parent.glob(pattern))
    for path in paths:
        path.unlink(missing_ok=True)
    return bool(paths)


def geometry_for(device: Device, params: Params, memory: int) -> Geometry | None:
    """The remembered geometry, if there is one and it suits that much memory."""
    if not (record := _recall(device, params)):
        return None
    geometry = record[0].geometry(params, device)
    full = replace(geometry, layout=replace(geometry.layout, lean=False))
    # Lean tables win only where memory is short, so this record was made with less.
    if geometry.layout.lean and layouts.in_flight(full, memory) == geometry.layout.in_flight:
        return None
    return None if layouts.shortfall(geometry, device, memory) else geometry


def fastest_twin(device: Device, params: Params) -> Device:
    """The same card under the fastest runtime, if that runtime's record is also still valid."""
    record = _recall(device, params)
    if record and record[1] != device.runtime:
        for twin in twins(device):
            if twin.runtime == record[1] and _recall(twin, params):
                return twin
    return device


def twins(device: Device) -> list[Device]:
    """The same card under other runtimes, recognised by its bus id or its name."""
    return [
        other
        for other in survey().devices
        if other.is_twin_of(device) and (other.bus_id or other.name == device.name)
    ]


def _recall(device: Device, params: Params) -> tuple[Setting, object] | None:
    """The setting and the fastest runtime, unless the record is missing, damaged or stale."""
    with suppress(OSError, ValueError, RecursionError):  # an unknown layout raises a ValueError
        match record := json.loads(_path(device, params).read_bytes()):
            case {"layout": str(name), "group_size": int(size), "in_flight": int(in_flight)} if (
                _stamp(device).items() <= record.items()
                and size in layouts.GROUP_SIZES
                and in_flight in IN_FLIGHT_COUNTS
            ):
                setting = Setting(layouts.named(name).name, size, int(in_flight))
                return setting, record.get("fastest_runtime")
    return None


def _stamp(device: Device) -> dict[str, object]:
    return {"format": _FORMAT, "version": __version__, "card": device.name, "driver": device.driver}


def model(device: Device) -> str:
    """Cards of one model share a record, so a rig is tuned once."""
    card = hashlib.sha256(f"{device.name} {device.compute_units}".encode()).hexdigest()[:16]
    return f"{device.runtime}-{card}"


def _path(device: Device, params: Params) -> Path:
    """With imposed limits a card imitates another card, so it gets a separate record."""
    within = f"-within-{held.name}" if (held := stand_in()) else ""
    return state_folder() / "tuned" / f"{model(device)}-{params.n}-{params.k}{within}.json"
