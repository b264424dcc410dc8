"""The CUDA runtime, on NVIDIA's driver interface. Importing this module needs the `cuda` extra."""

import ctypes
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

from cuda.bindings import driver

from ...errors import DeviceError, DeviceMemoryError
from ...system import advice
from ..device import NVIDIA, Device, Limits, Skipped
from ..limits import Multiprocessor
from . import nvrtc
from .runtime import Kernel, refuse_after_fork

_LOADED_BY = os.getpid()
_SHORTAGES = (
    driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY,
    driver.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
)
_NOT_READY = driver.CUresult.CUDA_ERROR_NOT_READY
_NON_BLOCKING = int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
_UNTIMED = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
_MOST_LOCAL_BYTES = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_PRIORITY = driver.CUkernelNodeAttrID.CU_LAUNCH_ATTRIBUTE_PRIORITY
_WITH_PRIORITIES = int(
    driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
)
_MULTIPROCESSORS = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
_DEFAULT_STREAM = int(driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)
_MOST_VALUE_BYTES = 256
_MOST_GRAPHS = 4


def _checked(action: str, outcome: tuple[Any, ...]) -> Any:
    """Each of the driver's calls gives a status, and then its results."""
    if status := outcome[0]:
        kind = DeviceMemoryError if status in _SHORTAGES else DeviceError
        raise kind(f"CUDA failed while {action}: {status.name}")
    return outcome[1] if len(outcome) > 1 else None


