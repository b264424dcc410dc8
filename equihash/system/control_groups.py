"""The limits of this process's Linux control group, as in a container or a service."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def core_quotas() -> Iterator[float]:
    for group in _groups("cpu"):
        version_1 = _fields(group, "cpu.cfs_quota_us") + _fields(group, "cpu.cfs_period_us")
        match _fields(group, "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():
                yield int(quota) / int(period)


def memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, with the bytes used under it. Reclaimable file cache is not counted."""
    for group in _groups("memory"):
        statistics = _fields(group, "memory.stat")
        usage = dict(zip(statistics[::2], statistics[1::2], strict=False))
        used = int(usage.get("anon") or usage.get("total_rss") or 0)
        # Above memory.high a process is not killed, but throttled until it is of no use.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from ((int(field), used) for field in _fields(group, name) if field.isdigit())


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's own group and of those above it, in versions 1 and 2."""
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = PurePosixPath(name)
        for root, folder in _mounts(controller if controllers else None):
            # A container may see only a part of the tree, and under another name.
            below = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (folder / part for part in (below, *below.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, Path]]:
    """The root group and folder of each mount of a version 1 controller, or of version 2 (None)."""
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, system = line.partition(" - ")
        (kind, *_, options), (root, folder) = system.split(), mount.split()[3:5]
        if (
            kind == "cgroup" and controller in options.split(",")
            if controller
            else kind == "cgroup2"
        ):
            yield root, Path(folder)


def _fields(group: Path, name: str) -> list[str]:
    return " ".join(_lines(group / name)).split()


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines() if os.access(path, os.R_OK) else []
