"""Notices a faulty device: one that gives a wrong solution, finds too few, or drops too many
entries."""

import math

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
    """For one input. On average two trees XOR to zero, but only those without a repeated leaf are
    solutions."""
    leaves = range(min(params.index_count, params.string_count))
    return 2 * math.exp(sum(math.log1p(-leaf / params.string_count) for leaf in leaves))


class Monitor:
    """Watches one device's results. Threads that race here may only skip a check."""

    def __init__(self, params: Params) -> None:
        self._mean = expected_solutions(params)
        # Where leaves often repeat, the tables' sizes vary wildly, and solutions come in bunches.
        self._bunching = (2 / max(self._mean, 1e-9)) ** 2
        # The solutions and dropped entries of each input, by its hash. A repeat is no new evidence.
        self._results: dict[int, tuple[int, int]] = {}

    def add(self, data: bytes, solutions: int, dropped: int) -> str | None:
        """Counts a result, and says what is amiss once chance cannot explain it."""
        if (key := hash(data)) in self._results:
            return None
        self._results[key] = solutions, dropped
        if (count := len(self._results)) % _WINDOWS[0]:
            return None
        results = list(self._results.values())
        complaints = (self._judge(results[-size:]) for size in _WINDOWS if count % size == 0)
        complaint = next(filter(None, complaints), None)
        if complaint or count >= _WINDOWS[-1]:  # or longer windows would report the same fault
            self._results.clear()
        return complaint

    def _judge(self, window: list[tuple[int, int]]) -> str | None:
        nonces, solutions = len(window), sum(found for found, _ in window)
        expected = self._mean * nonces
        if solutions < _LEAST_YIELD * expected - _SIGMAS * math.sqrt(self._bunching * expected):
            return (
                f"found {solutions:,} solutions in {nonces:,} nonces, "
                f"where about {expected:,.0f} are expected"
            )
        usual = _OVERFLOW_SHARE * self._bunching * nonces
        overflows = sum(dropped > USUAL_DROPS for _, dropped in window)
        if overflows > usual + _SIGMAS * (1 + math.sqrt(usual)):
            return f"dropped many entries in {overflows:,} of {nonces:,} nonces"
        return None
