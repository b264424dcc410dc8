"""Shows a miner's events: as a live table on a terminal, and elsewhere as lines."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..mining import Event, Tally
from .output import printable, say, say_json

_TABLE_SECONDS = 2.0
_LOG_SECONDS = 10.0


@contextmanager
def viewing(
    tallies: Mapping[str, Tally], as_json: bool
) -> Iterator[tuple[Callable[[Event], None], float]]:
    """Gives the function that takes each event, and how often it wants the rates."""
    if as_json or not sys.stdout.isatty():
        yield (_write_json if as_json else _write_line), _LOG_SECONDS
        return
    job = "waiting for a job"

    def show(event: Event) -> None:
        nonlocal job
        if event.kind == "job":
            job = _describe(event)
        elif event.kind in ("error", "rejected"):
            _write_line(event)  # above the table

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Live(console=console, get_renderable=lambda: Group(_table(tallies), Text(printable(job)))):
        yield show, _TABLE_SECONDS


def _table(tallies: Mapping[str, Tally]) -> Table:
    table = Table(
        "device", "name", "Sol/s", "accepted", "rejected", "stale", box=None, pad_edge=False
    )
    for device, tally in dict(tallies).items():
        rate = "failed" if tally.failed else f"{tally.sol_per_s:,.1f}"
        counts = (f"{count:,}" for count in (tally.accepted, tally.rejected, tally.stale))
        table.add_row(device, printable(tally.name), rate, *counts)
    return table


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
            return f"rate {fields['device']} {fields['sol_per_s']:,.1f} Sol/s"
        case "error":
            return f"error: {fields['message']}"
    reason = f": {fields['message']}" if fields["message"] else ""
    return f"{event.kind} {fields['hash']}{height}, job {fields['job']}, {fields['device']}{reason}"
