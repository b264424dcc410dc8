"""Zcash's rules for a header's `bits` and time, given the headers before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..target import bits_from_target

MEDIAN_SPAN = 11
LATEST_AFTER_MEDIAN = 90 * 60
_DAMPING = 4
_SHORTEST_PERCENT, _LONGEST_PERCENT = 84, 132


class Past(NamedTuple):
    """What the rules need of an earlier header."""

    time: int
    target: int


class Pace(NamedTuple):
    first_height: int
    spacing: int  # seconds between blocks
    window: int  # the blocks over which the target is averaged
    # On the testnet, a header more seconds than this after its parent takes the easiest target.
    easy_gap: int


def paces(blossom: int, nu7: int) -> tuple[Pace, ...]:
    return Pace(0, 150, 17, 900), Pace(blossom, 75, 17, 450), Pace(nu7, 25, 102, 450)


@dataclass(frozen=True)
class Adjustment:
    limit: int
    paces: tuple[Pace, ...]
    latest_time_from: int  # the height from which a time has an upper bound
    easy_blocks_from: int | None = None  # only a testnet has them

    @property
    def longest_history(self) -> int:
        return max(pace.window for pace in self.paces) + MEDIAN_SPAN

    def history_after(self, height: int) -> int:
        """How many headers up to that height the rules of any later header look back on."""
        ends = [pace.first_height for pace in self.paces[1:]] + [math.inf]
        needs = (
            pace.window + MEDIAN_SPAN - max(0, pace.first_height - height - 1)
            for pace, end in zip(self.paces, ends, strict=True)
            if height + 1 < end
        )
        return min(max(needs), height + 1)

    def allowed_bits(self, height: int, time: int, past: Sequence[Past]) -> list[int] | None:
        """The expected bits come first. None if `past`, ending with the parent, is too short."""
        pace = next(pace for pace in reversed(self.paces) if pace.first_height <= height)
        limit = bits_from_target(self.limit)
        if self.easy_blocks_from is not None and height >= self.easy_blocks_from:
            if not past:
                return None
            if time - past[-1].time > pace.easy_gap:
                return [limit]
        if height <= pace.window and self.easy_blocks_from is None:
            return [limit]
        if len(past) < min(height, pace.window + MEDIAN_SPAN):
            return None
        if height > pace.window:
            return [self._adjusted(_mean_target(past, pace), past, pace)]
        # The public chains began at the limit. Zebra never checks those blocks, and on a private
        # testnet it adjusts from the first one on; version 6 takes the mean one block sooner.
        means = (
            [self.limit, _mean_target(past, pace)][: 1 + (height == pace.window)] if past else []
        )
        return [limit, *(self._adjusted(mean, past, pace) for mean in means)]

    def _adjusted(self, mean: int, past: Sequence[Past], pace: Pace) -> int:
        usual = pace.window * pace.spacing
        actual = median_time(past) - median_time(past[: -pace.window] or past[:1])
        damped = usual + int((actual - usual) / _DAMPING)  # rounded toward zero
        span = min(max(damped, usual * _SHORTEST_PERCENT // 100), usual * _LONGEST_PERCENT // 100)
        return bits_from_target(min(mean // usual * span, self.limit))


def median_time(past: Sequence[Past]) -> int:
    times = sorted(header.time for header in past[-MEDIAN_SPAN:])
    return times[len(times) // 2]


def _mean_target(past: Sequence[Past], pace: Pace) -> int:
    return sum(header.target for header in past[-pace.window :]) // pace.window


# Nodes round each limit down to its compact form.
MAINNET = Adjustment(0x07FFFF << 224, paces(653_600, 3_543_405), latest_time_from=2)
TESTNET = Adjustment(
    0x07FFFF << 232, paces(584_000, 4_465_026), latest_time_from=653_606, easy_blocks_from=299_188
)
