"""Private. What talking to a pool and to a node have in common: addresses and retries."""

import asyncio
import os
import random
import ssl
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote, urlsplit

from ..errors import InputError, SourceError
from .source_state import SourceState

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A source that has never answered is more likely mistyped than down, so it alone does not
# keep the miner running.
ATTEMPTS_AT_START = 5
# A source that stays up this long, or accepts a share, starts again from the first delay.
_STEADY_SECONDS = 30.0

# How other miners' command lines spell a pool's address.
_SPELLINGS = {
    "tcp": "stratum+tcp",
    "stratum": "stratum+tcp",
    "ssl": "stratum+ssl",
    "tls": "stratum+ssl",
}


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def parse_url(url: str, schemes: Collection[str]) -> tuple[Address, str | None, str | None]:
    """The address, user and password. An error never quotes the URL, which may hold a password."""
    if not isinstance(url, str):
        raise TypeError(f"url must be a str, not {type(url).__name__}")
    expected = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    try:
        parts = urlsplit(url.strip() if "://" in url else f"stratum://{url.strip()}")
        scheme = _SPELLINGS.get(parts.scheme, parts.scheme)
        port = parts.port or {"http": 80, "https": 443}.get(scheme)
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        port = None
    if not port or not host or scheme not in schemes:
        raise InputError(f"the URL must be {expected}")
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    return Address(scheme, host, port, parts.path), user, password


def tls_context(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and os.fspath(ca_file))
    except OSError as error:
        raise InputError(f"cannot read certificates from {ca_file}: {error}") from None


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
