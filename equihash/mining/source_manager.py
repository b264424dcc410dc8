"""Private. Chooses among the sources: the first that is up gets the devices.

A later source is started when all before it are down, and stopped when one of them is back.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..errors import SourceError
from .job import Job, Share
from .ledger import Ledger
from .retry import together
from .source_state import Source, SourceState

# Shares that are not yet settled. Beyond that the target is absurd or the source is stuck.
_MOST_UNSETTLED = 1024
# A source that was left for a fault of its own gets another chance after this long, which doubles.
FIRST_BACKOFF = 60.0
_LONGEST_BACKOFF = 3600.0
_TICK_SECONDS = 0.05


@dataclass
class _Entry:
    source: Source
    name: str
    state: SourceState | None = None  # with `task`, while the source runs
    task: asyncio.Task[None] | None = None
    fault: SourceError | None = None  # for which it was left
    has_answered: bool = False
    backoff: float = 0.0  # how long it was last left for
    due: float = 0.0  # when it may be started again

    @property
    def fatal_error(self) -> SourceError | None:
        """Why the miner would end, if this were its only source."""
        return self.state.unreachable if self.state else self.fault


class SourceManager:
    def __init__(
        self,
        sources: Sequence[Source],
        ledger: Ledger,
        on_job: Callable[[Job | None], None],
        jobs_in_hand: Callable[[], Iterable[Job]],
    ) -> None:
        self._entries = [
            _Entry(each, str(getattr(each, "address", "the source"))) for each in sources
        ]
        self._ledger, self._on_job, self._jobs_in_hand = ledger, on_job, jobs_in_hand
        self._active: SourceState | None = None
        self._job: Job | None = None
        self._is_ending = False
        self._states: dict[Job, SourceState] = {}  # of the jobs that may still get a share

    async def run(self) -> None:
        """Raises `SourceError` once every source has been left."""
        try:
            while True:
                is_needed = True
                for entry in self._entries:
                    await self._update(entry, is_needed)
                    state = entry.state
                    is_needed &= not state or state.is_up is False or _is_avoided(state)
                self._choose()
                if all(entry.fatal_error for entry in self._entries):
                    raise self._combined_error()
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            self._is_ending = True
            await asyncio.gather(*map(self._stop, self._entries))

    @property
    def unsettled(self) -> int:
        return sum(entry.state.unsettled for entry in self._entries if entry.state)

    def hold(self) -> None:
        """Rests the devices for good. The sources still settle the shares that they get."""
        self._is_ending = True
        self._on_job(None)

    def offer(self, share: Share) -> None:
        state, wanted = self._states[share.job], self._ledger.wanted
        if state.unsettled < (_MOST_UNSETTLED if wanted is None else wanted):
            state.offer(share)

    def state_of(self, job: Job) -> SourceState:
        return self._states[job]

    def _choose(self) -> None:
        """With every source down, the devices stay with whatever job the last one left them."""
        states = [entry.state for entry in self._entries if entry.state and entry.state.is_up]
        state = min(states, key=_is_avoided, default=self._active)
        if self._is_ending or not state:
            return
        if state is not self._active:
            self._active, self._ledger.progress.source = state, state.name
            if len(self._entries) > 1:
                self._ledger.emit("source", source=state.name)
        if state.job is not self._job:
            self._job = state.job
            self._states = {job: self._states[job] for job in self._jobs_in_hand()}
            if state.job:
                self._states[state.job] = state
                self._ledger.note_job(state.name, state.job)
            self._on_job(state.job)

    async def _update(self, entry: _Entry, is_needed: bool) -> None:
        if entry.task and entry.task.done():
            try:
                entry.task.result()
                self._ledger.satisfied.set()  # a source of the caller's own may simply end
            except SourceError as error:
                earlier = 0 if entry.state and entry.state.accepted else entry.backoff
                entry.backoff = min(max(2 * earlier, FIRST_BACKOFF), _LONGEST_BACKOFF)
                entry.fault, entry.due = error, time.monotonic() + entry.backoff
                await self._stop(entry)
                if not all(other.fatal_error for other in self._entries):
                    self._ledger.emit(
                        "error", message=f"leaving a source: {error}", source=entry.name
                    )
        elif entry.state:
            # A block on its way is not given up, and the devices first move to the better source.
            in_use = self._active, *map(self.state_of, self._jobs_in_hand())
            if not (is_needed or entry.state.unsettled or entry.state in in_use):
                await self._stop(entry)
        elif is_needed and time.monotonic() >= entry.due:
            entry.fault = None
            entry.state = state = SourceState(
                entry.name, self._ledger, self._choose, has_answered=entry.has_answered
            )
            entry.task = asyncio.create_task(
                together(entry.source.run(state), state.health.watch())
            )

    async def _stop(self, entry: _Entry) -> None:
        if entry.task and entry.state:
            entry.task.cancel()
            await asyncio.gather(entry.task, return_exceptions=True)
            state, entry.state, entry.task = entry.state, None, None
            entry.has_answered = state.has_answered
            state.withdraw()

    def _combined_error(self) -> SourceError:
        faults = [fault for entry in self._entries if (fault := entry.fatal_error)]
        if len(faults) == 1:
            return faults[0]
        return SourceError("\n".join(["no source is left.", *map(str, faults)]))


def _is_avoided(state: SourceState) -> bool:
    """A source that has left shares unanswered is mined to only if no other is up."""
    backoff = min(FIRST_BACKOFF * 2 ** min(state.silences - 1, 16), _LONGEST_BACKOFF)
    return state.silences > 0 and time.monotonic() < state.silent_at + backoff
