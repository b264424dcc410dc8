"""Which sources are connected, which one is mined to, and when one is not worth mining to."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import SourceError
from ...params import Params
from ...remote.address import Address
from ...wire.printable import printable
from ..events import TooLargeError
from ..job import Job, Share
from ..messages import (
    Answered,
    BadJob,
    Connect,
    Disconnect,
    Lost,
    NewJob,
    Redirected,
    Send,
    SourceEvent,
    Syncing,
    Tell,
)
from .ledger import Ledger, Verdict
from .step import Step

# With more shares than this on their way, the target is absurd or the pool is stuck.
_MOST_SHARES = 1024
# A source is left after this many strikes in a row: 10 rejected shares, 5 blocks, or 50 stale.
_MOST_STRIKES = 50
_REJECTED_SHARE, _REJECTED_BLOCK, _STALE = 5, 10, 1
# A source that has sent a good job is left only after this many that cannot be mined.
_MOST_BAD_JOBS = 3
# A run that is to end by itself gives up on a source that has never answered in this many tries.
_TRIES_AT_START = 5


class Server(NamedTuple):
    """What the user has said of a source."""

    name: str
    is_node: bool
    chain: str | None = None
    params: Params | None = None
    user: str | None = None
    timeout: float = 180.0


class Work(NamedTuple):
    source: int
    job: Job


@dataclass(eq=False)
class _Source:
    number: int
    server: Server
    job: Job | None = None  # a node's outlasts its connection
    shares: list[Share] = field(default_factory=list)  # on their way to a pool
    # The connection
    is_connected: bool = False
    is_syncing: bool = False
    up_since: float | None = None  # its first job on this connection
    next_at: float = -math.inf  # the next source is started then, unless this one has a job
    needed_at: float = -math.inf  # the last time at which it was needed
    connect_at: float = -math.inf
    failures: int = 0  # in a row
    redirect: Address | None = None
    redirected_at: float = -math.inf
    # Its record
    has_answered: bool = False
    accepted_params: Params | None = None
    strikes: int = 0
    struck_since: float = 0.0
    bad_job: str = ""  # what is wrong with the latest one
    bad_jobs: int = 0
    bad_since: float = math.inf
    too_large_since: float = math.inf
    avoidance: float = 0.0  # how long it was last avoided for
    avoided_until: float = -math.inf
    error: SourceError | None = None  # why the miner would end, if this were its only source


class Sources:
    def __init__(self, step: Step, ledger: Ledger, servers: Sequence[Server]) -> None:
        self._step, self._ledger = step, ledger
        self._sources = [_Source(number, server) for number, server in enumerate(servers)]
        self._nodes = [source for source in self._sources if source.server.is_node]
        self._active: _Source | None = None
        self._work: Work | None = None

    def jobs(self) -> dict[int, Job]:
        """Each node's latest, even if the node is away."""
        return {node.number: node.job for node in self._nodes if node.job}

    def templates(self) -> dict[int, Job]:
        """The jobs that show where a node's chain ends now."""
        return {n.number: n.job for n in self._nodes if n.job and n.up_since is not None}

    def have_shares(self) -> bool:
        return any(source.shares for source in self._sources)

    def error(self) -> SourceError | None:
        """Why the miner must end."""
        errors = [source.error for source in self._sources if source.error]
        if len(errors) < len(self._sources):
            return None
        lines = ["no source is left.", *map(str, errors)]
        return SourceError("\n".join(lines)) if errors[1:] else errors[0]

    def add(self, number: int, share: Share) -> None:
        """Sends a share to its pool."""
        source, wanted = self._sources[number], self._ledger.wanted
        if source.up_since is None:
            words = "its job had ended, so it was not sent"
            self._ledger.count(source.server.name, share, "stale", words)
        elif len(source.shares) < (_MOST_SHARES if wanted is None else min(wanted, _MOST_SHARES)):
            source.shares.append(share)
            self._step.do(Send(number, share))

    def handle(self, event: SourceEvent) -> None:
        source, step = self._sources[event.source], self._step
        match event:
            case NewJob(job=job):
                source.up_since = step.now if source.up_since is None else source.up_since
                source.job, source.has_answered, source.is_syncing = job, True, False
                source.error, source.bad_jobs, source.bad_since = None, 0, math.inf
            case Answered(_, share, outcome, message, latency):
                source.shares.remove(share)
                self._ledger.count(source.server.name, share, outcome, message)
                if latency is not None:
                    self._ledger.note_latency(latency)
                    self.note_verdict(Verdict(source.number, share.job, outcome, message))
            case BadJob(reason=reason):
                source.bad_job, source.bad_since = reason, min(source.bad_since, step.now)
                source.bad_jobs += 1
            case Syncing(reason=reason):
                if not source.is_syncing:
                    step.say("error", f"waiting, as the node is still syncing: {reason}")
                source.is_syncing = source.has_answered = True
                source.job = source.up_since = source.error = None
                source.next_at = step.now
            case Redirected():
                self._on_redirect(source, event)
            case Lost():
                self._on_loss(source, event)

    def note_verdict(self, verdict: Verdict) -> None:
        source, step = self._sources[verdict.source], self._step
        if verdict.outcome == "accepted":
            source.accepted_params, source.redirected_at = verdict.job.params, -math.inf
            source.strikes = source.failures = source.bad_jobs = 0
            source.avoidance, source.bad_since = 0.0, math.inf
            return
        source.struck_since = source.struck_since if source.strikes else step.now
        rejection = _REJECTED_BLOCK if source.server.is_node else _REJECTED_SHARE
        source.strikes += rejection if verdict.outcome == "rejected" else _STALE
        if source.strikes >= _MOST_STRIKES and step.now >= source.struck_since + step.timings.burst:
            has_worked = source.accepted_params == verdict.job.params
            cause = "It accepted earlier ones." if has_worked else _likely_cause(verdict)
            words = f"accepts nothing that it is sent; the last answer was {verdict.message!r}"
            self._leave(source, f"{source.server.name} {words}. {cause}".rstrip())

    def note_stall(self, number: int) -> None:
        """No working device has room for its job. It is not left, as a larger one may recover."""
        source = self._sources[number]
        if self._sources[1:] and self._step.is_due(source.avoided_until):
            words = f"no working device has room for the jobs of {source.server.name}"
            self._step.say("warning", f"{words}, so the other sources come first")
            self._avoid(source)

    def update(self, solved: Collection[int], too_large: Mapping[Params, str]) -> Work | None:
        """Connects sources in order until one has a job, and gives that job.

        The nodes in `solved` have a job on a parent for which we already have a block.
        """
        step, chosen, oversized, is_needed = self._step, None, None, True
        for source in self._sources:
            self._judge_jobs(source, too_large)
        for source in sorted(self._sources, key=lambda each: not step.is_due(each.avoided_until)):
            has_job = source.up_since is not None and source.number not in solved
            if has_job and source.too_large_since == math.inf:
                chosen, source.next_at = chosen or source, math.inf
            else:
                oversized = oversized or (source if has_job else None)
                source.next_at = min(source.next_at, step.now + step.timings.fallback)
            self._connect_if(source, is_needed or source is chosen)
            is_needed = is_needed and step.is_due(source.next_at)
        # With no better job, the devices try again to make room for one that was too large, or
        # keep to the last template of a node that is away.
        source = chosen or oversized or self._active or self._sources[0]
        if self._active and self._active.number in solved and source.number not in solved:
            words = "has no template yet on top of our block, so another source is mined to"
            step.say("warning", f"{self._active.server.name} {words}")
        if not source.job or source.number in solved:
            self._work = None
        elif not self._work or self._work.job is not source.job:
            self._move_to(source, source.job)
        return self._work

    def close(self) -> None:
        for source in self._sources:
            self._disconnect(source)

    def _move_to(self, source: _Source, job: Job) -> None:
        server, progress = source.server, self._ledger.progress
        if source is not self._active and self._sources[1:]:
            self._step.do(Tell("source", {"source": server.name}))
        self._active, self._work = source, Work(source.number, job)
        progress.source, progress.chain, progress.user = server.name, server.chain, server.user
        self._ledger.note_job(server.name, job)

    def _connect_if(self, source: _Source, is_needed: bool) -> None:
        step = self._step
        if is_needed:
            source.needed_at = math.inf
            if not source.is_connected and step.is_due(source.connect_at):
                step.do(Connect(source.number, source.redirect))
                if not source.failures:
                    source.error, source.next_at = None, step.now + step.timings.fallback
                source.is_connected, source.redirect = True, None
        elif source.is_connected:
            # It stays for a moment, to take the shares that the devices are still finding for it.
            source.needed_at = min(source.needed_at, step.now)
            if not source.shares and step.is_due(source.needed_at + step.timings.fallback):
                self._disconnect(source)

    def _disconnect(self, source: _Source) -> None:
        if source.is_connected:
            self._step.do(Disconnect(source.number))
        for share in source.shares:
            words = "the connection ended before the pool's answer"
            self._ledger.count(source.server.name, share, "stale", words)
        source.is_connected, source.up_since, source.shares = False, None, []
        source.job = source.job if source.server.is_node and source is self._active else None

    def _on_loss(self, source: _Source, loss: Lost) -> None:
        step, timings = self._step, self._step.timings
        if loss.is_hopeless or (loss.is_final and not source.has_answered):
            self._leave(source, loss.reason)
            return
        was_steady = source.up_since is not None and step.now > source.up_since + timings.steady
        source.failures = 1 if was_steady else source.failures + 1
        # At random, so that a pool's miners do not all return at once.
        delay = timings.delay(timings.first_retry, source.failures) * step.random.uniform(0.75, 1)
        step.say("error", f"{loss.reason}; trying again in {delay:.1f} s")
        self._disconnect(source)
        source.connect_at, source.next_at = step.now + delay, step.now
        if loss.was_silent:
            self._avoid(source)
        if self._ledger.wanted and not source.has_answered and source.failures >= _TRIES_AT_START:
            source.error = SourceError(printable(loss.reason))

    def _on_redirect(self, source: _Source, redirect: Redirected) -> None:
        step, timings = self._step, self._step.timings
        is_soon = step.now < source.redirected_at + timings.redirects
        source.redirected_at = step.now
        if is_soon:
            words = f"{source.server.name} sends client.reconnect again and again"
            self._on_loss(source, Lost(source.number, words))
            return
        wait = min(max(redirect.wait, timings.first_retry), timings.longest_redirect)
        if wait > timings.fallback:
            step.say("message", f"the pool asks to reconnect in {wait:g} s")
            source.next_at = step.now
        self._disconnect(source)
        source.redirect, source.connect_at = redirect.address, step.now + wait

    def _judge_jobs(self, source: _Source, too_large: Mapping[Params, str]) -> None:
        step, kind = self._step, SourceError
        if source.job and source.job.params in too_large:
            source.too_large_since = min(source.too_large_since, step.now)
            since, reason, kind = (
                source.too_large_since,
                too_large[source.job.params],
                TooLargeError,
            )
        else:
            source.too_large_since = math.inf
            if source.bad_jobs < (_MOST_BAD_JOBS if source.job else 1):
                return
            since, reason = source.bad_since, source.bad_job
        if step.is_due(since + step.timings.bad_jobs):
            self._leave(source, f"the jobs of {source.server.name} cannot be mined: {reason}", kind)

    def _leave(self, source: _Source, reason: str, kind: type[SourceError] = SourceError) -> None:
        """An error's lines are shown as lines, so a server's words must not break one."""
        step = self._step
        self._disconnect(source)
        self._avoid(source)
        source.job, source.error = None, kind(printable(reason))
        source.strikes = source.failures = source.bad_jobs = 0
        source.bad_since = source.too_large_since = math.inf
        source.connect_at, source.next_at = step.now + step.timings.longest_delay, step.now
        if not self.error():
            step.say("error", f"leaving a source: {reason}", source=source.server.name)

    def _avoid(self, source: _Source) -> None:
        timings = self._step.timings
        doubled = max(2 * source.avoidance, timings.first_avoidance)
        source.avoidance = min(doubled, timings.longest_avoidance)
        source.avoided_until = self._step.now + source.avoidance


def _likely_cause(verdict: Verdict) -> str:
    message = verdict.message or ""
    # A node's newest header has held under the parameters, if it has any proof of work to show.
    if verdict.job.height is not None and not re.search("solution", message, re.IGNORECASE):
        return ""
    if re.search("difficult|target|high-hash", message, re.IGNORECASE):
        return "Its target is probably not the one that it sent, or its puzzle is another."
    if verdict.outcome == "stale":
        return "Its jobs end before a share arrives."
    return (
        f"Its parameters are probably not {verdict.job.params.spelled}: "
        "give --chain, or --params and --personalization."
    )
