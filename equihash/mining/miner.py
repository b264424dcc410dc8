"""The miner as its caller sees it. Its loop runs on a thread of its own."""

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
from .messages import Stop, remark
from .node import Node
from .policy import Policy
from .pool import Pool
from .rig import Rig, rig_for
from .timings import Timings
from .worker import Setup

DEFAULT_MAX_TEMPERATURE = 90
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
        timings: Timings | None = None,
    ) -> None:
        self._sources = list(source) if isinstance(source, Sequence) else [source]
        if not self._sources:
            raise InputError("a miner needs a source of jobs")
        if not all(isinstance(each, Pool | Node) for each in self._sources):
            raise TypeError("source must be a Pool, a Node, or a list of them")
        threads, memory = thread_count(threads), memory_cap(memory)
        self._max_temperature, self._timings = max_temperature, timings or Timings()
        self._rig = rig = device if isinstance(device, Rig) else rig_for(device)
        self._ranks = [[choice.device for choice in rank] for rank in rig.ranks]
        self._setups = {
            choice.device.id: Setup(choice, threads, memory, self._timings, rig.open)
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
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()

        def put(event: Event) -> None:
            if events.qsize() < _MOST_WAITING_EVENTS or "block" in event.fields:
                events.put(event)

        policy = self._new_policy(accepted, rate_interval)
        parts = policy, self._sources, self._rig, self._setups, self._timings, put
        if self._max_temperature and not any(each.kind == "gpu" for each in self._ranks[0]):
            put(Event(*remark("warning", "Only a GPU can be paused when hot, and none is in use.")))
        with ThreadPoolExecutor(1, thread_name_prefix="equihash-miner") as pool:
            # Made on the main thread, Windows's event loop would take over its signals.
            loop = pool.submit(Loop, *parts).result()
            try:
                session = pool.submit(loop.run)
                while not (session.done() or (stop and stop.is_set())):
                    with suppress(queue.Empty):
                        on_event(events.get(timeout=self._timings.counts))
            finally:
                loop.post_from_thread(Stop())
                pool.shutdown()
                # One of them may hand a block over, so each is given, though another raises.
                last = [events.get() for _ in range(events.qsize())]
                with ExitStack() as stack:
                    for event in reversed(last):
                        stack.callback(on_event, event)
        session.result()

    def _new_policy(self, accepted: int | None, rate_interval: float) -> Policy:
        self.progress.began, self.progress.accepted_work = time.monotonic(), 0.0
        for tally in self.tallies.values():
            tally.failed, tally.paused, tally.activity = False, False, "idle"
        hottest = self._max_temperature
        return Policy(
            [source.server for source in self._sources],
            self._ranks,
            self.tallies,
            self.progress,
            timings=self._timings,
            random=SystemRandom(),
            wanted=accepted,
            hottest=DEFAULT_MAX_TEMPERATURE if hottest is None else hottest or None,
            rate_interval=rate_interval,
        )
