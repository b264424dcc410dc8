"""A stand-in for pyobjc's `Metal` and `objc` modules, which asserts the rules that Apple states.

Committed work does not run until the host has polled it twice or waited, as on a real queue.
"""

import ctypes
import threading
import time
from collections import namedtuple
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from . import compiler

MTLSize = namedtuple("MTLSize", "width height depth")
MTLResourceStorageModeShared = 0
MTLResourceStorageModePrivate = 32
MTLCommandBufferStatusCommitted = 2
MTLCommandBufferStatusCompleted = 4
MTLCommandBufferStatusError = 5
MTLLanguageVersion2_3 = 131075

GUARD = b"\x5a" * 256
settings = SimpleNamespace()


def reset():
    settings.reverse = False
    settings.thread_limit = 1024
    settings.free_bytes = 8 << 30
    settings.fault = None
    settings.pools = []
    settings.views = 0
    settings.in_flight = settings.most_in_flight = 0


@contextmanager
def autorelease_pool():
    settings.pools.append(threading.get_ident())
    try:
        yield
    finally:
        settings.pools.remove(threading.get_ident())


def autoreleased(value):
    assert threading.get_ident() in settings.pools, (
        "an autoreleased object would leak outside a pool"
    )
    return value


def MTLCopyAllDevices():
    return [Device()]


class MTLCompileOptions:
    @classmethod
    def new(cls):
        return cls()

    def setLanguageVersion_(self, version):
        self.version = version


class Device:
    def name(self):
        return autoreleased("Stand-in GPU")

    def hasUnifiedMemory(self):
        return True

    def maxThreadsPerThreadgroup(self):
        return MTLSize(1024, 1024, 1024)

    def maxThreadgroupMemoryLength(self):
        return 32 << 10

    def maxBufferLength(self):
        return 4 << 30

    def recommendedMaxWorkingSetSize(self):
        return 8 << 30

    def newCommandQueue(self):
        return CommandQueue()

    def newBufferWithLength_options_(self, length, options):
        assert length > 0
        return Buffer(length, options) if length <= settings.free_bytes else None

    def newLibraryWithSource_options_error_(self, source, options, error):
        assert (options.version, error) == (MTLLanguageVersion2_3, None)
        try:
            function = compiler.compile_source(source)
        except compiler.CompileError as failure:
            return None, autoreleased(str(failure))
        return SimpleNamespace(newFunctionWithName_={function.name: function}.get), "a warning"

    def newComputePipelineStateWithFunction_error_(self, function, error):
        threads = function.stated_threads or 64  # Metal may give any number, if none is stated
        return SimpleNamespace(
            function=function,
            maxTotalThreadsPerThreadgroup=lambda: min(threads, settings.thread_limit),
            staticThreadgroupMemoryLength=lambda: function.group_memory_size,
        ), None


class Buffer:
    def __init__(self, length, options):
        self.shared = options == MTLResourceStorageModeShared
        self.padded = np.full(length + len(GUARD), GUARD[0], np.uint8)
        self.bytes = self.padded[:length]
        settings.free_bytes -= length

    def __del__(self):
        settings.free_bytes += len(self.bytes)

    def length(self):
        return len(self.bytes)

    def contents(self):
        settings.views += 1
        pointer = SimpleNamespace(as_buffer=lambda size: memoryview(self.bytes)[:size])
        return pointer if self.shared else None


class CommandQueue:
    def __init__(self):
        self.committed = []

    def commandBuffer(self):
        return autoreleased(CommandBuffer(self))


class CommandBuffer:
    def __init__(self, queue):
        self.queue, self.steps, self.encoder = queue, [], None
        self.state, self.failure, self.polls = 0, None, 0

    def computeCommandEncoder(self):
        assert self.encoder is None
        self.encoder = Encoder(self)
        return autoreleased(self.encoder)

    blitCommandEncoder = computeCommandEncoder

    def commit(self):
        assert self.encoder is None
        assert self.state == 0
        self.state = MTLCommandBufferStatusCommitted
        settings.in_flight += not self.queue.committed
        settings.most_in_flight = max(settings.most_in_flight, settings.in_flight)
        self.queue.committed.append(self)

    def status(self):
        self.polls += 1
        if self.polls > 2:
            self.waitUntilCompleted()
        return self.state

    def waitUntilCompleted(self):
        while self.state == MTLCommandBufferStatusCommitted:
            self.queue.committed.pop(0).run()
            settings.in_flight -= not self.queue.committed

    def run(self):
        self.began = time.perf_counter()
        self.failure = settings.fault or next(filter(None, (step() for step in self.steps)), None)
        self.ended = time.perf_counter()
        self.state = (
            MTLCommandBufferStatusError if self.failure else MTLCommandBufferStatusCompleted
        )

    def error(self):
        return autoreleased(self.failure)

    def GPUStartTime(self):
        return self.began

    def GPUEndTime(self):
        return self.ended


class Encoder:
    def __init__(self, commands):
        self.commands, self.bound = commands, {}

    def setComputePipelineState_(self, state):
        # Metal would keep the bindings. Clearing them exposes a kernel that uses a wrong index.
        self.state, self.bound = state, {}

    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        assert offset == 0
        self.bound[index] = buffer

    def setBytes_length_atIndex_(self, value, length, index):
        assert length == len(value) <= 4096
        self.bound[index] = Buffer(length, MTLResourceStorageModeShared)
        self.bound[index].bytes[:] = memoryview(value)

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, size):
        function, bound = self.state.function, dict(self.bound)
        assert groups[1:] == size[1:] == (1, 1)
        assert 0 < size.width <= self.state.maxTotalThreadsPerThreadgroup()

        def step():
            if sorted(function.indices) != sorted(bound):
                return f"{function.name} takes buffers {function.indices}, and has {sorted(bound)}"
            addresses = (ctypes.c_void_p * 31)(*(bound[i].bytes.ctypes.data for i in sorted(bound)))
            memory = function.group_memory, function.group_memory_size
            if failure := compiler.fibres().dispatch(
                function.entry, addresses, groups.width, size.width, settings.reverse, *memory
            ):
                return failure.decode()
            if any(buffer.padded[-len(GUARD) :].tobytes() != GUARD for buffer in bound.values()):
                return "a write went past a buffer's end"
            return None

        assert not self.commands.steps, "macOS ends a command buffer that runs for long"
        self.commands.steps.append(step)

    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(self, a, a_at, b, b_at, size):
        assert size % 4 == a_at == b_at == 0
        assert size <= min(a.length(), b.length())
        self.commands.steps.append(lambda: np.copyto(b.bytes[:size], a.bytes[:size]))

    def endEncoding(self):
        self.commands.encoder = None
