"""The OpenCL runtime. Importing this module loads pyopencl and the drivers."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
import pyopencl as cl

from ..device import Device, Limits
from ..errors import DeviceError, DeviceMemoryError
from . import programs
from .runtime import Kernel

T = TypeVar("T")

_LOADED_BY = os.getpid()
_NOTHING_INSTALLED = (cl.status_code.PLATFORM_NOT_FOUND_KHR, cl.status_code.DEVICE_NOT_FOUND)
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


class _reporting(AbstractContextManager[None]):
    """Turns pyopencl's errors into ours. A class, since a generator costs as much as a launch."""

    def __init__(self, action: str) -> None:
        self._action = action

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, cl.Error):
            kind = DeviceMemoryError if error.code in _OUT_OF_MEMORY else DeviceError
            raise kind(f"OpenCL failed while {self._action}: {error}") from error


def _unless_missing(list_them: Callable[[], Sequence[T]]) -> Sequence[T]:
    try:
        return list_them()
    except cl.Error as error:
        if error.code in _NOTHING_INSTALLED:
            return []
        raise


@cache
def _handles() -> dict[Device, cl.Device]:
    handles: dict[Device, cl.Device] = {}
    # Two drivers may list the same cards. The first to list a vendor's speaks for them.
    first_platform: dict[tuple[int, int], int] = {}
    with _reporting("listing devices"):
        for number, platform in enumerate(_unless_missing(cl.get_platforms)):
            for handle in _unless_missing(platform.get_devices):
                first = first_platform.setdefault((handle.vendor_id, handle.type), number)
                handles[_describe(handle, f"opencl:{len(handles)}", first != number)] = handle
    return handles


def _describe(handle: cl.Device, identifier: str, duplicate: bool) -> Device:
    return Device(
        id=identifier,
        name=handle.name.strip(),
        kind="gpu" if handle.type & cl.device_type.GPU else "cpu",
        driver=f"{handle.platform.name.strip()} {handle.driver_version.strip()}",
        compute_units=handle.max_compute_units,
        limits=Limits(
            group_size=handle.max_work_group_size,
            local_bytes=handle.local_mem_size,
            buffer_bytes=handle.max_mem_alloc_size,
            device_bytes=handle.global_mem_size,
        ),
        duplicate=duplicate,
    )


def devices() -> list[Device]:
    return list(_handles())


@dataclass(frozen=True)
class _Launch:
    handle: cl.Kernel
    global_size: tuple[int]
    local_size: tuple[int]
    buffers: Sequence[cl.Buffer]  # a kernel does not keep its arguments alive


class OpenCLQueue:
    def __init__(self, context: cl.Context, report: cl.Buffer, timed: bool, name: str) -> None:
        self._action = f"working on {name}"
        self._report = report
        self._timed = timed
        self._launched: list[cl.Event] = []
        self._read: cl.Event | None = None
        properties = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        self._queue = cl.CommandQueue(context, properties=properties)
        # Only a read into memory that the driver has pinned returns without waiting.
        pinned = cl.Buffer(context, cl.mem_flags.ALLOC_HOST_PTR, report.size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        self._host, _ = cl.enqueue_map_buffer(self._queue, pinned, access, 0, report.size, np.uint8)

    def launch(self, launch: _Launch, value: bytes | None = None) -> None:
        with _reporting(self._action):
            if value is not None:
                launch.handle.set_arg(len(launch.buffers), value)
            event = cl.enqueue_nd_range_kernel(
                self._queue, launch.handle, launch.global_size, launch.local_size
            )
        if self._timed:
            self._launched.append(event)

    def submit(self) -> None:
        with _reporting(self._action):
            self._read = cl.enqueue_copy(self._queue, self._host, self._report, is_blocking=False)
            self._queue.flush()

    def report(self) -> bytes | None:
        assert self._read is not None
        with _reporting(self._action):
            status = self._read.command_execution_status
        if status < 0:
            raise DeviceError(f"OpenCL failed while {self._action}: status {status}")
        return self._host.tobytes() if status == cl.command_execution_status.COMPLETE else None

    def seconds(self) -> list[float]:
        events, self._launched = self._launched, []
        return [(event.profile.end - event.profile.start) * 1e-9 for event in events]

    def drain(self) -> None:
        with _reporting(self._action):
            self._queue.finish()


class OpenCLRuntime:
    def __init__(self, device: Device) -> None:
        if os.getpid() != _LOADED_BY:
            raise DeviceError(
                "OpenCL was loaded before this process forked, and drivers do not survive that. "
                "Start workers with multiprocessing's 'spawn' method."
            )
        self.device = device
        with _reporting(f"opening {device}"):
            self._context = cl.Context([_handles()[device]])
            self._setup_queue = cl.CommandQueue(self._context)

    def build(self, kernel: Kernel) -> tuple[Kernel, cl.Program]:
        source = programs.kernel_file("dialect_opencl.h") + kernel.source
        with _reporting(f"building {kernel.name} for {self.device}"), warnings.catch_warnings():
            # NVIDIA's compiler has something to say on every build, and -w keeps clang's count
            # of warnings off standard error.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return kernel, cl.Program(self._context, source).build(["-w"])

    def allocate(self, size: int) -> cl.Buffer:
        with _reporting(f"allocating {size:,} bytes on {self.device}"):
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            # Drivers allocate at first use; make a shortage show now.
            cl.enqueue_copy(self._setup_queue, buffer, bytes(4))
            return buffer

    def write(self, buffer: cl.Buffer, content: bytes) -> None:
        with _reporting(f"writing to {self.device}"):
            cl.enqueue_copy(self._setup_queue, buffer, content)

    def read(self, buffer: cl.Buffer) -> bytes:
        content = bytearray(buffer.size)
        with _reporting(f"reading from {self.device}"):
            cl.enqueue_copy(self._setup_queue, content, buffer)
        return bytes(content)

    def bind(
        self,
        program: tuple[Kernel, cl.Program],
        buffers: Sequence[cl.Buffer],
        groups: int | None = None,
    ) -> _Launch:
        kernel, built = program
        with _reporting(f"preparing {kernel.name} on {self.device}"):
            handle = cl.Kernel(built, kernel.name)
            for number, buffer in enumerate(buffers):
                handle.set_arg(number, buffer)
        items = (groups or kernel.groups) * kernel.group_size
        return _Launch(handle, (items,), (kernel.group_size,), buffers)

    def queue(self, report: cl.Buffer, *, timed: bool = False) -> OpenCLQueue:
        with _reporting(f"opening a queue on {self.device}"):
            return OpenCLQueue(self._context, report, timed, str(self.device))
