"""The Metal runtime. Importing this module needs macOS.

Metal hands out objects that live until an autorelease pool is drained, and a Python thread has
no pool of its own, so every method that calls Metal opens one.
"""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import Metal
from objc import autorelease_pool

from ...errors import DeviceError, DeviceMemoryError
from ..device import Device, Limits
from . import programs
from .runtime import Kernel


@cache
def _handles() -> dict[Device, Any]:
    with autorelease_pool():
        handles = sorted(Metal.MTLCopyAllDevices(), key=lambda handle: handle.hasUnifiedMemory())
        return {_describe(handle, number): handle for number, handle in enumerate(handles)}


def _describe(handle: Any, number: int) -> Device:
    limits = Limits(
        group_size=handle.maxThreadsPerThreadgroup().width,
        local_bytes=handle.maxThreadgroupMemoryLength(),
        buffer_bytes=handle.maxBufferLength(),
        device_bytes=handle.recommendedMaxWorkingSetSize(),
    )
    driver = f"Metal, macOS {platform.mac_ver()[0]}"
    name, integrated = str(handle.name()), bool(handle.hasUnifiedMemory())
    return Device(f"metal:{number}", name, "gpu", driver, 0, limits, integrated=integrated)


def devices() -> list[Device]:
    return list(_handles())


@dataclass(frozen=True, eq=False)
class _Launch:
    state: Any
    buffers: Sequence[Any]
    groups: int
    group_size: int


class MetalRuntime:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._handle = next(h for listed, h in _handles().items() if listed.id == device.id)
        self._setup_queue = self.command_queue()

    def free_memory(self) -> None:
        """Unknown, since macOS pages GPU memory. `device_bytes` is the limit that it recommends."""

    def build(self, kernel: Kernel) -> tuple[Kernel, Any]:
        source = programs.kernel_file("dialect_metal.h") + kernel.source
        action = f"building {kernel.name}"
        with autorelease_pool():
            # Buffers of `ulong` need 2.3, and the default depends on how Python was built.
            options = Metal.MTLCompileOptions.new()
            options.setLanguageVersion_(Metal.MTLLanguageVersion2_3)
            built = self._handle.newLibraryWithSource_options_error_(source, options, None)
            function = self.made(action, *built).newFunctionWithName_(kernel.name)
            self.made(action, function)
            built = self._handle.newComputePipelineStateWithFunction_error_(function, None)
            state = self.made(action, *built)
            # How many threads fit depends on the registers that the compiled kernel uses.
            threads = state.maxTotalThreadsPerThreadgroup()
            local_bytes = state.staticThreadgroupMemoryLength()
        if kernel.group_size > threads or local_bytes > self.device.limits.local_bytes:
            raise DeviceMemoryError(
                f"{kernel.name} needs {kernel.group_size} threads and {local_bytes:,} bytes of "
                f"threadgroup memory, and {self.device} gives it {threads} and "
                f"{self.device.limits.local_bytes:,}"
            )
        return kernel, state

    def allocate(self, size: int, *, shared: bool = False) -> Any:
        mode = Metal.MTLResourceStorageModeShared if shared else Metal.MTLResourceStorageModePrivate
        with autorelease_pool():
            # A copy moves whole 4-byte words.
            buffer = self._handle.newBufferWithLength_options_(size + -size % 4, mode)
        if buffer is None:
            raise DeviceMemoryError(f"Metal has no room for {size:,} bytes on {self.device}")
        return buffer

    def write(self, buffer: Any, content: bytes) -> None:
        staging = self.allocate(len(content), shared=True)
        with autorelease_pool():
            _view(staging)[: len(content)] = content
            self._copy_now(staging, buffer)

    def read(self, buffer: Any) -> bytes:
        staging = self.allocate(buffer.length(), shared=True)
        with autorelease_pool():
            self._copy_now(buffer, staging)
            return bytes(_view(staging))

    def bind(
        self, program: tuple[Kernel, Any], buffers: Sequence[Any], groups: int | None = None
    ) -> _Launch:
        kernel, state = program
        return _Launch(state, buffers, groups or kernel.groups, kernel.group_size)

    def queue(
        self, report: Any, *, timed: bool = False, behind: "MetalQueue | None" = None
    ) -> "MetalQueue":
        return MetalQueue(self, report, behind.handle if behind else self.command_queue())

    def command_queue(self) -> Any:
        with autorelease_pool():
            return self.made("opening a queue", self._handle.newCommandQueue())

    def commit_copy(self, queue: Any, source: Any, target: Any) -> Any:
        commands = self.made("copying", queue.commandBuffer())
        encoder = self.made("copying", commands.blitCommandEncoder())
        try:
            encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                source, 0, target, 0, source.length()
            )
        finally:
            encoder.endEncoding()
        commands.commit()
        return commands

    def finished(self, commands: Any) -> bool:
        status = commands.status()
        if status == Metal.MTLCommandBufferStatusError:
            self.made("working", None, commands.error())
        return bool(status == Metal.MTLCommandBufferStatusCompleted)

    def made(self, action: str, value: Any, error: object = "it gave no reason") -> Any:
        """Metal returns nil where it fails. An error that comes with a value is only a warning."""
        if value is None:
            raise DeviceError(f"Metal failed while {action} on {self.device}: {error}")
        return value

    def _copy_now(self, source: Any, target: Any) -> None:
        commands = self.commit_copy(self._setup_queue, source, target)
        commands.waitUntilCompleted()
        self.finished(commands)


