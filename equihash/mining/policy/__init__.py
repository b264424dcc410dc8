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
4. Beside a working source, a working device is without work for at most `longest_delay` and `room`,
   plus `fallback` for each source, plus `compiling` for each identical card that hangs while it
   compiles. (sources.py, devices.py)
5. The miner gives up only when every source has been left, or no device has worked for `give_up`.
"""

import math
from collections.abc import Sequence

from ...errors import EquihashError
from ...solving.device import Device
from .. import messages as m
from ..job import Server
from .blocks import Blocks
from .devices import Devices
from .sources import Sources
from .step import Step


class Policy:
    """`ranks` holds the devices that mine, and then each group that stands in for those before it.

    It pauses a card above `hottest`, and gives the rates every `rate_interval` seconds.
    """

    def __init__(
        self,
        step: Step,
        servers: Sequence[Server],
        ranks: Sequence[Sequence[Device]],
        hottest: float | None,
        rate_interval: float,
    ) -> None:
        self.step, self._rate_interval = step, rate_interval
        self._sources = Sources(step, servers)
        self._blocks = Blocks(step, self._sources)
        self._devices = Devices(step, ranks, hottest)
        self._ending_since = math.inf
        self._error: EquihashError | None = None

    def handle(self, event: m.Input | None, now: float) -> list[m.Action]:
        """The first call, and each at `step.wake_at`, has no event. `End` is the last action."""
        step = self.step
        step.now, step.wake_at, step.actions = now, math.inf, []
        if isinstance(event, m.DeviceEvent):
            self._devices.handle(event)
        elif isinstance(event, m.SourceEvent):
            self._sources.handle(event)
        elif isinstance(event, m.BlockEvent):
            self._blocks.handle(event)
        elif isinstance(event, m.Found):
            source, share = self._devices.share_of(event)
            (self._blocks if source.server.is_node else self._sources).add(source, share)
        elif isinstance(event, m.Tell):
            step.do(event)

        self._blocks.update()
        while step.is_due(self._devices.measured_at + self._rate_interval):
            self._devices.give_rates()
        is_stopped = isinstance(event, m.Stop) or step.wanted == 0
        if self._ending_since == math.inf and (is_stopped or self._mine()):
            self._ending_since = now
        if self._ending_since <= now:
            self._wind_down()
        return step.actions

    def _mine(self) -> EquihashError | None:
        """Gives the reason to end, if there is one."""
        # Only a pool's `nonce1` can leave so few nonces that they run out.
        spent = [
            source
            for source in self._sources.all
            if (job := source.job) and job.nonce_start and self._devices.have_finished(job)
        ]
        work = self._sources.update(self._blocks.solved() + spent, self._devices.too_large())
        self._devices.update(work)
        if work and self._devices.is_stalled(work.job.params):
            self._sources.note_stall(work.source)
        self._error = self._sources.error() or self._devices.error()
        return self._error

    def _wind_down(self) -> None:
        """The devices stop first, so that the sources still get what they have found."""
        step, since = self.step, self._ending_since
        self._devices.update(None)
        if self._devices.are_mining() and not step.is_due(since + step.timings.ending):
            return
        is_waiting = any(each.shares for each in self._sources.all) or self._blocks.undecided()
        if is_waiting and not step.is_due(since + 2 * step.timings.ending):
            return
        for source in self._sources.all:
            self._sources.disconnect(source)
        self._blocks.close()
        self._devices.give_rates(is_last=True)
        step.do(m.End(self._error))
