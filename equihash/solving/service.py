"""`Solver.submit`: one thread feeds the devices with whatever any thread has asked for."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from ..errors import SolverStateError
from .backend import Found
from .device import Device
from .scheduler import Scheduler, Task
from .threads import ThreadPool

log = logging.getLogger(__name__)


class Request(NamedTuple):
    task: Task
    future: Future[Any]  # stays pending until it is answered, so that it can be cancelled
    finish: Callable[[bytes, Device, Found], object]  # makes its result


class Service:
    """A solver has one owner at a time: one iterator, or the pending futures together."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.iterator: object = None  # the one that owns the solver; `Solver` clears it again
        self._futures: set[Future[Any]] = set()
        self._claiming = threading.RLock()  # as in `ThreadPool`, for the sake of Ctrl-C
        self._scheduler, self._waiting = scheduler, deque[Request]()
        self._pool = ThreadPool(1, "service", idle_seconds=0.1)

    def has_pending_futures(self) -> bool:
        return not all(future.cancelled() for future in self._futures.copy())

    def is_on_own_thread(self) -> bool:
        return threading.current_thread() in self._pool.threads

    def claim_for(self, iterator: object) -> None:
        with self._claiming:
            self._check_no_iterator()
            if self.is_on_own_thread():
                raise SolverStateError("the solver is busy calling this callback; use submit here")
            if self.has_pending_futures():
                raise SolverStateError("the solver is busy with inputs given to submit")
            self.iterator = iterator

    def add(self, request: Request) -> None:
        if _was_ended_by_ctrl_c():  # or callbacks that submit would keep the program alive
            raise SolverStateError("the program is ending after Ctrl-C")
        try:
            with self._claiming:
                self._check_no_iterator()
                self._futures.add(request.future)
                self._waiting.append(request)
            self._pool.run(self._answer_all)
        except BaseException:
            request.future.cancel()  # the caller never gets it, so it must not keep the solver busy
            raise

    def _check_no_iterator(self) -> None:
        if self.iterator is not None:
            raise SolverStateError(
                "the solver is busy: another thread is using it, or an iterator from solve_many "
                "is neither finished nor closed"
            )

    def _answer_all(self) -> None:
        scheduler, running = self._scheduler, list[Request]()
        while running or self._waiting:
            failure, has_finished = None, False
            try:
                has_finished = bool(running) and scheduler.poll()
                while self._waiting and (not running or scheduler.has_room()):
                    running.append(request := self._waiting.popleft())
                    if _is_wanted(request.future):
                        scheduler.add(request.task)
                if not has_finished and all(_is_wanted(request.future) for request in running):
                    scheduler.idle()
            except Exception as error:
                failure = error
            for request in running.copy():
                if failure or request.task.outcome or not _is_wanted(request.future):
                    running.remove(request)
                    self._answer(request, failure)

    def _answer(self, request: Request, failure: BaseException | None) -> None:
        task, future, finish = request
        self._scheduler.cancel(task)
        self._futures.discard(future)
        try:
            if not _is_wanted(future):
                future.cancel()
            if future.set_running_or_notify_cancel():
                try:
                    result = finish(task.data, *task.outcome) if task.outcome else None
                except BaseException as error:
                    failure, task.outcome = error, None
                if task.outcome:
                    future.set_result(result)
                else:
                    future.set_exception(failure)
        except BaseException:  # a future catches its callbacks' errors, but not SystemExit
            log.exception("A future's callback raised")


def _is_wanted(future: Future[Any]) -> bool:
    return not (future.cancelled() or _was_ended_by_ctrl_c())


def _was_ended_by_ctrl_c() -> bool:
    """Python keeps the error that ended the main thread in `sys.last_value`."""
    last_error = getattr(sys, "last_value", None)
    return isinstance(last_error, KeyboardInterrupt) and not threading.main_thread().is_alive()
