"""A Stratum pool as a source of jobs."""

import os

from ..arguments import instance
from ..chain.chain import Chain, chain_of
from ..errors import InputError
from ..params import Params
from ..remote.address import Address, tls_context
from ..remote.login import POOL_SCHEMES, Login, login_for
from .job import Server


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
            raise InputError(
                f"{self.address} needs a user. Write it in the URL, as ADDRESS.rig1@HOST:PORT"
            )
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
