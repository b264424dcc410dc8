"""What the policy's parts share: the time, the actions of this step, and the counts."""

import math
from collections import deque
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..events import Kind, Outcome, Progress, Tally
from ..job import Block, Share
from ..messages import Action, Tell, remark
from ..stratum import DIFFICULTY_ONE
from ..timings import Timings


@dataclass
class Step:
    timings: Timings
    random: Random
    tallies: dict[str, Tally]
    progress: Progress
    wanted: int | None  # the miner ends once this many more are accepted
    now: float = 0.0
    wake_at: float = math.inf  # when the next step is due, if no event comes sooner
    actions: list[Action] = field(default_factory=list)
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=20))

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def say(self, kind: Kind, message: str, **fields: Any) -> None:
        self.do(remark(kind, message, **fields))

    def is_due(self, time: float) -> bool:
        """If it is not, the policy is woken at that time. So no timer can be forgotten."""
        if self.now < time < self.wake_at:
            self.wake_at = time
        return time <= self.now

    def note_latency(self, seconds: float) -> None:
        self.latencies.append(seconds)
        self.progress.latency = sum(self.latencies) / len(self.latencies)

    def count(
        self,
        source: str,
        share: Share | None,
        outcome: Outcome,
        message: str | None,
        block: Block | None = None,
    ) -> None:
        """A block that an earlier run saved has no share."""
        fields: dict[str, object] = {"device": "saved", "job": None}
        if share:
            tally, own_hash = self.tallies[share.device], share.header.hash
            setattr(tally, outcome, getattr(tally, outcome) + 1)
            fields = {"device": share.device, "job": share.job.id, "height": None, "hash": own_hash}
        if block:
            fields |= {"height": block.height, "hash": block.id}
        self.do(Tell(outcome, fields | {"message": message, "source": source}))
        if outcome != "accepted":
            return
        if share:
            self.progress.accepted_work += 2**256 / (share.job.target + 1)
            difficulty = DIFFICULTY_ONE / (int(own_hash, 16) + 1)
            self.progress.best_share = max(difficulty, self.progress.best_share or 0)
        else:
            self.progress.restored += 1
        self.wanted = self.wanted and self.wanted - 1
