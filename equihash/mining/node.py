"""A Zebra node as a source of jobs: `getblocktemplate` and `submitblock`."""

import asyncio
import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ..errors import InputError, SourceError
from ..params import ZCASH, Params
from .desk import Desk
from .events import Outcome
from .job import Job, Share
from .node_rpc import Client, NoAnswer, Refusal, Slow, Unauthorised, parse_template
from .remote import FIRST_DELAY, Backoff, parse_url, tls_context, together

SCHEMES = ("http", "https")
_POLL_SECONDS = 1.0
_SUBMIT_SECONDS = 30.0
# How long to wait for a new parent after a block that the node did not reject.
_REST_SECONDS = 30.0


class Node:
    """Logs in with `cookie`, a file, or with a password; on this machine, by default, with Zebra's
    own cookie. `timeout` bounds a long poll, and for how long a block's delivery is retried."""

    def __init__(
        self,
        url: str,
        user: str | None = None,
        password: str | None = None,
        *,
        cookie: str | os.PathLike[str] | None = None,
        params: Params | None = None,
        timeout: float = 180.0,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self.address, url_user, url_password = parse_url(url, SCHEMES)
        password = url_password if password is None else password
        usual = user_cache_path("zebra", appauthor=False, opinion=False) / ".cookie"
        self._login: tuple[str, str] | Path | None = None
        if cookie is not None:
            self._login = Path(cookie).expanduser()
        elif password is not None:
            self._login = (user or url_user or "", password)
        elif self.address.host in ("localhost", "127.0.0.1", "::1") and usual.exists():
            self._login = usual
        self.params = params or ZCASH
        self.timeout = timeout
        self._tls = tls_context(ca_file)

    async def run(self, desk: Desk) -> None:
        client = Client(self.address, self._login, self._tls)
        async with client.http:
            work = _Work(self, client, desk)
            await together(work.follow_templates(), work.deliver_blocks())


class _Work:
    def __init__(self, node: Node, client: Client, desk: Desk) -> None:
        self._node, self._client, self._desk = node, client, desk
        self._jobs: list[Job] = []  # those whose blocks are still wanted, the latest last
        self._solved_parent: str | None = None  # one block a parent, or a GPU floods the node
        self._resume = asyncio.Event()  # clear while the devices rest after a block
        self._resume.set()

    async def follow_templates(self) -> None:
        """While the node is away, mining goes on with the last template."""
        backoff, numbers, poll_id, said = Backoff(), itertools.count(1), None, None
        while True:
            request = {"capabilities": ["coinbasetxn", "longpoll"]}
            request |= {"longpollid": poll_id} if poll_id else {}
            try:
                template = await self._client.call(
                    "getblocktemplate", [request], self._node.timeout
                )
                job = parse_template(template, str(next(numbers)), self._node.params)
            except (NoAnswer, Refusal, InputError) as error:
                if isinstance(error, Refusal) and error.not_ready:
                    if not said:
                        self._desk.report(said := f"waiting, as the node is still syncing: {error}")
                    backoff.succeeded()
                    await asyncio.sleep(_POLL_SECONDS)
                elif not (isinstance(error, Slow) and poll_id):  # a long poll may well run out
                    await self._failed(backoff, error)
                poll_id = None
                continue
            backoff.succeeded()
            self._take(job, keep_older=template.get("submitold") is not False)
            if template.get("longpollid") in (None, poll_id):
                await asyncio.sleep(_POLL_SECONDS)
            poll_id, said = template.get("longpollid"), None

    async def _failed(self, backoff: Backoff, error: Exception) -> None:
        cause = f"its template is unusable: {error}" if isinstance(error, InputError) else error
        if isinstance(error, Unauthorised) and not backoff.has_connected:
            raise SourceError(f"{self._node.address}: {cause}")
        await backoff.failed(self._desk, f"{self._node.address}: {cause}")

    def _take(self, job: Job, keep_older: bool) -> None:
        parent = job.header.previous_hash
        if keep_older and self._jobs and self._jobs[-1].header == job.header:
            return
        older = [old for old in self._jobs[-4:] if old.header.previous_hash == parent]
        self._jobs = [*older, job] if keep_older else [job]
        if self._resume.is_set() or parent != self._solved_parent:
            self._mine_latest()

    def _mine_latest(self) -> None:
        if self._jobs[-1].header.previous_hash == self._solved_parent:
            self._solved_parent = None
        self._resume.set()
        self._desk.post(self._jobs[-1])

    async def deliver_blocks(self) -> None:
        while True:
            share = await self._desk.shares.get()
            parent = share.header.previous_hash
            if parent == self._solved_parent:
                self._desk.settle(share, None)
            elif share.job not in self._jobs:
                self._desk.settle(share, "stale", "its template had ended, so it was not sent")
            else:
                self._solved_parent = parent
                self._resume.clear()
                self._desk.post(None)
                outcome = await self._deliver(share)
                await self._rest(FIRST_DELAY if outcome == "rejected" else _REST_SECONDS)

    async def _deliver(self, share: Share) -> Outcome | None:
        block = (bytes(share.header) + share.job.transactions).hex()
        outcome: Outcome | None = None
        message: str | None = "mining was stopped"
        try:
            outcome, message = await self._submit(block)
        except NoAnswer as error:
            message = str(error)
        finally:
            self._desk.settle(share, outcome, message)
            if outcome is None:
                summary = f"block {share.header.hash} may not have reached the node: {message}"
                self._desk.report(summary, block=block, height=share.job.height)
        return outcome

    async def _submit(self, block: str) -> tuple[Outcome, str | None]:
        deadline, retried = time.monotonic() + self._node.timeout, False
        while True:
            try:
                patience = min(self._node.timeout, _SUBMIT_SECONDS)
                answer = await self._client.call("submitblock", [block], patience)
            except (NoAnswer, Refusal) as error:
                if isinstance(error, Refusal) and not error.not_ready:
                    return "rejected", str(error)
                if time.monotonic() > deadline:
                    raise NoAnswer(str(error)) from None
                if not retried:
                    self._desk.report(f"cannot deliver a block, and will keep trying: {error}")
                retried = True
                await asyncio.sleep(FIRST_DELAY)
                continue
            if answer is None or (answer == "duplicate" and retried):
                return "accepted", None
            undecided = answer in ("duplicate", "duplicate-inconclusive", "inconclusive")
            return "stale" if undecided else "rejected", f"{answer!s:.300}"

    async def _rest(self, seconds: float) -> None:
        """Goes back to the same parent, unless a new one comes first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._resume.wait()
        if not self._resume.is_set():
            self._mine_latest()
