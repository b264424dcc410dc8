"""The OpenCL runtime. Importing this module loads pyopencl and the drivers."""

import ctypes
import os
import re
import struct
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...errors import DeviceError, DeviceMemoryError
from ...system.storage import cache_folder, is_writable
from ..device import NVIDIA, Device, Limits, Skipped
from ..limits import AMPERE, HOPPER, REGISTERS, TURING, Multiprocessor
from . import kernel_cache, programs
from .runtime import Kernel, refuse_after_fork

# pyopencl's own caches raise if they are damaged or cannot be written, and PoCL lists no device
# without a folder for its cache.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
if "POCL_CACHE_DIR" not in os.environ and not is_writable(cache_folder()):
    _SCRATCH = tempfile.TemporaryDirectory(prefix="equihash-", ignore_cleanup_errors=True)
    os.environ["POCL_CACHE_DIR"] = _SCRATCH.name

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

# NVIDIA's compiler has something to say on every build.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)

_PCI_BUS_INFO = 0x410F  # CL_DEVICE_PCI_BUS_INFO_KHR: the domain, bus, device and function
_LOADED_BY = os.getpid()
# Some compilers, such as Oclgrind's, crash if two threads build at once. NVIDIA's is known not to.
_ONE_BUILD_AT_A_TIME = threading.Lock()
_NOTHING_INSTALLED = (cl.status_code.PLATFORM_NOT_FOUND_KHR, cl.status_code.DEVICE_NOT_FOUND)
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)
# rusticl reports a lack of memory as OUT_OF_RESOURCES, which at other times means a failed kernel.
_OUT_OF_MEMORY_WHILE_ALLOCATING = (*_OUT_OF_MEMORY, cl.status_code.OUT_OF_RESOURCES)
# By compute capability, as CUDA documents them; later ones are like Ampere's. NVIDIA's OpenCL
# reports 48 KiB of local memory, yet builds kernels that declare as much as these allow.
_NVIDIA_MULTIPROCESSORS = {
    (7, 0): Multiprocessor(2048, 96 << 10),
    (7, 5): TURING,
    (8, 0): Multiprocessor(2048, 164 << 10, 1 << 10),
    (9, 0): HOPPER,
    (10, 0): HOPPER,
}


class _reporting(AbstractContextManager[None]):
    """Turns pyopencl's errors into ours. A class, since a generator costs as much as a launch."""

    def __init__(self, action: str, shortages: tuple[int, ...] = _OUT_OF_MEMORY) -> None:
        self._action, self._shortages = action, shortages

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, cl.Error):
            kind = DeviceMemoryError if error.code in self._shortages else DeviceError
            raise kind(f"OpenCL failed while {self._action}: {error}") from error


@cache
def _listing() -> list[tuple[Device | Skipped, cl.Device]]:
    """A device that is skipped still takes its number, so the others keep theirs."""
    listing: list[tuple[Device | Skipped, cl.Device]] = []
    # A driver that is installed twice lists each card twice. Its name alone does not show that,
    # because Intel's has a platform for each family of its GPUs.
    first_platform: dict[tuple[str, str, str | None], cl.Platform] = {}
    number = 0
    for handle in _handles():
        if isinstance(handle, Skipped):
            listing.append((handle, None))
            continue
        identifier, number = f"opencl:{number}", number + 1
        try:
            device = _describe(handle, identifier)
            if reason := _why_unusable(handle):
                listing.append((Skipped(str(device), reason), None))
                continue
            card = device.driver, device.name, device.bus_id
            first = first_platform.setdefault(card, handle.platform)
            listing.append((replace(device, duplicate=first != handle.platform), handle))
        except cl.Error as error:
            listing.append((Skipped(identifier, str(error)), None))
    return listing


def _handles() -> Iterator[cl.Device | Skipped]:
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        platforms = []
        if error.code not in _NOTHING_INSTALLED:
            yield Skipped("opencl", str(error))
    for number, platform in enumerate(platforms):
        name = f"opencl platform {number}"
        try:
            name += f" ({platform.name.strip()})"
            yield from platform.get_devices()
        except cl.Error as error:
            if error.code not in _NOTHING_INSTALLED:
                yield Skipped(name, str(error))


