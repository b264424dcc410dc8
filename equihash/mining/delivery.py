"""Private. Gets one block to a node: to the disk first, and then until there is a verdict."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..remote.node_rpc import Client, NoAnswer, Refusal
from ..remote.redaction import redacted
from . import saved_blocks
from .events import Outcome
from .job import Job, Share
from .retry import FIRST_DELAY
from .source_state import SourceState

SUBMIT_SECONDS = 30.0
_LONGEST_DELAY = 4.0
_UNDECIDED = ("duplicate", "duplicate-inconclusive", "inconclusive")


class Delivery:
    def __init__(self, share: Share, state: SourceState, saved_as: Path | None = None) -> None:
        """Saves the block, unless it is one that an earlier run saved."""
        self.share, self.is_restored = share, saved_as is not None
        self._state, self._path = state, saved_as
        self._block = bytes(share.header) + share.job.transactions
        try:
            self._path = saved_as or saved_blocks.save(share.header, share.job.height, self._block)
        except OSError as error:
            state.report(f"cannot save block {share.header.hash}: {error}", kind="warning")

    async def run(
        self, client: Client, timeout: float, latest_job: Callable[[], Job]
    ) -> tuple[Outcome, str | None]:
        header, report_at = self.share.header, time.monotonic() + timeout
        for attempt in itertools.count():
            # A node that has restarted may be behind for a while, and would refuse the block.
            while (latest_job().height or 0) < (self.share.job.height or 0):
                await asyncio.sleep(FIRST_DELAY)
            # Once the tip has moved, a last try tells whether our block was the one to move it.
            is_last, began = (
                latest_job().header.previous_hash != header.previous_hash,
                time.monotonic(),
            )
            try:
                patience = min(timeout, SUBMIT_SECONDS)
                answer = await client.call("submitblock", [self._block.hex()], patience)
            except (NoAnswer, Refusal) as error:
                if latest_job().header.previous_hash == header.hash:
                    answer = None
                    break
                if is_last:
                    self.hand_over(str(error))
                    return "stale", "its parent is no longer the tip, and the node gave no verdict"
                if attempt == 0:
                    self._state.report(f"cannot deliver a block, and will keep trying: {error}")
                if not self.is_restored:
                    self._state.set_up(False)
                if began > report_at:
                    self.hand_over(str(error))
                    report_at = math.inf
                await asyncio.sleep(min(FIRST_DELAY * 2 ** min(attempt, 8), _LONGEST_DELAY))
            else:
                self._state.note_answer(time.monotonic() - began)
                break
        saved_blocks.remove(self._path)
        if answer is None or (answer == "duplicate" and attempt > 0):
            return "accepted", None
        return "stale" if answer in _UNDECIDED else "rejected", redacted(answer, client.secret)

    def hand_over(self, reason: str) -> None:
        """Gives the user the block itself, for `submitblock`."""
        summary = f"block {self.share.header.hash} may not have reached the node: {reason}"
        with suppress(OSError):
            if self._path and self._path.exists():  # another node's verdict may have removed it
                summary += f". It is saved as {self._path}"
        self._state.report(summary, block=self._block.hex(), height=self.share.job.height)
