"""`equihash devices`."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated

from typer import Option

from .. import device, reference, solver
from ..errors import DeviceError
from ..gpu import self_test
from . import options
from .output import Status, note, say, say_json, say_table


def devices(
    check: Annotated[
        bool,
        Option("--check", help="Run each device's self-test, and show what a bug report needs."),
    ] = False,
    as_json: options.JsonOption = False,
) -> Status:
    """List the devices that can solve, with their ids and limits.

    \b
    Examples:
      equihash devices
      equihash devices --check
      equihash solve --device opencl:1
    """
    present = device.devices()
    faults = {entry: _self_test(entry) for entry in present} if check else {}
    if as_json:
        for entry in present:
            outcome = (
                {"passed": not faults[entry], "fault": faults[entry], "versions": _versions()}
                if check
                else {}
            )
            say_json(asdict(entry) | outcome)
    else:
        columns = ("id", "name", "kind", "units", "memory", "buffer", "local", "group", "driver")
        say_table(columns, map(_row, present))
        if check:
            say("")
            say(", ".join(f"{name} {number}" for name, number in _versions().items()))
        for entry, fault in faults.items():
            for line in f"{entry.id}: {f'FAILED: {fault}' if fault else 'passed'}".splitlines():
                say(line)
    if not any(entry.kind == "gpu" for entry in present):
        note(f"No GPU was found. {device.INSTALL_ADVICE}")
    return Status.FAULT if any(faults.values()) else Status.OK


def _self_test(entry: device.Device) -> str | None:
    """A GPU tests each stage as it opens. Returns what went wrong."""
    try:
        solutions = solver.solve(self_test.DATA, self_test.PARAMS, device=entry.id)
    except DeviceError as error:
        return str(error)
    right = reference.solve(self_test.DATA, self_test.PARAMS)
    return None if solutions == right else "it missed solutions"


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("equihash-solver", "pyopencl")}
    return packages | {"Python": platform.python_version(), "system": platform.platform()}


def _row(entry: device.Device) -> list[str]:
    limits = entry.limits
    return [
        entry.id,
        entry.name,
        entry.kind,
        str(entry.compute_units or "-"),
        f"{limits.device_bytes >> 20:,} MiB",
        f"{limits.buffer_bytes >> 20:,} MiB",
        f"{limits.local_bytes >> 10:,} KiB" if limits.local_bytes else "-",
        str(limits.group_size or "-"),
        entry.driver,
    ]
