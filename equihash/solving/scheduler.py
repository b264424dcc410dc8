"""Shares tasks among the devices. Any thread may add, poll and cancel.

A slow device must not hold up a fast one. So a device with nothing else to do starts a backup of
another's task, and the first result counts. A device that is far too slow gets no task for a while.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..errors import DeviceError, DeviceMemoryError, SolverStateError
from ..params import Params
from .backend import Backend, Found, Runner, pause
from .device import Device

# A device that a backup overtook waits this many times as long as that task took.
_BACKOFF = 200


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
        self.running: dict[Runner, Task] = {}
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
        runner = next(runner for runner in self.runners if runner not in self.running)
        runner.start(task.data, params, is_alone=not self.running)
        self.running[runner] = task
        return True

    def cancel(self, task: Task) -> bool:
        """Whether it was working on that task."""
        runner = next((each for each, running in self.running.items() if running is task), None)
        if runner:
            del self.running[runner]  # first, or a Ctrl-C could leave it busy for ever
            runner.cancel()
        return runner is not None


class Scheduler:
    def __init__(self, backends: Sequence[Backend], params: Params) -> None:
        self._params = params
        self._workers = [_Worker(backend) for backend in backends]  # the most productive first
        self.capacity = sum(worker.limit for worker in self._workers)  # tasks that run at once
        self._tasks: list[Task] = []  # unfinished, the oldest first
        self._lock = threading.RLock()

    def has_room(self) -> bool:
        return any(map(_Worker.has_room, self._open_workers()))

    def add(self, task: Task) -> None:
        """Without room, the task waits until `poll` finds some."""
        with self._lock:
            task.started = time.perf_counter()
            self._tasks.append(task)
            self._start(task)

    def poll(self) -> bool:
        """Gives each finished task its outcome, and says whether there was any."""
        with self._lock:
            count = len(self._tasks)
            for worker in self._open_workers():
                for runner, task in list(worker.running.items()):
                    if (found := runner.poll()) is not None:
                        del worker.running[runner]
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
        with self._lock:
            tasks = self._tasks.copy()
            for worker in filter(_Worker.has_room, self._open_workers()):
                if is_backlog_full or all(task.first_worker is not worker for task in tasks):
                    for task in tasks:
                        is_elsewhere = task.first_worker not in (None, worker)
                        if is_elsewhere and not task.has_backup and worker.has_room():
                            task.has_backup = worker.start(task, self._params)
        if tasks:
            pause(tasks[0].started, work_queued=len(tasks) > 1)

    def cancel(self, task: Task) -> None:
        with self._lock:
            self._tasks = [other for other in self._tasks if other is not task]
            for worker in self._workers:
                worker.cancel(task)

    def close(self) -> None:
        with self._lock:
            workers, self._workers, self._tasks = self._workers, [], []
            for worker in workers:
                for runner in worker.runners:
                    with suppress(DeviceError):  # a failed device has nothing left to wait for
                        runner.close()
                worker.runners, worker.running = [], {}
                worker.backend.close()

    def _open_workers(self) -> list[_Worker]:
        if workers := self._workers:
            return workers
        raise SolverStateError("the solver was closed while it was solving")

    def _start(self, task: Task) -> None:
        with_room = filter(_Worker.has_room, self._open_workers())
        task.first_worker = next((w for w in with_room if w.start(task, self._params)), None)

    def _finish(self, task: Task, winner: _Worker, found: Found) -> None:
        now = winner.last_finish = time.perf_counter()
        winner.finished_count += 1
        for worker in self._workers if task.has_backup else ():
            # A device that has finished other tasks meanwhile was overtaken by chance.
            if worker.cancel(task) and worker.last_finish < task.started:
                worker.backoff_until = now + _BACKOFF * (now - task.started)
        self._workers = sorted(self._workers, key=lambda worker: -worker.finished_count)
        self._workers[0].backoff_until = 0.0  # so that one device always takes tasks
        self._tasks = [other for other in self._tasks if other is not task]
        task.outcome = winner.backend.plan.device, found
