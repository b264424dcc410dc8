"""Which sources are connected, which one is mined to, and when one is not worth mining to."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import SourceError
from ...remote.address import Address
from ...wire.printable import printable
from .. import messages as m
from ..events import Outcome, TooLargeError
from ..job import Job, Server, Share
from ..stratum import DIFFICULTY_ONE
from .step import Step

# With more shares than this on their way, the target is absurd or the pool is stuck.
_MOST_SHARES = 1024
# A source is left after this many strikes in a row: 10 rejected shares, 5 blocks, or 50 stale.
_MOST_STRIKES, _REJECTED_SHARE, _REJECTED_BLOCK, _STALE = 50, 5, 10, 1
# A source that has sent a good job is left only after this many that cannot be mined.
_MOST_BAD_JOBS = 3
# A run that is to end by itself gives up on a source that has never answered in this many tries.
_TRIES_AT_START = 5


@dataclass(eq=False)
class Source:
    number: int
    server: Server
    job: Job | None = None  # a node's outlasts its connection
    shares: list[Share] = field(default_factory=list)  # on their way to a pool
    # The connection
    is_connected: bool = False
    up_since: float = math.inf  # its first job on this connection
    next_at: float = -math.inf  # the next source is started then, unless this one has a job
    needed_at: float = -math.inf  # the last time at which it was needed
    connect_at: float = -math.inf
    failures: int = 0  # in a row
    redirect: Address | None = None
    # Its record
    has_answered: bool = False
    has_accepted: bool = False
    strikes: int = 0
    struck_since: float = 0.0
    bad_jobs: int = 0  # in a row
    bad_job: str = ""  # what is wrong with the latest one
    bad_since: float = math.inf
    too_large_since: float = math.inf
    avoidance: float = 0.0  # how long it was last avoided for
    avoided_until: float = -math.inf
    error: SourceError | None = None  # why the miner would end, if this were its only source

    @property
    def is_up(self) -> bool:
        return self.up_since < math.inf


class Work(NamedTuple):
    source: Source
    job: Job


class Sources:
    def __init__(self, step: Step, servers: Sequence[Server]) -> None:
        self._step = step
        self.all = [Source(number, server) for number, server in enumerate(servers)]
        self._active: Source | None = None
        self._work: Work | None = None

    def error(self) -> SourceError | None:
        """Why the miner must end."""
        errors = [source.error for source in self.all if source.error]
        if len(errors) < len(self.all):
            return None
        lines = ["no source is left.", *map(str, errors)]
        return SourceError("\n".join(lines)) if errors[1:] else errors[0]

    def add(self, pool: Source, share: Share) -> None:
        step = self._step
        if not pool.is_up:
            step.count(pool.server.name, share, "stale", "its job had ended, so it was not sent")
        elif step.wanted != 0 and len(pool.shares) < min(step.wanted or math.inf, _MOST_SHARES):
            pool.shares.append(share)
            step.do(m.Send(pool.number, share))

    def handle(self, event: m.SourceEvent) -> None:
        source, step = self.all[event.source], self._step
        match event:
            case m.NewJob(job=job):
                source.job, source.has_answered, source.error = job, True, None
                source.bad_jobs, source.next_at = 0, source.next_at if job else step.now
                source.up_since = min(source.up_since, step.now) if job else math.inf
            case m.Answered(_, share, outcome, message, latency):
                source.shares.remove(share)
                step.count(source.server.name, share, outcome, message)
                if latency is not None:
                    step.note_latency(latency)
                    self.note_verdict(source, share.job, outcome, message)
            case m.BadJob(reason=reason):
                source.bad_since = source.bad_since if source.bad_jobs else step.now
                source.bad_job, source.bad_jobs = reason, source.bad_jobs + 1
            case m.Lost() if event.is_hopeless or (event.is_final and not source.has_answered):
                self._leave(source, event.reason)
            case m.Lost():
                self._on_loss(source, event)

    def note_verdict(self, source: Source, job: Job, outcome: Outcome, message: str | None) -> None:
        step, is_node = self._step, source.server.is_node
        if outcome == "accepted":
            source.has_accepted, source.avoidance = True, 0.0
            source.strikes = source.failures = source.bad_jobs = 0
            return
        source.struck_since = source.struck_since if source.strikes else step.now
        rejection = _REJECTED_BLOCK if is_node else _REJECTED_SHARE
        source.strikes += rejection if outcome == "rejected" else _STALE
        if source.strikes >= _MOST_STRIKES and step.now >= source.struck_since + step.timings.burst:
            words = f"accepts nothing that it is sent; the last answer was {message!r}."
            # A node's newest header has held under the parameters, unless it has no proof of work.
            is_suspect = "solution" in str(message) if is_node else outcome == "rejected"
            if is_suspect and not source.has_accepted:
                words += f" Its parameters are probably not {job.params.spelled}: give --chain, "
                words += "or --params and --personalization."
            self._leave(source, f"{source.server.name} {words}")

    def note_stall(self, source: Source) -> None:
        """No working device has room for its job. It is not left, as a larger one may recover."""
        if self.all[1:] and self._step.is_due(source.avoided_until):
            words = f"no working device has room for the jobs of {source.server.name}"
            self._step.say("warning", f"{words}, so the other sources come first")
            self._avoid(source)

    def update(self, done: Collection[Source], too_large: m.TooSmall | None) -> Work | None:
        """Connects sources in order until one has a job, and gives that job.

        The jobs of the sources that are `done` have nothing left to mine.
        """
        step, chosen, oversized, is_needed = self._step, None, None, True
        for source in self.all:
            self._judge_jobs(source, too_large)
        for source in sorted(self.all, key=lambda each: not step.is_due(each.avoided_until)):
            has_job = source.is_up and source not in done
            if has_job and source.too_large_since == math.inf:
                chosen, source.next_at = chosen or source, math.inf
            else:
                oversized = oversized or (source if has_job else None)
                source.next_at = min(source.next_at, step.now + step.timings.fallback)
            self._connect_if(source, is_needed or source is chosen)
            is_needed = is_needed and step.is_due(source.next_at)
        # With no better job, the devices try again to make room for one that was too large, or
        # keep to the last template of a node that is away.
        source = chosen or oversized or self._active or self.all[0]
        if not source.job or source in done:
            self._work = None
        elif not self._work or self._work.job is not source.job:
            self._move_to(source, source.job)
        return self._work

    def disconnect(self, source: Source) -> None:
        if source.is_connected:
            self._step.do(m.Disconnect(source.number))
        for share in source.shares:
            words = "the connection ended before the pool's answer"
            self._step.count(source.server.name, share, "stale", words)
        source.is_connected, source.up_since, source.shares = False, math.inf, []
        source.job = source.job if source.server.is_node and source is self._active else None

    def _move_to(self, source: Source, job: Job) -> None:
        server, progress = source.server, self._step.progress
        if source is not self._active and self.all[1:]:
            self._step.do(m.Tell("source", {"source": server.name}))
        self._active, self._work = source, Work(source, job)
        progress.source, progress.chain, progress.user = server.name, server.chain, server.user
        progress.params, progress.difficulty = job.params, DIFFICULTY_ONE / (job.target + 1)
        fields = {"job": job.id, "height": job.height, "target": f"{job.target:064x}"}
        fields |= {"n": job.params.n, "k": job.params.k, "source": server.name}
        self._step.do(m.Tell("job", fields | {"difficulty": progress.difficulty}))

    def _connect_if(self, source: Source, is_needed: bool) -> None:
        step = self._step
        if is_needed:
            source.needed_at = math.inf
            if not source.is_connected and step.is_due(source.connect_at):
                step.do(m.Connect(source.number, source.redirect))
                if not source.failures:
                    source.error, source.next_at = None, step.now + step.timings.fallback
                source.is_connected, source.redirect = True, None
        elif source.is_connected:
            # It stays for a moment, to take the shares that the devices are still finding for it.
            source.needed_at = min(source.needed_at, step.now)
            if not source.shares and step.is_due(source.needed_at + step.timings.fallback):
                self.disconnect(source)

    def _on_loss(self, source: Source, loss: m.Lost) -> None:
        step, timings = self._step, self._step.timings
        source.failures = 1 if step.now > source.up_since + timings.steady else source.failures + 1
        # At random, so that a pool's miners do not all return at once.
        delay = timings.delay(timings.first_retry, source.failures) * step.random.uniform(0.75, 1)
        delay = max(delay, min(loss.wait, timings.longest_redirect))
        is_routine = loss.redirect and source.failures == 1
        step.say(
            "message" if is_routine else "error", f"{loss.reason}; trying again in {delay:.1f} s"
        )
        self.disconnect(source)
        source.redirect = loss.redirect
        source.connect_at, source.next_at = step.now + delay, step.now
        if loss.was_silent:
            self._avoid(source)
        if step.wanted and not source.has_answered and source.failures >= _TRIES_AT_START:
            source.error = SourceError(printable(loss.reason))

    def _judge_jobs(self, source: Source, too_large: m.TooSmall | None) -> None:
        step, words = self._step, f"the jobs of {source.server.name} cannot be mined"
        if too_large and source.job and source.job.params == too_large.params:
            source.too_large_since = min(source.too_large_since, step.now)
            if step.is_due(source.too_large_since + step.timings.bad_jobs):
                self._leave(source, f"{words}: {too_large.reason}", TooLargeError)
            return
        source.too_large_since = math.inf
        is_bad = source.bad_jobs >= (_MOST_BAD_JOBS if source.job else 1)
        if is_bad and step.is_due(source.bad_since + step.timings.bad_jobs):
            self._leave(source, f"{words}: {source.bad_job}")

    def _leave(self, source: Source, reason: str, kind: type[SourceError] = SourceError) -> None:
        """An error's lines are shown as lines, so a server's words must not break one."""
        step = self._step
        self.disconnect(source)
        self._avoid(source)
        source.job, source.error = None, kind(printable(reason))
        source.strikes = source.failures = source.bad_jobs = 0
        source.connect_at, source.next_at = step.now + step.timings.longest_delay, step.now
        if not self.error():
            step.say("error", f"leaving a source: {reason}", source=source.server.name)

    def _avoid(self, source: Source) -> None:
        timings = self._step.timings
        doubled = max(2 * source.avoidance, timings.first_avoidance)
        source.avoidance = min(doubled, timings.longest_avoidance)
        source.avoided_until = self._step.now + source.avoidance
