"""The mining loop: a thread for each device, and one that talks to the source of jobs."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..device import Choice, choices_for
from ..errors import DeviceError, InputError
from ..host import memory_cap, thread_count
from .desk import Desk, Source
from .events import Event, Tally
from .job import Board, Share
from .worker import Worker

_STOP_POLL_SECONDS = 0.05


class Miner:
    """Mines the jobs of a `Pool` or a `Node`. `tallies` has each device's totals, by id."""

    def __init__(
        self,
        source: Source,
        *,
        device: str = "auto",
        threads: int | None = None,
        memory: int | None = None,
    ) -> None:
        self._source = source
        self._threads, self._memory = thread_count(threads), memory_cap(memory)
        self._choices = choices_for(device)
        self.tallies = {choice.device.id: Tally(choice.device.name) for choice in self._choices}

    def run(
        self,
        on_event: Callable[[Event], object] = lambda _: None,
        *,
        accepted: int | None = None,
        stop: threading.Event | None = None,
        rate_interval: float = 10.0,
    ) -> None:
        """Mines until that many shares or blocks are `accepted`, or `stop` is set.

        `on_event` is called on this thread, also while Ctrl-C unwinds. Raises `SourceError` if the
        source cannot be used, and `DeviceError` once every device has failed.
        """
        if accepted is not None and accepted < 1:
            raise InputError(f"accepted must be at least 1, not {accepted}")
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        ending = threading.Event()
        # On a thread of its own, asyncio leaves the signal handlers alone.
        with ThreadPoolExecutor(1, thread_name_prefix="equihash-source") as pool:
            session = pool.submit(
                asyncio.run, self._mine(events.put, accepted, ending, rate_interval)
            )
            try:
                while not (session.done() or (stop and stop.is_set())):
                    with suppress(queue.Empty):
                        on_event(events.get(timeout=_STOP_POLL_SECONDS))
            finally:
                ending.set()
                session.exception()
                while not events.empty():
                    on_event(events.get())
        session.result()

    async def _mine(
        self,
        emit: Callable[[Event], None],
        accepted: int | None,
        ending: threading.Event,
        rate_interval: float,
    ) -> None:
        board = Board()
        desk = Desk(board, self.tallies, emit, accepted)
        devices = asyncio.create_task(self._work(board, desk, ending))
        others = [
            asyncio.create_task(job)
            for job in (
                self._source.run(desk),
                self._measure(emit, rate_interval),
                desk.satisfied.wait(),
                _until_set(ending),
            )
        ]
        done, _ = await asyncio.wait([devices, *others], return_when=asyncio.FIRST_COMPLETED)
        ending.set()
        for task in others:
            task.cancel()
        await asyncio.wait(others)
        board.post(None)
        await devices
        for task in done:
            task.result()

    async def _work(self, board: Board, desk: Desk, ending: threading.Event) -> None:
        loop = asyncio.get_running_loop()

        def offer(share: Share) -> None:
            loop.call_soon_threadsafe(desk.offer, share)

        def report(message: str, device: str) -> None:
            loop.call_soon_threadsafe(lambda: desk.report(message, device=device))

        async def one(choice: Choice) -> None:
            worker = Worker(choice, self.tallies, offer, report)
            try:
                running = pool.submit(worker.run, self._threads, self._memory, board, ending)
                await asyncio.wrap_future(running)
            except DeviceError as error:
                self.tallies[worker.device].failed = True
                failures.append(error)
                if len(failures) == len(self._choices):
                    raise
                desk.report(f"{error} The other devices go on.", device=worker.device)

        failures: list[DeviceError] = []
        for tally in self.tallies.values():
            tally.failed = False
        pool = ThreadPoolExecutor(len(self._choices), thread_name_prefix="equihash-device")
        try:
            await asyncio.gather(*map(one, self._choices))
        finally:
            ending.set()
            board.post(None)
            pool.shutdown()

    async def _measure(self, emit: Callable[[Event], None], interval: float) -> None:
        while True:
            began = time.perf_counter()
            before = {device: tally.solutions for device, tally in self.tallies.copy().items()}
            try:
                await asyncio.sleep(interval)
            finally:  # a last figure, for the part of an interval before the end
                seconds = time.perf_counter() - began
                for device, tally in self.tallies.copy().items():
                    tally.sol_per_s = (tally.solutions - before.get(device, 0)) / seconds
                    totals = {"nonces": tally.nonces, "solutions": tally.solutions}
                    emit(Event("rate", {"device": device, "sol_per_s": tally.sol_per_s, **totals}))


async def _until_set(event: threading.Event) -> None:
    while not event.is_set():
        await asyncio.sleep(_STOP_POLL_SECONDS)
