"""Private. One connection's conversation with a Stratum pool."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._version import __version__
from ..errors import InputError
from ..params import Params
from ..remote.address import Address
from ..remote.login import Login
from ..remote.redaction import redacted
from . import stratum
from .channel import Channel, Message
from .job import Job, Share
from .retry import RetryableError, together
from .source_state import SourceState

_JOBS_KEPT = 16


@dataclass
class SessionSettings:
    """What a pool's connections share."""

    login: Login
    params_for: Callable[[list[Any]], Params]  # from the extra parameters of a job
    on_job: Callable[[], None]  # once the login has passed too
    timeout: float
    on_reconnect: Callable[[list[Any]], None]  # raises to end the session
    asks_for_extranonce: bool


class Session:
    def __init__(
        self, channel: Channel, address: Address, settings: SessionSettings, state: SourceState
    ) -> None:
        self._channel, self._address = channel, address
        self._settings, self._state = settings, state
        self.has_asked_for_extranonce = False
        self.answered = self.unanswered = 0  # shares
        self._logged_in = asyncio.Event()
        self._nonce1: bytes | None = None
        self._target: int | None = None
        self._notice: list[Any] | None = None  # the latest `mining.notify`
        self._jobs: dict[Job, Any] = {}  # those that still take shares, with the pool's own ids
        self._warned: set[str] = set()
        self._ignored: str | None = None  # a message about the target, since the last that we know

    async def run(self) -> None:
        agent = f"equihash/{__version__}"
        details = [agent, None, self._address.host, self._address.port]
        self._channel.send("mining.subscribe", details, self._on_subscribed)
        try:
            await together(self._listen(), self._submit(), self._channel.watch(), self._await_job())
        finally:
            self._state.withdraw()  # the next connection has another nonce1
            self._channel.close()

    async def _listen(self) -> None:
        while True:
            line = await self._channel.read_line()
            if line.startswith(b"HTTP/") and not self._channel.has_spoken:
                fault = f"{self._address} speaks HTTP, not Stratum. For a node, give http://"
                raise RetryableError(fault, final=True)
            try:
                if line.strip() and not self._channel.route(message := stratum.parse_line(line)):
                    self._on_notification(message)
            except InputError as error:
                self._state.report(f"ignored a line from the pool: {self._quote(error)}")

    async def _await_job(self) -> None:
        """A pool may talk, and yet never send work."""
        await asyncio.sleep(2 * self._settings.timeout)
        if not self._jobs:
            raise ConnectionError(f"it has sent no job in {2 * self._settings.timeout:g} s")
        await asyncio.Event().wait()

    def _on_subscribed(self, reply: Message | None) -> None:
        match reply:
            case None:
                return
            case {"result": [_, str(nonce1), *_]}:
                with suppress(InputError):
                    self._nonce1 = stratum.parse_nonce1(nonce1)
        if self._nonce1 is None:
            error = stratum.parse_error(reply) or (None, "no usable nonce1")
            raise ConnectionError(f"it refused the subscription: {self._quote(error[1])}")
        login = self._settings.login
        values = [login.user, login.password_at(self._address)]
        self._channel.send("mining.authorize", values, self._on_authorised)
        self._post()

    def _on_authorised(self, reply: Message | None) -> None:
        if reply is None:
            return
        if (error := stratum.parse_error(reply)) or reply.get("result") is False:
            reason = self._quote(error[1]) if error else "it gave no reason"
            raise RetryableError(f"{self._address} refused the login: {reason}", final=True)
        # Pools answer this or ignore it, and without ids an answer would pass for a share's.
        if reply.get("id") is not None and self._settings.asks_for_extranonce:
            self.has_asked_for_extranonce = True
            self._channel.send("mining.extranonce.subscribe", [])
        self._logged_in.set()
        if self._jobs:
            self._settings.on_job()

    def _on_notification(self, message: Message) -> None:
        match message.get("method"), message.get("params"):
            case "mining.notify", [str() | int(), *_] as notice:
                self._notice = notice
                self._warn_of_ignored_target()
                self._post()
            case "mining.set_target", [text, *_]:
                # It applies from the next job, unless the current one came with no target at all.
                first, self._target = self._target is None, stratum.parse_target(text)
                self._ignored = None  # Miningcore sends mining.set_difficulty, and then this
                if first:
                    self._post()
            case "mining.set_extranonce", [text, *_]:
                self._nonce1 = stratum.parse_nonce1(text)
            case "client.reconnect", values:
                self._settings.on_reconnect(values if isinstance(values, list) else [])
            case "client.show_message", [text, *_]:
                self._state.report(f"the pool says: {self._quote(text)}", kind="message")
            case "mining.notify", _:
                self._state.health.note_bad_job(
                    error := InputError("mining.notify has no usable parameters")
                )
                raise error
            case "mining.set_target" | "mining.set_extranonce" as method, _:
                raise InputError(f"{method} has no usable parameters")
            case str(method), _ if re.search("diff|target", method, re.IGNORECASE):
                self._ignored = self._quote(method)

    def _warn_of_ignored_target(self) -> None:
        if (name := self._ignored) and name not in self._warned and len(self._warned) < 8:
            self._warned.add(name)
            words = "which Equihash pools do not define, so shares may miss its target"
            self._state.report(f"ignored the pool's {name}, {words}", kind="warning")

    def _post(self) -> None:
        if self._notice is None or self._nonce1 is None:
            return
        name, fields, clean, extras = (
            self._notice[0],
            self._notice[1:7],
            self._notice[7:8],
            self._notice[8:],
        )
        try:
            header = stratum.parse_header(fields)
            target = header.target if self._target is None else self._target
            params = self._settings.params_for(extras)
        except InputError as error:
            self._state.health.note_bad_job(InputError(self._quote(error)))
            raise
        job = Job(self._quote(name), header, target, params, self._nonce1)
        kept = [
            (old, old_name)
            for old, old_name in self._jobs.items()
            if not any(clean) and old_name != name and old.nonce_start == job.nonce_start
        ]
        self._jobs = dict([*kept[-_JOBS_KEPT:], (job, name)])
        self._state.post(job)
        if self._logged_in.is_set():
            self._settings.on_job()

    async def _submit(self) -> None:
        await self._logged_in.wait()
        while True:
            share = await self._state.shares.get()
            values = [
                self._settings.login.user,
                self._jobs.get(share.job),
                *stratum.submission(share),
            ]
            is_sent = False
            try:
                await self._channel.wait_for_room(values)
                if is_sent := share.job in self._jobs:
                    on_reply = partial(self._on_verdict, share, time.monotonic())
                    self._channel.send("mining.submit", values, on_reply)
            finally:
                if not is_sent:
                    self._state.settle_unsent(share)

    def _on_verdict(self, share: Share, sent_at: float, reply: Message | None) -> None:
        if reply is None:
            self.unanswered += 1
            self._state.settle(share, "stale", "the connection ended before the pool's answer")
            return
        self.answered += 1
        self._state.note_answer(time.monotonic() - sent_at)
        error = stratum.parse_error(reply)
        if reply.get("result") and not error:
            self._state.settle(share, "accepted")
            return
        code, text = error or (None, "the pool gave no reason")
        stale = code == stratum.STALE or re.search("stale|job not found", str(text), re.IGNORECASE)
        self._state.settle(share, "stale" if stale else "rejected", self._quote(text))
        if code in (stratum.UNAUTHORISED, stratum.NOT_SUBSCRIBED):
            raise ConnectionError("it has forgotten the login")

    def _quote(self, text: object) -> str:
        return redacted(text, self._settings.login.password)
