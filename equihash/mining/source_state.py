"""Private. One source's current job and waiting shares. Only the event loop's thread uses it."""

import asyncio
import re
import time
from typing import Any, Protocol

from ..errors import DeviceMemoryError, SourceError
from .events import Kind, Outcome
from .job import Job, Share

# Jobs that cannot be mined end a source if, for this long, it has sent no other. A source that has
# been mined before must also have sent several.
BAD_JOB_SECONDS = 6.0
_MOST_BAD_JOBS = 3
# So do this many rejections in a row, unless they are one burst, as after a change of target.
_MOST_REJECTIONS = 10
_BURST_SECONDS = 2.0
_STALE_WEIGHT = 0.2
_WATCH_SECONDS = 0.1


class Source(Protocol):
    async def run(self, state: "SourceState") -> None:
        """Posts jobs and settles every share that it takes, until it is cancelled or raises."""


class MinerCallbacks(Protocol):
    """What a source needs of the miner."""

    def emit(self, kind: Kind, **fields: Any) -> None: ...

    def reconsider(self) -> None:
        """Called when a source has a new job, or has gone up or down."""

    def count(
        self, state: "SourceState", share: Share, outcome: Outcome, message: str | None
    ) -> None: ...


class TooLargeError(SourceError, DeviceMemoryError):
    """No device can hold a source's jobs."""


class SourceState:
    def __init__(self, name: str, miner: MinerCallbacks, *, has_answered: bool = False) -> None:
        self.name = name
        self.has_answered = has_answered  # at any time since the miner started
        self.shares: asyncio.Queue[Share] = asyncio.Queue()
        self.job: Job | None = None
        self.is_up: bool | None = None  # None until the source has first answered or failed
        self.unreachable: SourceError | None = None  # why it has never answered, after many tries
        self.accepted = 0
        self.unsettled = 0
        self._miner = miner
        self._is_withdrawn = False
        self._has_been_mined = False
        self._bad_jobs = self._rejections = 0.0
        self._bad_since = self._rejected_since = 0.0
        self._bad_job: Exception | None = None  # what is wrong with the latest job
        self._fault: SourceError | None = None

    # What the source calls.

    def post(self, job: Job | None) -> None:
        """Without a job, the devices rest."""
        self.job = job
        if job:
            self._is_withdrawn, self._bad_job = False, None
            # A source of the caller's own may only post. Ours say when their login has passed.
            self.is_up = True if self.is_up is None else self.is_up
        self._miner.reconsider()

    def withdraw(self) -> None:
        """Ends every job, so that no share waits for a source that is away."""
        self._is_withdrawn = True
        while not self.shares.empty():
            self.settle_unsent(self.shares.get_nowait())
        self.post(None)

    def set_up(self, is_up: bool) -> None:
        if self.is_up != is_up:
            self.is_up = is_up
            self._miner.reconsider()

    def skip_job(self, error: Exception) -> None:
        """Notes a job that cannot be mined."""
        self._bad_since = self._bad_since if self._bad_jobs else time.monotonic()
        self._bad_jobs += 1
        self._bad_job = error

    def report(self, message: str, *, kind: Kind = "error", **fields: Any) -> None:
        self._miner.emit(kind, message=message, **fields)

    def settle(
        self, share: Share, outcome: Outcome | None, message: str | None = None, weight: float = 1
    ) -> None:
        """With no outcome, the share is put aside uncounted. `weight` is that of a rejection."""
        self.unsettled -= 1
        if outcome is None:
            return
        if outcome == "accepted":
            self.accepted += 1
            self._rejections = self._bad_jobs = 0
            self._bad_job = None
        elif weight:
            self._count_rejection(
                share, weight if outcome == "rejected" else _STALE_WEIGHT, message
            )
        self._miner.count(self, share, outcome, message)

    def settle_unsent(self, share: Share, what: str = "job") -> None:
        self.settle(share, "stale", f"its {what} had ended, so it was not sent", weight=0)

    # What the miner calls.

    def offer(self, share: Share) -> None:
        self.unsettled += 1
        if self._is_withdrawn:
            self.settle_unsent(share)
        else:
            self.shares.put_nowait(share)

    def is_being_mined(self, job: Job) -> None:
        self._has_been_mined = True
        if job is self.job and not self._bad_job:
            self._bad_jobs = 0

    async def watch(self) -> None:
        """Raises `SourceError` once nothing that is mined for this source can be accepted."""
        while not (fault := self._fault or self._judge_jobs()):
            await asyncio.sleep(_WATCH_SECONDS)
        raise fault

    def _judge_jobs(self) -> SourceError | None:
        if not self._bad_job or time.monotonic() < self._bad_since + BAD_JOB_SECONDS:
            return None
        if self._has_been_mined and self._bad_jobs < _MOST_BAD_JOBS and not self._is_too_large():
            return None
        kind = TooLargeError if self._is_too_large() else SourceError
        return kind(f"the jobs of {self.name} cannot be mined: {self._bad_job}")

    def _is_too_large(self) -> bool:
        """The devices then rest, where after any other bad job they go on with the one before."""
        return isinstance(self._bad_job, DeviceMemoryError)

    def _count_rejection(self, share: Share, weight: float, message: str | None) -> None:
        now = time.monotonic()
        self._rejected_since = self._rejected_since if self._rejections else now
        self._rejections += weight
        if self._rejections >= _MOST_REJECTIONS and now >= self._rejected_since + _BURST_SECONDS:
            self._fault = SourceError(
                f"{self.name} accepts nothing that it is sent; the last answer was {message!r}. "
                + _likely_cause(share.job, message or "")
            )


def _likely_cause(job: Job, message: str) -> str:
    if re.search("difficult|target|high-hash", message, re.IGNORECASE):
        return "Its target is probably not the one that it sent, or its puzzle is another."
    if re.search("stale|not found|inconclusive|connection ended", message, re.IGNORECASE):
        return "Its jobs end before a share arrives, or it does not answer shares."
    return (
        f"Its parameters are probably not {job.params} {job.params.personalization.decode()}: "
        "give --chain, or --params and --personalization."
    )
