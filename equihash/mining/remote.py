"""What talking to a pool and to a node have in common: addresses, secrets and retries."""

import asyncio
import os
import random
import re
import ssl
from collections.abc import Collection, Coroutine
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..errors import InputError, SourceError
from .desk import Desk

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A source that has never answered is more likely mistyped than down.
ATTEMPTS_AT_START = 5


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
    expected = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    try:
        parts = urlsplit(url.strip())
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        port = None
    if not port or not host or parts.scheme not in schemes:
        raise InputError(f"the URL must be {expected}")
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    return Address(parts.scheme, host, port, parts.path), user, password


def tls_context(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and os.fspath(ca_file))
    except OSError as error:
        raise InputError(f"cannot read certificates from {ca_file}: {error}") from None


def redacted(text: object, secret: str | None) -> str:
    """A server's words, should it repeat the password. A short one, such as x, counts as a word."""
    if not secret:
        return f"{text!s:.300}"
    pattern = re.escape(secret) if len(secret) > 3 else rf"(?<!\w){re.escape(secret)}(?!\w)"
    return re.sub(pattern, "***", str(text))[:300]


class Backoff:
    def __init__(self) -> None:
        self.has_connected = False
        self._failures = 0

    def succeeded(self) -> None:
        self.has_connected, self._failures = True, 0

    async def failed(self, desk: Desk, message: str) -> None:
        """Reports the failure and waits, longer each time."""
        self._failures += 1
        if not self.has_connected and self._failures >= ATTEMPTS_AT_START:
            raise SourceError(message)
        delay = min(FIRST_DELAY * 2 ** min(self._failures - 1, 16), LONGEST_DELAY)
        delay *= random.uniform(0.75, 1)  # so that a pool's miners do not all return at once
        desk.report(f"{message}; trying again in {delay:.1f} s")
        await asyncio.sleep(delay)


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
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
