"""Where the native solver's time for one nonce goes."""

import ctypes
import statistics
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial

from .._machine.threads import ThreadPool
from ..backend import pause
from ..gpu.profile import COPY_BYTES, Stage
from .cpu import CpuBackend, Round

_COPIES = 3


def profile(backend: CpuBackend, inputs: Iterable[bytes]) -> list[Stage]:
    """Runs the inputs one at a time, so that each has every thread."""
    samples = [_rounds(backend, data) for data in inputs]
    bandwidth = _copy_bandwidth(min(COPY_BYTES, backend.plan.nonce_bytes), backend.most_parts)
    return [_stage(rounds, bandwidth) for rounds in zip(*samples, strict=False)]


def _rounds(backend: CpuBackend, data: bytes) -> list[Round]:
    rounds: list[Round] = []
    with closing(backend.new_runner()) as runner:
        runner.start_timed(data, rounds)
        began = time.perf_counter()
        while not (runner.poll() or backend.is_closed):
            pause(began)
    return rounds


def _stage(rounds: Sequence[Round], bandwidth: float) -> Stage:
    seconds = statistics.median(each.seconds for each in rounds)
    moved = statistics.median_low(each.bytes_moved for each in rounds)
    entries = statistics.median_low(each.entries for each in rounds)
    return Stage(rounds[0].name, seconds, moved, moved / seconds / bandwidth, entries)


def _copy_bandwidth(total: int, threads: int) -> float:
    """Bytes read and written in a second. ctypes copies without the GIL."""
    size = total // 2 // threads
    copies = [
        partial(ctypes.memmove, ctypes.create_string_buffer(size), b"1" * size, size)
        for _ in range(threads)
    ]
    times = []
    with closing(ThreadPool(threads, "copy")) as pool:
        for _ in range(_COPIES):
            began = time.perf_counter()
            for wait in list(map(pool.submit, copies)):
                wait()
            times.append(time.perf_counter() - began)
    return 2 * size * threads / min(times)
