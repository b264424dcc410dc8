"""A node as a source of jobs: `getblocktemplate` and `submitblock`."""

import asyncio
import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._checks import instance
from ..chain.chain import Chain, chain_of
from ..errors import InputError, SourceError
from ..params import Params
from ..remote.address import Address, tls_context
from ..remote.login import NODE_SCHEMES, Login, login_for
from ..remote.node_rpc import Client, NoAnswer, Refusal, Slow, Unauthorised
from ..remote.redaction import redacted
from . import saved_blocks
from .delivery import SUBMIT_SECONDS, Delivery
from .events import Outcome
from .job import Job, Share
from .retry import FIRST_DELAY, RetryableError, keep_trying, together
from .source_state import SourceState
from .template import NOT_BITCOIN_GOLD, parse_template, refusal

_POLL_SECONDS = 1.0
# After a block that the node did not reject: how long to wait, at least, for a template on top of
# it before asking the node for its tip.
_REST_SECONDS = 15.0
# A lost block costs more than a lost share, so fewer rejections end a node.
_REJECTION_WEIGHT = 2


class Node:
    """Logs in with `cookie`, a file, or with a password. With neither, Zebra's own cookie goes
    to Zebra's default ports on this machine, if the node asks for a login. `timeout` bounds a
    long poll. With `chain` and no `params`, each template's height gives its parameters."""

    def __init__(
        self,
        url: str | Login,
        user: str | None = None,
        password: str | None = None,
        *,
        cookie: str | os.PathLike[str] | None = None,
        params: Params | None = None,
        chain: str | Chain | None = None,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._login = login_for(url, NODE_SCHEMES, user, password, cookie)
        self._chain = chain_of(chain) if chain and not params else None
        self.params = instance(params or Params.for_chain(chain or "zcash"), Params, "params")
        self.timeout = timeout
        self._tls = tls_context(ca_file)

    @property
    def address(self) -> Address:
        return self._login.address

    async def run(self, state: SourceState) -> None:
        client = Client(self._login, self._tls)
        async with client.http:
            work = _Work(self, client, state)
            await together(
                keep_trying(state, work.follow_templates), work.deliver_blocks(), work.end_rests()
            )

    def params_at(self, height: int) -> Params:
        return self._chain.params_at(height) if self._chain else self.params


class _Work:
    def __init__(self, node: Node, client: Client, state: SourceState) -> None:
        self._node, self._client, self._state = node, client, state
        self._numbers = itertools.count(1)
        self._jobs: list[Job] = []  # those whose blocks are still wanted, the latest last
        # One block a parent, or a GPU would flood the node and race its own block.
        self._solved_parents: list[str] = []
        self._latest_block: tuple[Share, Outcome] | None = None
        self._has_newer_template = False  # than that block
        self._deliveries: dict[Delivery, asyncio.Task[None]] = {}
        self._reopening: asyncio.TimerHandle | None = None

    async def follow_templates(self, on_answer: Callable[[], None]) -> None:
        """While the node is away, mining goes on with the last template."""
        poll_id, is_syncing = None, False
        while True:
            request = {"capabilities": ["coinbasetxn", "longpoll"]}
            request |= {"longpollid": poll_id} if poll_id else {}
            try:
                template = await self._client.call(
                    "getblocktemplate", [request], self._node.timeout
                )
                if reason := refusal(template):
                    raise SourceError(f"{self._node.address}: {reason}")
                job = parse_template(template, str(next(self._numbers)), self._node.params_at)
            except (NoAnswer, Refusal, InputError) as error:
                if isinstance(error, Refusal) and error.not_ready:
                    if not is_syncing:
                        self._state.report(f"waiting, as the node is still syncing: {error}")
                    is_syncing = True
                    on_answer()
                    self._state.set_up(False)
                    await asyncio.sleep(_POLL_SECONDS)
                elif not (isinstance(error, Slow) and poll_id):  # a long poll may well run out
                    raise self._retryable(error) from None
                poll_id = None
                continue
            on_answer()
            self._take(job, keep_older=template.get("submitold") is not False)
            if template.get("longpollid") in (None, poll_id):
                await asyncio.sleep(_POLL_SECONDS)
            poll_id, is_syncing = template.get("longpollid"), False

    def _retryable(self, error: Exception) -> RetryableError | SourceError:
        address, cause = self._node.address, redacted(error, self._client.secret)
        if isinstance(error, Refusal) and "segwit rule" in cause:
            return SourceError(f"{address}: {NOT_BITCOIN_GOLD}")
        if isinstance(error, InputError):
            self._state.health.note_bad_job(InputError(cause))
            cause = f"its template is unusable: {cause}"
        return RetryableError(f"{address}: {cause}", final=isinstance(error, Unauthorised))

    def _take(self, job: Job, keep_older: bool) -> None:
        parent, self._has_newer_template = job.header.previous_hash, True
        if not self._jobs or self._jobs[-1].header.previous_hash != parent:
            self._restore_blocks(job)
        if not (keep_older and self._jobs and self._jobs[-1].header == job.header):
            older = [old for old in self._jobs[-4:] if old.header.previous_hash == parent]
            self._jobs = [*older, job] if keep_older else [job]
        if parent not in self._solved_parents:
            self._mine_latest()
        else:
            self._state.post(None)

    def _mine_latest(self) -> None:
        self._state.post(self._jobs[-1])
        self._state.set_up(True)

    async def deliver_blocks(self) -> None:
        try:
            while True:
                if self._is_wanted(share := await self._state.shares.get()):
                    self._start(Delivery(share, self._state))
                    self._state.post(None)
        finally:
            waiting = (self._state.shares.get_nowait() for _ in range(self._state.shares.qsize()))
            unsent = [Delivery(share, self._state) for share in waiting if self._is_wanted(share)]
            for pending in filter(None, (*self._deliveries.values(), self._reopening)):
                pending.cancel()
            for delivery in (*self._deliveries, *unsent):
                self._state.settle(delivery.share, None)
                delivery.hand_over("mining was stopped")

    def _restore_blocks(self, job: Job) -> None:
        """Sends any saved block on this parent. Mining need not wait for the verdict."""
        warn = (lambda _: None) if self._jobs else partial(self._state.report, kind="warning")
        on_their_way = {delivery.share.header.hash for delivery in self._deliveries}
        for path, header, block in saved_blocks.load(warn):
            if header.hash == job.header.previous_hash:
                saved_blocks.remove(path)
            elif (
                header.previous_hash == job.header.previous_hash and header.hash not in on_their_way
            ):
                own_job = replace(job, header=header, transactions=block[len(bytes(header)) :])
                self._state.unsettled += 1
                self._start(Delivery(Share(own_job, header, "saved"), self._state, path))

    def _is_wanted(self, share: Share) -> bool:
        """Settles a block that is not, and notes the parent of one that is."""
        parent = share.header.previous_hash
        if parent in self._solved_parents:
            self._state.settle(share, None)
        elif share.job not in self._jobs:
            self._state.settle_unsent(share, "template")
        else:
            self._solved_parents = [*self._solved_parents[-15:], parent]
            self._latest_block = None
            return True
        return False

    def _start(self, delivery: Delivery) -> None:
        """Each has a task of its own, so that a call that hangs holds up no later block."""
        self._deliveries[delivery] = asyncio.create_task(self._deliver(delivery))

    async def _deliver(self, delivery: Delivery) -> None:
        share = delivery.share
        outcome, message = await delivery.run(
            self._client, self._node.timeout, latest_job=lambda: self._jobs[-1]
        )
        del self._deliveries[delivery]
        self._state.settle(share, outcome, message, _REJECTION_WEIGHT)
        if not delivery.is_restored:
            self._latest_block, self._has_newer_template = (share, outcome), False
            if outcome == "rejected":
                reopen = partial(self._reopen, share.header.previous_hash)
                self._reopening = asyncio.get_running_loop().call_later(FIRST_DELAY, reopen)

    async def end_rests(self) -> None:
        """Goes back to a solved parent, but only if the node has not taken our block on it."""
        while True:
            resting_on = self._latest_block
            await asyncio.sleep(_REST_SECONDS)
            if self._state.job or not resting_on or resting_on is not self._latest_block:
                continue
            (share, outcome), tip = resting_on, None
            with suppress(NoAnswer, Refusal):
                tip = await self._client.call("getbestblockhash", [], SUBMIT_SECONDS)
            parent = self._jobs[-1].header.previous_hash
            if resting_on is not self._latest_block or self._deliveries:
                continue
            # Without a tip, a later template on the same parent shows only that a doubtful block
            # is missing: a slow node also serves one after a block that it has accepted.
            is_missing = outcome != "accepted" and self._has_newer_template
            if tip == parent or (tip is None and is_missing):
                self._reopen(parent)
            elif not self._state.job and self._state.is_up:
                words = f"the node has no template yet on top of block {share.header.hash}"
                self._state.report(f"waiting, as {words}", kind="warning")
                self._state.set_up(False)

    def _reopen(self, parent: str) -> None:
        self._solved_parents = [other for other in self._solved_parents if other != parent]
        if self._jobs[-1].header.previous_hash not in self._solved_parents:
            self._mine_latest()
