"""`Solver.solve_many`: keeps the devices busy with a stream of inputs, and keeps their order."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import Protocol

from .backend import Found
from .device import Device
from .scheduler import Scheduler, Task

# How many outcomes may wait behind a slow task, as a multiple of the tasks that run at once.
_BACKLOG = 8


class Flag(Protocol):
    def is_set(self) -> bool: ...


def solve_in_order(
    scheduler: Scheduler, inputs: Iterator[bytes], stop: Flag | None = None
) -> Generator[tuple[bytes, Device, Found], None, None]:
    """An error from `inputs` is raised after the outcomes of the inputs before it."""
    tasks, most = deque[Task](), _BACKLOG * scheduler.capacity
    end: Exception | None = None
    try:
        while (tasks or end is None) and not (stop and stop.is_set()):
            has_finished = scheduler.poll()
            # Adding comes first, so that devices work while the caller verifies.
            while end is None and len(tasks) < most and scheduler.has_room():
                try:
                    tasks.append(Task(next(inputs)))
                except Exception as error:
                    end = error
                else:
                    scheduler.add(tasks[-1])
            if tasks and (outcome := tasks[0].outcome):
                yield tasks.popleft().data, *outcome
            elif not has_finished:
                scheduler.idle(is_backlog_full=len(tasks) >= most)
        if end is not None and not isinstance(end, StopIteration):
            raise end
    finally:
        end = None  # its traceback leads back here, and the cycle would hold the devices
        for task in tasks:
            scheduler.cancel(task)
