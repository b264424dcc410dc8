"""The miner as its caller sees it. Its loop runs on a thread of its own."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from random import SystemRandom

from ..arguments import optional_integer
from ..errors import InputError
from ..system.host import memory_cap, thread_count
from .events import Event, Progress, Tally
from .loop import Loop
from .messages import Tell, remark
from .node import Node
from .policy import Policy
from .policy.step import Step
from .pool import Pool
from .rig import Rig, rig_for
from .timings import Timings
from .worker import Setup

# Mining goes on while `on_event` is stuck, and its events must not fill the memory.
_MOST_WAITING_EVENTS = 10_000


class Miner:
    """Mines the jobs of a `Pool` or a `Node`, or of the first that works of several.

    With no `device`, every discrete GPU mines. A card above `max_temperature`, in degrees Celsius,
    pauses until it has cooled; the default is 90, and 0 is no limit. `tallies` has each device's
    totals, by id, and `progress` the active source and the uptime.
    """

    def __init__(
        self,
        source: Pool | Node | Sequence[Pool | Node],
        *,
        device: str | Rig | None = None,
        threads: int | None = None,
        memory: int | None = None,
        max_temperature: float | None = None,
        timings: Timings = Timings(),  # noqa: B008
    ) -> None:
        self.sources = list(source) if isinstance(source, Sequence) else [source]
        if not self.sources:
            raise InputError("a miner needs a source of jobs")
        if not all(isinstance(each, Pool | Node) for each in self.sources):
            raise TypeError("source must be a Pool, a Node, or a list of them")
        threads, memory = thread_count(threads), memory_cap(memory)
        self._max_temperature, self._timings = max_temperature, timings
        self._rig = rig = device if isinstance(device, Rig) else rig_for(device)
        self._ranks = [[choice.device for choice in rank] for rank in rig.ranks]
        self._setups = {
            choice.device.id: Setup(choice, threads, memory, timings, rig.open)
            for rank in rig.ranks
            for choice in rank
        }
        self.tallies = {each.id: Tally(each.name, bus_id=each.bus_id) for each in self._ranks[0]}
        self.progress = Progress()

    def run(
        self,
        on_event: Callable[[Event], object] = lambda _: None,
        *,
        accepted: int | None = None,
        stop: threading.Event | None = None,
        rate_interval: float = Timings.logged_rates,
    ) -> None:
        """Mines until that many shares or blocks are `accepted`, or `stop` is set.

        `on_event` is called on this thread, also while Ctrl-C unwinds. Raises `SourceError` once no
        source can be used, and `DeviceError` once no device has worked for two minutes.
        """
        if (accepted := optional_integer(accepted, "accepted")) is not None and accepted < 1:
            raise InputError(f"accepted must be at least 1, not {accepted}")
        if not rate_interval > 0:
            raise InputError(f"rate_interval must be above 0, not {rate_interval}")
        # A SimpleQueue forgets its timeout if that runs out while a signal is being handled.
        events: queue.Queue[Event] = queue.Queue()

        def put(told: Tell) -> None:
            if events.qsize() < _MOST_WAITING_EVENTS or "block" in told.fields:
                events.put(Event(*told))

        if self._max_temperature and not any(each.kind == "gpu" for each in self._ranks[0]):
            put(remark("warning", "Only a GPU can be paused when hot, and none is in use."))
        hottest = 90 if self._max_temperature is None else self._max_temperature or None
        self.progress.began, self.progress.accepted_work = time.monotonic(), 0.0
        step = Step(self._timings, SystemRandom(), self.tallies, self.progress, accepted)
        servers, ending = [source.server for source in self.sources], threading.Event()
        policy = Policy(step, servers, self._ranks, hottest, rate_interval)
        loop = Loop(policy, self.sources, self._rig, self._setups, put)
        with ThreadPoolExecutor(1, thread_name_prefix="equihash-miner") as pool:
            try:
                session = pool.submit(asyncio.run, loop.run(ending))
                while not session.done():
                    if stop and stop.is_set():
                        ending.set()
                    with suppress(queue.Empty):
                        on_event(events.get(timeout=self._timings.counts))
            finally:
                ending.set()
                pool.shutdown()
                # One of them may hand a block over, so each is given, though another raises.
                with ExitStack() as stack:
                    for event in reversed([events.get() for _ in range(events.qsize())]):
                        stack.callback(on_event, event)
        session.result()