def _why_unusable(handle: cl.Device) -> str | None:
    if re.match(r"OpenCL (C )?1\.[01]\b", handle.opencl_c_version):
        platform, language = handle.platform.name.strip(), handle.opencl_c_version.strip()
        return f"{platform} has only {language}, and the kernels need 1.2"
    if not (handle.available and handle.compiler_available):
        return "its driver says that it is unavailable, or has no compiler"
    if handle.platform.name == "Apple" and handle.type & cl.device_type.CPU:
        return "it allows only one work-item in a group that has barriers"
    if handle.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in handle.extensions:
        return "it has no 64-bit integers"
    return None if handle.endian_little else "it is big-endian"


def _describe(handle: cl.Device, identifier: str) -> Device:
    integrated, unit = False, _nvidia_multiprocessor(handle)
    with suppress(cl.Error):  # OpenCL 2.0 deprecated the question
        integrated = bool(handle.host_unified_memory)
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
            unreported_local_bytes=unit.room(1) if unit else 0,
            unreported_group_size=_unreported_group_size(handle),
            multiprocessor=unit,
        ),
        vendor_id=handle.vendor_id,
        bus_id=_bus_id(handle),
        integrated=integrated,
    )


def _is_nvidias_driver(handle: cl.Device) -> bool:
    return handle.vendor_id == NVIDIA and "cl_nv_device_attribute_query" in handle.extensions


def _is_amds_driver(handle: cl.Device) -> bool:
    return "cl_amd_device_attribute_query" in handle.extensions


def _unreported_group_size(handle: cl.Device) -> int:
    """AMD's driver reports its preferred size as the largest. A kernel that states its own size
    may have more."""
    with suppress(cl.Error):
        if _is_amds_driver(handle):
            return int(handle.max_work_group_size_amd)
    return 0


def _nvidia_multiprocessor(handle: cl.Device) -> Multiprocessor | None:
    if not _is_nvidias_driver(handle):
        return None
    capability = handle.compute_capability_major_nv, handle.compute_capability_minor_nv
    return _NVIDIA_MULTIPROCESSORS.get(capability, AMPERE if capability > (8, 0) else None)


def _bus_id(handle: cl.Device) -> str | None:
    # This comes first because AMD's own query lacks the PCI domain.
    if "cl_khr_pci_bus_info" in handle.extensions and (info := _raw_info(handle, _PCI_BUS_INFO)):
        return "{:04x}:{:02x}:{:02x}.{}".format(*struct.unpack_from("4I", info))
    with suppress(cl.Error):
        if _is_nvidias_driver(handle):
            domain, bus = handle.pci_domain_id_nv, handle.pci_bus_id_nv
            return f"{domain:04x}:{bus:02x}:{handle.pci_slot_id_nv:02x}.0"
        if _is_amds_driver(handle):
            place = handle.topology_amd
            return f"0000:{place.bus & 0xFF:02x}:{place.device:02x}.{place.function}"
    return None


def _raw_info(handle: cl.Device, name: int) -> bytes | None:
    """Asks the driver directly, for a query that pyopencl does not know."""
    # Outside Windows pyopencl may bring its own loader, so look the symbol up through its module.
    loader = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else cl._cl.__file__)
    answer, size = ctypes.create_string_buffer(256), ctypes.c_size_t()
    device, room = ctypes.c_void_p(handle.int_ptr), ctypes.c_size_t(len(answer))
    status = loader.clGetDeviceInfo(device, name, room, answer, ctypes.byref(size))
    return None if status else answer.raw[: size.value]


def devices() -> list[Device | Skipped]:
    return [entry for entry, _ in _listing()]


@dataclass(frozen=True, eq=False)
class _Launch:
    handle: cl.Kernel
    global_size: tuple[int]
    local_size: tuple[int]
    buffers: Sequence[cl.Buffer]  # a kernel does not keep its arguments alive


