"""The search loop, which every algorithm shares."""

import math
import struct
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import cycle

from ..arguments import instance, integer, optional_integer
from ..errors import DeviceError, DeviceMemoryError, InputError
from ..solution import BytesLike, as_bytes
from ..solving.device import Device, choices_for, open_first
from ..solving.gpu.programs import specialise
from ..solving.gpu.runtime import Buffer, Kernel, Program, Queue, open_runtime, wait
from ..target import checked_target
from .algorithm import Algorithm, DataSet, Hit

Progress = Callable[[int], object]

_RANGE = struct.Struct("<QQI4x8I")  # as in grind.cl
_REPORT = struct.Struct("<9I")
_GROUP_SIZE = 128
# Launches grow until they take this long: long enough to hide the gaps between them, and short
# enough for Ctrl-C and for drivers that reset a GPU that seems stuck.
_LAUNCH_SECONDS = 0.01
_FIRST_LAUNCH, _LARGEST_LAUNCH = 1 << 10, 1 << 30
_SELF_TEST_NONCES = range(8)


class Grinder:
    """Keeps one algorithm's kernel and data set on a device. For one thread at a time.

    A range covers `count` nonces from `start`, or all the rest. Only multiples of `stride` are
    tried. `progress` is called with the nonce below which all have been tried.
    """

    def __init__(self, algorithm: Algorithm, *, device: str = "auto") -> None:
        self.algorithm = instance(algorithm, Algorithm, "algorithm")  # type: ignore[type-abstract]
        choices = choices_for(device, native=False)
        if len(choices) > 1:
            raise InputError("a search runs on one device; `equihash devices` lists them")
        open_first(choices[0], self._open)

    def _open(self, device: Device) -> None:
        self.device = device
        self.runtime = open_runtime(device)
        algorithm = self.algorithm
        self._programs: dict[str, Program] = {}
        self._launch_sizes: dict[str, int] = {}
        self._reports = [self.runtime.allocate(_REPORT.size) for _ in range(2)]
        self._queues = [self.runtime.queue(report) for report in self._reports]
        self._data = [self._load_data_set(algorithm.data_set)] if algorithm.data_set else []
        self._self_test()

    def search(
        self,
        header: BytesLike,
        target: int,
        *,
        start: int = 0,
        count: int | None = None,
        stride: int = 1,
        progress: Progress = lambda _: None,
    ) -> Hit | None:
        """The lowest nonce in the range whose hash is at most `target`, recomputed on the host."""
        header, nonces = checked(self.algorithm, header, start, count, stride)
        target = checked_target(target)
        with closing(self._run("SEARCH", nonces, header, target)) as reports:
            for part, (lowest, *_) in reports:
                if lowest:
                    return self._confirmed(header, part[0xFFFFFFFF - lowest], target)
                progress(part[-1] + 1)
        return None

    def checksum(
        self,
        header: BytesLike,
        *,
        start: int = 0,
        count: int | None = None,
        stride: int = 1,
        progress: Progress = lambda _: None,
    ) -> str:
        """The XOR of the range's hashes, which shows that the device computed each one once."""
        header, nonces = checked(self.algorithm, header, start, count, stride)
        totals = deque([0, 0], maxlen=2)  # each of the two reports gathers every other launch
        for part, (_, *words) in self._run("CHECKSUM", nonces, header):
            totals.append(int.from_bytes(struct.pack(">8I", *words)))
            progress(part[-1] + 1)
        return f"{totals[0] ^ totals[1]:064x}"

    def _run(
        self,
        mode: str,
        nonces: range,
        header: bytes,
        target: int = 0,
        fill: list[Buffer] | None = None,
    ) -> Generator[tuple[range, tuple[int, ...]], None, None]:
        """Yields each part of `nonces` in order, with its report, while the next part runs."""
        program = self._program(mode)
        for report in self._reports:
            self.runtime.write(report, bytes(_REPORT.size))
        queues = list(zip(self._queues, self._reports, strict=True))
        target_words = struct.unpack(">8I", target.to_bytes(32))
        running: deque[tuple[range, Queue, object]] = deque()
        try:
            for queue, report in cycle(queues):
                size = self._launch_sizes.get(mode, _FIRST_LAUNCH)
                part, nonces = nonces[:size], nonces[size:]
                if part:
                    groups = math.ceil(len(part) / (_GROUP_SIZE * self.algorithm.nonces_per_item))
                    launch = self.runtime.bind(program, fill or [report, *self._data], groups)
                    value = _RANGE.pack(part.start, part.step, len(part), *target_words)
                    queue.submit([launch], {launch: value + header})
                    running.append((part, queue, launch))
                if not running:
                    return
                if len(running) == len(queues) or not part:
                    done, queue, _ = running.popleft()
                    began = time.perf_counter()
                    words = _REPORT.unpack(wait(queue))
                    if len(done) == size and time.perf_counter() - began < _LAUNCH_SECONDS:
                        self._launch_sizes[mode] = min(4 * size, _LARGEST_LAUNCH)
                    yield done, words
        finally:
            for queue in self._queues:
                queue.drain()

    def _program(self, mode: str) -> Program:
        if mode not in self._programs:
            self._programs[mode] = self.runtime.build(kernel_of(self.algorithm, mode))
        return self._programs[mode]

    def _load_data_set(self, data_set: DataSet) -> Buffer:
        if data_set.size > (limit := self.device.limits.buffer_bytes):
            raise DeviceMemoryError(
                f"{self.device} cannot hold {self.algorithm.name}'s data set: it needs "
                f"{data_set.size:,} bytes in one buffer, and the limit is {limit:,}"
            )
        if data_set.given:
            return self._upload(data_set.given)
        buffers = [self.runtime.allocate(data_set.size)]
        buffers += [self._upload(data_set.seed())] if data_set.seed else []
        for _ in self._run("FILL", range(data_set.entries), b"", fill=buffers):
            pass
        return buffers[0]

    def _upload(self, content: bytes) -> Buffer:
        buffer = self.runtime.allocate(len(content))
        self.runtime.write(buffer, content)
        return buffer

    def _self_test(self) -> None:
        header = bytes(range(self.algorithm.header_size))
        hits = [self.algorithm.compute(header, nonce) for nonce in _SELF_TEST_NONCES]
        best = min(hits, key=lambda hit: hit.hash)
        if self.search(header, int(best.hash, 16), count=len(hits)) != best:
            raise DeviceError(f"{self.device} failed its self-test at {self.algorithm.name}")

    def _confirmed(self, header: bytes, nonce: int, target: int) -> Hit:
        hit = self.algorithm.compute(header, nonce)
        if int(hit.hash, 16) > target:
            raise DeviceError(
                f"{self.device} gave a wrong {self.algorithm.name} hit: the hash of nonce {nonce} "
                f"is {hit.hash}, above the target"
            )
        return hit


