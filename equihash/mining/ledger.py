"""Private. Counts what the sources answer, and tells the miner's caller what happens."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from .events import Event, Kind, Outcome, Progress, Tally
from .job import Job, Share
from .stratum import DIFFICULTY_ONE


class Ledger:
    def __init__(
        self,
        tallies: dict[str, Tally],
        progress: Progress,
        on_event: Callable[[Event], None],
        wanted: int | None,
    ) -> None:
        self.tallies, self.progress = tallies, progress
        self.wanted = wanted  # how many more must be accepted
        self.satisfied = asyncio.Event()
        self._on_event = on_event
        self._latencies: deque[float] = deque(maxlen=20)
        self._blocks: deque[str] = deque(maxlen=16)  # the latest that were accepted

    def emit(self, kind: Kind, **fields: Any) -> None:
        self._on_event(Event(kind, fields))

    def note_job(self, source: str, job: Job) -> None:
        self.progress.difficulty = difficulty = DIFFICULTY_ONE / (job.target + 1)
        self.progress.params = job.params
        fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
        fields |= {"n": job.params.n, "k": job.params.k}
        self.emit("job", **fields, source=source, difficulty=difficulty)

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)
        self.progress.latency = sum(self._latencies) / len(self._latencies)

    def count(self, source: str, share: Share, outcome: Outcome, message: str | None) -> None:
        job, share_hash, progress = share.job, share.header.hash, self.progress
        if share_hash in self._blocks:  # a second node was sent it too
            return
        if tally := self.tallies.get(share.device):
            setattr(tally, outcome, getattr(tally, outcome) + 1)
        fields = {"device": share.device, "job": job.id, "height": job.height}
        self.emit(outcome, **fields, hash=share_hash, message=message, source=source)
        if outcome != "accepted":
            return
        self._blocks += [share_hash] * (job.height is not None)
        progress.accepted_work += 2**256 / (job.target + 1) if tally else 0
        progress.restored += not tally
        difficulty = DIFFICULTY_ONE / (int(share_hash, 16) + 1)
        progress.best_share = max(difficulty, progress.best_share or 0)
        if self.wanted is not None:
            self.wanted -= 1
            if self.wanted == 0:
                self.satisfied.set()
