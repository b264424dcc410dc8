"""Private. Tries a pool or a node again after it fails."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

from ..errors import SourceError
from .source_state import SourceState

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A source that has never answered is more likely mistyped than down, so it alone does not
# keep the miner running.
ATTEMPTS_AT_START = 5
# A source that stays up this long, or accepts a share, starts again from the first delay.
_STEADY_SECONDS = 30.0


class RetryableError(Exception):
    """A source has failed, and may recover. After a `final` error, only if it has worked."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


async def keep_trying(
    state: SourceState, attempt: Callable[[Callable[[], None]], Awaitable[None]]
) -> NoReturn:
    """Runs `attempt` again after each `RetryableError`, waiting longer each time.

    `attempt` is given a function to call whenever the source answers well.
    """
    failures = 0
    up_since: float | None = None

    def on_answer() -> None:
        nonlocal up_since
        up_since = up_since or time.monotonic()
        state.has_answered, state.unreachable = True, None

    while True:
        up_since, accepted = None, state.accepted
        try:
            await attempt(on_answer)
        except RetryableError as error:
            was_steady = up_since is not None and time.monotonic() > up_since + _STEADY_SECONDS
            failures = 1 if was_steady or state.accepted > accepted else failures + 1
            if not state.has_answered and error.final:
                raise SourceError(str(error)) from None
            if not state.has_answered and failures >= ATTEMPTS_AT_START:
                state.unreachable = SourceError(str(error))
            delay = min(FIRST_DELAY * 2 ** min(failures - 1, 16), LONGEST_DELAY)
            delay *= random.uniform(0.75, 1)  # so that a pool's miners do not all return at once
            state.report(f"{error}; trying again in {delay:.1f} s")
            state.set_up(False)
            await asyncio.sleep(delay)


async def together(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Runs them until one ends or raises, and lets the others clean up."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