def search(
    algorithm: Algorithm,
    header: BytesLike,
    target: int,
    *,
    start: int = 0,
    count: int | None = None,
    stride: int = 1,
    device: str = "auto",
) -> Hit | None:
    """One search. For several, keep a `Grinder`."""
    checked(algorithm, header, start, count, stride)
    grinder = Grinder(algorithm, device=device)
    return grinder.search(header, target, start=start, count=count, stride=stride)


def kernel_of(algorithm: Algorithm, mode: str) -> Kernel:
    """`mode` is SEARCH, CHECKSUM, or FILL to make the data set."""
    constants = {name: f"{value}u" for name, value in algorithm.constants().items()}
    constants |= {name: str(int(name == mode)) for name in ("FILL", "CHECKSUM")}
    constants["PER_ITEM"] = str(algorithm.nonces_per_item)
    local_bytes = 0 if mode == "FILL" else _GROUP_SIZE * algorithm.local_bytes_per_item
    helpers = [*algorithm.helpers, "grind"]
    return specialise(algorithm.kernel, helpers, 1, _GROUP_SIZE, constants, local_bytes)


def checked(
    algorithm: Algorithm, header: BytesLike, start: int, count: int | None, stride: int
) -> tuple[bytes, range]:
    """The header and the range's nonces. Raises `InputError` if either is invalid."""
    instance(algorithm, Algorithm, "algorithm")  # type: ignore[type-abstract]
    header, limit = as_bytes(header, "header"), 1 << algorithm.nonce_bits
    if len(header) != algorithm.header_size:
        raise InputError(f"{algorithm.name} takes {algorithm.header_size} bytes, not {len(header)}")
    start, stride = integer(start, "start"), integer(stride, "stride")
    count = optional_integer(count, "count")
    end = limit if count is None else start + count
    if not 0 <= start <= end <= limit:
        raise InputError(f"the range must lie within {algorithm.name}'s nonces, 0 to {limit - 1}")
    if not 0 < stride < limit:
        raise InputError(f"the stride must be from 1 to {limit - 1}")
    return header, range(start + -start % stride, end, stride)
