"""Private. Keeps one device mining: gives its process work, and starts another if it fails."""

import asyncio
import itertools
import logging
import time
from collections.abc import Hashable
from typing import NoReturn, Protocol

from .._worker import messages
from .._worker.messages import Assignment, Rest, Setup
from ..device import Device
from ..errors import DeviceError, DeviceMemoryError
from ..header import Header
from ..params import Params
from . import worker_process
from .events import Activity, Tally
from .job import Job, Share
from .ledger import Ledger
from .retry import together
from .worker_process import WorkerProcess

log = logging.getLogger(__name__)

# Before a failed device is started again. It doubles, until the device has mined for a while.
FIRST_DELAY, LONGEST_DELAY = 1.0, 30.0
_STEADY_SECONDS = 30.0
# A device that gives no result for this long hangs. Opening includes compiling, and a processor
# gets this long for each 2**22 strings.
HANG_SECONDS, OPENING_SECONDS = 40.0, 180.0
# Timeouts count these ticks and not the clock, which runs on while the miner is suspended.
TICK_SECONDS = 0.05
# How often a device that had too little memory is tried again on the same job.
ROOM_SECONDS = 15.0
_EXIT_SECONDS = 1.0


class FarmCallbacks(Protocol):
    """What a worker needs of the farm."""

    job: Job | None

    def take_nonces(self, job: Job) -> range: ...

    def may_open(self, worker: "Worker", kernels: Hashable) -> bool: ...

    def on_opened(self, worker: "Worker", kernels: Hashable) -> None: ...

    def on_mining(self, job: Job) -> None: ...

    def on_too_small(self, error: DeviceMemoryError) -> None: ...

    def on_share(self, share: Share) -> None: ...


