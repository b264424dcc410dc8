"""What a miner tells its caller."""

import time as clock
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from ..errors import DeviceMemoryError, SourceError
from ..params import Params

Outcome = Literal["accepted", "rejected", "stale"]
OUTCOMES = get_args(Outcome)
Activity = Literal["starting", "mining", "idle"]
Kind = Literal["job", "rate", "source", "message", "warning", "error", Outcome]


class TooLargeError(SourceError, DeviceMemoryError):
    """No device can hold a source's jobs."""


@dataclass(frozen=True)
class Event:
    kind: Kind
    fields: dict[str, Any]  # docs/mining.md lists each kind's
    time: float = field(default_factory=clock.time)


@dataclass
class Tally:
    """One device's totals and state. A reading is None where the system does not give it."""

    name: str
    nonces: int = 0
    solutions: int = 0
    sol_per_s: float = 0.0
    accepted: int = 0
    rejected: int = 0
    stale: int = 0
    failed: bool = False  # it is waiting to be opened again
    dropped: int = 0
    paused: bool = False  # until it has cooled
    bus_id: str | None = None
    temperature: float | None = None  # in degrees Celsius
    power: float | None = None  # in watts
    fan: float | None = None  # in percent of its full speed
    activity: Activity = "starting"
    detail: str | None = None  # why it is idle, if it is too small

    @property
    def state(self) -> Literal[Activity, "paused", "failed"]:
        return "failed" if self.failed else "paused" if self.paused else self.activity


@dataclass
class Progress:
    """The whole miner's state."""

    source: str | None = None  # the address that it mines to
    difficulty: float | None = None  # of the latest job's shares
    began: float = field(default_factory=clock.monotonic)
    accepted_work: float = 0.0  # the solutions that the accepted shares take, on average
    latency: float | None = None  # seconds until a share is answered; the mean of the latest 20
    best_share: float | None = None  # the highest difficulty of an accepted share's hash
    restored: int = 0  # saved blocks that were accepted, which no device's tally counts
    params: Params | None = None  # of the latest job
    chain: str | None = None  # of the source that it mines to, if the user has named it
    user: str | None = None  # the login at that pool

    @property
    def accepted_sol_per_s(self) -> float:
        """The rate as a pool estimates it, over the whole run."""
        return self.accepted_work / max(self.uptime, 1e-3)

    @property
    def uptime(self) -> float:
        return clock.monotonic() - self.began
