"""The rules that give a header's target from the headers before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar, NamedTuple

MEDIAN_SPAN = 11


class Past(NamedTuple):
    """What the rules need of an earlier header."""

    time: int
    target: int


def median_time(past: Sequence[Past], span: int = MEDIAN_SPAN) -> int:
    times = sorted(header.time for header in past[-span:])
    return times[len(times) // 2]


@dataclass(frozen=True)
class Difficulty:
    """The rules' base. On its own it is the rule `any`, which passes every target."""

    name: ClassVar[str] = "any"

    @property
    def history(self) -> int:
        """How many headers it looks back on."""
        return 0

    @property
    def at_limit(self) -> int:
        """How many of a chain's first headers have the limit as their target."""
        return self.history

    def targets(self, past: Sequence[Past], limit: int) -> list[int]:
        """Those that a later header may have, the expected one first. Its era caps them.

        `past` ends with the parent. It has `history` headers, or all since the genesis block.
        """
        return [limit]


@dataclass(frozen=True)
class DigiShield(Difficulty):
    """Zcash's rule: the mean target, scaled by the damped time that the window took."""

    name: ClassVar[str] = "digishield"
    spacing: int
    window: int = 17
    damping: int = 4
    bounds: tuple[int, int] = (84, 132)  # percent of the usual time
    may_adjust_early: bool = False  # the first headers may be adjusted too, as Zebra does

    @property
    def history(self) -> int:
        return self.window + MEDIAN_SPAN

    @property
    def at_limit(self) -> int:
        return 1 if self.may_adjust_early else self.window + 1

    def targets(self, past: Sequence[Past], limit: int) -> list[int]:
        mean = sum(header.target for header in past[-self.window :]) // self.window
        if len(past) > self.window:
            return [self._scaled(mean, past)]
        # Public chains began at the limit. Zebra never checks those blocks, and on a private
        # testnet it adjusts from the first one on; version 6 takes the mean one block sooner.
        means = [limit, mean] if len(past) == self.window else [limit]
        return [limit, *(self._scaled(each, past) for each in means)]

    def _scaled(self, mean: int, past: Sequence[Past]) -> int:
        usual = self.window * self.spacing
        actual = median_time(past) - median_time(past[: -self.window] or past[:1])
        damped = usual + int((actual - usual) / self.damping)  # rounded toward zero
        shortest, longest = (usual * percent // 100 for percent in self.bounds)
        return mean // usual * min(max(damped, shortest), longest)


@dataclass(frozen=True)
class Lwma(Difficulty):
    """The mean target, scaled by a linearly weighted moving average of the solve times."""

    name: ClassVar[str] = "lwma"
    spacing: int
    window: int
    divisor: int = 0  # of each target. 0 stands for the one that keeps the target steady
    longest_solve: int | None = 6  # in spacings
    rising_times: bool = True  # each time counts as at least a second after the one before
    wraps: bool = False  # the weighted sum is a signed 32-bit number
    least_sum: int = 1
    bounds: tuple[int, int] | None = None  # percent of the parent's target

    def __post_init__(self) -> None:
        steady = self.spacing * self.window**2 * (self.window + 1) // 2
        object.__setattr__(self, "divisor", self.divisor or steady)

    @property
    def history(self) -> int:
        return self.window + 1

    def targets(self, past: Sequence[Past], limit: int) -> list[int]:
        times = [header.time for header in past[-self.history :]]
        if self.rising_times:
            times = list(accumulate(times, lambda earlier, time: max(time, earlier + 1)))
        solves = [later - earlier for earlier, later in pairwise(times)]
        if self.longest_solve:
            solves = [min(solve, self.longest_solve * self.spacing) for solve in solves]
        weighted = sum(weight * solve for weight, solve in enumerate(solves, start=1))
        if self.wraps:
            weighted = (weighted + 2**31) % 2**32 - 2**31
        shares = sum(header.target // self.divisor for header in past[-self.window :])
        target = max(weighted, self.least_sum) * shares
        if self.bounds:
            least, most = (past[-1].target * percent // 100 for percent in self.bounds)
            target = min(max(target, least), most)
        return [target]


@dataclass(frozen=True)
class Fixed(Difficulty):
    name: ClassVar[str] = "fixed"
    target: int | None = None  # `bits` in a chain's file; None for the limit

    def targets(self, past: Sequence[Past], limit: int) -> list[int]:
        return [self.target or limit]


@dataclass(frozen=True)
class Parent(Difficulty):
    name: ClassVar[str] = "parent"
    history: ClassVar[int] = 1
    factor: int = 1

    def targets(self, past: Sequence[Past], limit: int) -> list[int]:
        return [past[-1].target * self.factor]
