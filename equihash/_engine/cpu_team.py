"""Threads that share the rounds of one input's tables, in C, without the GIL."""

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from .._machine.native import ffi, lib
from .._machine.threads import ThreadPool
from ..backend import Found
from ..params import Params


class Team:
    """Each thread that calls `solve` gets helpers, so that `size` threads work in all.

    The shares are set anew for each round, as inputs come and go. A thread that waits sleeps.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._solving: list[Any] = []  # the tables that are in use, the oldest first
        self.helpers = ThreadPool(size - 1, "cpu")
        weakref.finalize(self, self.helpers.close, wait=False).atexit = False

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
        def work(part: int) -> None:
            while not (is_cancelled() or lib.equihash_solver_step_part(tables, part)):
                pass

        while not is_cancelled():
            began = time.perf_counter()
            if not (parts := lib.equihash_solver_next_round(tables, self._threads_for(tables))):
                return
            waits = [self.helpers.submit(partial(work, part)) for part in range(1, parts)]
            try:
                work(0)
            finally:  # no helper may outlast this input, since the next one gets the same tables
                for wait in waits:
                    wait()
            seconds.append(time.perf_counter() - began)

    def _threads_for(self, tables: Any) -> int:
        solving = self._solving.copy()
        each, left = divmod(self._size, len(solving))
        return each + (solving.index(tables) < left)
