"""`equihash devices`."""

from dataclasses import asdict

from .. import device
from . import options
from .output import Status, note, say_json, say_table


def devices(as_json: options.JsonOption = False) -> Status:
    """List the devices that can solve, with their ids and limits.

    \b
    Examples:
      equihash devices
      equihash solve --device opencl:1
    """
    present = device.devices()
    if as_json:
        for entry in present:
            say_json(asdict(entry))
    else:
        columns = ("id", "name", "kind", "units", "memory", "buffer", "local", "group", "driver")
        say_table(columns, map(_row, present))
    if not any(entry.kind == "gpu" for entry in present):
        note(f"No GPU was found. {device.INSTALL_ADVICE}")
    return Status.OK


def _row(entry: device.Device) -> list[str]:
    limits = entry.limits
    return [
        entry.id,
        entry.name,
        entry.kind,
        str(entry.compute_units),
        f"{limits.device_bytes >> 20:,} MiB",
        f"{limits.buffer_bytes >> 20:,} MiB",
        f"{limits.local_bytes >> 10:,} KiB" if limits.local_bytes else "-",
        str(limits.group_size or "-"),
        entry.driver,
    ]
