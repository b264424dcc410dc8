"""What the solver needs from a device."""

import os
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..params import Params
from .device import Device

# More than the few entries that a row or two turn away by chance.
USUAL_DROPS = 64
# Even the shortest sleep is a tenth of a fast GPU's time for one nonce, so a lone input is polled
# without one for this long.
_SPINNING_SECONDS = 0.001


@dataclass(frozen=True)
class Found:
    """What a device reports for one input, not yet verified."""

    encodings: list[bytes]
    dropped: int


@dataclass(frozen=True)
class Plan:
    """How a solver uses one device."""

    device: Device
    layout: str
    in_flight: int  # the most inputs that it works on at once
    nonce_bytes: int  # the memory that each of them takes
    bytes_moved: int | None = None  # to and from a GPU's memory for each, by the tables' sizes


@dataclass(frozen=True)
class Stage:
    """A kernel, or a round on the processor: its median time, and the table bytes that it moves."""

    kernel: str
    seconds: float
    bytes_moved: int
    bandwidth_share: float  # against a plain copy on the same device
    entries: int | None = None  # that it wrote for the last input; the last stage's are solutions


class Traffic(NamedTuple):
    kernel: str
    bytes_moved: int
    entries: int | None


class Runner(Protocol):
    """Solves one input at a time. Only `close` waits for the device."""

    def start(self, data: bytes, params: Params, is_alone: bool) -> None:
        """`is_alone` says that the device has no other input, so only the latency counts."""

    def poll(self) -> Found | None:
        """The outcome of the latest `start`, or None while it runs."""

    def cancel(self) -> None:
        """Says that the outcome is no longer wanted. The runner may be started again at once.

        The processor stops the work. A GPU finishes it, and starts the next input afterwards.
        """

    def close(self) -> None: ...


class Backend(Protocol):
    plan: Plan
    most_runners: int

    def new_runner(self) -> Runner:
        """May raise `DeviceMemoryError`, except the first time."""

    def profile(self, inputs: Iterable[bytes]) -> list[Stage]:
        """Solves one input at a time, and at least one. No runner may be in use meanwhile."""

    def close(self) -> None:
        """Every runner must be closed first."""


def median_stages(
    samples: Sequence[Sequence[float]], traffic: Sequence[Traffic], bandwidth: float
) -> list[Stage]:
    """Each sample has the seconds of every stage, for one input."""
    medians = map(statistics.median, zip(*samples, strict=True))
    return [
        Stage(kernel, seconds, moved, moved / seconds / bandwidth, entries)
        for (kernel, moved, entries), seconds in zip(traffic, medians, strict=True)
    ]


def mebibytes(size: int) -> str:
    """Rounded up, so that the figure can be given as `--memory`."""
    return f"{-(-size >> 20):,}"


def pause(started: float, *, work_queued: bool = False) -> None:
    """Sleeps between polls. A driver's own wait spins a core, and does not hear Ctrl-C.

    Waking late costs a share of the latency, but with more work queued it costs no throughput.
    """
    waited = time.perf_counter() - started
    if work_queued or waited > _SPINNING_SECONDS:
        time.sleep(min(waited / (12 if work_queued else 32), 0.005) + 1e-6)
    elif hasattr(os, "sched_yield"):
        os.sched_yield()
