"""`Solver.submit`: a thread that waits for the devices in place of callers who hold futures."""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from ..errors import SolverStateError
from .backend import Found
from .device import Device
from .scheduler import Scheduler, Task
from .threads import locked

# The thread outlasts the last future by this long, so that the next one need not start another.
_IDLE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Request(NamedTuple):
    task: Task
    future: Future[Any]  # stays pending until it is answered, so that it can be cancelled
    finish: Callable[[bytes, Device, Found], object]  # makes its result

    def is_wanted(self) -> bool:
        return not (self.future.cancelled() or _was_ended_by_ctrl_c())

    def answer(self, failure: BaseException | None) -> None:
        task, future, finish = self
        if not self.is_wanted():
            future.cancel()
        if not future.set_running_or_notify_cancel():
            return
        if not task.outcome:
            future.set_exception(failure)
            return
        try:
            result = finish(task.data, *task.outcome)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)


class Service:
    """The thread is not a daemon, so a program waits for its futures before it ends."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._waiting = scheduler, SimpleQueue[Request]()
        self._lock, self._has_thread = threading.RLock(), False

    @locked
    def add(self, request: Request) -> None:
        if _was_ended_by_ctrl_c():  # or callbacks that submit would keep the program alive
            raise SolverStateError("the program is ending after Ctrl-C")
        if not self._has_thread:  # a Ctrl-C here may lead to a second one, which does no harm
            threading.Thread(target=self._serve, name="equihash-submit").start()
            self._has_thread = True
        self._waiting.put(request)

    @locked
    def _may_end_thread(self) -> bool:
        """Not if a request has just come, whose caller counted on this thread."""
        self._has_thread = not self._waiting.empty()
        return not self._has_thread

    def _serve(self) -> None:
        scheduler, running = self._scheduler, list[Request]()
        while True:
            failure = None
            try:
                has_finished = bool(running) and scheduler.poll()
                while not running or (not self._waiting.empty() and scheduler.has_room()):
                    running.append(request := self._waiting.get(timeout=_IDLE_SECONDS))
                    if request.is_wanted():
                        scheduler.add(request.task)
                if not has_finished and all(map(Request.is_wanted, running)):
                    scheduler.idle()
            except Empty:
                if not running and self._may_end_thread():
                    return
            except Exception as error:
                failure = error
            for request in running.copy():
                if failure or request.task.outcome or not request.is_wanted():
                    running.remove(request)
                    scheduler.cancel(request.task)
                    try:
                        request.answer(failure)
                    except BaseException:  # a future catches a callback's error, but no SystemExit
                        log.exception("A future's callback raised")


def _was_ended_by_ctrl_c() -> bool:
    """Python keeps the error that ended the main thread in `sys.last_value`."""
    last_error = getattr(sys, "last_value", None)
    return isinstance(last_error, KeyboardInterrupt) and not threading.main_thread().is_alive()
