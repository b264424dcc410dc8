"""What the pipeline needs from a GPU interface. Every failure is a `DeviceError`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..backend import pause
from ..device import Device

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


class Queue(Protocol):
    """Runs launches in order, apart from other queues. Only `drain` waits for the device."""

    def launch(self, launch: Launch, value: bytes | None = None) -> None:
        """Adds a launch. `value` is the kernel's last parameter, if it has one."""

    def submit(self) -> None:
        """Starts the launches added so far, and then a read of the queue's report."""

    def report(self) -> bytes | None:
        """The report's bytes, or None while the submitted work still runs."""

    def seconds(self) -> list[float]:
        """Of a timed queue, each launch's time on the device. Call it once for each submit."""

    def drain(self) -> None:
        """Waits for all that was submitted."""


class Runtime(Protocol):
    device: Device

    def build(self, kernel: Kernel) -> Program:
        """Raises `DeviceMemoryError` if the built kernel turns out too large for the device."""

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

    def queue(self, report: Buffer, *, timed: bool = False) -> Queue: ...


def wait(queue: Queue) -> bytes:
    """The report of the submitted work."""
    began = time.perf_counter()
    while (report := queue.report()) is None:
        pause(began)
    return report
