"""What the machine grants this process."""

import math
import os
from pathlib import Path

from .errors import InputError

# Where a Linux container finds its own limits, which the system's totals do not show.
_CONTROL_GROUP = Path("/sys/fs/cgroup")


def thread_count(threads: int | None) -> int:
    """The number of threads asked for, or for `None` every core that the process may use."""
    if threads is None:
        return core_count()
    if type(threads) is not int or threads < 1:
        raise InputError(f"threads must be an integer of at least 1, not {threads!r}")
    return threads


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    match _control_group("cpu.max"):
        case [quota, period] if quota.isdigit():
            return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1


def total_memory() -> int:
    import psutil

    return min(psutil.virtual_memory().total, _memory_limit())


def free_memory() -> int:
    import psutil

    # Of what a container uses, its cached files would make way.
    usage = _control_group("memory.stat")
    used = int(usage[usage.index("anon") + 1]) if "anon" in usage else 0
    return min(psutil.virtual_memory().available, _memory_limit() - used)


def _memory_limit() -> int:
    words = _control_group("memory.max")
    return int(words[0]) if words and words[0].isdigit() else 1 << 63


def _control_group(name: str) -> list[str]:
    path = _CONTROL_GROUP / name
    return path.read_text().split() if os.access(path, os.R_OK) else []
