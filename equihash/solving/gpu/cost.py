"""A model of a round's time, for choosing its form. docs/design.md explains it.

A round takes the longer of two times: its multiprocessors', and its bytes' over the bandwidth.
Both are in a multiprocessor's cycles for 32 entries. The constants are fitted to an H100 that
stood in for Ampere and Turing.
"""

import math

from ..limits import Limits
from .geometry import Geometry, Round

# An RTX 3070's. There the two times are about equal, so a wrong guess costs little either way.
_USUAL_BYTES_PER_CYCLE = 5.6
_USABLE_BANDWIDTH = 0.9
# Slots that are written one at a time leave parts of sectors, which are then moved again. An H100
# moves 1.15 to 1.2 times the tables' bytes, and a smaller cache merges fewer of them.
_UNSORTED_EXCESS = 1.22


def cycles(geometry: Geometry, limits: Limits | None) -> float:
    """Of all the rounds."""
    bandwidth = _USABLE_BANDWIDTH * ((limits and limits.bytes_per_cycle) or _USUAL_BYTES_PER_CYCLE)
    traffic, total = geometry.traffic, 0.0
    for number, step in enumerate(geometry.rounds, start=1):
        moved = 32 * traffic[f"round {number}"] / geometry.params.string_count
        moved *= _UNSORTED_EXCESS if step.target.rows > 1 and not step.target.is_sorted else 1
        resident = limits.unit.resident(step.group_size, step.local_bytes) if limits else 1
        total += max(_work(step, resident), moved / bandwidth)
    return total


def _work(step: Round, resident: int) -> float:
    """With one resident group, nothing hides a barrier or a load."""
    reading = (2 + 4 * step.parts) * step.source.words
    if step.target.rows == 1:
        return 15 + 2.3 * reading
    if not step.target.is_sorted:  # each entry takes an atomic and a store of its own
        return (85 + 3.4 * reading) * (1.15 if resident == 1 else 1)
    run = step.entries / step.target.rows
    runs_per_entry = (1 - math.exp(-run)) / run
    return (100 + reading + 110 * runs_per_entry) * (1 if resident == 1 else 0.8)
