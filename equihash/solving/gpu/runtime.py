"""What the pipeline needs from a GPU interface. Every failure is a `DeviceError`."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from ...errors import DeviceError
from ...system.host import core_count
from ..backend import pause
from ..device import Device
from ..threads import ThreadPool
from .runtimes import RUNTIMES

# Each runtime's own objects, which the pipeline only hands back to it.
Buffer = Any
Program = Any
Launch = Any


@dataclass(frozen=True)
class Kernel:
    """One entry point, with its constants and source files joined, but no dialect header."""

    name: str
    source: str
    groups: int
    group_size: int
    local_bytes: int = 0
    is_low_priority: bool = False  # other queues' kernels go first, if the runtime has priorities
    resident_groups: int = 0  # the compiler must leave registers for this many groups at once


class Queue(Protocol):
    """Runs launches in order, apart from other queues. Only `drain` waits for the device."""

    def submit(self, launches: Sequence[Launch], values: Mapping[Launch, bytes]) -> None:
        """Starts the launches, and then a read of the queue's report.

        `values` has the last parameter of each launch whose kernel takes a value.
        """

    def report(self) -> bytes | None:
        """The report's bytes, or None while the submitted work still runs."""

    def seconds(self) -> list[float]:
        """Of a timed queue, each launch's time on the device in the latest submit."""

    def drain(self) -> None:
        """Waits for all that was submitted."""


class Runtime(Protocol):
    device: Device

    def free_memory(self) -> int | None:
        """The device's free bytes, or None where the driver does not say."""

    def build(self, kernel: Kernel) -> Program:
        """Raises `DeviceMemoryError` if the built kernel turns out too large for the device.

        Several threads may build at once.
        """

    def allocate(self, size: int) -> Buffer:
        """Device memory, freed with its last reference. May raise `DeviceMemoryError`."""

    def write(self, buffer: Buffer, content: bytes) -> None:
        """Fills the whole of a buffer that no queue is working on."""

    def read(self, buffer: Buffer) -> bytes:
        """The whole of a buffer that no queue is working on."""

    def bind(
        self, program: Program, buffers: Sequence[Buffer], groups: int | None = None
    ) -> Launch:
        """A kernel with its buffers, ready to be launched any number of times on one queue.

        `groups` replaces the kernel's own number.
        """

    def queue(self, report: Buffer, *, timed: bool = False, behind: Any = None) -> Queue:
        """A queue `behind` another shares its order of work, but has its own copy of the report."""


def open_runtime(device: Device) -> Runtime:
    runtime: Runtime = RUNTIMES[device.runtime].load().open_device(device)
    return runtime


def refuse_after_fork(name: str, loaded_by: int) -> None:
    if os.getpid() != loaded_by:
        raise DeviceError(
            f"{name} was loaded before this process forked, and drivers do not survive that. "
            "Start workers with multiprocessing's 'spawn' method."
        )


def build_all(runtime: Runtime, kernels: Sequence[Kernel]) -> list[Program]:
    """Builds on every core, since a compiler takes most of a second for each kernel."""
    pool = ThreadPool(core_count())
    try:
        builds = [pool.submit(partial(runtime.build, kernel)) for kernel in kernels]
        return [result() for result in builds]
    finally:
        pool.close(wait=not isinstance(sys.exception(), KeyboardInterrupt))


def wait(queue: Queue) -> bytes:
    """The report of the submitted work."""
    began = time.perf_counter()
    while (report := queue.report()) is None:
        pause(began)
    return report
