"""Where the native solver's time for one nonce goes."""

import ctypes
import operator
import statistics
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from ...system.native import lib
from ..backend import Found, pause
from ..gpu.profile import COPY_BYTES, Stage
from .backend import CpuBackend

_COPIES = 3


class Round(NamedTuple):
    name: str
    seconds: float
    entries: int  # that it wrote; for the last round, the solutions
    bytes_moved: int


def profile(backend: CpuBackend, k: int, inputs: Iterable[bytes]) -> list[Stage]:
    """Runs the inputs one at a time, so that each has every thread."""
    samples = [_solve_timed(backend, k, data) for data in inputs]
    bandwidth = _copy_bandwidth(min(COPY_BYTES, backend.plan.nonce_bytes), backend.most_sharing)
    return [_stage(rounds, bandwidth) for rounds in zip(*samples, strict=False)]


def _solve_timed(backend: CpuBackend, k: int, data: bytes) -> list[Round]:
    rounds: list[Round] = []
    with closing(backend.new_runner()) as runner:
        runner.start_timed(data, lambda *solved: rounds.extend(_rounds(k, *solved)))
        began = time.perf_counter()
        while not (runner.poll() or backend.is_closed):
            pause(began)
    return rounds


def _rounds(k: int, tables: Any, seconds: list[float], found: Found) -> list[Round]:
    """Without the round that maps the memory, which comes first for new tables."""
    sizes = [lib.equihash_solver_table_size(tables, number) for number in range(k)]
    entries = [*(size.entries for size in sizes), len(found.encodings)]
    written = [*(size.bytes for size in sizes), 0]
    # A round also copies out each reference that it reads.
    read = [0, *(size.bytes + 4 * size.entries for size in sizes)]
    names = ["hash", *(f"round {number}" for number in range(1, k + 1))]
    return list(map(Round, names, seconds[-k - 1 :], entries, map(operator.add, read, written)))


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
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_COPIES):
            began = time.perf_counter()
            list(pool.map(operator.call, copies))
            times.append(time.perf_counter() - began)
    return 2 * size * threads / min(times)
