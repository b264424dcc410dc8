"""A miner's events in words, for its log."""

import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from ..wire.printable import printable
from .events import OUTCOMES, Event, Progress
from .miner import Miner


def log_lines(event: Event) -> str:
    """With the block on a line of its own, if the event hands one over."""
    block = f"\n{event.fields['block']}" if event.fields.get("block") else ""
    return stamped(describe(event), event.time) + block


def stamped(text: str, when: float | None = None) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(when))} {printable(text)}"


def describe(event: Event) -> str:
    fields = event.fields
    height = "" if fields.get("height") is None else f" at height {fields['height']}"
    match event.kind:
        case "job":
            params = f"({fields['n']},{fields['k']})"
            return f"job {fields['job']}{height}, {params}, target {fields['target'][:16]}..."
        case "rate":
            state = "" if fields["state"] == "mining" else f", {fields['state']}"
            rate = f"{fields['sol_per_s']:,.1f} Sol/s"
            return f"rate {fields['device']} {rate}{_readings(fields)}{state}"
        case "source":
            return f"mining to {fields['source']}"
        case "message":
            return str(fields["message"])
        case "warning" | "error":
            return f"{event.kind}: {fields['message']}"
    reason = f": {fields['message']}" if fields["message"] else ""
    job = "" if fields["job"] is None else f", job {fields['job']}"
    return f"{event.kind} {fields['hash']}{height}{job}, {fields['device']}{reason}"


def puzzle(progress: Progress) -> str:
    """What is being mined, and for whom."""
    if not progress.params:
        return ""
    chain = f"chain {progress.chain}, " if progress.chain else ""
    return chain + progress.params.spelled + (f", user {progress.user}" if progress.user else "")


def summary(miner: Miner) -> str:
    progress, tallies = miner.progress, list(miner.tallies.values())
    rate = sum(tally.solutions for tally in tallies) / progress.uptime
    counts = ", ".join(
        f"{sum(getattr(tally, outcome) for tally in tallies):,} {outcome}" for outcome in OUTCOMES
    )
    if restored := progress.restored:
        counts += f", and {restored:,} saved block{'s' * (restored > 1)} accepted"
    parts = [f"Mined for {uptime(progress)} at {rate:,.1f} Sol/s", counts, share_figures(progress)]
    return "; ".join(filter(None, parts)) + "."


def share_figures(progress: Progress) -> str:
    if progress.best_share is None:
        return ""
    latency = "" if progress.latency is None else f", latency {1000 * progress.latency:,.0f} ms"
    rate = f"{progress.accepted_sol_per_s:,.1f} Sol/s by accepted shares"
    return f"{rate}{latency}, best share {progress.best_share:.4g}"


def uptime(progress: Progress) -> str:
    return str(timedelta(seconds=round(progress.uptime)))


def _readings(fields: Mapping[str, Any]) -> str:
    units = {"temperature": " C", "power": " W", "fan": "% fan"}
    return "".join(
        f", {fields[name]:.0f}{unit}" for name, unit in units.items() if fields[name] is not None
    )
