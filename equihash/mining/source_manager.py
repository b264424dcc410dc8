"""Private. Chooses among the sources: the first that is up gets the devices.

A later source is started when all before it are down, and stopped when one of them is back.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import SourceError
from .events import Event, Kind, Outcome, Progress, Tally
from .job import Board, Job, Share
from .retry import together
from .source_state import Source, SourceState

# Shares that are not yet settled. Beyond that the target is absurd or the source is stuck.
_MOST_UNSETTLED = 1024
# A source that was left for a fault of its own gets another chance after a while, which doubles.
FIRST_BACKOFF = 60.0
_LONGEST_BACKOFF = 3600.0
_TICK_SECONDS = 0.05
# Pools give a share's difficulty as Zcash's easiest target over the share's.
_DIFFICULTY_ONE = 2**243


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
        """Why it is no reason to go on."""
        return self.state.unreachable if self.state else self.fault


class SourceManager:
    def __init__(
        self,
        sources: Sequence[Source],
        board: Board,
        tallies: Mapping[str, Tally],
        progress: Progress,
        on_event: Callable[[Event], None],
        wanted: int | None,
    ) -> None:
        self.satisfied = asyncio.Event()
        self._entries = [
            _Entry(each, str(getattr(each, "address", "the source"))) for each in sources
        ]
        self._board, self._tallies, self._progress = board, tallies, progress
        self._on_event = on_event
        self._wanted = wanted
        self._active: SourceState | None = None
        self._is_ending = False
        self._states: WeakKeyDictionary[Job, SourceState] = WeakKeyDictionary()

    async def run(self) -> None:
        """Raises `SourceError` once every source has been left."""
        try:
            while True:
                is_needed = True
                for entry in self._entries:
                    await self._update(entry, is_needed)
                    is_needed &= not entry.state or entry.state.is_up is False
                if all(entry.fatal_error for entry in self._entries):
                    raise self._combined_error()
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            self._is_ending = True
            await asyncio.gather(*map(self._stop, self._entries))

    @property
    def unsettled(self) -> int:
        return sum(entry.state.unsettled for entry in self._entries if entry.state)

    def offer(self, share: Share) -> None:
        state = self._states[share.job]
        if self.unsettled < (_MOST_UNSETTLED if self._wanted is None else self._wanted):
            state.offer(share)

    def state_of(self, job: Job) -> SourceState:
        return self._states[job]

    def emit(self, kind: Kind, **fields: Any) -> None:
        self._on_event(Event(kind, fields))

    def reconsider(self) -> None:
        """With every source down, the devices stay with whatever job the last one left them."""
        states = (entry.state for entry in self._entries if entry.state and entry.state.is_up)
        if self._is_ending or not (state := next(states, self._active)):
            return
        if state is not self._active:
            self._active, self._progress.source = state, state.name
            if len(self._entries) > 1:
                self.emit("source", source=state.name)
        if (job := state.job) is self._board.posting.job:
            return
        if job:
            self._states[job] = state
            self._progress.difficulty = difficulty = _DIFFICULTY_ONE / (job.target + 1)
            fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
            fields |= {"n": job.params.n, "k": job.params.k}
            self.emit("job", **fields, source=state.name, difficulty=difficulty)
        self._board.post(job)

    def count(
        self, state: SourceState, share: Share, outcome: Outcome, message: str | None
    ) -> None:
        tally, job = self._tallies[share.device], share.job
        setattr(tally, outcome, getattr(tally, outcome) + 1)
        fields = {"device": share.device, "job": job.id, "height": job.height}
        self.emit(outcome, **fields, hash=share.header.hash, message=message, source=state.name)
        if outcome == "accepted" and self._wanted is not None:
            self._wanted -= 1
            if self._wanted == 0:
                self.satisfied.set()

    async def _update(self, entry: _Entry, is_needed: bool) -> None:
        if entry.task and entry.task.done():
            try:
                entry.task.result()
                self.satisfied.set()  # a source of the caller's own may simply end
            except SourceError as error:
                earlier = 0 if entry.state and entry.state.accepted else entry.backoff
                entry.backoff = min(max(2 * earlier, FIRST_BACKOFF), _LONGEST_BACKOFF)
                entry.fault, entry.due = error, time.monotonic() + entry.backoff
                await self._stop(entry)
                if not all(other.fatal_error for other in self._entries):
                    self.emit("error", message=f"leaving a source: {error}", source=entry.name)
        elif entry.state:
            # A block on its way is not given up, and the devices first move to the better source.
            if not (is_needed or entry.state.unsettled or entry.state is self._active):
                await self._stop(entry)
        elif is_needed and time.monotonic() >= entry.due:
            entry.fault = None
            entry.state = state = SourceState(entry.name, self, has_answered=entry.has_answered)
            entry.task = asyncio.create_task(together(entry.source.run(state), state.watch()))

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
