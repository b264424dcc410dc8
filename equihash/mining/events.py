"""What a miner tells its caller."""

import time as clock
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["accepted", "rejected", "stale"]
Kind = Literal["job", "rate", "error", Outcome]


@dataclass(frozen=True)
class Event:
    kind: Kind
    fields: dict[str, Any]  # docs/mining.md lists each kind's
    time: float = field(default_factory=clock.time)


@dataclass
class Tally:
    """One device's totals."""

    name: str
    nonces: int = 0
    solutions: int = 0
    sol_per_s: float = 0.0
    accepted: int = 0
    rejected: int = 0
    stale: int = 0
    failed: bool = False
