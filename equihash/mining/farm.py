"""Private. All the devices: their common job, their nonces, and the order in which they compile."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from typing import NoReturn

from .._worker.messages import Setup
from ..errors import DeviceError, DeviceMemoryError
from .job import Job, Share
from .ledger import Ledger
from .nonces import Nonces
from .retry import together
from .source_manager import SourceManager
from .thermostat import Thermostat
from .worker import TICK_SECONDS, Worker

# The miner ends when there has been a job, and no device that works, for this long.
GIVE_UP_SECONDS = 120.0
# Of identical cards, the first compiles and the others wait to find its kernels in the cache. If it
# takes longer than this it may hang, so the next one tries too.
BUILD_SECONDS = 30.0


class Farm:
    sources: SourceManager

    def __init__(self, setups: Sequence[Setup], ledger: Ledger, hottest: float | None) -> None:
        self.job: Job | None = None
        self._ledger = ledger
        self._workers = [Worker(setup, self, ledger) for setup in setups]
        self._nonces = Nonces(len(setups))
        self._exhausted: bytes | None = None  # the job whose nonces ran out last
        self._built: set[Hashable] = set()
        self._builders: dict[Hashable, tuple[Worker, float]] = {}  # and since when
        self._thermostat = Thermostat(ledger, hottest)
        if hottest is not None and not any(each.device.kind == "gpu" for each in self._workers):
            message = "Only a GPU can be paused when hot, and none is in use."
            ledger.emit("warning", message=message)

    @property
    def is_resting(self) -> bool:
        """Whether no device can still find a share."""
        return not any(each.jobs and each.tally.state == "mining" for each in self._workers)

    async def run(self) -> None:
        """Raises `DeviceError` once no device has worked for a long time."""
        for worker in self._workers:
            self._thermostat.watch(worker.device)
        await together(self._watch(), self._thermostat.run(), *(w.run() for w in self._workers))

    def post(self, job: Job | None) -> None:
        self.job = job
        for worker in self._workers:
            worker.update()

    def jobs_in_hand(self) -> list[Job]:
        """Those for which a device may still send a share."""
        return [job for worker in self._workers for job in worker.jobs.values()]

    def take_nonces(self, job: Job) -> range:
        if not (counts := self._nonces.take(job)) and self._exhausted != job.fixed_bytes:
            self._exhausted = job.fixed_bytes
            message = (
                f"The nonces of job {job.id} have run out, so the devices rest until the next. "
                f"The pool takes {len(job.nonce_start)} of the nonce's 32 bytes for itself."
            )
            self._ledger.emit("warning", message=message)
        return counts

    def may_open(self, worker: Worker, kernels: Hashable) -> bool:
        builder, since = self._builders.get(kernels, (None, 0.0))
        is_building = builder and builder.is_opening and time.monotonic() < since + BUILD_SECONDS
        if kernels not in self._built and not is_building:
            self._builders[kernels] = builder, _ = worker, time.monotonic()
        return kernels in self._built or builder is worker or worker.is_opening

    def on_opened(self, worker: Worker, kernels: Hashable) -> None:
        self._built.add(kernels)
        self._thermostat.watch(worker.device)

    def on_mining(self, job: Job) -> None:
        state = self.sources.state_of(job)
        state.health.note_mining(is_latest_job=job is state.job)

    def on_too_small(self, error: DeviceMemoryError) -> None:
        if self.job and all(each.too_small_for == self.job.params for each in self._workers):
            self.sources.state_of(self.job).health.note_bad_job(error)

    def on_share(self, share: Share) -> None:
        self.sources.offer(share)

    async def _watch(self) -> NoReturn:
        seconds = 0.0
        while seconds < GIVE_UP_SECONDS:
            await asyncio.sleep(TICK_SECONDS)
            faults = [each.fault for each in self._workers if each.fault and not each.tally.paused]
            if not (faults and all(each.fault or each.too_small_for for each in self._workers)):
                seconds = 0.0
            elif self.job:
                seconds += TICK_SECONDS
        raise DeviceError(f"no device has worked for {GIVE_UP_SECONDS:g} s. {faults[0]}")
