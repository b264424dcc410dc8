"""A stand-in for the functions of NVIDIA's driver, behind the real bindings' types.

It asserts the rules that NVIDIA states. A stream's work does not run until the host has polled it
twice or waited, and kernels are the exact CUDA source, compiled for this processor.
"""

import ctypes
import hashlib
import itertools
import re
import threading
import time
from collections import Counter
from functools import cache, wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda.bindings.driver import CUgraphInstantiate_flags, CUresult

from equihash.solving.gpu import programs

from ..metal import compiler

GUARD = 256
RTX_3060 = {
    "COMPUTE_CAPABILITY_MAJOR": 8,
    "COMPUTE_CAPABILITY_MINOR": 6,
    "CLOCK_RATE": 1_777_000,
    "MEMORY_CLOCK_RATE": 7_501_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 192,
    "INTEGRATED": 0,
    "MAX_THREADS_PER_MULTIPROCESSOR": 1536,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 100 << 10,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": 1 << 10,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 99 << 10,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MULTIPROCESSOR_COUNT": 28,
    "PCI_DOMAIN_ID": 0,
    "PCI_BUS_ID": 0x2B,
    "PCI_DEVICE_ID": 6,
}
_H100 = RTX_3060 | {
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 << 10,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MULTIPROCESSOR_COUNT": 132,
}


def machine_code(kernel, _architecture):
    return (programs.kernel_file("dialect_cuda.h") + kernel.source).encode()


@cache
def compiled(source, name):
    caller = f"""
u64x2 dynamic_memory[LOCAL_BYTES / 16 + 1];
extern "C" void run_item(void **list, unsigned, unsigned) {{ call({name}, list); }}"""
    compiler.fibres()
    path = f"{compiler.FOLDER.name}/{hashlib.sha256(source.encode()).hexdigest()}.so"
    host = ["-include", Path(__file__).with_name("host.h"), "-fno-strict-aliasing", "-w"]
    options = ["-O0", "-shared", "-fPIC", "-nostdlib", "-fno-exceptions", "-o", path]
    compiler.run(["clang", "-x", "c++", *host, *options, "-"], source + caller)
    return ctypes.CDLL(path)


def in_context(function):
    @wraps(function)
    def checked(self, *arguments):
        assert self.stack, f"{function.__name__} needs a current context"
        return function(self, *arguments)

    return checked


def ok(*results):
    return CUresult.CUDA_SUCCESS, *results


