"""The miner: a thread for each device, and one that talks to the sources of jobs."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakKeyDictionary

from .._checks import optional_integer
from .._machine.host import memory_cap, thread_count
from ..device import choices_for
from ..errors import DeviceError, DeviceMemoryError, InputError
from .events import Event, Kind, Progress, Tally
from .job import Board, Job
from .ledger import Ledger
from .retry import together
from .source_manager import SourceManager
from .source_state import Source
from .thermostat import Thermostat
from .worker import Outlet, Worker

_POLL_SECONDS = 0.05
# At the end: how long the devices get to stop, and then the sources to settle what was found.
_STOPPING_SECONDS = 10.0
_SETTLING_SECONDS = 1.0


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
        source can be used, and `DeviceError` once every device has failed.
        """
        if (accepted := optional_integer(accepted, "accepted")) is not None and accepted < 1:
            raise InputError(f"accepted must be at least 1, not {accepted}")
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        ending = threading.Event()
        self.progress.began = time.monotonic()
        # On a thread of its own, asyncio leaves the signal handlers alone.
        with ThreadPoolExecutor(1, thread_name_prefix="equihash-source") as pool:
            session = pool.submit(
                asyncio.run, self._mine(events.put, accepted, ending, rate_interval)
            )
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
        board = Board()
        ledger = Ledger(self.tallies, self.progress, on_event, accepted)
        sources = SourceManager(self._sources, ledger, board.post)
        crew = _Crew(sources, ledger)
        for choice in self._choices:
            tally = self.tallies[choice.device.id]
            tally.failed = tally.paused = False
            worker = Worker(choice, self._threads, self._memory, board, self.tallies, crew.outlet)
            crew.workers.append(worker)
            worker.thread.start()
        cards = [choice.device for choice in self._choices if choice.device.kind == "gpu"]
        if self._max_temperature is not None and not cards:
            ledger.emit("warning", message="Only a GPU can be paused when hot, and none is in use.")
        thermostat = Thermostat(cards, self.tallies, self._max_temperature, crew.warn)
        if cards:
            threading.Thread(target=thermostat.run, args=[ending], daemon=True).start()

        talking = asyncio.create_task(sources.run())
        measuring = asyncio.create_task(self._measure(ledger, rate_interval))
        try:
            await together(
                _until(lambda: ending.is_set() or talking.done()),
                ledger.satisfied.wait(),
                crew.watch(),
            )
        finally:
            # The sources stop last, so that they still get what the devices have found.
            ending.set()
            await crew.stop(board)
            await _until(lambda: talking.done() or not sources.unsettled, _SETTLING_SECONDS)
            for task in (talking, measuring):
                task.cancel()
                await asyncio.wait([task])
        if not talking.cancelled():
            talking.result()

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


class _Crew:
    """The devices' threads, as the event loop sees them."""

    def __init__(self, sources: SourceManager, ledger: Ledger) -> None:
        self._ledger = ledger
        self.workers: list[Worker] = []
        self._sources = sources
        self._loop = asyncio.get_running_loop()
        self._refusals: WeakKeyDictionary[Job, set[Worker]] = WeakKeyDictionary()
        self._said: dict[Worker, object] = {}  # the parameters that each was last too small for
        self.outlet = Outlet(
            offer=self._on_loop(sources.offer),
            report=self._on_loop(lambda *words: self._say("error", *words)),
            began=self._on_loop(
                lambda job: sources.state_of(job).health.note_mining(
                    job is sources.state_of(job).job
                )
            ),
            refused=self._on_loop(self._refused),
        )
        self.warn = self._on_loop(lambda *words: self._say("warning", *words))

    async def watch(self) -> None:
        """Raises what ended the last device."""
        working = list(self.workers)
        while True:
            for worker in working[:]:
                worker.check_pulse()
                if fault := worker.fault:
                    working.remove(worker)
                    if not (working and isinstance(fault, DeviceError)):
                        raise fault
                    self._say("error", f"{fault} The other devices go on.", worker.device.id)
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self, board: Board) -> None:
        for worker in self.workers:
            worker.ending.set()
        board.close()
        patience = _POLL_SECONDS if all(each.fault for each in self.workers) else _STOPPING_SECONDS
        await _until(lambda: not any(each.thread.is_alive() for each in self.workers), patience)

    def _refused(self, worker: Worker, job: Job, error: DeviceMemoryError) -> None:
        if self._said.get(worker) != job.params:
            self._said[worker] = job.params
            self._say("error", f"{error}.", worker.device.id)
        refusals = self._refusals.setdefault(job, set())
        refusals.add(worker)
        state = self._sources.state_of(job)
        if job is state.job and all(each in refusals or each.fault for each in self.workers):
            state.health.note_bad_job(error)

    def _say(self, kind: Kind, message: str, device: str) -> None:
        self._ledger.emit(kind, message=message, device=device)

    def _on_loop(self, function: Callable[..., object]) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            with suppress(RuntimeError):  # a thread that hung may wake after the loop has closed
                self._loop.call_soon_threadsafe(function, *arguments)

        return call


def _rate_fields(tally: Tally, progress: Progress) -> dict[str, Any]:
    names = ("sol_per_s", "nonces", "solutions", "dropped", "paused")
    readings = ("bus_id", "temperature", "power", "fan")
    fields = {name: getattr(tally, name) for name in names + readings}
    whole = {"source": progress.source, "difficulty": progress.difficulty}
    return fields | whole | {"uptime": progress.uptime}


async def _until(is_done: Callable[[], bool], patience: float | None = None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while not is_done():
                await asyncio.sleep(_POLL_SECONDS / 5)
