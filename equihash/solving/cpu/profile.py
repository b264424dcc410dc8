"""What the rounds of the native solver move, and what a plain copy could."""

import ctypes
import operator
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from ...system.native import lib
from ..backend import Traffic

_COPIES = 3


def traffic(tables: Any, k: int, solutions: int) -> list[Traffic]:
    """For each round of the input that was last solved in `tables`."""
    sizes = [lib.equihash_solver_table_size(tables, number) for number in range(k)]
    entries = [*(size.entries for size in sizes), solutions]
    written = [*(size.bytes for size in sizes), 0]
    # A round also copies out each reference that it reads.
    read = [0, *(size.bytes + 4 * size.entries for size in sizes)]
    names = ["hash", *(f"round {number}" for number in range(1, k + 1))]
    return list(map(Traffic, names, map(operator.add, read, written), entries))


def copy_bandwidth(total: int, threads: int) -> float:
    """Bytes read and written in a second. ctypes copies without the GIL."""
    size = total // 2 // threads
    copies = [
        partial(ctypes.memmove, ctypes.create_string_buffer(size), b"1" * size, size)
        for _ in range(threads)
    ]
    with ThreadPoolExecutor(threads) as pool:
        times = timeit.repeat(
            lambda: list(pool.map(operator.call, copies)), number=1, repeat=_COPIES
        )
    return 2 * size * threads / min(times)
