"""A node as a source of jobs: `getblocktemplate`, `submitblock` and `getblockhash`."""

import asyncio
import itertools
import os
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from ..arguments import instance
from ..chain.chain import Chain, chain_of, unlisted
from ..errors import InputError
from ..params import ZCASH, Params
from ..remote.address import Address, tls_context
from ..remote.login import NODE_SCHEMES, Login, login_for
from ..remote.node_rpc import Client, NoAnswer, Refusal, Slow, Unauthorised
from ..remote.redaction import redacted
from . import messages as m
from .job import Job, Server
from .node_params import ParamsAt, checked_params
from .template import NOT_BITCOIN_GOLD, parse_template, refusal
from .timings import Timings


class Node:
    """Logs in with `cookie`, a file, or with a password. With neither, Zebra's own cookie goes
    to Zebra's default ports on this machine, if the node asks for a login. `timeout` bounds a
    long poll.

    The node's newest header must hold under `params`, or under those of `chain`. With neither, it
    chooses among the listed chains' parameters. With `follow_personalization`, it may choose a
    listed personalisation in place of that of `params`.
    """

    def __init__(
        self,
        url: str | Login,
        user: str | None = None,
        password: str | None = None,
        *,
        cookie: str | os.PathLike[str] | None = None,
        params: Params | None = None,
        chain: str | Chain | None = None,
        follow_personalization: bool = False,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self.login = login_for(url, NODE_SCHEMES, user, password, cookie)
        named = None if chain is None else chain_of(chain)
        self.rules = named if params is None else unlisted(instance(params, Params, "params"))
        self.follow_personalization = follow_personalization
        # The system's certificates are slow to load, and plain HTTP needs none.
        is_plain = self.address.scheme == "http" and ca_file is None
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else tls_context(ca_file)
        fixed = None if follow_personalization else params
        name = named.name if named else None
        self.server = Server(str(self.address), True, name, fixed, None, timeout)

    @property
    def address(self) -> Address:
        return self.login.address


class _Hopeless(Exception):
    """No block can be mined for this node."""


class NodeClient:
    """Turns a node's answers into events. Blocks need no connection: each call has its own."""

    def __init__(self, number: int, node: Node, timings: Timings) -> None:
        self._number, self._node, self._timings = number, node, timings
        self._patience = min(node.server.timeout, timings.reply)
        self._job_numbers, self._has_warned = itertools.count(1), False
        self.rpc = Client(node.login, node.tls)

    async def run(self, post: Callable[[m.Input], None]) -> m.Lost:
        """Posts each template as a job, until the node fails."""
        # The chain is checked once a connection, since another node may have taken the port.
        self._post, self._checked_at, self._chain_info = post, None, None
        self._params_at: ParamsAt | None = None
        try:
            await self._follow_templates()
        except (NoAnswer, Refusal, _Hopeless) as error:
            is_bitcoin_gold = "segwit rule" in str(error)
            reason = f"{self._node.address}: {NOT_BITCOIN_GOLD if is_bitcoin_gold else error}"
            is_hopeless = is_bitcoin_gold or isinstance(error, _Hopeless)
            return m.Lost(self._number, reason, isinstance(error, Unauthorised), is_hopeless)

    async def offer(self, offer: m.Offer, post: Callable[[m.Input], None]) -> None:
        block, answer, latency, began = offer.block, None, None, time.monotonic()
        if offer.submits:
            try:
                answer = await self.rpc.fetch("submitblock", [block.data.hex()], self._patience)
                latency = time.monotonic() - began
            except (NoAnswer, Refusal) as error:
                answer = error
        words = None if answer is None else redacted(answer, self.rpc.secret)
        ids = await asyncio.gather(self._id_at(block.height), self._id_at(block.height - 1))
        post(m.Looked(offer, *ids, words, latency))

    async def _id_at(self, height: int) -> str | None:
        answer = str(await self._ask("getblockhash", height)).lower()
        return answer if re.fullmatch("[0-9a-f]{64}", answer) else None

    async def _ask(self, method: str, *params: object) -> Any:
        """None if the node does not say."""
        with suppress(NoAnswer, Refusal):
            return await self.rpc.fetch(method, list(params), self._patience)

    async def _follow_templates(self) -> NoReturn:
        poll_id, has_run_out = None, False
        latest: object = None  # what was last posted
        while True:
            request: dict[str, object] = {"capabilities": ["coinbasetxn", "longpoll"]}
            request |= {"longpollid": poll_id} if poll_id else {}
            # A long poll may well run out, but the node must then show soon that it has not hung.
            timeout = self._patience if has_run_out else self._node.server.timeout
            has_run_out = False
            try:
                template = await self.rpc.fetch("getblocktemplate", [request], timeout)
            except Slow:
                if not poll_id:
                    raise
                poll_id, has_run_out = None, True
                continue
            except Refusal as error:
                if not error.not_ready:
                    raise
                if latest != "syncing":
                    self._post(m.remark("error", f"waiting, as the node is still syncing: {error}"))
                    self._post(m.NewJob(self._number, None))
                template, latest = {}, "syncing"
            else:
                job = await self._job_of(template)
                if latest != (job.header, job.params):
                    latest = job.header, job.params
                    self._post(m.NewJob(self._number, job))
            earlier_id, poll_id = poll_id, template.get("longpollid")
            if poll_id in (None, earlier_id):
                await asyncio.sleep(self._timings.poll)

    async def _job_of(self, template: Any) -> Job:
        if reason := refusal(template):
            raise _Hopeless(reason)
        match template:
            case {"previousblockhash": str(tip), "height": int(height)} if not self._params_at:
                if tip != self._checked_at:
                    await self._check_chain(tip, height - 1)
        params_at = self._params_at or (self._node.rules or unlisted(ZCASH)).params_at
        try:
            return parse_template(
                template, str(next(self._job_numbers)), params_at, self._chain_info
            )
        except InputError as error:
            reason = f"its template is unusable: {redacted(error, self.rpc.secret)}"
            self._post(m.BadJob(self._number, reason))
            raise NoAnswer(reason) from None

    async def _check_chain(self, tip: Any, height: int) -> None:
        """Before any work is done, the node's newest header must hold under our parameters."""
        node, self._checked_at = self._node, tip
        # As hex, since zcashd's other form of a header lacks a field.
        asked = self._ask("getblockchaininfo"), self._ask("getblockheader", tip, False)
        self._chain_info, newest = await asyncio.gather(*asked)
        if newest:
            try:
                self._params_at = checked_params(
                    newest, height, node.rules, node.follow_personalization
                )
            except InputError as error:
                raise _Hopeless(redacted(error, self.rpc.secret)) from None
        elif not self._has_warned:
            self._has_warned = True
            words = "does not give its newest header, so the parameters cannot be checked"
            self._post(m.remark("warning", f"{node.address} {words}"))
