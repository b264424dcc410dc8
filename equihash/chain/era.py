"""The rules that hold over one range of a chain's heights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ..params import Params
from ..target import bits_from_target
from .difficulty import MEDIAN_SPAN, Difficulty, Past

RULES = ("previous hash", "target", "limit", "difficulty", "time", "version")


class Gap(NamedTuple):
    """A header more than `over` seconds after its parent takes `target`."""

    over: int
    target: int


@dataclass(frozen=True)
class Era:
    """The fields are a file's keys, which docs/chains.md describes.

    Fingerprints leave out defaults. So never change one, and give a new field the default that
    changes nothing.
    """

    first_height: int
    params: Params
    also: Params | None = None
    limit: int | None = None  # rounded down to its compact form, as nodes round it
    difficulty: Difficulty | None = None
    after_gap: tuple[Gap, ...] = ()  # the longest first
    reset_times: tuple[int, int] | None = None
    missed_target: Literal["fails", "notaries", "passes"] = "fails"
    median_of: int | None = MEDIAN_SPAN
    most_after_median: int | None = None
    least_gap: int | None = None
    most_ahead: int = 2 * 60 * 60
    versions: tuple[int, int] | None = (4, 2**31 - 1)  # nodes read it as a signed number
    states_height: bool = False
    began: tuple[int, int] | None = None

    @cached_property
    def unknown_rules(self) -> tuple[str, ...]:
        known = {
            "limit": self.limit,
            "difficulty": self.difficulty,
            "time": self.median_of or self.least_gap,
            "version": self.versions,
        }
        return tuple(rule for rule, value in known.items() if value is None)

    @property
    def history(self) -> int:
        """How many headers its rules look back on."""
        return max(1, self.median_of or 0, self.difficulty.history if self.difficulty else 0)

    def allowed_bits(self, height: int | None, time: int, past: Sequence[Past]) -> list[int] | None:
        """The expected bits come first. None without the rule, or if `past` is too short."""
        if self.difficulty is None or self.limit is None:
            return None
        if (self.after_gap or self.reset_times) and height != 0:
            if not past:
                return None
            if self.reset_times and self.reset_times[0] <= past[-1].time <= self.reset_times[1]:
                return [bits_from_target(self.limit)]
            for gap in self.after_gap:
                if time - past[-1].time > gap.over:
                    return [bits_from_target(gap.target)]
        if height is not None and height < self.difficulty.at_limit:
            return [bits_from_target(self.limit)]
        if not has_history(past, height, self.difficulty.history):
            return None
        targets = self.difficulty.targets(past, self.limit)
        return [bits_from_target(max(1, min(target, self.limit))) for target in targets]


def has_history(past: Sequence[Past], height: int | None, count: int) -> bool:
    """Whether `past` has that many headers, or all that come before that height."""
    return len(past) >= (count if height is None else min(count, height))
