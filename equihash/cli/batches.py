"""Verifies a stream of solutions on every core, and hands the verdicts back in order."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from ..params import Params
from ..verdict import Verdict
from ..verifier import verify_batch

T = TypeVar("T")

# Milliseconds of work, so that the threads seldom need Python's lock.
_BATCH_SIZE = 512


class Batches(Generic[T]):
    """`on_verdicts` gets items and their verdicts, on the thread that adds them."""

    def __init__(self, threads: int, on_verdicts: Callable[[list[T], list[Verdict]], None]) -> None:
        self._threads = threads
        self._on_verdicts = on_verdicts
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="equihash-verify")
        self._running: deque[tuple[list[T], Future[list[Verdict]]]] = deque()
        self._items: list[T] = []
        self._pairs: list[tuple[bytes, bytes]] = []
        self._params = Params()

    def add(self, item: T, data: bytes, solution: bytes, params: Params) -> None:
        if params is not self._params:
            if params != self._params:
                self._send()
            self._params = params
        self._items.append(item)
        self._pairs.append((data, solution))
        if len(self._items) == _BATCH_SIZE:
            self._send()

    def flush(self) -> None:
        """Gives every verdict that is still owed."""
        self._send(is_last=True)
        self._collect(leaving=0)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _send(self, *, is_last: bool = False) -> None:
        items, pairs, self._items, self._pairs = self._items, self._pairs, [], []
        if not items:
            return
        if self._threads > 1 and (self._running or not is_last):
            try:
                self._running.append((items, self._pool.submit(verify_batch, pairs, self._params)))
            except RuntimeError:  # no thread can be started
                self._threads = 1
            else:
                self._collect(leaving=2 * self._threads)
                return
        self._collect(leaving=0)
        self._on_verdicts(items, verify_batch(pairs, self._params))

    def _collect(self, leaving: int) -> None:
        while len(self._running) > leaving:
            items, verdicts = self._running.popleft()
            self._on_verdicts(items, verdicts.result())
