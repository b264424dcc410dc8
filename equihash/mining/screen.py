"""Shows a miner's events: as a live table on a terminal, and elsewhere as lines."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..wire.printable import printable
from .events import OUTCOMES, Event, Progress, Tally
from .log import describe, log_lines, puzzle, share_figures, uptime
from .miner import Miner
from .timings import Timings


@contextmanager
def viewing(miner: Miner, as_json: bool) -> Iterator[tuple[Callable[[Event], None], float]]:
    """Gives the function that takes each event, and how often it wants the rates."""
    if as_json or not sys.stdout.isatty():
        yield _write_json if as_json else _write_line, Timings.logged_rates
        return
    lines = {"job": "waiting for a job"}

    def show(event: Event) -> None:
        if event.kind in ("job", "message"):
            lines[event.kind] = describe(event)
        elif event.kind in ("source", "warning", "error", "rejected"):
            _write_line(event)  # above the table

    def screen() -> Group:
        tallies = dict(miner.tallies)
        details = [f"{device} is {each.detail}" for device, each in tallies.items() if each.detail]
        texts = [
            *lines.values(),
            *details,
            puzzle(miner.progress),
            _progress(miner.progress),
            share_figures(miner.progress),
        ]
        return Group(_table(tallies), *(Text(printable(text)) for text in texts if text))

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Live(console=console, get_renderable=screen, redirect_stderr=sys.stderr.isatty()):
        yield show, Timings.shown_rates


def _table(tallies: Mapping[str, Tally]) -> Table:
    def column(field: str, form: str, *, adds_up: bool = True) -> list[str]:
        values = [getattr(tally, field) for tally in tallies.values()]
        known = [value for value in values if value is not None]
        values.append(sum(known) if known and adds_up else None)
        return ["" if value is None else form.format(value) for value in values]

    columns = {
        "device": [*tallies, "total"],
        "name": [*(printable(tally.name) for tally in tallies.values()), ""],
        "state": column("state", "{}", adds_up=False),
        "bus": [bus.removeprefix("0000:") for bus in column("bus_id", "{}", adds_up=False)],
        "C": column("temperature", "{:.0f}", adds_up=False),
        "W": column("power", "{:.0f}"),
        "fan": column("fan", "{:.0f}%", adds_up=False),
        "drops": column("dropped", "{:,}"),
        "Sol/s": column("sol_per_s", "{:,.1f}"),
        **{outcome: column(outcome, "{:,}") for outcome in OUTCOMES},
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for title in columns:
        table.add_column(title, no_wrap=title != "name")  # a narrow screen wraps only the name
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table


def _progress(progress: Progress) -> str:
    source = f", mining to {progress.source}" if progress.source else ""
    difficulty = f", difficulty {progress.difficulty:.4g}" if progress.difficulty else ""
    return f"up {uptime(progress)}{source}{difficulty}"


def _write_json(event: Event) -> None:
    print(json.dumps({"time": event.time, "event": event.kind, **event.fields}))


def _write_line(event: Event) -> None:
    print(log_lines(event))
