"""Shows a miner's events: as a live table on a terminal, and elsewhere as lines."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..mining import Event, Miner, Progress, Tally
from .output import printable, say, say_json

_TABLE_SECONDS = 2.0
_LOG_SECONDS = 10.0


@contextmanager
def viewing(miner: Miner, as_json: bool) -> Iterator[tuple[Callable[[Event], None], float]]:
    """Gives the function that takes each event, and how often it wants the rates."""
    if as_json or not sys.stdout.isatty():
        yield _write_json if as_json else _write_line, _LOG_SECONDS
        return
    lines = {"job": "waiting for a job"}

    def show(event: Event) -> None:
        if event.kind in ("job", "message"):
            lines[event.kind] = _describe(event)
        elif event.kind in ("source", "warning", "error", "rejected"):
            _write_line(event)  # above the table

    def screen() -> Group:
        texts = [*lines.values(), _state(miner.progress)]
        return Group(_table(dict(miner.tallies)), *(Text(printable(text)) for text in texts))

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Live(console=console, get_renderable=screen):
        yield show, _TABLE_SECONDS


def _table(tallies: Mapping[str, Tally]) -> Table:
    cards = {
        "bus": [(tally.bus_id or "").removeprefix("0000:") for tally in tallies.values()],
        "C": [_number(tally.temperature) for tally in tallies.values()],
        "W": [_number(tally.power) for tally in tallies.values()],
        "fan": [_number(tally.fan, "%") for tally in tallies.values()],
    }
    cards = {title: cells for title, cells in cards.items() if any(cells)}
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for title in ("device", "name", *cards, "drops", "Sol/s", "accepted", "rejected", "stale"):
        table.add_column(title, no_wrap=title != "name")  # a narrow screen wraps only the name
    for row, (device, tally) in enumerate(tallies.items()):
        rate = "failed" if tally.failed else "paused" if tally.paused else f"{tally.sol_per_s:,.1f}"
        counts = (f"{count:,}" for count in (tally.accepted, tally.rejected, tally.stale))
        readings = (cells[row] for cells in cards.values())
        table.add_row(device, printable(tally.name), *readings, f"{tally.dropped:,}", rate, *counts)
    return table


def _number(value: float | None, unit: str = "") -> str:
    return "" if value is None else f"{value:.0f}{unit}"


def _state(progress: Progress) -> str:
    source = f", mining to {progress.source}" if progress.source else ""
    difficulty = f", difficulty {progress.difficulty:.4g}" if progress.difficulty else ""
    return f"up {timedelta(seconds=round(progress.uptime))}{source}{difficulty}"


def _readings(fields: Mapping[str, Any]) -> str:
    units = {"temperature": " C", "power": " W", "fan": "% fan"}
    return "".join(
        f", {_number(fields[name], unit)}"
        for name, unit in units.items()
        if fields[name] is not None
    )


def _write_json(event: Event) -> None:
    say_json({"time": event.time, "event": event.kind, **event.fields})
    sys.stdout.flush()


def _write_line(event: Event) -> None:
    say(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(event.time))} {_describe(event)}")
    if block := event.fields.get("block"):
        say(block)
    sys.stdout.flush()


def _describe(event: Event) -> str:
    fields = event.fields
    height = "" if fields.get("height") is None else f" at height {fields['height']}"
    match event.kind:
        case "job":
            params = f"({fields['n']},{fields['k']})"
            return f"job {fields['job']}{height}, {params}, target {fields['target'][:16]}..."
        case "rate":
            return f"rate {fields['device']} {fields['sol_per_s']:,.1f} Sol/s{_readings(fields)}"
        case "source":
            return f"mining to {fields['source']}"
        case "message":
            return str(fields["message"])
        case "warning" | "error":
            return f"{event.kind}: {fields['message']}"
    reason = f": {fields['message']}" if fields["message"] else ""
    return f"{event.kind} {fields['hash']}{height}, job {fields['job']}, {fields['device']}{reason}"
