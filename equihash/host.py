"""What the machine grants this process."""

import os

from .errors import InputError


def thread_count(threads: int | None) -> int:
    """The number of threads asked for, or for `None` every core that the process may use."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    return threads
