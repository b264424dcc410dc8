"""Private. One source's current job and waiting shares. Only the event loop's thread uses it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

from ..errors import SourceError
from .events import Kind, Outcome
from .job import Job, Share
from .source_health import SourceHealth


class Source(Protocol):
    async def run(self, state: "SourceState", /) -> None:
        """Posts jobs and settles every share that it takes, until it is cancelled or raises."""


class MinerCallbacks(Protocol):
    """What a source needs of the miner."""

    def emit(self, kind: Kind, **fields: Any) -> None: ...

    def count(self, source: str, share: Share, outcome: Outcome, message: str | None) -> None: ...

    def note_latency(self, seconds: float) -> None: ...


class SourceState:
    def __init__(
        self,
        name: str,
        miner: MinerCallbacks,
        on_change: Callable[[], None],
        *,
        has_answered: bool = False,
    ) -> None:
        """`on_change` is called when the source has a new job, or has gone up or down."""
        self.name = name
        self.health = SourceHealth(name)
        self.has_answered = has_answered  # at any time since the miner started
        self.shares: asyncio.Queue[Share] = asyncio.Queue()
        self.job: Job | None = None
        self.is_up: bool | None = None  # None until the source has first answered or failed
        self.unreachable: SourceError | None = None  # why it has never answered, after many tries
        self.accepted = 0
        self.unsettled = 0
        self.silences = 0  # connections in a row on which it left shares unanswered
        self.silent_at = 0.0  # when the latest of them ended
        self._miner, self._on_change = miner, on_change
        self._is_withdrawn = False

    def post(self, job: Job | None) -> None:
        """Without a job, the devices rest."""
        self.job = job
        if job:
            self._is_withdrawn = False
            self.health.note_job()
            # A source of the caller's own may only post. Ours say when their login has passed.
            self.is_up = True if self.is_up is None else self.is_up
        self._on_change()

    def withdraw(self) -> None:
        """Ends every job, so that no share waits for a source that is away."""
        self._is_withdrawn = True
        while not self.shares.empty():
            self.settle_unsent(self.shares.get_nowait())
        self.post(None)

    def set_up(self, is_up: bool) -> None:
        if self.is_up != is_up:
            self.is_up = is_up
            self._on_change()

    def report(self, message: str, *, kind: Kind = "error", **fields: Any) -> None:
        self._miner.emit(kind, message=message, **fields)

    def note_answer(self, seconds: float) -> None:
        """The source answered a share, that long after it was sent."""
        self.silences = 0
        self._miner.note_latency(seconds)

    def note_silence(self) -> None:
        self.silences, self.silent_at = self.silences + 1, time.monotonic()

    def offer(self, share: Share) -> None:
        self.unsettled += 1
        if self._is_withdrawn:
            self.settle_unsent(share)
        else:
            self.shares.put_nowait(share)

    def settle(
        self, share: Share, outcome: Outcome | None, message: str | None = None, weight: float = 1
    ) -> None:
        """With no outcome, the share is put aside uncounted. `weight` is that of a rejection."""
        self.unsettled -= 1
        if outcome:
            self.accepted += outcome == "accepted"
            self.health.note_outcome(share.job, outcome, message, weight)
            self._miner.count(self.name, share, outcome, message)

    def settle_unsent(self, share: Share, what: str = "job") -> None:
        self.settle(share, "stale", f"its {what} had ended, so it was not sent", weight=0)
