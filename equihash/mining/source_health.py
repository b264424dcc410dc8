"""Private. Tells when a source that answers is still not worth mining to."""

import asyncio
import re
import time

from ..errors import DeviceMemoryError, SourceError
from ..params import Params
from .events import Outcome
from .job import Job

# Jobs that cannot be mined end a source if, for this long, it has sent no other. A source that has
# been mined before must also have sent several.
BAD_JOB_SECONDS = 6.0
_MOST_BAD_JOBS = 3
# So do this many rejections in a row, unless they are one burst, as after a change of target.
_MOST_REJECTIONS = 10
_BURST_SECONDS = 2.0
_STALE_WEIGHT = 0.2
_WATCH_SECONDS = 0.1


class TooLargeError(SourceError, DeviceMemoryError):
    """No device can hold a source's jobs."""


class SourceHealth:
    def __init__(self, name: str) -> None:
        self._name = name
        self._has_been_mined = False
        self._bad_jobs = self._rejections = 0.0
        self._bad_since = self._rejected_since = 0.0
        self._bad_job: Exception | None = None  # what is wrong with the latest job
        self._fault: SourceError | None = None
        self._accepted_params: Params | None = None

    def note_job(self) -> None:
        self._bad_job = None

    def note_bad_job(self, error: Exception) -> None:
        self._bad_since = self._bad_since if self._bad_jobs else time.monotonic()
        self._bad_jobs += 1
        self._bad_job = error

    def note_mining(self, is_latest_job: bool) -> None:
        self._has_been_mined = True
        if is_latest_job and not self._bad_job:
            self._bad_jobs = 0

    def note_outcome(self, job: Job, outcome: Outcome, message: str | None, weight: float) -> None:
        """`weight` is that of a rejection."""
        if outcome == "accepted":
            self._rejections = self._bad_jobs = 0
            self._accepted_params = job.params
            self._bad_job = None
        elif weight:
            now = time.monotonic()
            self._rejected_since = self._rejected_since if self._rejections else now
            self._rejections += weight if outcome == "rejected" else _STALE_WEIGHT
            is_lasting = now >= self._rejected_since + _BURST_SECONDS
            if self._rejections >= _MOST_REJECTIONS and is_lasting:
                has_worked = self._accepted_params == job.params
                cause = (
                    "It accepted earlier ones." if has_worked else _likely_cause(job, message or "")
                )
                self._fault = SourceError(
                    f"{self._name} accepts nothing that it is sent; the last answer was "
                    f"{message!r}. {cause}"
                )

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
        return kind(f"the jobs of {self._name} cannot be mined: {self._bad_job}")

    def _is_too_large(self) -> bool:
        """The devices then rest, where after any other bad job they go on with the one before."""
        return isinstance(self._bad_job, DeviceMemoryError)


def _likely_cause(job: Job, message: str) -> str:
    if re.search("difficult|target|high-hash", message, re.IGNORECASE):
        return "Its target is probably not the one that it sent, or its puzzle is another."
    if re.search("stale|not found|inconclusive|connection ended", message, re.IGNORECASE):
        return "Its jobs end before a share arrives, or it does not answer shares."
    return (
        f"Its parameters are probably not {job.params} {job.params.personalization.decode()}: "
        "give --chain, or --params and --personalization."
    )
