"""`Solver.submit`: one thread feeds the devices with whatever any thread has asked for."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from .._machine.threads import started
from ..backend import Found
from ..device import Device
from .scheduler import Scheduler

# The thread ends after this long without a request, so that it never keeps a program alive.
_IDLE_SECONDS = 0.1


class Request(NamedTuple):
    data: bytes
    future: Future[Any]  # stays pending until it is answered, so that it can be cancelled
    finish: Callable[[bytes, Device, Found], object]  # makes its result


class Service:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._unanswered: set[Future[Any]] = set()
        self._thread: threading.Thread | None = None
        self._thread_lock = threading.Lock()
        self._scheduling = threading.Lock()  # held while the scheduler is in use

    @property
    def has_work(self) -> bool:
        if self._thread is threading.current_thread():  # a future's callback
            return True
        return not all(future.cancelled() for future in self._unanswered.copy())

    @property
    def is_other_thread(self) -> bool:
        return self._thread is not threading.current_thread()

    def wait_until_idle(self) -> None:
        """The last answer is given a moment before the scheduler is free."""
        with self._scheduling:
            pass

    def add(self, request: Request) -> None:
        with self._thread_lock:
            self._unanswered.add(request.future)
            self._requests.put(request)
            self._thread = self._thread or started(self._serve, "service", daemon=False)

    def help_out(self) -> None:
        """Where no thread could be started, the caller's own does the work."""
        with suppress(queue.Empty):
            while not self._thread:
                self._answer_all(self._requests.get_nowait())

    def _serve(self) -> None:
        while True:
            try:
                self._answer_all(self._requests.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._thread_lock:
                    if self._requests.empty():
                        self._thread = None
                        return

    def _answer_all(self, first: Request) -> None:
        """Runs until no request is left."""
        if first.future.cancelled():  # the scheduler may by now be another caller's
            self._is_wanted(first.future)
            return
        flying, cancelled = deque([first]), set[int]()
        with self._scheduling:
            try:
                inputs = self._inputs(flying, cancelled)
                with closing(self._scheduler.run(inputs, None, cancelled)) as outcomes:
                    for outcome in outcomes:
                        self._answer(flying.popleft(), outcome)
            except Exception as error:
                for request in flying:
                    if self._is_wanted(request.future):
                        request.future.set_exception(error)

    def _inputs(self, flying: deque[Request], cancelled: set[int]) -> Iterator[bytes | None]:
        def note(number: int, future: Future[Any]) -> None:
            if future.cancelled():
                cancelled.add(number)

        for number in itertools.count():
            flying[-1].future.add_done_callback(partial(note, number))
            yield flying[-1].data
            while not (request := self._next_request()):
                if not flying:
                    return
                yield None
            flying.append(request)

    def _next_request(self) -> Request | None:
        with suppress(queue.Empty):
            while (request := self._requests.get_nowait()).future.cancelled():
                self._is_wanted(request.future)
            return request
        return None

    def _answer(self, request: Request, outcome: tuple[bytes, Device, Found]) -> None:
        if self._is_wanted(request.future):
            try:
                result = request.finish(*outcome)
            except Exception as error:
                request.future.set_exception(error)
            else:
                request.future.set_result(result)

    def _is_wanted(self, future: Future[Any]) -> bool:
        """Ends a future's waiting. If it was cancelled, that wakes whoever waits for it."""
        self._unanswered.discard(future)
        return future.set_running_or_notify_cancel()