class Driver:
    H100 = _H100

    def __init__(self):
        self.cards = [dict(RTX_3060)]
        self.version, self.start = 13000, CUresult.CUDA_SUCCESS
        self.total = self.free = 12 << 30
        self.fault, self.is_started = None, False
        self.retained = 0
        self.alive = {}  # by handle, whatever has been made and not destroyed
        self.calls = Counter()
        self.priorities = []  # of the nodes of the latest graph that uses them
        self._numbers = itertools.count(1)
        self._thread = threading.local()

    @property
    def stack(self):
        return vars(self._thread).setdefault("stack", [])

    def _made(self, **fields):
        self.alive[number := next(self._numbers)] = SimpleNamespace(**fields)
        return ok(number)

    @in_context
    def _destroy(self, handle):
        del self.alive[handle]
        return ok()

    cuGraphDestroy = cuGraphExecDestroy = cuModuleUnload = _destroy
    cuEventDestroy = cuStreamDestroy = cuMemFreeHost = _destroy

    def cuInit(self, flags):
        self.is_started = True
        return (self.start,)

    def cuDriverGetVersion(self):
        return ok(self.version)

    def cuDeviceGetCount(self):
        return ok(len(self.cards))

    def cuDeviceGet(self, number):
        return ok(self.cards[number]) if self.is_started else (CUresult.CUDA_ERROR_NOT_INITIALIZED,)

    def cuDeviceGetName(self, size, card):
        return ok(b"Stand-in RTX\0".ljust(size, b"?"))

    def cuDeviceTotalMem(self, card):
        return ok(self.total)

    def cuDeviceGetAttribute(self, attribute, card):
        return ok(card[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")])

    def cuDevicePrimaryCtxRetain(self, card):
        self.retained += 1
        return ok(card)

    def cuDevicePrimaryCtxRelease(self, card):
        self.retained -= 1
        return ok()

    def cuDeviceGetDevResource(self, card, kind):
        return ok(card["MULTIPROCESSOR_COUNT"])

    def cuDevSmResourceSplitByCount(self, groups, whole, flags, least):
        assert least <= whole
        return ok([SimpleNamespace(sm=SimpleNamespace(smCount=least))], groups, None)

    def cuDevResourceGenerateDesc(self, parts, count):
        return ok(parts[0].sm.smCount)

    def cuGreenCtxCreate(self, units, card, flags):
        return self._made(card=card | {"MULTIPROCESSOR_COUNT": units})

    def cuCtxFromGreenCtx(self, green):
        return ok(self.alive[green].card)

    def cuGreenCtxDestroy(self, green):
        del self.alive[green]
        return ok()

    def cuCtxPushCurrent(self, context):
        assert self.retained
        self.stack.append(context)
        return ok()

    def cuCtxPopCurrent(self):
        return ok(self.stack.pop())

    @in_context
    def cuMemGetInfo(self):
        return ok(self.free, self.total)

    @in_context
    def cuMemAlloc(self, size):
        """Never fails, as on Windows, where the driver spills to the processor's memory."""
        self.free -= size
        return self.cuMemAllocHost(size)

    @in_context
    def cuMemAllocHost(self, size):
        memory = np.full(size + GUARD, 0x5A, np.uint8)
        self.alive[memory.ctypes.data] = memory
        return ok(memory.ctypes.data)

    @in_context
    def cuMemFree(self, address):
        memory = self.alive.pop(address)
        assert (memory[-GUARD:] == 0x5A).all(), "a write went past a buffer's end"
        self.free += len(memory) - GUARD
        return ok()

    @in_context
    def cuMemcpyHtoD(self, address, content, size):
        """From memory that is not pinned, this returns before the bytes have arrived."""
        self._arriving = lambda: ctypes.memmove(address, content, size)
        return ok()

    @in_context
    def cuMemcpyDtoH(self, content, address, size):
        content[:size] = ctypes.string_at(address, size)
        return ok()

    @in_context
    def cuMemcpyDtoHAsync(self, host, address, size, stream):
        self.alive[stream].work.append(lambda: ctypes.memmove(host, address, size))
        return ok()

    @in_context
    def cuModuleLoadData(self, image):
        return self._made(source=image.decode(), most_local_bytes=48 << 10)

    @in_context
    def cuModuleGetFunction(self, handle, name):
        module = self.alive[handle]
        module.library = compiled(module.source, name.decode())
        module.local_bytes = int(re.search(r"#define LOCAL_BYTES (\d+)", module.source)[1])
        return ok(handle)

    @in_context
    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        assert value <= self.stack[-1]["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"]
        self.alive[function].most_local_bytes = value
        self.alive[function].units = self.stack[-1]["MULTIPROCESSOR_COUNT"]
        return ok()

    @in_context
    def cuStreamCreate(self, flags):
        return self._made(work=[])

    @in_context
    def cuStreamSynchronize(self, stream):
        if stream == 0:
            self._arriving()
        else:
            self._run(self.alive[stream].work)
        return (self.fault,) if self.fault else ok()

    @in_context
    def cuEventCreate(self, flags):
        return self._made(is_timed=not flags)

    @in_context
    def cuEventRecord(self, handle, stream):
        event = self.alive[handle]
        event.polls, event.work = 0, self.alive[stream].work
        event.reached = lambda: setattr(event, "time", time.perf_counter())
        event.work.append(event.reached)
        return ok()

    def cuEventQuery(self, handle):
        event = self.alive[handle]
        event.polls += 1
        if event.polls <= 2:
            return (CUresult.CUDA_ERROR_NOT_READY,)
        while event.reached in event.work:
            event.work.pop(0)()
        return (self.fault,) if self.fault else ok()

    @in_context
    def cuEventElapsedTime(self, first, second):
        first, second = self.alive[first], self.alive[second]
        assert first.is_timed
        return ok(1000 * (second.time - first.time))

    @in_context
    def cuLaunchKernel(self, function, *rest):
        *shape, stream, arguments, _ = rest
        self.calls["kernel"] += 1
        self.alive[stream].work.append(self._captured(function, shape, arguments))
        return ok()

    @in_context
    def cuGraphCreate(self, flags):
        return self._made(steps=[], priorities={})

    @in_context
    def cuGraphAddKernelNode(self, graph, before, count, parameters):
        steps = self.alive[graph].steps
        assert (before, count) == (([(graph, len(steps) - 1)], 1) if steps else ([], 0)), "no chain"
        steps.append(self._captured_node(parameters))
        return ok((graph, len(steps) - 1))

    @in_context
    def cuGraphKernelNodeSetAttribute(self, node, attribute, value):
        assert attribute.name == "CU_LAUNCH_ATTRIBUTE_PRIORITY"
        graph, number = node
        self.alive[graph].priorities[number] = value.priority
        return ok()

    @in_context
    def cuGraphInstantiate(self, graph, flags):
        made = self.alive[graph]
        if flags & CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY:
            self.priorities = [made.priorities.get(n, 0) for n in range(len(made.steps))]
        return self._made(steps=list(made.steps))

    @in_context
    def cuGraphExecKernelNodeSetParams(self, graph, node, parameters):
        self.alive[graph].steps[node[1]] = self._captured_node(parameters)
        return ok()

    @in_context
    def cuGraphLaunch(self, graph, stream):
        self.calls["graph"] += 1
        self.alive[stream].work += self.alive[graph].steps
        return ok()

    def _run(self, work):
        while work:
            work.pop(0)()

    def _captured_node(self, node):
        grid = node.gridDimX, node.gridDimY, node.gridDimZ
        block = node.blockDimX, node.blockDimY, node.blockDimZ
        shape = *grid, *block, node.sharedMemBytes
        return self._captured(int(node.func), shape, int(node.kernelParams))

    def _captured(self, function, shape, arguments):
        """The driver copies the arguments at once. Each but the last is a buffer's address."""
        module, (groups, y, z, size, height, depth, local_bytes) = self.alive[function], shape
        assert y == z == height == depth == 1
        assert module.local_bytes <= local_bytes <= module.most_local_bytes
        copies = []
        for number in itertools.count():
            pointer = ctypes.c_void_p.from_address(arguments + 8 * number).value
            is_buffer = isinstance(
                self.alive.get(ctypes.c_uint64.from_address(pointer).value), np.ndarray
            )
            copies.append(
                ctypes.create_string_buffer(ctypes.string_at(pointer, 8 if is_buffer else 256))
            )
            if not is_buffer:
                break

        def step():
            pointers = (ctypes.c_void_p * len(copies))(*map(ctypes.addressof, copies))
            entry = ctypes.cast(module.library.run_item, ctypes.c_void_p)
            memory = ctypes.addressof(ctypes.c_char.in_dll(module.library, "dynamic_memory"))
            if compiler.fibres().dispatch(entry, pointers, groups, size, 0, memory, local_bytes):
                self.fault = CUresult.CUDA_ERROR_ILLEGAL_ADDRESS

        return step
