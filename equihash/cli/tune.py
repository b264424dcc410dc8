"""`equihash tune`."""

from dataclasses import asdict
from itertools import chain
from typing import Annotated

from typer import Option

from ..errors import DeviceError, InputError
from ..params import Params
from ..solving.backend import mebibytes
from ..solving.device import Choice, Device, choices_for
from ..solving.gpu import tuned
from ..solving.gpu.tuning import Trial, Tuner
from ..system.advice import FOR_A_GPU
from . import options
from .devices import versions
from .output import Status, counted, note, progress, report_error, say, say_json, say_table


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

    Solvers and the miner then use that setting for the same card and parameters. Tune again after
    you update the driver or this package.

    \b
    Examples:
      equihash tune --chain ycash
      equihash tune --params 144,5 --json > report.json
      equihash tune --chain ycash --forget
    """
    chosen = puzzle.chosen()
    cap = options.parse_memory(memory)
    cards = [_runtimes_of(choice) for choice in choices_for(device)]
    if forget:
        for runtime in chain.from_iterable(cards):
            _forget(runtime, chosen, as_json)
        return Status.OK

    status, done = Status.OK, dict[tuple[str, str], Device]()
    for runtimes in cards:
        card = runtimes[0]
        if same := done.get(key := (tuned.model(card), card.driver)):
            note(f"{card} is the same model as {same.id}, and shares its setting.")
            continue
        try:
            _tune(runtimes, chosen, cap, seconds, as_json)
            done[key] = card
        except DeviceError as error:
            status = report_error(error)
    if done:
        option = "" if device == "auto" else f" --device {''.join(device.split())}"
        undo = f"equihash tune --forget --params {chosen.n},{chosen.k}{option}"
        note(f"Solvers and the miner will use the fastest. `{undo}` undoes that.")
    return status


def _runtimes_of(choice: Choice) -> list[Device]:
    """The card under each runtime that the request allows."""
    card = choice.device
    if card.id == "cpu":
        if choice.any_device:
            raise DeviceError(f"found no GPU; name any other device with --device. {FOR_A_GPU}")
        raise InputError("the native solver, cpu, has no settings to tune")
    return [card, *tuned.twins(card)] if choice.any_runtime else [card]


def _forget(device: Device, params: Params, as_json: bool) -> None:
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
        tuner = Tuner(runtimes, params, cap, seconds, advance)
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
    for fault in tuner.runtime_faults:
        note(f"A runtime was passed over: {fault.splitlines()[0]}")
    if tuner.untried:
        note(f"Time ran out with {counted(tuner.untried, 'setting')} untried; raise --seconds.")
    try:
        tuner.remember(winner)
    except OSError as error:
        raise InputError(f"cannot remember the fastest setting: {error}") from None


def _fields(trial: Trial) -> dict[str, object]:
    sizes = {"nonce_bytes": trial.geometry.device_bytes, "bytes_moved": trial.geometry.bytes_moved}
    outcome = {"seconds": trial.seconds, "fault": trial.fault}
    return {"device": trial.device.id, **asdict(trial.setting), **sizes, **outcome}


def _show(tuner: Tuner, winner: Trial) -> None:
    def row(trial: Trial) -> list[str]:
        setting = trial.setting
        return [
            trial.device.id,
            setting.layout,
            str(setting.group_size),
            str(setting.in_flight),
            mebibytes(setting.in_flight * trial.geometry.device_bytes),
            f"{1000 * trial.seconds:,.3f}" if trial.seconds else "failed",
            f"{trial.geometry.bytes_moved / 1e6:,.0f}",
            "fastest" if trial is winner else "default" if trial is tuner.trials[0] else "",
        ]

    columns = (
        "device",
        "layout",
        "group",
        "in flight",
        "MiB",
        "ms a nonce",
        "MB moved a nonce",
        "",
    )
    say_table(columns, map(row, tuner.trials))
    for trial in tuner.trials:
        if trial.fault:
            name = f"{trial.setting.layout} in groups of {trial.setting.group_size}"
            note(f"{name} failed on {trial.device.id}: {trial.fault.splitlines()[0]}")
