"""One connection's conversation with a Stratum pool: lines in, and lines and events out."""

import itertools
import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .._version import __version__
from ..errors import InputError
from ..params import Params
from ..remote.address import Address
from ..remote.login import Login
from ..remote.redaction import redacted
from . import stratum
from .job import Job, Share
from .messages import Answered, BadJob, Input, NewJob, remark

Message = dict[str, Any]

_JOBS_KEPT = 16
# s-nomp closes a connection that has 10,240 bytes unread.
_MOST_UNANSWERED_BYTES = 10_000


class Ended(Exception):
    """The connection is of no more use."""

    def __init__(self, reason: str, *, is_final: bool = False, is_overdue: bool = False) -> None:
        super().__init__(reason)
        self.is_final, self.is_overdue = is_final, is_overdue


class _Request(NamedTuple):
    on_reply: Callable[[Message], None]
    sent_at: float
    size: int


class Session:
    def __init__(
        self,
        source: int,
        login: Login,
        address: Address,
        *,
        write: Callable[[bytes], object],
        post: Callable[[Input], None],
        params_for: Callable[[list[Any]], Params],  # from the extra parameters of a job
        asks_for_extranonce: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source, self._login, self._address = source, login, address
        self._write, self._post, self._params_for, self._clock = write, post, params_for, clock
        self._asks_for_extranonce = asks_for_extranonce
        self.has_spoken = self.has_asked_for_extranonce = self._is_logged_in = False
        self.answered = 0  # shares
        self._began = self._heard = clock()
        self._ids = itertools.count(1)
        self._requests: dict[str, _Request] = {}  # that are unanswered, the oldest first
        self._waiting: deque[Share] = deque()  # for room among them
        self._nonce1: bytes | None = None
        self._target: int | None = None
        self._notice: list[Any] | None = None  # the latest `mining.notify`
        self._jobs: dict[Job, Any] = {}  # those that still take shares, with the pool's own ids
        self._warned: set[str] = set()
        self._ignored: str | None = None  # a message about the target, since the last that we know
        details = [f"equihash/{__version__}", None, address.host, address.port]
        self._send("mining.subscribe", details, self._on_subscribed)

    @property
    def has_unanswered_shares(self) -> bool:
        return self._is_logged_in and bool(self._requests)

    def time_left(self, timeout: float, patience: float) -> float:
        """Until the pool has been silent for `timeout`, or owed a reply for `patience`."""
        limits = {f"it has been silent for {timeout:g} s": self._heard + timeout}
        if oldest := next(iter(self._requests.values()), None):
            limits["it left a request unanswered"] = oldest.sent_at + patience
        if not self._jobs:  # a pool may talk, and yet never send work
            limits[f"it has sent no job in {2 * timeout:g} s"] = self._began + 2 * timeout
        reason = min(limits, key=limits.__getitem__)
        if (seconds := limits[reason] - self._clock()) <= 0:
            raise Ended(reason, is_overdue=True)
        return seconds

    def take(self, line: bytes) -> list[Any] | None:
        """Handles a line from the pool. Gives the parameters of a `client.reconnect`."""
        if line.startswith(b"HTTP/") and not self.has_spoken:
            raise Ended("it speaks HTTP, not Stratum. For a node, give http://", is_final=True)
        if not line.strip():
            return None
        try:
            message = stratum.parse_line(line)
            self._heard, self.has_spoken = self._clock(), True
            if message.get("method") == "client.reconnect":
                return values if isinstance(values := message.get("params"), list) else []
            if message.get("method") or not {"result", "error"} & message.keys():
                self._on_notification(message)
            else:
                self._on_reply(message)
        except InputError as error:
            self._post(remark("error", f"ignored a line from the pool: {self._quote(error)}"))
        return None

    def submit(self, share: Share) -> None:
        self._waiting.append(share)
        self._send_shares()

    def _send(
        self, method: str, params: list[Any], on_reply: Callable[[Message], None] | None = None
    ) -> None:
        number = next(self._ids)
        line = json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n"
        if on_reply:
            self._requests[str(number)] = _Request(on_reply, self._clock(), len(line))
        self._write(line)

    def _send_shares(self) -> None:
        while self._waiting:
            share = self._waiting[0]
            if share.job in self._jobs:
                values = [self._login.user, self._jobs[share.job], *stratum.submission(share)]
                size = len(json.dumps(values)) + sum(each.size for each in self._requests.values())
                if self._requests and size > _MOST_UNANSWERED_BYTES:
                    return
                self._send("mining.submit", values, partial(self._on_verdict, share, self._clock()))
            else:
                words = "its job had ended, so it was not sent"
                self._post(Answered(self._source, share, "stale", words))
            self._waiting.popleft()

    def _on_reply(self, reply: Message) -> None:
        """One with no id answers the oldest request."""
        number = next(iter(self._requests), "") if reply.get("id") is None else str(reply["id"])
        if request := self._requests.pop(number, None):
            request.on_reply(reply)
            self._send_shares()

    def _on_subscribed(self, reply: Message) -> None:
        match reply:
            case {"result": [_, str(nonce1), *_]}:
                with suppress(InputError):
                    self._nonce1 = stratum.parse_nonce1(nonce1)
        if self._nonce1 is None:
            error = stratum.parse_error(reply) or (None, "no usable nonce1")
            raise Ended(f"it refused the subscription: {self._quote(error[1])}")
        values = [self._login.user, self._login.password_at(self._address)]
        self._send("mining.authorize", values, self._on_authorised)

    def _on_authorised(self, reply: Message) -> None:
        if (error := stratum.parse_error(reply)) or reply.get("result") is False:
            reason = self._quote(error[1]) if error else "it gave no reason"
            raise Ended(f"it refused the login: {reason}", is_final=True)
        # Pools answer this or ignore it, and without ids an answer would pass for a share's.
        if reply.get("id") is not None and self._asks_for_extranonce:
            self.has_asked_for_extranonce = True
            self._send("mining.extranonce.subscribe", [])
        self._is_logged_in = True
        self._post_job()

    def _on_verdict(self, share: Share, sent_at: float, reply: Message) -> None:
        self.answered += 1
        latency, error = self._clock() - sent_at, stratum.parse_error(reply)
        if reply.get("result") and not error:
            self._post(Answered(self._source, share, "accepted", None, latency))
            return
        code, text = error or (None, "the pool gave no reason")
        stale = code == stratum.STALE or re.search("stale|job not found", str(text), re.IGNORECASE)
        words = self._quote(text)
        self._post(Answered(self._source, share, "stale" if stale else "rejected", words, latency))
        if code in (stratum.UNAUTHORISED, stratum.NOT_SUBSCRIBED):
            raise Ended("it has forgotten the login")

    def _on_notification(self, message: Message) -> None:
        match message.get("method"), message.get("params"):
            case "mining.notify", [str() | int(), *_] as notice:
                self._notice = notice
                self._warn_of_ignored_target()
                self._post_job()
            case "mining.set_target", [text, *_]:
                # It applies from the next job, unless the current one came with no target at all.
                first, self._target = self._target is None, stratum.parse_target(text)
                self._ignored = None  # Miningcore sends mining.set_difficulty, and then this
                if first:
                    self._post_job()
            case "mining.set_extranonce", [text, *_]:
                self._nonce1 = stratum.parse_nonce1(text)
            case "client.show_message", [text, *_]:
                self._post(remark("message", f"the pool says: {self._quote(text)}"))
            case "mining.notify" | "mining.set_target" | "mining.set_extranonce" as method, _:
                if method == "mining.notify":
                    self._post(BadJob(self._source, f"{method} has no usable parameters"))
                raise InputError(f"{method} has no usable parameters")
            case str(method), _ if re.search("diff|target", method, re.IGNORECASE):
                self._ignored = self._quote(method)

    def _warn_of_ignored_target(self) -> None:
        if (name := self._ignored) and name not in self._warned and len(self._warned) < 8:
            self._warned.add(name)
            words = "which Equihash pools do not define, so shares may miss its target"
            self._post(remark("warning", f"ignored the pool's {name}, {words}"))

    def _post_job(self) -> None:
        notice = self._notice
        if notice is None or self._nonce1 is None or not self._is_logged_in:
            return
        name, fields, is_clean, extras = notice[0], notice[1:7], any(notice[7:8]), notice[8:]
        try:
            header = stratum.parse_header(fields)
            target = header.target if self._target is None else self._target
            params = self._params_for(extras)
        except InputError as error:
            self._post(BadJob(self._source, self._quote(error)))
            raise
        job = Job(self._quote(name), header, target, params, self._nonce1)
        kept = [
            (old, old_name)
            for old, old_name in self._jobs.items()
            if not is_clean and old_name != name and old.nonce_start == job.nonce_start
        ]
        self._jobs = dict([*kept[-_JOBS_KEPT:], (job, name)])
        self._post(NewJob(self._source, job))

    def _quote(self, text: object) -> str:
        return redacted(text, self._login.password)
