"""One connection's conversation with a Stratum pool: lines in, and lines and events out."""

import itertools
import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from .._version import __version__
from ..errors import InputError
from ..params import ZCASH, Params
from ..remote.address import Address, parse_url
from ..remote.login import POOL_SCHEMES, is_secret
from ..remote.redaction import redacted
from . import stratum
from .job import Job, Share
from .messages import Answered, BadJob, Input, NewJob, remark
from .pool import Pool

Message = dict[str, Any]

_JOBS_KEPT = 16
# s-nomp closes a connection that has 10,240 bytes unread.
_MOST_UNANSWERED_BYTES = 10_000


class Ended(Exception):
    """The connection is of no more use. The details are fields of `Lost`."""

    def __init__(self, reason: str, **details: Any) -> None:
        super().__init__(reason)
        self.details = details


@dataclass
class History:
    """What one connection passes on to the next."""

    asks_for_extranonce: bool = True
    has_warned_of_params: bool = False
    has_warned_of_target: bool = False


class _Request(NamedTuple):
    on_reply: Callable[[Message], None]
    sent_at: float
    size: int


@dataclass
class Session:
    source: int
    pool: Pool
    address: Address  # the pool's own, or the one that it has redirected to
    history: History
    write: Callable[[bytes], object]
    post: Callable[[Input], None]
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self.has_spoken = self._is_logged_in = self._has_answered = self._is_overdue = False
        self._began = self._heard = self.clock()
        self._ids = itertools.count(1)
        self._requests: dict[str, _Request] = {}  # that are unanswered, the oldest first
        self._waiting: deque[Share] = deque()  # for room among them
        self._nonce1: bytes | None = None
        self._target: int | None = None
        self._notice: list[Any] | None = None  # the latest `mining.notify`
        self._jobs: dict[Job, Any] = {}  # those that still take shares, with the pool's own ids
        self._ignored: str | None = None  # a message about the target, since the last that we know
        details = [f"equihash/{__version__}", None, self.address.host, self.address.port]
        self._send("mining.subscribe", details, self._on_subscribed)

    def time_left(self, patience: float) -> float:
        """Until the pool has been silent for its timeout, or owed a reply for `patience`."""
        timeout = self.pool.server.timeout
        limits = {f"it has been silent for {timeout:g} s": self._heard + timeout}
        if oldest := next(iter(self._requests.values()), None):
            limits["it left a request unanswered"] = oldest.sent_at + patience
        if not self._jobs:  # a pool may talk, and yet never send work
            limits[f"it has sent no job in {2 * timeout:g} s"] = self._began + 2 * timeout
        reason = min(limits, key=limits.__getitem__)
        if (seconds := limits[reason] - self.clock()) <= 0:
            self._is_overdue = True
            raise Ended(reason)
        return seconds

    def take(self, line: bytes) -> None:
        if line.startswith(b"HTTP/") and not self.has_spoken:
            raise Ended("it speaks HTTP, not Stratum. For a node, give http://", is_final=True)
        if not line.strip():
            return
        try:
            message = stratum.parse_line(line)
            self._heard, self.has_spoken = self.clock(), True
            if message.get("method") or not {"result", "error"} & message.keys():
                self._on_notification(message)
            else:
                self._on_reply(message)
        except InputError as error:
            self.post(remark("error", f"ignored a line from the pool: {self._quote(error)}"))

    def submit(self, share: Share) -> None:
        self._waiting.append(share)
        self._send_shares()

    def close(self) -> bool:
        """Gives whether the pool is to blame for leaving shares unanswered."""
        has_hung_up = self._is_logged_in and not (self._has_answered or self._is_overdue)
        if has_hung_up and self.history.asks_for_extranonce:
            self.history.asks_for_extranonce = False  # it is optional, and some pools hang up on it
            return False
        return self._is_logged_in and bool(self._requests) and (has_hung_up or self._is_overdue)

    def _send(
        self, method: str, params: list[Any], on_reply: Callable[[Message], None] | None
    ) -> None:
        number = next(self._ids)
        line = json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n"
        if on_reply:
            self._requests[str(number)] = _Request(on_reply, self.clock(), len(line))
        self.write(line)

    def _send_shares(self) -> None:
        while self._waiting:
            if (share := self._waiting[0]).job in self._jobs:
                values = [self.pool.login.user, self._jobs[share.job], *stratum.submission(share)]
                size = len(json.dumps(values)) + sum(each.size for each in self._requests.values())
                if self._requests and size > _MOST_UNANSWERED_BYTES:
                    return
                self._send("mining.submit", values, partial(self._on_verdict, share, self.clock()))
            else:
                words = "its job had ended, so it was not sent"
                self.post(Answered(self.source, share, "stale", words))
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
        values = [self.pool.login.user, self.pool.login.password_at(self.address)]
        self._send("mining.authorize", values, self._on_authorised)

    def _on_authorised(self, reply: Message) -> None:
        if (error := stratum.parse_error(reply)) or reply.get("result") is False:
            reason = self._quote(error[1]) if error else "it gave no reason"
            raise Ended(f"it refused the login: {reason}", is_final=True)
        # Pools answer this or ignore it, and without ids an answer would pass for a share's.
        if reply.get("id") is not None and self.history.asks_for_extranonce:
            self._send("mining.extranonce.subscribe", [], None)
        self._is_logged_in = True
        self._post_job()

    def _on_verdict(self, share: Share, sent_at: float, reply: Message) -> None:
        latency, error = self.clock() - sent_at, stratum.parse_error(reply)
        self._has_answered = True
        if reply.get("result") and not error:
            self.post(Answered(self.source, share, "accepted", None, latency))
            return
        code, text = error or (None, "the pool gave no reason")
        stale = code == stratum.STALE or re.search("stale|job not found", str(text), re.IGNORECASE)
        words = self._quote(text)
        self.post(Answered(self.source, share, "stale" if stale else "rejected", words, latency))
        if code in (stratum.UNAUTHORISED, stratum.NOT_SUBSCRIBED):
            raise Ended("it has forgotten the login")

    def _on_notification(self, message: Message) -> None:
        match message.get("method"), message.get("params"):
            case "mining.notify", notice:
                self._notice = notice if isinstance(notice, list) else []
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
                self.post(remark("message", f"the pool says: {self._quote(text)}"))
            case "client.reconnect", values:
                self._redirect(*(values[:3] if isinstance(values, list) else []))
            case "mining.set_target" | "mining.set_extranonce" as method, _:
                raise InputError(f"{method} has no usable parameters")
            case str(method), _ if re.search("diff|target", method, re.IGNORECASE):
                self._ignored = self._quote(method)

    def _post_job(self) -> None:
        if (notice := self._notice) is None or self._nonce1 is None or not self._is_logged_in:
            return
        if self._ignored and not self.history.has_warned_of_target:
            self.history.has_warned_of_target = True
            words = "which Equihash pools do not define, so shares may miss its target"
            self.post(remark("warning", f"ignored the pool's {self._ignored}, {words}"))
        try:
            header, params = stratum.parse_header(notice[1:7]), self._params_for(notice[8:])
            target = header.target if self._target is None else self._target
        except InputError as error:
            self.post(BadJob(self.source, self._quote(error)))
            raise
        name, is_clean = notice[0], any(notice[7:8])
        job = Job(self._quote(name), header, target, params, self._nonce1)
        kept = [
            (old, old_name)
            for old, old_name in self._jobs.items()
            if not is_clean and old_name != name and old.nonce_start == job.nonce_start
        ]
        self._jobs = dict([*kept[-_JOBS_KEPT:], (job, name)])
        self.post(NewJob(self.source, job))

    def _params_for(self, extras: list[Any]) -> Params:
        ours, named = self.pool.server.params, None
        if ours is None:
            return stratum.parse_params(extras, ZCASH)
        with suppress(InputError):
            named = stratum.parse_params(extras, ours)
        if named and self.pool.follow_personalization and (named.n, named.k) == (ours.n, ours.k):
            return named
        if named != ours and not self.history.has_warned_of_params:
            self.history.has_warned_of_params, theirs = True, self._quote(extras[:2])
            words = f"the pool's jobs name the parameters {theirs}; mining {ours.spelled} as asked"
            self.post(remark("error", words))
        return ours

    def _redirect(self, host: object = None, port: object = None, wait: object = None) -> None:
        pool, current, host = self.pool, self.address, host or self.address.host
        place = f"[{host}]" if ":" in str(host) else host
        address, _, _ = parse_url(
            f"{current.scheme}://{place}:{port or current.port}", POOL_SCHEMES
        )
        words = f"it asks us to reconnect to {self._quote(address)}"
        if address.host not in (current.host, pool.address.host) and not pool.allow_redirect:
            raise InputError(f"{words}, which needs --allow-redirect")
        if is_secret(pool.login.password) and not is_secret(pool.login.password_at(address)):
            note = "which does not get the password. If it needs that, give its URL"
            self.post(remark("warning", f"{pool.address}: {words}, {note}"))
        seconds = wait if isinstance(wait, int | float) and wait > 0 else 0
        raise Ended(words, redirect=address, wait=seconds)

    def _quote(self, text: object) -> str:
        return redacted(text, self.pool.login.password)