class OpenCLQueue:
    def __init__(self, queue: cl.CommandQueue, report: cl.Buffer, name: str) -> None:
        self.handle = queue
        self._action = f"working on {name}"
        self._report = report
        self._launched: list[cl.Event] = []
        # Dropping the event of an unfinished read waits for it, and holds Python's lock meanwhile.
        # So those of cancelled inputs are kept until they are done. The latest comes last.
        self._reads: list[cl.Event] = []
        # Only a read into memory that the driver has pinned returns without waiting.
        pinned = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, report.size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        self._host, _ = cl.enqueue_map_buffer(queue, pinned, access, 0, report.size, np.uint8)

    def submit(self, launches: Sequence[_Launch], values: Mapping[_Launch, bytes]) -> None:
        queue, enqueue = self.handle, cl.enqueue_nd_range_kernel
        with _reporting(self._action):
            for launch, value in values.items():
                launch.handle.set_arg(len(launch.buffers), value)
            self._launched = [
                enqueue(queue, launch.handle, launch.global_size, launch.local_size)
                for launch in launches
            ]
            self._reads = [read for read in self._reads if read.command_execution_status > 0]
            self._reads.append(cl.enqueue_copy(queue, self._host, self._report, is_blocking=False))
            queue.flush()

    def report(self) -> bytes | None:
        with _reporting(self._action):
            status = self._reads[-1].command_execution_status
        if status < 0:
            raise DeviceError(f"OpenCL failed while {self._action}: status {status}")
        return self._host.tobytes() if status == cl.command_execution_status.COMPLETE else None

    def seconds(self) -> list[float]:
        return [(event.profile.end - event.profile.start) * 1e-9 for event in self._launched]

    def drain(self) -> None:
        with _reporting(self._action):
            self.handle.finish()


class OpenCLRuntime:
    def __init__(self, device: Device) -> None:
        refuse_after_fork("OpenCL", _LOADED_BY)
        self.device = device
        self._handle = next(
            handle
            for entry, handle in _listing()
            if isinstance(entry, Device) and entry.id == device.id
        )
        with _reporting(f"opening {device}"):
            self._context = cl.Context([self._handle])
            self._setup_queue = cl.CommandQueue(self._context)

    def free_memory(self) -> int | None:
        with suppress(cl.Error):
            if _is_amds_driver(self._handle):
                return int(self._handle.global_free_memory_amd[0]) << 10
        return None

    def build(self, kernel: Kernel) -> tuple[Kernel, cl.Program]:
        source = programs.kernel_file("dialect_opencl.h") + kernel.source
        options = ["-w"]  # keeps clang's count of warnings off standard error
        if kernel.resident_groups and _is_nvidias_driver(self._handle):
            registers = REGISTERS // (kernel.resident_groups * kernel.group_size) // 8 * 8
            options.append(f"-cl-nv-maxrregcount={min(registers, 248)}")
        entry = kernel_cache.CachedKernel(self.device.name, self.device.driver, source, *options)
        turn = nullcontext() if _is_nvidias_driver(self._handle) else _ONE_BUILD_AT_A_TIME
        with turn, _reporting(f"building {kernel.name} for {self.device}"):
            if binary := entry.read():
                with suppress(cl.Error):  # a driver may refuse what an earlier one made
                    return kernel, cl.Program(self._context, [self._handle], [binary]).build()
            program = cl.Program(self._context, source).build(options)
            # Where the driver has a cache, ours only notes that the kernel has been compiled.
            entry.write(b"" if has_src_build_cache(self._handle) else program.binaries[0])
            return kernel, program

    def allocate(self, size: int) -> cl.Buffer:
        action = f"allocating {size:,} bytes on {self.device}"
        with _reporting(action, _OUT_OF_MEMORY_WHILE_ALLOCATING):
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

    def queue(
        self, report: cl.Buffer, *, timed: bool = False, behind: OpenCLQueue | None = None
    ) -> OpenCLQueue:
        properties = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        with _reporting(f"opening a queue on {self.device}", _OUT_OF_MEMORY_WHILE_ALLOCATING):
            queue = behind.handle if behind else cl.CommandQueue(self._context, None, properties)
            return OpenCLQueue(queue, report, str(self.device))


open_device = OpenCLRuntime