class MetalQueue:
    def __init__(self, runtime: MetalRuntime, report: Any, queue: Any) -> None:
        self.handle = queue
        self._runtime = runtime
        self._report = report
        self._staging = runtime.allocate(report.length(), shared=True)
        with autorelease_pool():
            self._staged = _view(self._staging)  # made once, since pyobjc may leak each view
        self._submitted: list[Any] = []  # command buffers; the last copies the report

    def submit(self, launches: Sequence[_Launch], values: Mapping[_Launch, bytes]) -> None:
        with autorelease_pool():
            submitted = [self._commit(launch, values.get(launch)) for launch in launches]
            submitted.append(self._runtime.commit_copy(self.handle, self._report, self._staging))
        self._submitted = submitted

    def report(self) -> bytes | None:
        with autorelease_pool():
            if all(map(self._runtime.finished, self._submitted)):
                return bytes(self._staged)
        return None

    def seconds(self) -> list[float]:
        return [
            commands.GPUEndTime() - commands.GPUStartTime() for commands in self._submitted[:-1]
        ]

    def drain(self) -> None:
        with autorelease_pool():
            while self._submitted:
                self._submitted.pop().waitUntilCompleted()

    def _commit(self, launch: _Launch, value: bytes | None) -> Any:
        """Each launch has its own command buffer, since macOS aborts one that runs for long. Metal
        runs command buffers in order if they use the same buffers."""
        commands = self._runtime.made("launching", self.handle.commandBuffer())
        encoder = self._runtime.made("launching", commands.computeCommandEncoder())
        try:
            encoder.setComputePipelineState_(launch.state)
            for number, buffer in enumerate(launch.buffers):
                encoder.setBuffer_offset_atIndex_(buffer, 0, number)
            if value is not None:
                encoder.setBytes_length_atIndex_(value, len(value), len(launch.buffers))
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(
                Metal.MTLSize(launch.groups, 1, 1), Metal.MTLSize(launch.group_size, 1, 1)
            )
        finally:
            encoder.endEncoding()  # Metal aborts the process if Ctrl-C leaves an encoder open
        commands.commit()
        return commands


def _view(buffer: Any) -> memoryview:
    view: memoryview = buffer.contents().as_buffer(buffer.length())
    return view


open_device = MetalRuntime
