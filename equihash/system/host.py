"""The cores and memory that this process may use."""

import math
import os

from ..arguments import integer
from ..errors import InputError
from . import control_groups


def thread_count(threads: int | None) -> int:
    """The number of threads asked for, or for `None` every core that the process may use."""
    if threads is None:
        return core_count()
    if (threads := integer(threads, "threads")) < 1:
        raise InputError(f"threads must be an integer of at least 1, not {threads!r}")
    return threads


def memory_cap(memory: int | None) -> int | None:
    if memory is not None and (memory := integer(memory, "memory")) < 1:
        raise InputError(f"memory is a number of bytes, at least 1, not {memory}")
    return memory


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, control_groups.core_quotas())])


def total_memory() -> int:
    import psutil

    limits = (limit for limit, _ in control_groups.memory_limits())
    return min([psutil.virtual_memory().total, *limits])


def free_memory() -> int:
    import psutil

    rooms = (max(0, limit - used) for limit, used in control_groups.memory_limits())
    return min([psutil.virtual_memory().available, *rooms])
