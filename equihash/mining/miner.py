"""The miner: a process for each device, and a thread that joins them to the sources of jobs."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from .._checks import optional_integer
from .._machine.host import memory_cap, thread_count
from .._worker.messages import Setup
from ..device import choices_for
from ..errors import InputError
from .events import Event, Progress, Tally
from .farm import Farm
from .ledger import Ledger
from .retry import together
from .source_manager import SourceManager
from .source_state import Source

_POLL_SECONDS = 0.05
# At the end: how long the devices get to stop, and then the sources to settle what was found.
_STOPPING_SECONDS = 1.0
_SETTLING_SECONDS = 1.0
# Mining goes on while `on_event` is stuck, and its events must not fill the memory.
_MOST_WAITING_EVENTS = 10_000


class Miner:
    """Mines the jobs of a `Pool` or a `Node`, or of the first that works of several.

    `tallies` has each device's totals, by id, and `progress` the active source and the uptime.
    A card above `max_temperature`, in degrees Celsius, pauses until it has cooled.
    """

    def __init__(
        self,
        source: Source | Sequence[Source],
        *,
        device: str = "auto",
        threads: int | None = None,
        memory: int | None = None,
        max_temperature: float | None = None,
    ) -> None:
        self._sources = list(source) if isinstance(source, Sequence) else [source]
        if not self._sources:
            raise InputError("a miner needs a source of jobs")
        if not all(hasattr(each, "run") for each in self._sources):
            raise TypeError("source must be a Pool, a Node, or a list of them")
        self._threads, self._memory = thread_count(threads), memory_cap(memory)
        self._max_temperature = max_temperature
        self._choices = choices_for(device)
        devices = [choice.device for choice in self._choices]
        self.tallies = {each.id: Tally(each.name, bus_id=each.bus_id) for each in devices}
        self.progress = Progress()

    def run(
        self,
        on_event: Callable[[Event], object] = lambda _: None,
        *,
        accepted: int | None = None,
        stop: threading.Event | None = None,
        rate_interval: float = 10.0,
    ) -> None:
        """Mines until that many shares or blocks are `accepted`, or `stop` is set.

        `on_event` is called on this thread, also while Ctrl-C unwinds. Raises `SourceError` once no
        source can be used, and `DeviceError` once no device has worked for two minutes.
        """
        if (accepted := optional_integer(accepted, "accepted")) is not None and accepted < 1:
            raise InputError(f"accepted must be at least 1, not {accepted}")
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        ending = threading.Event()
        self.progress.began, self.progress.accepted_work = time.monotonic(), 0.0

        def put(event: Event) -> None:
            if events.qsize() < _MOST_WAITING_EVENTS or "block" in event.fields:
                events.put(event)

        # On a thread of its own, asyncio leaves the signal handlers alone.
        with ThreadPoolExecutor(1, thread_name_prefix="equihash-source") as pool:
            session = pool.submit(asyncio.run, self._mine(put, accepted, ending, rate_interval))
            try:
                while not (session.done() or (stop and stop.is_set())):
                    with suppress(queue.Empty):
                        on_event(events.get(timeout=_POLL_SECONDS))
            finally:
                ending.set()
                session.exception()
                # One of them may hand a block over, so each is given, though another raises.
                last = [events.get() for _ in range(events.qsize())]
                with ExitStack() as stack:
                    for event in reversed(last):
                        stack.callback(on_event, event)
        session.result()

    async def _mine(
        self,
        on_event: Callable[[Event], None],
        accepted: int | None,
        ending: threading.Event,
        rate_interval: float,
    ) -> None:
        for tally in self.tallies.values():
            tally.failed, tally.paused, tally.activity = False, False, "idle"
        ledger = Ledger(self.tallies, self.progress, on_event, accepted)
        setups = [Setup(choice, self._threads, self._memory, False) for choice in self._choices]
        farm = Farm(setups, ledger, self._max_temperature)
        sources = farm.sources = SourceManager(self._sources, ledger, farm.post, farm.jobs_in_hand)
        working, talking = asyncio.create_task(farm.run()), asyncio.create_task(sources.run())
        measuring = asyncio.create_task(self._measure(ledger, rate_interval))
        try:
            await together(
                _until(lambda: ending.is_set() or talking.done() or working.done()),
                ledger.satisfied.wait(),
            )
        finally:
            # The sources stop last, so that they still get what the devices have found.
            sources.hold()
            await _until(lambda: working.done() or farm.is_resting, _STOPPING_SECONDS)
            await _until(lambda: talking.done() or not sources.unsettled, _SETTLING_SECONDS)
            for task in (talking, measuring, working):
                task.cancel()
                await asyncio.wait([task])
        for task in (working, talking):
            if not task.cancelled():
                task.result()

    async def _measure(self, ledger: Ledger, interval: float) -> None:
        while True:
            began = time.perf_counter()
            before = {device: tally.solutions for device, tally in self.tallies.copy().items()}
            try:
                await asyncio.sleep(interval)
            finally:  # a last figure, for the part of an interval before the end
                seconds = time.perf_counter() - began
                for device, tally in self.tallies.copy().items():
                    tally.sol_per_s = (tally.solutions - before.get(device, 0)) / seconds
                    ledger.emit("rate", device=device, **_rate_fields(tally, self.progress))


def _rate_fields(tally: Tally, progress: Progress) -> dict[str, Any]:
    names = ("sol_per_s", "nonces", "solutions", "dropped", "paused", "state")
    readings = ("bus_id", "temperature", "power", "fan")
    fields = {name: getattr(tally, name) for name in names + readings}
    whole = {"source": progress.source, "difficulty": progress.difficulty}
    return fields | whole | {"uptime": progress.uptime}


async def _until(is_done: Callable[[], bool], patience: float | None = None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while not is_done():
                await asyncio.sleep(_POLL_SECONDS / 5)
