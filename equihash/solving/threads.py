"""The threads of a solver, which must work after any Ctrl-C, and until its futures are answered.

`ThreadPoolExecutor` does neither: a Ctrl-C in its `submit` can leave a lock held for good, and it
refuses work once the main thread has ended. Everything else in the package uses that one.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

R = TypeVar("R")


class ThreadPool:
    """Starts up to `size` threads as jobs come. With `idle_seconds` they end after that long
    without a job, and a program waits for them when it ends. Otherwise they wait for `close`."""

    def __init__(self, size: int, name: str, idle_seconds: float | None = None) -> None:
        self._size, self._name, self._idle_seconds = size, f"equihash-{name}", idle_seconds
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.threads: set[threading.Thread] = set()
        self._lock = threading.RLock()  # from Python 3.14, a Ctrl-C can leave even `with`'s held

    def run(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)
        with self._lock:
            if len(self.threads) < self._size:
                is_daemon = self._idle_seconds is None
                thread = threading.Thread(target=self._work, name=self._name, daemon=is_daemon)
                thread.start()
                self.threads.add(thread)

    def submit(self, function: Callable[[], R]) -> Callable[[], R]:
        """Gives a function that waits for the result, and returns it or raises its error."""
        outcome: SimpleQueue[tuple[R] | Exception] = SimpleQueue()

        def job() -> None:
            try:
                outcome.put((function(),))
            except Exception as error:
                outcome.put(error)

        def wait() -> R:
            if isinstance(result := outcome.get(), Exception):
                raise result
            return result[0]

        self.run(job)
        return wait

    def close(self, *, wait: bool = True) -> None:
        """Drops the jobs that have not begun, and ends the threads."""
        with suppress(Empty):
            while True:
                self._jobs.get_nowait()
        self._jobs.put(None)
        for thread in self.threads.copy() if wait else ():
            thread.join()

    def _work(self) -> None:
        self.threads.add(threading.current_thread())  # in case a Ctrl-C kept `run` from doing so
        while job := self._next_job():
            job()

    def _next_job(self) -> Callable[[], object] | None:
        while True:
            with suppress(Empty):
                if (job := self._jobs.get(timeout=self._idle_seconds)) is None:
                    self._jobs.put(None)  # for the next thread
                return job
            with self._lock:
                # A job may have come since the timeout, and found no need to start a thread.
                if self._jobs.empty():
                    self.threads.discard(threading.current_thread())
                    return None
