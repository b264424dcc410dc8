"""Counts what the sources answer, and measures the devices' rates."""

from collections import deque
from typing import NamedTuple

from ..events import Outcome, Progress, Tally
from ..job import Job, Share
from ..messages import Block, Tell
from ..stratum import DIFFICULTY_ONE
from .step import Step

_RATE_FIELDS = (
    *("sol_per_s", "nonces", "solutions", "dropped", "paused", "state"),
    *("bus_id", "temperature", "power", "fan"),
)


class Verdict(NamedTuple):
    """What a source has said of a share or a block that was mined for it."""

    source: int
    job: Job
    outcome: Outcome
    message: str | None


class Ledger:
    def __init__(
        self,
        step: Step,
        tallies: dict[str, Tally],
        progress: Progress,
        wanted: int | None,
        rate_interval: float,
    ) -> None:
        self.progress = progress
        self.wanted = wanted  # how many more must be accepted
        self._step, self._tallies, self._rate_interval = step, tallies, rate_interval
        self._latencies: deque[float] = deque(maxlen=20)
        self._measured_at = progress.began
        self._solutions = {device: tally.solutions for device, tally in tallies.items()}  # by then

    def note_job(self, source: str, job: Job) -> None:
        self.progress.difficulty = difficulty = DIFFICULTY_ONE / (job.target + 1)
        self.progress.params = job.params
        fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
        fields |= {"n": job.params.n, "k": job.params.k}
        self._step.do(Tell("job", fields | {"source": source, "difficulty": difficulty}))

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)
        self.progress.latency = sum(self._latencies) / len(self._latencies)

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
            tally, own_hash = self._tallies[share.device], share.header.hash
            setattr(tally, outcome, getattr(tally, outcome) + 1)
            fields = {"device": share.device, "job": share.job.id, "height": None, "hash": own_hash}
        if block:
            fields |= {"height": block.height, "hash": block.id}
        self._step.do(Tell(outcome, fields | {"message": message, "source": source}))
        if outcome != "accepted":
            return
        if share:
            self.progress.accepted_work += 2**256 / (share.job.target + 1)
            difficulty = DIFFICULTY_ONE / (int(own_hash, 16) + 1)
            self.progress.best_share = max(difficulty, self.progress.best_share or 0)
        else:
            self.progress.restored += 1
        if self.wanted:
            self.wanted -= 1

    def update(self) -> None:
        while self._step.is_due(self._measured_at + self._rate_interval):
            self.give_rates()

    def give_rates(self) -> None:
        now, progress = self._step.now, self.progress
        seconds, self._measured_at = max(now - self._measured_at, 1e-3), now
        whole = {"source": progress.source, "difficulty": progress.difficulty}
        for device, tally in self._tallies.items():
            tally.sol_per_s = (tally.solutions - self._solutions.get(device, 0)) / seconds
            self._solutions[device] = tally.solutions
            own = {"device": device} | {name: getattr(tally, name) for name in _RATE_FIELDS}
            self._step.do(Tell("rate", own | whole | {"uptime": now - progress.began}))
