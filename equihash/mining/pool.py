"""A Stratum pool as a source of jobs: connecting, and connecting again."""

import asyncio
import os
import ssl
from functools import partial
from typing import Any

from ..errors import InputError, SourceError
from ..params import ZCASH, Params
from . import stratum
from .channel import MAX_LINE_BYTES, Channel
from .desk import Desk
from .remote import FIRST_DELAY, Address, Backoff, parse_url, redacted, tls_context
from .session import Session, Terms

SCHEMES = ("stratum+tcp", "stratum+ssl", "stratum+tls")
_CONNECT_SECONDS = 15.0
_LONGEST_WAIT = 300


class _Redirect(Exception):
    def __init__(self, address: Address, wait: float) -> None:
        self.address, self.wait = address, wait


class Pool:
    """With no `params`, each job's own are followed, and a job that names none is Zcash's.

    `timeout` is how many seconds of silence end a connection. `ca_file` replaces the system's
    certificate authorities. `allow_redirect` lets `client.reconnect` name another host.
    """

    def __init__(
        self,
        url: str,
        user: str | None = None,
        password: str | None = None,
        *,
        params: Params | None = None,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
        allow_redirect: bool = False,
    ) -> None:
        self.address, url_user, url_password = parse_url(url, SCHEMES)
        if not (user := user or url_user):
            raise InputError("a pool needs a user, which is usually an address and a worker's name")
        self._user = user
        self._password = next(word for word in (password, url_password, "x") if word is not None)
        self._params = params
        self._timeout = timeout
        self._tls = None if self.address.scheme == "stratum+tcp" else tls_context(ca_file)
        self._allow_redirect = allow_redirect
        self._warned = False

    async def run(self, desk: Desk) -> None:
        backoff, address = Backoff(), self.address
        while True:
            terms = Terms(
                self._user,
                self._password,
                params_for=partial(self._params_for, desk),
                on_job=backoff.succeeded,
                on_reconnect=partial(self._on_reconnect, desk, address),
            )
            try:
                await Session(await self._connect(address), address, terms, desk).run()
            except _Redirect as redirect:
                address = redirect.address
                await asyncio.sleep(redirect.wait)
            except OSError as error:
                message = f"{address}: {str(error) or 'it did not answer'}"
                if isinstance(error, ssl.SSLCertVerificationError) and not backoff.has_connected:
                    raise SourceError(message) from None
                await backoff.failed(desk, message)
                address = self.address

    async def _connect(self, address: Address) -> Channel:
        async with asyncio.timeout(min(self._timeout, _CONNECT_SECONDS)):
            streams = await asyncio.open_connection(
                address.host, address.port, ssl=self._tls, limit=MAX_LINE_BYTES
            )
        return Channel(*streams, self._timeout)

    def _params_for(self, desk: Desk, extras: list[Any]) -> Params:
        if self._params is None:
            return stratum.parse_params(extras, ZCASH)
        try:
            differs = stratum.parse_params(extras, self._params) != self._params
        except InputError:
            differs = True
        if differs and not self._warned:
            self._warned = True
            desk.report(
                f"the pool's jobs name the parameters {redacted(extras[:2], self._password)}; "
                f"mining {self._params} {self._params.personalization.decode()} as asked"
            )
        return self._params

    def _on_reconnect(self, desk: Desk, current: Address, values: list[Any]) -> None:
        host, port, wait = [*values, None, None, None][:3]
        host = f"[{host}]" if ":" in str(host) else host
        default = str(current).rpartition(":")[0]
        start = f"{current.scheme}://{host}" if host else default
        address, _, _ = parse_url(f"{start}:{port or current.port}", SCHEMES)
        if address.host not in (current.host, self.address.host) and not self._allow_redirect:
            named = redacted(address, self._password)
            desk.report(f"the pool asks to reconnect to {named}; not without --allow-redirect")
            return
        seconds = wait if isinstance(wait, int | float) and wait > FIRST_DELAY else FIRST_DELAY
        raise _Redirect(address, min(seconds, _LONGEST_WAIT))
