"""A Stratum pool as a source of jobs: connecting, and following its redirects."""

import asyncio
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .._checks import instance
from ..errors import InputError
from ..params import ZCASH, Params
from ..remote.address import Address, parse_url, tls_context
from ..remote.login import POOL_SCHEMES, Login, is_secret, login_for
from ..remote.redaction import redacted
from . import stratum
from .channel import MAX_LINE_BYTES, Channel, SilenceError
from .retry import FIRST_DELAY, RetryableError, keep_trying
from .session import Session, SessionSettings
from .source_state import SourceState

_CONNECT_SECONDS = 15.0
_LONGEST_WAIT = 300
_PROBE_SECONDS = 3.0
# A redirect this soon after another, with no share accepted in between, counts as a failure.
_REDIRECT_SECONDS = 60.0


class _Redirect(Exception):
    def __init__(self, address: Address, wait: float) -> None:
        self.address, self.wait = address, wait


class Pool:
    """With no `params`, each job's own are followed, and a job that names none is Zcash's. With
    `follow_personalization`, a job's own personalisation replaces that of `params`.

    `timeout` is how many seconds of silence end a connection. `ca_file` replaces the system's
    certificate authorities. `allow_redirect` lets `client.reconnect` name another host.
    The password goes only to the host and port of `url`.
    """

    _asks_for_extranonce = True

    def __init__(
        self,
        url: str | Login,
        user: str | None = None,
        password: str | None = None,
        *,
        params: Params | None = None,
        follow_personalization: bool = False,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
        allow_redirect: bool = False,
    ) -> None:
        self._login = login_for(url, POOL_SCHEMES, user, password)
        if not self._login.user:
            raise InputError(f"{self.address} needs a user: usually an address and a worker's name")
        self._params = None if params is None else instance(params, Params, "params")
        self._follow_personalization = follow_personalization
        self._timeout = timeout
        self._tls = None if self.address.scheme == "stratum+tcp" else tls_context(ca_file)
        self._allow_redirect = allow_redirect
        self._warned = False
        self._silent_closes = 0  # connections in a row that ended before a word

    @property
    def address(self) -> Address:
        return self._login.address

    async def run(self, state: SourceState) -> None:
        await keep_trying(state, partial(self._connect_and_mine, state))

    async def _connect_and_mine(self, state: SourceState, on_answer: Callable[[], None]) -> None:
        """One connection, and those that the pool redirects it to."""

        def on_job() -> None:
            on_answer()
            state.set_up(True)

        address, redirected = self.address, None
        while True:
            settings = SessionSettings(
                self._login,
                params_for=partial(self._params_for, state),
                on_job=on_job,
                timeout=self._timeout,
                on_reconnect=partial(self._on_reconnect, state, address),
                asks_for_extranonce=self._asks_for_extranonce,
            )
            accepted, channel, session = state.accepted, None, None
            try:
                channel = await self._connect(address)
                session = Session(channel, address, settings, state)
                await session.run()
            except _Redirect as redirect:
                is_soon = (
                    redirected is not None and time.monotonic() < redirected + _REDIRECT_SECONDS
                )
                if is_soon and state.accepted == accepted:
                    raise RetryableError(
                        f"{self.address} sends client.reconnect again and again"
                    ) from None
                address, redirected = redirect.address, time.monotonic()
                if redirect.wait > _PROBE_SECONDS:
                    state.report(
                        f"the pool asks to reconnect in {redirect.wait:g} s", kind="message"
                    )
                    state.set_up(False)
                await asyncio.sleep(redirect.wait)
            except OSError as error:
                if session:
                    self._learn_from(session, state, error)
                raise await self._retryable(address, channel, error) from None

    def _learn_from(self, session: Session, state: SourceState, error: OSError) -> None:
        is_overdue = isinstance(error, SilenceError)
        if session.has_asked_for_extranonce and not (session.answered or is_overdue):
            self._asks_for_extranonce = False  # it is optional, and some pools hang up on it
        elif session.unanswered and (is_overdue or not session.answered):
            state.note_silence()

    async def _retryable(
        self, address: Address, channel: Channel | None, error: OSError
    ) -> RetryableError:
        self._silent_closes = self._silent_closes + 1 if channel and not channel.has_spoken else 0
        if self._silent_closes == 2 and not self._tls and await _speaks_tls(address):
            right = address._replace(scheme="stratum+ssl")
            return RetryableError(f"{address}: that port speaks TLS, so give {right}", final=True)
        cause = str(error) or "it did not answer"
        if (
            isinstance(error, ssl.SSLError)
            and getattr(error, "reason", "") == "WRONG_VERSION_NUMBER"
        ):
            cause = "that port does not speak TLS, so give stratum+tcp://"
        if is_final := isinstance(error, ssl.SSLCertVerificationError):
            cause += ". If the pool signs its own certificate, give that with --ca-file"
        return RetryableError(f"{address}: {cause}", final=is_final)

    async def _connect(self, address: Address) -> Channel:
        async with asyncio.timeout(min(self._timeout, _CONNECT_SECONDS)):
            streams = await asyncio.open_connection(
                address.host, address.port, ssl=self._tls, limit=MAX_LINE_BYTES
            )
        return Channel(*streams, self._timeout)

    def _params_for(self, state: SourceState, extras: list[Any]) -> Params:
        if self._params is None:
            return stratum.parse_params(extras, ZCASH)
        ours, named = self._params, None
        with suppress(InputError):
            named = stratum.parse_params(extras, ours)
        if named and self._follow_personalization and (named.n, named.k) == (ours.n, ours.k):
            return named
        if named != ours and not self._warned:
            self._warned = True
            theirs = redacted(extras[:2], self._login.password)
            state.report(
                f"the pool's jobs name the parameters {theirs}; "
                f"mining {self._params} {self._params.personalization.decode()} as asked"
            )
        return self._params

    def _on_reconnect(self, state: SourceState, current: Address, values: list[Any]) -> None:
        host, port, wait = [*values, None, None, None][:3]
        host = f"[{host}]" if ":" in str(host) else host
        default = str(current).rpartition(":")[0]
        start = f"{current.scheme}://{host}" if host else default
        address, _, _ = parse_url(f"{start}:{port or current.port}", POOL_SCHEMES)
        named = redacted(address, self._login.password)
        if address.host not in (current.host, self.address.host) and not self._allow_redirect:
            state.report(f"the pool asks to reconnect to {named}; not without --allow-redirect")
            return
        if is_secret(self._login.password) and not is_secret(self._login.password_at(address)):
            words = "which does not get the password. If it needs that, give its URL"
            state.report(f"the pool sends the miner to {named}, {words}", kind="warning")
        seconds = wait if isinstance(wait, int | float) and wait > FIRST_DELAY else FIRST_DELAY
        raise _Redirect(address, min(seconds, _LONGEST_WAIT))


async def _speaks_tls(address: Address) -> bool:
    """Nothing is sent but the handshake, and a certificate that fails is an answer too."""
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            _, writer = await asyncio.open_connection(address.host, address.port, ssl=True)
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    writer.transport.abort()
    return True
