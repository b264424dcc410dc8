"""`equihash tune`."""

import time
from dataclasses import asdict
from typing import Annotated

from typer import Option

from ..backend import mebibytes
from ..device import Device, choices_for
from ..errors import DeviceError, InputError
from ..gpu import tuned
from ..params import Params
from ..runtimes import RUNTIMES
from ..tuning import Trial, Tuner
from . import options
from .devices import versions
from .output import Status, counted, note, progress, say, say_json, say_table


def tune(
    forget: Annotated[
        bool, Option("--forget", help="Go back to the default settings instead.")
    ] = False,
    seconds: Annotated[
        int, Option(min=1, metavar="N", help="About how long to take for each card.")
    ] = 60,
    *,
    puzzle: options.Puzzle,
    device: Annotated[
        str, Option(metavar="D", help="auto, all, or ids from `equihash devices` joined by commas.")
    ] = "auto",
    memory: options.MemoryOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Time a GPU's settings, and remember the fastest.

    Solvers and the miner then use it, for that card, driver, parameter set and version.

    \b
    Examples:
      equihash tune --chain ycash
      equihash tune --params 144,5 --json > report.json
      equihash tune --chain ycash --forget
    """
    chosen = puzzle.chosen()
    cap = options.parse_memory(memory)
    for choice in choices_for(device):
        card = choice.device
        if card.id == "cpu":
            if choice.any_device:
                raise DeviceError(f"found no GPU to tune. {RUNTIMES['opencl'].advice}")
            raise InputError("the native solver, cpu, has no settings to tune")
        runtimes = [card, *tuned.twins(card)] if choice.any_runtime else [card]
        if forget:
            _forget(runtimes, chosen, as_json)
        else:
            _tune(runtimes, chosen, cap, seconds, as_json)
    return Status.OK


def _forget(runtimes: list[Device], params: Params, as_json: bool) -> None:
    for device in runtimes:
        forgotten = tuned.forget(device, params)
        if as_json:
            say_json({"device": device.id, "n": params.n, "k": params.k, "forgotten": forgotten})
        else:
            say(f"{device}: {'forgot the' if forgotten else 'there is no'} setting for {params}")


def _tune(
    runtimes: list[Device], params: Params, cap: int | None, seconds: int, as_json: bool
) -> None:
    note(f"Tuning {params} on {runtimes[0]}, for up to about {counted(seconds, 'second')}.")
    with progress("seconds", seconds) as advance:
        began, shown = time.perf_counter(), 0

        def on_trial(_: Trial) -> None:
            nonlocal shown
            elapsed = min(seconds, round(time.perf_counter() - began))
            advance(elapsed - shown)
            shown = elapsed

        tuner = Tuner(runtimes, params, cap, seconds, on_trial)
        winner = tuner.run()
    if as_json:
        say_json(
            {
                "n": params.n,
                "k": params.k,
                "memory": cap,
                "devices": [asdict(device) for device in runtimes],
                "versions": versions(),
                "trials": [_fields(trial) for trial in tuner.trials],
                "untried": tuner.untried,
                "winner": _fields(winner),
            }
        )
    else:
        _show(tuner, winner)
    if tuner.untried:
        note(f"There was no time for {counted(tuner.untried, 'setting')}; --seconds gives more.")
    try:
        tuner.remember(winner)
    except OSError as error:
        raise InputError(f"cannot remember the fastest setting: {error}") from None
    note("Solvers and the miner will use the fastest. `equihash tune --forget` undoes that.")


def _fields(trial: Trial) -> dict[str, object]:
    outcome = {"nonce_bytes": trial.nonce_bytes, "seconds": trial.seconds, "fault": trial.fault}
    return {"device": trial.device.id, **asdict(trial.setting), **outcome}


def _show(tuner: Tuner, winner: Trial) -> None:
    def row(trial: Trial) -> list[str]:
        setting = trial.setting
        return [
            trial.device.id,
            setting.layout,
            str(setting.group_size),
            str(setting.in_flight),
            mebibytes(setting.in_flight * trial.nonce_bytes),
            f"{1000 * trial.seconds:,.3f}" if trial.seconds else "failed",
            "fastest" if trial is winner else "default" if trial is tuner.trials[0] else "",
        ]

    columns = ("device", "layout", "group", "in flight", "MiB", "ms a nonce", "")
    say_table(columns, map(row, tuner.trials))
    for trial in tuner.trials:
        if trial.fault:
            note(trial.fault.splitlines()[0])
