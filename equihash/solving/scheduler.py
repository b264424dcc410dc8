"""Shares tasks among the devices, for any number of callers on any threads.

It has no thread of its own, because handing each input to one would triple Python's time for it.
Each caller that waits polls the devices, and so advances everyone's tasks.

A slow device must not hold up a fast one. So a device with nothing else to do starts a backup of
another's task, and the first result counts. A device that is far too slow gets no task for a while.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..errors import DeviceError, DeviceMemoryError, SolverStateError
from ..params import Params
from .backend import Backend, Found, Runner, pause
from .device import Device
from .threads import locked

T = TypeVar("T")

# A device that a backup overtook waits this many times as long as that task took.
_BACKOFF = 200
# How many outcomes may wait behind a slow task, as a multiple of the tasks that run at once.
_BACKLOG = 8


class Flag(Protocol):
    def is_set(self) -> bool: ...


@dataclass(eq=False)
class Task:
    data: bytes
    outcome: tuple[Device, Found] | None = None  # set by `Scheduler.poll`
    started: float = 0.0
    first_worker: "_Worker | None" = None  # the device that was given this task first
    has_backup: bool = False


class _Worker:
    """One device. Its runners are made as they are needed, and are idle unless in `running`."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.limit = backend, backend.most_runners
        self.runners: list[Runner] = []
        self.running: dict[Task, Runner] = {}
        self.finished_count, self.last_finish, self.backoff_until = 0, 0.0, 0.0

    def has_room(self) -> bool:
        return len(self.running) < self.limit and time.perf_counter() >= self.backoff_until

    def start(self, task: Task, params: Params) -> bool:
        """False if the device turns out to have no memory for another runner."""
        if len(self.running) == len(self.runners):
            try:
                self.runners.append(self.backend.new_runner())
            except DeviceMemoryError:
                if not self.runners:
                    raise
                self.limit = len(self.runners)
                return False
        runner = next(runner for runner in self.runners if runner not in self.running.values())
        runner.start(task.data, params, is_alone=not self.running)
        self.running[task] = runner
        return True


class Scheduler:
    """A Ctrl-C may interrupt any method, and must not strand another caller's task. So a task is
    marked as started only once it runs, and its runner is freed only once it has its outcome."""

    def __init__(self, backends: Sequence[Backend], params: Params) -> None:
        self._params = params
        self._workers = [_Worker(backend) for backend in backends]  # the most productive first
        self._tasks: list[Task] = []  # unfinished, the oldest first
        self._lock = threading.RLock()

    def solve_in_order(
        self, inputs: Iterator[bytes], stop: Flag | None = None
    ) -> Generator[tuple[bytes, Device, Found], None, None]:
        """An error from `inputs` is raised after the outcomes of the inputs before it."""
        tasks, most = deque[Task](), _BACKLOG * sum(worker.limit for worker in self._workers)
        end: Exception | None = None
        try:
            while (tasks or end is None) and not (stop and stop.is_set()):
                has_finished = self.poll()
                # Adding comes first, so that devices work while the caller verifies.
                while end is None and len(tasks) < most and (not tasks or self.has_room()):
                    try:
                        tasks.append(Task(next(inputs)))
                    except Exception as error:
                        end = error
                    else:
                        self.add(tasks[-1])
                if tasks and (outcome := tasks[0].outcome):
                    yield tasks.popleft().data, *outcome
                elif tasks and not has_finished:
                    self.idle(is_backlog_full=len(tasks) >= most)
            if end is not None and not isinstance(end, StopIteration):
                raise end
        finally:
            end = None  # its traceback leads back here, and the cycle would hold the devices
            for task in tasks:
                self.cancel(task)

    def has_room(self) -> bool:
        return any(map(_Worker.has_room, self._open_workers()))

    @locked
    def add(self, task: Task) -> None:
        """Without room, the task waits until `poll` finds some."""
        task.started = time.perf_counter()
        self._tasks.append(task)
        self._start(task)

    @locked
    def poll(self) -> bool:
        """Gives each finished task its outcome, and says whether there was any."""
        count = len(self._tasks)
        for worker in self._open_workers():
            for task, runner in list(worker.running.items()):
                if (found := runner.poll()) is not None:
                    self._finish(task, worker, found)
        for task in self._tasks:
            if not task.first_worker:
                self._start(task)
        return len(self._tasks) < count

    def idle(self, *, is_backlog_full: bool = False) -> None:
        """Starts backups, and sleeps briefly. It is for a caller that has nothing to add.

        Only a device with no task of its own starts backups. But once the caller can hold no more
        outcomes behind the oldest task, any device with room does.
        """
        if tasks := self._start_backups(is_backlog_full):
            pause(tasks[0].started, work_queued=len(tasks) > 1)

    @locked
    def cancel(self, task: Task) -> None:
        self._tasks = [other for other in self._tasks if other is not task]
        for worker in self._workers:
            if runner := worker.running.pop(task, None):
                runner.cancel()

    @locked
    def run_alone(self, work: Callable[[], T]) -> T:
        """Finishes the tasks in hand, and then keeps other callers waiting while `work` runs."""
        while self.poll() or self._tasks:
            self.idle()
        return work()

    @locked
    def close(self) -> None:
        workers, self._workers, self._tasks = self._workers, [], []
        for worker in workers:
            for runner in worker.runners:
                with suppress(DeviceError):  # a failed device has nothing left to wait for
                    runner.close()
            worker.runners, worker.running = [], {}
            worker.backend.close()

    @locked
    def _start_backups(self, is_backlog_full: bool) -> list[Task]:
        """Gives the unfinished tasks."""
        tasks = self._tasks.copy()
        for worker in filter(_Worker.has_room, self._open_workers()):
            if is_backlog_full or all(task.first_worker is not worker for task in tasks):
                for task in tasks:
                    is_elsewhere = task.first_worker not in (None, worker)
                    if is_elsewhere and not task.has_backup and worker.has_room():
                        task.has_backup = worker.start(task, self._params)
        return tasks

    def _open_workers(self) -> list[_Worker]:
        if workers := self._workers:
            return workers
        raise SolverStateError("the solver was closed while it was solving")

    def _start(self, task: Task) -> None:
        with_room = filter(_Worker.has_room, self._open_workers())
        task.first_worker = next((w for w in with_room if w.start(task, self._params)), None)

    def _finish(self, task: Task, winner: _Worker, found: Found) -> None:
        task.outcome = winner.backend.plan.device, found
        now = winner.last_finish = time.perf_counter()
        winner.finished_count += 1
        if len(self._workers) > 1:
            for worker in self._workers:
                # A device that has finished other tasks meanwhile was overtaken by chance.
                if task in worker.running and worker.last_finish < task.started:
                    worker.backoff_until = now + _BACKOFF * (now - task.started)
            self._workers = sorted(self._workers, key=lambda worker: -worker.finished_count)
            self._workers[0].backoff_until = 0.0  # so that one device always takes tasks
        self._tasks = [other for other in self._tasks if other is not task]
        winner.running.pop(task, None)
        if task.has_backup:
            self.cancel(task)
