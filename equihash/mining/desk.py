"""Where a source of jobs meets the miner. Only the source's event loop touches it."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .events import Event, Outcome, Tally
from .job import Board, Job, Share

# Shares that a source has not settled. Beyond that the target is absurd or the source is stuck.
_MOST_UNSETTLED = 1024


class Source(Protocol):
    async def run(self, desk: "Desk") -> None:
        """Posts jobs and settles every share that it takes, until it is cancelled or raises."""


class Desk:
    def __init__(
        self,
        board: Board,
        tallies: Mapping[str, Tally],
        emit: Callable[[Event], None],
        wanted: int | None,
    ) -> None:
        self.shares: asyncio.Queue[Share] = asyncio.Queue()
        self.satisfied = asyncio.Event()
        self._board = board
        self._tallies = tallies
        self._emit = emit
        self._wanted = wanted
        self._unsettled = 0

    def post(self, job: Job | None) -> None:
        self._board.post(job)
        if job:
            fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
            self._emit(Event("job", fields | {"n": job.params.n, "k": job.params.k}))

    def report(self, message: str, **fields: Any) -> None:
        self._emit(Event("error", {"message": message, **fields}))

    def offer(self, share: Share) -> None:
        if self._unsettled < (_MOST_UNSETTLED if self._wanted is None else self._wanted):
            self._unsettled += 1
            self.shares.put_nowait(share)

    def settle(self, share: Share, outcome: Outcome | None, message: str | None = None) -> None:
        """With no outcome, the share is put aside uncounted."""
        self._unsettled -= 1
        if outcome is None:
            return
        tally = self._tallies[share.device]
        setattr(tally, outcome, getattr(tally, outcome) + 1)
        fields = {"device": share.device, "job": share.job.id, "height": share.job.height}
        self._emit(Event(outcome, fields | {"hash": share.header.hash, "message": message}))
        if outcome == "accepted" and self._wanted is not None:
            self._wanted -= 1
            if self._wanted == 0:
                self.satisfied.set()
