"""Every decision of the miner: an event and the time go in, and actions come out.

The policy does no I/O and reads no clock. Adapters carry out its actions, and turn each answer,
failure or timeout into an event. After every event, each part compares what is with what should
be. No part calls back the one that called it.

It guarantees the following, which tests/mining/simulation.py checks with faults at random.

1. Only the chain decides a block's fate. The first block on each parent is saved, or else printed,
   and goes to every node of its chain at once. Each node is offered it again, with a delay that
   doubles to `longest_delay`, until that node has a block at its height. So is a node that goes
   back to the parent of one of the last 16. (blocks.py)
2. Each share and each block is counted once, and no nonce is given out twice. (nonces.py)
3. The devices mine to the first source that has a job, and that is not being avoided for a fault.
   An avoided source is still better than none. (sources.py)
4. A working device is never without work, beside a working source, for longer than `longest_idle`.
   (sources.py, devices.py)
5. The miner gives up only when every source has been left, or no device has worked for `give_up`.
"""

from collections.abc import Sequence
from random import Random

from ...errors import EquihashError
from ...solving.device import Device
from ..events import Progress, Tally
from ..messages import (
    Action,
    BlockEvent,
    DeviceEvent,
    End,
    Found,
    Input,
    SourceEvent,
    Stop,
    Tell,
)
from ..timings import Timings
from .blocks import Blocks
from .devices import Devices
from .ledger import Ledger
from .sources import Server, Sources
from .step import Step


def longest_idle(timings: Timings, sources: int) -> float:
    """A source reconnects, those before it get their chance, and the device is tried for room.

    A card also waits `compiling` for each identical one that hangs while it compiles.
    """
    return timings.longest_delay + sources * timings.fallback + timings.room


class Policy:
    """`ranks` holds the devices that mine, and then each group that stands in for those before it.

    It ends once `wanted` shares or blocks are accepted, and pauses a card above `hottest`. It keeps
    `tallies` and `progress` up to date, and gives the rates every `rate_interval` seconds.
    """

    def __init__(
        self,
        servers: Sequence[Server],
        ranks: Sequence[Sequence[Device]],
        tallies: dict[str, Tally],
        progress: Progress,
        *,
        timings: Timings,
        random: Random,
        wanted: int | None,
        hottest: float | None,
        rate_interval: float,
    ) -> None:
        self._step = step = Step(timings, random)
        self._ledger = Ledger(step, tallies, progress, wanted, rate_interval)
        self._sources = Sources(step, self._ledger, servers)
        self._blocks = Blocks(step, self._ledger, servers)
        self._devices = Devices(step, tallies, ranks, hottest)
        self._ending_since: float | None = None
        self._error: EquihashError | None = None

    @property
    def wake_at(self) -> float:
        """When `handle` must be called next, if no event comes sooner."""
        return self._step.wake_at

    def handle(self, event: Input | None, now: float) -> list[Action]:
        """The first call, and each one at `wake_at`, has no event. `End` is the last action."""
        self._step.begin(now)
        if isinstance(event, DeviceEvent):
            self._devices.handle(event)
        elif isinstance(event, SourceEvent):
            self._sources.handle(event)
        elif isinstance(event, BlockEvent):
            self._blocks.handle(event)
        elif isinstance(event, Found):
            source, share = self._devices.share_of(event)
            (self._sources if share.job.height is None else self._blocks).add(source, share)
        elif isinstance(event, Tell):
            self._step.do(event)

        for verdict in self._blocks.update(self._sources.templates()):
            self._sources.note_verdict(verdict)
        if isinstance(event, Stop) or self._ledger.wanted == 0:
            self._end()
        if self._ending_since is None:
            self._mine()
        if self._ending_since is not None:
            self._wind_down(self._ending_since)
        self._ledger.update()
        return self._step.actions

    def _mine(self) -> None:
        jobs = self._sources.jobs()
        solved = {source for source, job in jobs.items() if self._blocks.is_solved(source, job)}
        work = self._sources.update(solved, self._devices.too_large())
        self._devices.update(work)
        if work and self._devices.is_stalled(work.job.params):
            self._sources.note_stall(work.source)
        if error := self._sources.error() or self._devices.error():
            self._end(error)

    def _end(self, error: EquihashError | None = None) -> None:
        if self._ending_since is None:
            self._ending_since, self._error = self._step.now, error

    def _wind_down(self, since: float) -> None:
        """The devices stop first, so that the sources still get what they have found."""
        step = self._step
        self._devices.update(None)
        if self._devices.are_mining() and not step.is_due(since + step.timings.ending):
            return
        is_waiting = self._sources.have_shares() or self._blocks.are_on_their_way()
        if is_waiting and not step.is_due(since + 2 * step.timings.ending):
            return
        self._sources.close()
        self._blocks.close()
        self._ledger.give_rates()
        step.do(End(self._error))
