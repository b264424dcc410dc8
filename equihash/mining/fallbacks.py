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
from .desk import Desk, Source
from .events import Event, Kind, Outcome, Progress, Tally
from .job import Board, Job, Share
from .remote import together

# Shares that are not yet settled. Beyond that the target is absurd or the source is stuck.
_MOST_UNSETTLED = 1024
# A source that was left for a fault of its own gets another chance after a while, which doubles.
SECOND_CHANCE_SECONDS = 60.0
_LONGEST_ABSENCE = 3600.0
_TICK_SECONDS = 0.05
# Pools give a share's difficulty as Zcash's easiest target over the share's.
_DIFFICULTY_ONE = 2**243


@dataclass
class _Slot:
    source: Source
    name: str
    desk: Desk | None = None  # with `task`, while the source runs
    task: asyncio.Task[None] | None = None
    fault: SourceError | None = None  # for which it was left
    has_answered: bool = False
    absence: float = 0.0  # how long it was last left for
    due: float = 0.0  # when it may be started again

    @property
    def despair(self) -> SourceError | None:
        """Why it is no reason to go on."""
        return self.desk.unreachable if self.desk else self.fault


class Fallbacks:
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
        self._slots = [_Slot(each, str(getattr(each, "address", "the source"))) for each in sources]
        self._board, self._tallies, self._progress = board, tallies, progress
        self._on_event = on_event
        self._wanted = wanted
        self._active: Desk | None = None
        self._is_ending = False
        self._desks: WeakKeyDictionary[Job, Desk] = WeakKeyDictionary()

    async def run(self) -> None:
        """Raises `SourceError` once every source has been left."""
        try:
            while True:
                is_needed = True
                for slot in self._slots:
                    await self._tend(slot, is_needed)
                    is_needed &= not slot.desk or slot.desk.is_up is False
                if all(slot.despair for slot in self._slots):
                    raise self._last_words()
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            self._is_ending = True
            await asyncio.gather(*map(self._stop, self._slots))

    @property
    def unsettled(self) -> int:
        return sum(slot.desk.unsettled for slot in self._slots if slot.desk)

    def offer(self, share: Share) -> None:
        desk = self._desks[share.job]
        if self.unsettled < (_MOST_UNSETTLED if self._wanted is None else self._wanted):
            desk.offer(share)

    def desk_of(self, job: Job) -> Desk:
        return self._desks[job]

    def emit(self, kind: Kind, **fields: Any) -> None:
        self._on_event(Event(kind, fields))

    def reconsider(self) -> None:
        """With every source down, the devices stay with whatever job the last one left them."""
        desks = (slot.desk for slot in self._slots if slot.desk and slot.desk.is_up)
        if self._is_ending or not (desk := next(desks, self._active)):
            return
        if desk is not self._active:
            self._active, self._progress.source = desk, desk.name
            if len(self._slots) > 1:
                self.emit("source", source=desk.name)
        if (job := desk.job) is self._board.posting.job:
            return
        if job:
            self._desks[job] = desk
            self._progress.difficulty = difficulty = _DIFFICULTY_ONE / (job.target + 1)
            fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
            fields |= {"n": job.params.n, "k": job.params.k}
            self.emit("job", **fields, source=desk.name, difficulty=difficulty)
        self._board.post(job)

    def count(self, desk: Desk, share: Share, outcome: Outcome, message: str | None) -> None:
        tally, job = self._tallies[share.device], share.job
        setattr(tally, outcome, getattr(tally, outcome) + 1)
        fields = {"device": share.device, "job": job.id, "height": job.height}
        self.emit(outcome, **fields, hash=share.header.hash, message=message, source=desk.name)
        if outcome == "accepted" and self._wanted is not None:
            self._wanted -= 1
            if self._wanted == 0:
                self.satisfied.set()

    async def _tend(self, slot: _Slot, is_needed: bool) -> None:
        if slot.task and slot.task.done():
            try:
                slot.task.result()
                self.satisfied.set()  # a source of the caller's own may simply end
            except SourceError as error:
                earlier = 0 if slot.desk and slot.desk.accepted else slot.absence
                slot.absence = min(max(2 * earlier, SECOND_CHANCE_SECONDS), _LONGEST_ABSENCE)
                slot.fault, slot.due = error, time.monotonic() + slot.absence
                await self._stop(slot)
                if not all(other.despair for other in self._slots):
                    self.emit("error", message=f"leaving a source: {error}", source=slot.name)
        elif slot.desk:
            # A block on its way is not given up, and the devices first move to the better source.
            if not (is_needed or slot.desk.unsettled or slot.desk is self._active):
                await self._stop(slot)
        elif is_needed and time.monotonic() >= slot.due:
            slot.fault = None
            slot.desk = desk = Desk(slot.name, self, has_answered=slot.has_answered)
            slot.task = asyncio.create_task(together(slot.source.run(desk), desk.watch()))

    async def _stop(self, slot: _Slot) -> None:
        if slot.task and slot.desk:
            slot.task.cancel()
            await asyncio.gather(slot.task, return_exceptions=True)
            desk, slot.desk, slot.task = slot.desk, None, None
            slot.has_answered = desk.has_answered
            desk.withdraw()

    def _last_words(self) -> SourceError:
        faults = [fault for slot in self._slots if (fault := slot.despair)]
        if len(faults) == 1:
            return faults[0]
        return SourceError("\n".join(["no source is left.", *map(str, faults)]))
