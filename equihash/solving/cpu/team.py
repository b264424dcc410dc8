"""Threads that share the rounds of one input's tables, in C, without the GIL."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ...params import Params
from ...system.native import ffi, lib
from ..backend import Found
from ..threads import ThreadPool

# With few threads, each gets several parts, so that a fast thread can take over from a slow one.
BALANCED_PARTS = 8


class Team:
    """Each thread that calls `solve` gets helpers, so that `size` threads work in all.

    The shares are set anew for each round, as inputs come and go. A thread that waits sleeps.
    `most_parts` is what the tables have room for.
    """

    def __init__(self, size: int, most_parts: int) -> None:
        self._size, self._most_parts = size, most_parts
        self._solving: list[Any] = []  # the tables that are in use, the oldest first
        self.helpers = ThreadPool(size - 1)

    def solve(
        self,
        tables: Any,
        params: Params,
        is_cancelled: Callable[[], bool],
        seconds: list[float] | None = None,
    ) -> Found | None:
        """Works on the input that was started, until it is solved or cancelled.

        Each round's time is appended to `seconds`.
        """
        if self._size > 1 or seconds is not None:
            self._solving.append(tables)
            try:
                self._share_rounds(tables, is_cancelled, [] if seconds is None else seconds)
            finally:
                self._solving.remove(tables)
        while not is_cancelled():
            if found := lib.equihash_solver_step(tables):
                size = params.solution_size
                joined = ffi.buffer(found.solutions, found.count * size)
                encodings = [joined[at : at + size] for at in range(0, len(joined), size)]
                return Found(encodings, found.dropped)
        return None

    def _share_rounds(
        self, tables: Any, is_cancelled: Callable[[], bool], seconds: list[float]
    ) -> None:
        def work(part: int, spare_parts: list[int]) -> None:
            with suppress(IndexError):  # none is left
                while not is_cancelled():
                    if lib.equihash_solver_step_part(tables, part):
                        part = spare_parts.pop()

        while not is_cancelled():
            began = time.perf_counter()
            threads = self._threads_for(tables)
            if not (parts := lib.equihash_solver_next_round(tables, self._parts_for(threads))):
                return
            helped, spare = range(1, min(threads, parts)), list(range(threads, parts))
            waits = [self.helpers.submit(partial(work, part, spare)) for part in helped]
            try:
                work(0, spare)
            finally:  # no helper may outlast this input, since the next one gets the same tables
                for wait in waits:
                    wait()
            seconds.append(time.perf_counter() - began)

    def _threads_for(self, tables: Any) -> int:
        solving = self._solving.copy()
        each, left = divmod(self._size, len(solving))
        return each + (solving.index(tables) < left)

    def _parts_for(self, threads: int) -> int:
        each = min(BALANCED_PARTS, self._most_parts) // threads if threads > 1 else 1
        return threads * max(each, 1)
