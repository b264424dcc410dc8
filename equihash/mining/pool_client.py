"""Connects to a pool, and tells why a connection has ended."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress

from ..remote.address import Address, describe_fault
from .messages import Input, Lost
from .pool import Pool
from .session import Ended, History, Session
from .timings import Timings

_MOST_LINE_BYTES = 64 << 10  # a job takes about 400


class PoolClient:
    """Runs a `Session` over each connection."""

    def __init__(self, number: int, pool: Pool, timings: Timings) -> None:
        self._number, self._pool, self._timings = number, pool, timings
        self._patience = min(pool.server.timeout, timings.reply)
        self._history = History()
        self._silent_closes = 0  # connections in a row that ended before a word

    async def run(self, redirect: Address | None, post: Callable[[Input], None]) -> Lost:
        """Posts jobs and answers, and gives the event that ends the connection."""
        pool, address, session = self._pool, redirect or self._pool.address, None
        try:
            async with asyncio.timeout(min(pool.server.timeout, self._timings.reply / 2)):
                reader, writer = await asyncio.open_connection(
                    address.host, address.port, ssl=pool.tls, limit=_MOST_LINE_BYTES
                )
            try:
                self.session = session = Session(
                    self._number,
                    pool,
                    address,
                    self._history,
                    write=lambda line: None if writer.is_closing() else writer.write(line),
                    post=post,
                )
                while not reader.exception():  # the system's own timeout would pass for ours
                    # A share that is sent meanwhile is overdue no sooner than `patience` from now.
                    seconds = min(session.time_left(self._patience), self._patience)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(seconds):
                            session.take(await reader.readuntil())
                loss = Lost(self._number, str(reader.exception()))
            finally:
                writer.transport.abort()
        except Ended as ending:
            loss = Lost(self._number, str(ending), **ending.details)
        except EOFError:
            loss = Lost(self._number, "it closed the connection")
        except asyncio.LimitOverrunError:
            loss = Lost(self._number, f"it sent a line of over {_MOST_LINE_BYTES:,} bytes")
        except ssl.SSLCertVerificationError as error:
            words = f"{error}. If the pool signs its own certificate, give that with --ca-file"
            loss = Lost(self._number, words, is_final=True)
        except OSError as error:
            loss = Lost(self._number, describe_fault(error) or "it did not answer")
            if getattr(error, "reason", "") == "WRONG_VERSION_NUMBER":
                words = "that port does not speak TLS, so give stratum+tcp://"
                loss = Lost(self._number, words, is_final=True)
        self._silent_closes = self._silent_closes + 1 if session and not session.has_spoken else 0
        if self._silent_closes == 2 and not pool.tls and await self._speaks_tls(address):
            words = f"that port speaks TLS, so give {address._replace(scheme='stratum+ssl')}"
            loss = Lost(self._number, words, is_final=True)
        was_silent = bool(session and not loss.redirect and session.close())
        return loss._replace(reason=f"{address}: {loss.reason}", was_silent=was_silent)

    async def _speaks_tls(self, address: Address) -> bool:
        """Nothing is sent but the handshake, and a certificate that fails is an answer too."""
        try:
            async with asyncio.timeout(min(self._patience, self._timings.fallback)):
                _, writer = await asyncio.open_connection(address.host, address.port, ssl=True)
        except OSError as error:
            return isinstance(error, ssl.SSLCertVerificationError)
        writer.transport.abort()
        return True
