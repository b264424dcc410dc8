"""A Stratum pool as a source of jobs: connecting, and telling why a connection has ended."""

import asyncio
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..arguments import instance
from ..chain.chain import Chain, chain_of
from ..errors import InputError
from ..params import ZCASH, Params
from ..remote.address import Address, parse_url, tls_context
from ..remote.connection_faults import describe_fault
from ..remote.login import POOL_SCHEMES, Login, is_secret, login_for
from ..remote.redaction import redacted
from . import stratum
from .job import Share
from .messages import Input, Lost, Redirected, remark
from .policy.sources import Server
from .session import Ended, Session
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
    """Runs a `Session` over each connection, and keeps what one has shown about the pool."""

    def __init__(self, number: int, pool: Pool, timings: Timings) -> None:
        self._number, self._pool, self._timings = number, pool, timings
        self._asks_for_extranonce = True
        self._silent_closes = 0  # connections in a row that ended before a word
        self._has_warned = False

    async def run(self, redirect: Address | None, post: Callable[[Input], None]) -> Input:
        """Posts jobs and answers, and gives the event that ends the connection."""
        pool, address, session = self._pool, redirect or self._pool.address, None
        self._post = post
        try:
            async with asyncio.timeout(min(pool.server.timeout, self._timings.reply / 2)):
                reader, writer = await asyncio.open_connection(
                    address.host, address.port, ssl=pool.tls, limit=_MOST_LINE_BYTES
                )
            try:
                self._session = session = Session(
                    self._number,
                    pool.login,
                    address,
                    write=lambda line: None if writer.is_closing() else writer.write(line),
                    post=post,
                    params_for=self._params_for,
                    asks_for_extranonce=self._asks_for_extranonce,
                )
                while True:
                    values = session.take(await self._read_line(reader, session))
                    if values is not None and (moved := self._redirect(address, values)):
                        return moved
            finally:
                writer.transport.abort()
        except (OSError, Ended) as error:
            return await self._loss(address, session, error)

    def send(self, share: Share) -> None:
        """Only while the connection that gave a job lasts."""
        asyncio.get_running_loop().call_soon(self._session.submit, share)

    async def _read_line(self, reader: asyncio.StreamReader, session: Session) -> bytes:
        timeout = self._pool.server.timeout
        patience = min(timeout, self._timings.reply)
        while True:
            # A share that is sent meanwhile is overdue no sooner than `patience` from now.
            seconds = min(session.time_left(timeout, patience), patience)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        return await reader.readuntil()
            except asyncio.IncompleteReadError:
                raise Ended("it closed the connection") from None
            except asyncio.LimitOverrunError:
                raise Ended(f"it sent a line of over {_MOST_LINE_BYTES:,} bytes") from None
            if error := reader.exception():  # the system's own timeout, which is not ours
                raise error

    async def _loss(self, address: Address, session: Session | None, error: Exception) -> Lost:
        cause = describe_fault(error) or "it did not answer"
        is_final = isinstance(error, Ended) and error.is_final
        is_overdue, was_silent = isinstance(error, Ended) and error.is_overdue, False
        if session and session.has_asked_for_extranonce and not (session.answered or is_overdue):
            self._asks_for_extranonce = False  # it is optional, and some pools hang up on it
        elif session and session.has_unanswered_shares:
            was_silent = is_overdue or not session.answered

        self._silent_closes = self._silent_closes + 1 if session and not session.has_spoken else 0
        if self._silent_closes == 2 and not self._pool.tls and await self._speaks_tls(address):
            right = address._replace(scheme="stratum+ssl")
            cause, is_final = f"that port speaks TLS, so give {right}", True
        elif isinstance(error, ssl.SSLCertVerificationError):
            cause += ". If the pool signs its own certificate, give that with --ca-file"
            is_final = True
        elif getattr(error, "reason", "") == "WRONG_VERSION_NUMBER":
            cause, is_final = "that port does not speak TLS, so give stratum+tcp://", True
        return Lost(self._number, f"{address}: {cause}", is_final, was_silent=was_silent)

    async def _speaks_tls(self, address: Address) -> bool:
        """Nothing is sent but the handshake, and a certificate that fails is an answer too."""
        try:
            async with asyncio.timeout(min(self._pool.server.timeout, self._timings.fallback)):
                _, writer = await asyncio.open_connection(address.host, address.port, ssl=True)
        except OSError as error:
            return isinstance(error, ssl.SSLCertVerificationError)
        writer.transport.abort()
        return True

    def _params_for(self, extras: list[Any]) -> Params:
        ours, named = self._pool.server.params, None
        if ours is None:
            return stratum.parse_params(extras, ZCASH)
        with suppress(InputError):
            named = stratum.parse_params(extras, ours)
        if named and self._pool.follow_personalization and (named.n, named.k) == (ours.n, ours.k):
            return named
        if named != ours and not self._has_warned:
            self._has_warned, theirs = True, redacted(extras[:2], self._pool.login.password)
            words = f"the pool's jobs name the parameters {theirs}; mining {ours.spelled} as asked"
            self._post(remark("error", words))
        return ours

    def _redirect(self, current: Address, values: list[Any]) -> Redirected | None:
        """From the parameters of `client.reconnect`. None if it is not followed."""
        pool, login = self._pool, self._pool.login
        host, port, wait = [*values, None, None, None][:3]
        host = f"[{host}]" if ":" in str(host) else host
        start = f"{current.scheme}://{host}" if host else str(current).rpartition(":")[0]
        try:
            address, _, _ = parse_url(f"{start}:{port or current.port}", POOL_SCHEMES)
        except InputError as error:
            self._post(remark("error", f"ignored the pool's client.reconnect: {error}"))
            return None
        named = redacted(address, login.password)
        if address.host not in (current.host, pool.address.host) and not pool.allow_redirect:
            words = f"the pool asks to reconnect to {named}; not without --allow-redirect"
            self._post(remark("error", words))
            return None
        if is_secret(login.password) and not is_secret(login.password_at(address)):
            words = "which does not get the password. If it needs that, give its URL"
            self._post(remark("warning", f"the pool sends the miner to {named}, {words}"))
        seconds = wait if isinstance(wait, int | float) and wait > 0 else 0
        return Redirected(self._number, address, seconds)