@cache
def devices() -> list[Device | Skipped]:
    action = "listing devices"
    _checked(action, driver.cuInit(0))
    major, minor = divmod(_checked(action, driver.cuDriverGetVersion()) // 10, 100)
    name = f"CUDA {major}.{minor}"
    if major < nvrtc.version()[0]:
        mend = f"update the driver, or {advice.for_extra('cuda12')}"
        return [Skipped("cuda", f"the driver has only {name}; {mend}")]
    return [
        _describe(number, name) for number in range(_checked(action, driver.cuDeviceGetCount()))
    ]


def _describe(number: int, driver_name: str) -> Device | Skipped:
    identifier = f"cuda:{number}"
    action = f"describing {identifier}"
    try:
        handle = _checked(action, driver.cuDeviceGet(number))
        name = _checked(action, driver.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
        memory = _checked(action, driver.cuDeviceTotalMem(handle))
        bus = [_attribute(handle, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE")]
        group_size = _attribute(handle, "MAX_THREADS_PER_BLOCK")
        local_bytes = _attribute(handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        units = _attribute(handle, "MULTIPROCESSOR_COUNT")
        # Memory moves its bus's width twice in each of its own cycles.
        width, clock = (
            _attribute(handle, each) for each in ("GLOBAL_MEMORY_BUS_WIDTH", "CLOCK_RATE")
        )
        bandwidth = width / 4 * _attribute(handle, "MEMORY_CLOCK_RATE")
        limits = Limits(
            group_size,
            local_bytes,
            memory,
            memory,
            multiprocessor=_multiprocessor(handle),
            bytes_per_cycle=round(bandwidth / max(1, units * clock), 1),
        )
        device = Device(
            id=identifier,
            name=name,
            kind="gpu",
            driver=driver_name,
            compute_units=units,
            limits=limits,
            vendor_id=NVIDIA,
            bus_id="{:04x}:{:02x}:{:02x}.0".format(*bus),
            integrated=bool(_attribute(handle, "INTEGRATED")),
        )
        architecture, known = _architecture(handle), nvrtc.architectures()
    except DeviceError as error:
        return Skipped(identifier, str(error))
    if architecture in known:
        return device
    mend = advice.for_extra("cuda12" if architecture < min(known) else "cuda")
    return Skipped(str(device), f"this NVRTC cannot compile for sm_{architecture}; {mend}")


def _attribute(handle: Any, name: str) -> int:
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_checked(f"reading {name}", driver.cuDeviceGetAttribute(attribute, handle)))


def _multiprocessor(handle: Any) -> Multiprocessor:
    return Multiprocessor(
        _attribute(handle, "MAX_THREADS_PER_MULTIPROCESSOR"),
        _attribute(handle, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        _attribute(handle, "RESERVED_SHARED_MEMORY_PER_BLOCK"),
    )


def _architecture(handle: Any) -> int:
    major, minor = (_attribute(handle, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return 10 * major + minor


class _Context:
    """A card's primary context. `with` makes it this thread's current one, and then restores
    whichever the caller's own program had."""

    def __init__(self, card: Any, name: str) -> None:
        self.action = f"working on {name}"
        self._handle = _checked(f"opening {name}", driver.cuDevicePrimaryCtxRetain(card))
        _at_last_reference(self, driver.cuDevicePrimaryCtxRelease, card)

    def hold_to(self, card: Any, units: int) -> None:
        """From now on it is a green context, whose work runs on only that many multiprocessors."""
        action = f"holding a card to {units} multiprocessors"
        whole = _checked(action, driver.cuDeviceGetDevResource(card, _MULTIPROCESSORS))
        parts = _checked(action, driver.cuDevSmResourceSplitByCount(1, whole, 0, units))
        if (given := parts[0].sm.smCount) != units:
            raise DeviceError(f"CUDA failed while {action}: it gives {given}")
        description = _checked(action, driver.cuDevResourceGenerateDesc(parts, 1))
        green = _checked(action, driver.cuGreenCtxCreate(description, card, _DEFAULT_STREAM))
        _at_last_reference(self, driver.cuGreenCtxDestroy, green)
        self._handle = _checked(action, driver.cuCtxFromGreenCtx(green))

    def __enter__(self) -> None:
        _checked(self.action, driver.cuCtxPushCurrent(self._handle))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self:
            return _checked(self.action, function(*arguments))

    def own(self, owner: object, handle: Any, destroy: Callable[[Any], Any]) -> Any:
        """Returns `handle`, and destroys it when `owner` is freed, unless the context failed."""

        def release() -> None:
            if not driver.cuCtxPushCurrent(self._handle)[0]:
                destroy(handle)
                driver.cuCtxPopCurrent()

        _at_last_reference(owner, release)
        return handle


def _at_last_reference(owner: object, release: Callable[..., object], *arguments: object) -> None:
    """Calls `release` when `owner` is freed.

    Not at exit, which frees everything, nor in a forked child, which must not call the driver.
    """
    finalizer = weakref.finalize(owner, lambda: os.getpid() == _LOADED_BY and release(*arguments))
    finalizer.atexit = False


class _Buffer:
    def __init__(self, context: _Context, size: int, action: str) -> None:
        self.size = size
        with context:
            address = _checked(action, driver.cuMemAlloc(size))
        self.address = context.own(self, address, driver.cuMemFree)


class _Program:
    def __init__(self, context: _Context, kernel: Kernel, machine_code: bytes) -> None:
        self.kernel = kernel
        module = context.call(driver.cuModuleLoadData, machine_code)
        context.own(self, module, driver.cuModuleUnload)
        self.function = context.call(driver.cuModuleGetFunction, module, kernel.name.encode())
        context.call(
            driver.cuFuncSetAttribute, self.function, _MOST_LOCAL_BYTES, kernel.local_bytes
        )


class _Launch:
    """The driver takes the address of a list of the addresses of a kernel's arguments."""

    def __init__(self, program: _Program, buffers: Sequence[_Buffer], groups: int) -> None:
        self._alive = program, buffers
        self.value = ctypes.create_string_buffer(_MOST_VALUE_BYTES)
        self._arguments = [*(ctypes.c_uint64(int(b.address)) for b in buffers), self.value]
        self._list = (ctypes.c_void_p * len(self._arguments))(
            *map(ctypes.addressof, self._arguments)
        )
        self.function, self.arguments = program.function, ctypes.addressof(self._list)
        kernel = program.kernel
        self.shape = (groups, 1, 1, kernel.group_size, 1, 1, kernel.local_bytes)
        self.priority = driver.CUkernelNodeAttrValue()
        self.priority.priority = 0 if kernel.is_low_priority else -1  # the lower value runs first

    def node_parameters(self) -> Any:
        node = driver.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = self.function, self.arguments
        node.gridDimX, node.gridDimY, node.gridDimZ = self.shape[:3]
        node.blockDimX, node.blockDimY, node.blockDimZ, node.sharedMemBytes = self.shape[3:]
        return node


class _Graph:
    """Launches that run one after another, and cost the host only one call."""

    def __init__(self, context: _Context, launches: Sequence[_Launch]) -> None:
        graph = context.own(self, context.call(driver.cuGraphCreate, 0), driver.cuGraphDestroy)
        self.nodes: dict[_Launch, tuple[Any, Any]] = {}
        before: list[Any] = []
        for launch in launches:
            parameters = launch.node_parameters()
            node = context.call(driver.cuGraphAddKernelNode, graph, before, len(before), parameters)
            context.call(driver.cuGraphKernelNodeSetAttribute, node, _PRIORITY, launch.priority)
            self.nodes[launch], before = (node, parameters), [node]
        runnable = context.call(driver.cuGraphInstantiate, graph, _WITH_PRIORITIES)
        self.handle = context.own(self, runnable, driver.cuGraphExecDestroy)


class _Stream:
    def __init__(self, context: _Context) -> None:
        stream = context.call(driver.cuStreamCreate, _NON_BLOCKING)
        self.handle = context.own(self, stream, driver.cuStreamDestroy)


class CudaQueue:
    def __init__(self, context: _Context, stream: _Stream, report: _Buffer, timed: bool) -> None:
        self.stream = stream
        self._context = context
        self._report = report
        self._timed = timed
        self._done = self._event(_UNTIMED)
        self._marks: list[Any] = []  # of a timed queue: events before, between and after launches
        self._latest: tuple[_Launch, ...] = ()
        self._graphs: dict[tuple[_Launch, ...], _Graph | None] = {}
        # Only a read into memory that the driver has pinned returns without waiting.
        pinned = context.call(driver.cuMemAllocHost, report.size)
        self._host = context.own(self, pinned, driver.cuMemFreeHost)

    def submit(self, launches: Sequence[_Launch], values: Mapping[_Launch, bytes]) -> None:
        for launch, value in values.items():
            launch.value.raw = value
        self._latest = tuple(launches)
        graph = None if self._timed else self._graph_of(self._latest)
        action, stream, report = self._context.action, self.stream.handle, self._report
        with self._context:
            if graph:
                self._replay(graph, values)
            else:
                self._launch_each(launches)
            _checked(
                action, driver.cuMemcpyDtoHAsync(self._host, report.address, report.size, stream)
            )
            _checked(action, driver.cuEventRecord(self._done, stream))

    def report(self) -> bytes | None:
        outcome = driver.cuEventQuery(self._done)  # an event knows its context
        if outcome[0] == _NOT_READY:
            return None
        _checked(self._context.action, outcome)
        return ctypes.string_at(int(self._host), self._report.size)

    def seconds(self) -> list[float]:
        marks = pairwise(self._marks[: len(self._latest) + 1])
        return [self._context.call(driver.cuEventElapsedTime, *pair) / 1000 for pair in marks]

    def drain(self) -> None:
        self._context.call(driver.cuStreamSynchronize, self.stream.handle)

    def _graph_of(self, launches: tuple[_Launch, ...]) -> _Graph | None:
        """A sequence of launches becomes a graph the second time that it is submitted."""
        if launches not in self._graphs:
            if len(self._graphs) == _MOST_GRAPHS:
                self._graphs.clear()
            self._graphs[launches] = None
        elif not self._graphs[launches]:
            self._graphs[launches] = _Graph(self._context, launches)
        return self._graphs[launches]

    def _replay(self, graph: _Graph, values: Mapping[_Launch, bytes]) -> None:
        action = self._context.action
        for launch in values:
            _checked(
                action, driver.cuGraphExecKernelNodeSetParams(graph.handle, *graph.nodes[launch])
            )
        _checked(action, driver.cuGraphLaunch(graph.handle, self.stream.handle))

    def _launch_each(self, launches: Sequence[_Launch]) -> None:
        self._mark(0)
        for count, launch in enumerate(launches, start=1):
            outcome = driver.cuLaunchKernel(
                launch.function, *launch.shape, self.stream.handle, launch.arguments, 0
            )
            _checked(self._context.action, outcome)
            self._mark(count)

    def _mark(self, number: int) -> None:
        if self._timed:
            if number == len(self._marks):
                self._marks.append(self._event(0))
            self._context.call(driver.cuEventRecord, self._marks[number], self.stream.handle)

    def _event(self, flags: int) -> Any:
        event = self._context.call(driver.cuEventCreate, flags)
        return self._context.own(self, event, driver.cuEventDestroy)


class CudaRuntime:
    def __init__(self, device: Device) -> None:
        refuse_after_fork("CUDA", _LOADED_BY)
        self.device = device
        _checked(f"opening {device}", driver.cuInit(0))  # another process may have listed it
        card = _checked(f"opening {device}", driver.cuDeviceGet(int(device.id.partition(":")[2])))
        self._architecture = _architecture(card)
        self._context = _Context(card, str(device))
        self._multiprocessor = _multiprocessor(card)
        if device.compute_units < _attribute(card, "MULTIPROCESSOR_COUNT"):
            self._context.hold_to(card, device.compute_units)

    def free_memory(self) -> int:
        return int(self._context.call(driver.cuMemGetInfo))

    def build(self, kernel: Kernel) -> _Program:
        own = self._multiprocessor
        held = self.device.limits.multiprocessor or own
        resident = held.resident(kernel.group_size, kernel.local_bytes)
        machine_code = nvrtc.machine_code(kernel, self._architecture)
        if resident < own.resident(kernel.group_size, kernel.local_bytes):
            # A stand-in asks for just so much local memory that one more group does not fit.
            kernel = replace(kernel, local_bytes=own.room(resident + 1) + 256)
        return _Program(self._context, kernel, machine_code)

    def allocate(self, size: int) -> _Buffer:
        action = f"allocating {size:,} bytes on {self.device}"
        # On Windows the driver would spill to the processor's memory rather than fail.
        if size > (free := self.free_memory()):
            raise DeviceMemoryError(f"CUDA failed while {action}: {free:,} are free")
        return _Buffer(self._context, size, action)

    def write(self, buffer: _Buffer, content: bytes) -> None:
        self._context.call(driver.cuMemcpyHtoD, buffer.address, content, len(content))
        # The copy may return before the bytes arrive, and our streams do not wait for it.
        self._context.call(driver.cuStreamSynchronize, 0)

    def read(self, buffer: _Buffer) -> bytes:
        content = bytearray(buffer.size)
        self._context.call(driver.cuMemcpyDtoH, content, buffer.address, buffer.size)
        return bytes(content)

    def bind(
        self, program: _Program, buffers: Sequence[_Buffer], groups: int | None = None
    ) -> _Launch:
        return _Launch(program, buffers, groups or program.kernel.groups)

    def queue(
        self, report: _Buffer, *, timed: bool = False, behind: CudaQueue | None = None
    ) -> CudaQueue:
        stream = behind.stream if behind else _Stream(self._context)
        return CudaQueue(self._context, stream, report, timed)


open_device = CudaRuntime
