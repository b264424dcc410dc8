"""A Stratum pool as a source of jobs: connecting, and telling why a connection has ended."""

import asyncio
import os
import ssl
from collections.abc import Callable
from contextlib import suppress

from ..arguments import instance
from ..chain.chain import Chain, chain_of
from ..errors import InputError
from ..params import Params
from ..remote.address import Address, describe_fault, tls_context
from ..remote.login import POOL_SCHEMES, Login, login_for
from .job import Server
from .messages import Input, Lost
from .session import Ended, History, Session
from .timings import Timings

_MOST_LINE_BYTES = 64 << 10  # a job takes about 400


class Pool:
    """With no `params` or `chain`, each job's own parameters are followed, and a job that names
    none is Zcash's. With `follow_personalization`, a job's own personalisation replaces ours.

    `timeout` is how many seconds of silence end a connection. `ca_file` replaces the system's
    certificate authorities. `allow_redirect` lets `client.reconnect` name another host.
    The password goes only to the host and port of `url`.
    """

    def __init__(
        self,
        url: str | Login,
        user: str | None = None,
        password: str | None = None,
        *,
        params: Params | None = None,
        chain: str | Chain | None = None,
        follow_personalization: bool = False,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
        allow_redirect: bool = False,
    ) -> None:
        self.login = login = login_for(url, POOL_SCHEMES, user, password)
        if not login.user:
            raise InputError(f"{self.address} needs a user: usually an address and a worker's name")
        named = None if chain is None else chain_of(chain)
        if params is not None or named:
            params = instance(params or (named and named.params_at(None)), Params, "params")
        self.follow_personalization, self.allow_redirect = follow_personalization, allow_redirect
        self.tls = None if self.address.scheme == "stratum+tcp" else tls_context(ca_file)
        name = named.name if named else None
        self.server = Server(str(self.address), False, name, params, login.user, timeout)

    @property
    def address(self) -> Address:
        return self.login.address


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
