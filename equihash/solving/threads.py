"""The solver's thread pool, and its way to hold a lock. Both must work after any Ctrl-C.

`ThreadPoolExecutor` will not do here. It refuses work once the main thread has ended, when futures
may still be pending, and a Ctrl-C in its `submit` can leave a lock held for good.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

R = TypeVar("R")
Method = TypeVar("Method", bound=Callable[..., object])
Jobs = SimpleQueue[Callable[[], object] | None]  # None ends the threads


def locked(method: Method) -> Method:
    """Holds the object's `_lock`, an `RLock`. From Python 3.14, a Ctrl-C just after `with` has
    taken a lock leaves it held."""

    @wraps(method)
    def run(self: Any, *arguments: object) -> object:
        try:
            self._lock.acquire()
            return method(self, *arguments)
        finally:
            try:  # noqa: SIM105  (a Ctrl-C could come inside `suppress`)
                self._lock.release()
            except RuntimeError:  # a Ctrl-C ended the wait for the lock
                pass

    return cast(Method, run)


class ThreadPool:
    """Starts up to `size` threads as jobs come. They end when it is closed or collected."""

    def __init__(self, size: int) -> None:
        self._size, self._jobs, self._threads = size, Jobs(), set[threading.Thread]()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def run(self, job: Callable[[], object]) -> None:
        if len(self._threads) < self._size:
            thread = threading.Thread(
                target=_work, args=[self._jobs, self._threads], name="equihash", daemon=True
            )
            thread.start()
            self._threads.add(thread)
        self._jobs.put(job)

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
        for thread in self._threads.copy() if wait else ():
            thread.join()


def _work(jobs: Jobs, threads: set[threading.Thread]) -> None:
    threads.add(threading.current_thread())  # in case a Ctrl-C kept `run` from doing so
    while job := jobs.get():
        job()
        del job  # it may refer to the pool, which could then never be collected
    jobs.put(None)  # for the next thread
