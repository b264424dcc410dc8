"""`equihash devices`."""

import platform
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Annotated

from typer import Option

from .._version import __version__
from ..errors import DeviceError
from ..params import Params
from ..solving import device
from ..solving.cpu import backend as cpu
from ..solving.solver import Solver
from . import options
from .output import Status, note, say, say_json, say_table, screen_width

_BINDINGS = ("pyopencl", "cuda-bindings", "pyobjc-framework-Metal")


def devices(
    check: Annotated[
        bool,
        Option("--check", help="Run each device's self-test, and show what a bug report needs."),
    ] = False,
    params: options.ParamsOption = None,
    chain: options.ChainOption = None,
    memory: options.MemoryOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """List the devices that can solve, or test them.

    \b
    Examples:
      equihash devices
      equihash devices --check
      equihash devices --check --chain ycash
      equihash solve --device opencl:1
    """
    chosen, cap = options.Puzzle(params, chain=chain).chosen(), options.parse_memory(memory)
    found = device.survey()
    present = [*found.devices, device.native_device()]
    faults = {entry: _self_test(entry, chosen, cap) for entry in present} if check else {}
    if as_json:
        for entry in present:
            outcome = (
                {"passed": not faults[entry], "fault": faults[entry], "versions": versions()}
                if check
                else {}
            )
            say_json(asdict(entry) | outcome)
    else:
        columns = ("id", "name", "kind", "units", "memory", "buffer", "local", "group", "driver")
        if screen_width():  # the table is too wide for most screens
            for row in map(_row, present):
                _show(dict(zip(columns, row, strict=True)))
        else:
            say_table(columns, map(_row, present))
        if check:
            say("")
            say(", ".join(f"{name} {number}" for name, number in versions().items()))
        for entry, fault in faults.items():
            for line in f"{entry.id}: {f'FAILED: {fault}' if fault else 'passed'}".splitlines():
                say(line)
    advice = found.advice()
    for skipped in found.skipped:
        if not (advice and advice.endswith(skipped.reason)):
            note(str(skipped))
    if advice:
        note(advice)
    return Status.FAULT if any(faults.values()) else Status.OK


def _self_test(entry: device.Device, params: Params, memory: int | None) -> str | None:
    """Returns what went wrong. A runtime's device tests its kernels as it opens."""
    try:
        if entry.id == "cpu":
            cpu.self_test()
        Solver(params, device=entry.id, memory=memory).close()
    except DeviceError as error:
        return str(error)
    return None


def versions() -> dict[str, str]:
    """The software versions that a bug report needs."""
    bindings = {name: found.version for name in _BINDINGS for found in distributions(name=name)}
    system = {"Python": platform.python_version(), "system": platform.platform()}
    return {"equihash-solver": __version__, **bindings, **system}


def _show(cells: dict[str, str]) -> None:
    say(f"{cells['id']:<10}{cells['name']}")
    for names in (("kind", "units", "memory"), ("buffer", "local", "group"), ("driver",)):
        say(" " * 10 + ", ".join(f"{name} {cells[name]}" for name in names if cells[name] != "-"))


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