class Worker:
    def __init__(self, setup: Setup, farm: FarmCallbacks, ledger: Ledger) -> None:
        self.device = setup.choice.device  # that works now: `auto` may take another for some jobs
        self.fault: DeviceError | None = None  # its latest, until it gives a result again
        self.too_small_for: Params | None = None
        self.jobs: dict[int, Job] = {}  # by the number of each assignment that is not finished
        self._setup, self._farm, self._ledger = setup, farm, ledger
        self._process: WorkerProcess | None = None
        self._numbers = itertools.count()
        self._job: Job | None = None  # of the latest assignment, unless that has ended
        self._params: Params | None = None  # that the device is open for
        self._refused: tuple[Job | None, float] = None, 0.0  # for lack of room, and when
        self._silence = 0.0  # seconds of work since the latest result
        self._found_at = 0.0

    @property
    def tally(self) -> Tally:
        return self._ledger.tallies[self.device.id]

    @property
    def is_opening(self) -> bool:
        return self._job is not None and self._job.params != self._params

    async def run(self) -> NoReturn:
        delay = 0.0
        while True:
            began, process = time.monotonic(), None
            try:
                self._show("starting")
                process = await worker_process.start(self._setup._replace(is_retry=bool(delay)))
                self._process = process
                self.update()
                await together(self._listen(process), self._watch())
            except DeviceError as error:
                is_steady = self._found_at > began + _STEADY_SECONDS
                delay = FIRST_DELAY if is_steady or not delay else min(2 * delay, LONGEST_DELAY)
                self.fault, self.tally.failed = error, True
                message = f"{error} Opening it again in {delay:g} s."
                self._ledger.emit("error", message=message, device=self.device.id)
            finally:
                self._process = self._job = self._params = None
                self._silence = 0.0
                self.jobs.clear()
                has_ended = not process or await process.has_ended(_EXIT_SECONDS)
            if process and not has_ended:  # others would only get stuck beside it
                await process.has_ended(None)
            await asyncio.sleep(delay)
            self.tally.failed = False

    def update(self) -> None:
        """Gives the process the farm's job, if it should have it and has not."""
        job = None if self.tally.paused else self._farm.job
        refused_job, refused_at = self._refused
        if job is refused_job and time.monotonic() < refused_at + ROOM_SECONDS:
            job = None
        if not self._process or job is self._job:
            return
        # Jobs may come faster than a nonce ends. Only a nonce that may end tells that from a hang.
        is_overdue = self._silence > self._patience() / 4 and not self.is_opening
        if is_overdue and self._job and not self.tally.paused:
            return
        if (
            job
            and job.params != self._params
            and not self._farm.may_open(self, self._kernels(job.params))
        ):
            job = None
        counts = self._farm.take_nonces(job) if job else None
        if job and counts:
            self.jobs[number := next(self._numbers)] = self._job = job
            self._process.send(Assignment(number, job.params, job.fixed_bytes, counts, job.target))
            self._show_work()
        elif self._job:
            self._job = None
            self._process.send(Rest(next(self._numbers)))

    async def _listen(self, process: WorkerProcess) -> NoReturn:
        while True:
            match await process.receive():
                case messages.Solved(nonces, solutions, dropped):
                    self.tally.nonces += nonces
                    self.tally.solutions += solutions
                    self.tally.dropped += dropped
                    self._silence, self.fault = 0.0, None
                    self._found_at = time.monotonic() if solutions else self._found_at
                case messages.Found(number, header):
                    share = Share(self.jobs[number], Header.from_bytes(header), self.device.id)
                    self._farm.on_share(share)
                case messages.Finished(number):
                    self.jobs = {later: job for later, job in self.jobs.items() if later > number}
                    self._job = self._job if self.jobs else None
                case messages.Opened(params, device):
                    self._on_opened(params, device)
                case messages.TooSmall(params, reason):
                    self._on_too_small(params, reason)
                case messages.Logged(level, text):
                    log.log(level, "%s", text)
                case messages.Failed(reason):
                    raise DeviceError(reason)
            self.update()

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self.update()
            if self._job or self.jobs:
                self._silence += TICK_SECONDS
            else:
                is_waiting = self._farm.job and not (self._params or self.too_small_for)
                self._show("starting" if is_waiting else "idle")
            if self._silence > (patience := self._patience()):
                raise DeviceError(f"{self.device} hangs: it gave no result in {patience:g} s.")

    def _patience(self) -> float:
        params = [job.params for job in self.jobs.values()]
        is_opening = any(each != self._params for each in params)
        strings = max((each.string_count for each in params), default=0)
        slowness = max(1, strings >> 22) if self.device.kind == "cpu" else 1
        return (OPENING_SECONDS if is_opening else HANG_SECONDS) * slowness

    def _kernels(self, params: Params) -> Hashable:
        """Equal for devices that compile the same."""
        device = self._setup.choice.device
        return device.runtime, device.name, device.driver, params

    def _on_opened(self, params: Params, opened: Device) -> None:
        chosen = self._setup.choice.device
        is_chosen = opened.id == chosen.id or opened.is_twin_of(chosen)
        self._show("idle")
        if is_chosen and self.device is not chosen:
            message = f"{chosen} has room for {params}, and mines again."
            self._ledger.emit("warning", message=message, device=chosen.id)
        elif not is_chosen:
            self._ledger.tallies[chosen.id].detail = f"too small for {params}"
            self._ledger.tallies.setdefault(opened.id, Tally(opened.name, bus_id=opened.bus_id))
            message = f"{chosen} cannot hold {params}, so {opened} mines in its place."
            self._ledger.emit("error", message=message, device=opened.id)
        self.device = chosen if is_chosen else opened
        self._params, self.too_small_for, self._silence = params, None, 0.0
        self.tally.detail = None
        self._farm.on_opened(self, self._kernels(params))
        self._show_work()

    def _on_too_small(self, params: Params, reason: str) -> None:
        if self.too_small_for != params:
            self._ledger.emit("error", message=f"{reason}.", device=self.device.id)
        self._params, self.too_small_for, self._silence, self.fault = None, params, 0.0, None
        self.tally.detail = f"too small for {params}"
        self._show("idle")
        if self._job and self._job.params == params:
            self._refused, self._job = (self._job, time.monotonic()), None
        self._farm.on_too_small(DeviceMemoryError(reason))

    def _show_work(self) -> None:
        if self._job and not self.is_opening:
            self._show("mining")
            self._farm.on_mining(self._job)
        elif self._job and self._job.params != self.too_small_for:
            self._show("starting")

    def _show(self, activity: Activity) -> None:
        self.tally.activity = activity
