"""Notices a faulty device: one that gives a wrong solution, finds too few, or drops too many
entries."""

import math
from dataclasses import dataclass

from ..errors import DeviceError
from ..params import Params
from ..solution import Solution
from ..verifier import verify
from .backend import USUAL_DROPS, Found
from .device import Device

# The share of nonces that may drop more than USUAL_DROPS entries by chance. It is one in 2,000 at
# (200,9), and up to one in 240 with shared rows.
_OVERFLOW_SHARE = 0.005
# Short windows detect a dead device quickly, and long ones detect a small loss.
_WINDOWS = (64, 256, 1024, 4096, 16384)
_SIGMAS = 7.0
_LEAST_YIELD = 0.99

LIKELY_CAUSES = "Its memory, its clocks or its driver may be at fault."


def verified_solutions(params: Params, data: bytes, device: Device, found: Found) -> list[Solution]:
    """Sorted by bytes. A wrong one raises `DeviceError`."""
    solutions = [Solution(encoding, params) for encoding in sorted(set(found.encodings))]
    for solution in solutions:
        if not (verdict := verify(data, solution, params)):
            raise DeviceError(
                f"{device} gave a wrong {params} solution ({verdict.reason}) for the input "
                f"{data.hex()}. {LIKELY_CAUSES}"
            )
    return solutions


def expected_solutions(params: Params) -> float:
    """For one input: two trees XOR to zero on average, and a solution's leaves are distinct."""
    shares = (math.log1p(-leaf / params.string_count) for leaf in range(_leaves(params)))
    return 2 * math.exp(sum(shares))


def _leaves(params: Params) -> int:
    return min(params.index_count, params.string_count)


@dataclass
class _Window:
    length: int
    nonces: int = 0
    solutions: int = 0
    overflows: int = 0


class Monitor:
    """Watches one device's results. Threads that race here only lose a count, which is harmless."""

    def __init__(self, params: Params) -> None:
        self._mean = expected_solutions(params)
        # Where leaves often repeat, the tables' sizes vary wildly, and solutions come in bunches.
        self._bunching = (2 / max(self._mean, 1e-9)) ** 2
        self._windows = [_Window(length) for length in _WINDOWS]
        self._seen: set[int] = set()

    def add(self, data: bytes, solutions: int, dropped: int) -> str | None:
        """Counts a result, and says what is amiss once chance cannot explain it."""
        if (key := hash(data)) in self._seen:  # the same input is no new evidence
            return None
        self._seen.add(key)
        complaint = None
        for window in self._windows:
            window.nonces += 1
            window.solutions += solutions
            window.overflows += dropped > USUAL_DROPS
            if window.nonces >= window.length:
                complaint = complaint or self._judge(window)
                window.nonces = window.solutions = window.overflows = 0
        if complaint:  # or the longer windows would report the same fault again
            self._windows = [_Window(length) for length in _WINDOWS]
        if self._windows[-1].nonces == 0:
            self._seen.clear()
        return complaint

    def _judge(self, window: _Window) -> str | None:
        expected = self._mean * window.length
        least = _LEAST_YIELD * expected - _SIGMAS * math.sqrt(self._bunching * expected)
        if window.solutions < least:
            return (
                f"found {window.solutions:,} solutions in {window.length:,} nonces, "
                f"where about {expected:,.0f} are expected"
            )
        usual = _OVERFLOW_SHARE * self._bunching * window.length
        if window.overflows > usual + _SIGMAS * (1 + math.sqrt(usual)):
            return f"dropped many entries in {window.overflows:,} of {window.length:,} nonces"
        return None
