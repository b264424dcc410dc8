"""The native solver: as many nonces at once as memory and inputs allow, which share the threads."""

import queue
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ... import reference
from ...errors import DeviceError, DeviceMemoryError
from ...params import Params
from ...system import host
from ...system.native import c_params, ffi, lib
from ..backend import Found, Plan, mebibytes
from ..device import Device, native_device
from ..threads import ThreadPool
from .team import BALANCED_PARTS, Team

# Leaves some memory to the rest of the machine, where several threads would take it all.
_USABLE_SHARE = 0.9

# Gets a solved input's tables before they are used again, each round's seconds, and the result.
Observer = Callable[[Any, list[float], Found], object]


class Fit(NamedTuple):
    inputs: int  # at once, each with tables of its own
    parts: int  # the most that a round can be cut into, and so the most threads that share it
    size: int  # the bytes of each one's tables
    team_size: int  # the threads to divide among them; 1 where none can be shared


def fit(params: Params, threads: int, cap: int | None) -> Fit:
    """First room for all threads to share one input, then for more inputs, then for more parts."""
    size_for = partial(lib.equihash_shared_solver_size, c_params(params))
    least = size_for(1)
    needs = (
        f"{native_device()} cannot hold {params}: it needs {least:,} bytes ({mebibytes(least)} MiB)"
    )
    if least > (free := host.free_memory()):
        raise DeviceMemoryError(f"{needs}, and {free:,} are free")
    if cap is not None and least > cap:
        raise DeviceMemoryError(f"{needs}, and may use {cap:,}")
    room = min(int(_USABLE_SHARE * free), cap or free)

    def parts_within(size: int, wanted: int) -> int:
        most = min(wanted, lib.equihash_most_parts(c_params(params)))
        return next((parts for parts in range(most, 1, -1) if size_for(parts) <= size), 1)

    parts = parts_within(room, threads)
    inputs = max(1, min(threads, room // size_for(parts)))
    if 1 < parts < BALANCED_PARTS:
        parts = parts_within(room // inputs, BALANCED_PARTS)
    return Fit(inputs, parts, size_for(parts), threads if parts > 1 else 1)


def new_tables(params: Params, parts: int = 1, most_slots: int = 0) -> Any:
    """An `equihash_solver *`, freed with its last reference."""
    tables = lib.equihash_shared_solver_new(c_params(params), parts, most_slots)
    if tables == ffi.NULL:
        size = lib.equihash_shared_solver_size(c_params(params), parts)
        raise DeviceMemoryError(
            f"{native_device()} cannot hold {params}: the system refused {size:,} bytes"
        )
    return ffi.gc(tables, lib.equihash_solver_free)


def self_test() -> None:
    """Raises `DeviceError` unless a small input gives the reference's solutions."""
    params, data = Params(48, 5), bytes(range(11, 151))  # it has three
    tables = new_tables(params)
    lib.equihash_solver_start(tables, data, len(data))
    found = Team(1, 1).solve(tables, params, lambda: False)
    if not found or sorted(found.encodings) != list(map(bytes, reference.solve(data, params))):
        raise DeviceError(f"{native_device()} failed its self-test: it gives wrong results.")


@dataclass
class _Job:
    """The caller's thread only sets and reads its fields, and puts it in a queue. Neither takes a
    lock that a Ctrl-C could leave held."""

    data: bytes
    observer: Observer | None = None
    is_cancelled: bool = False
    outcome: Found | None = None


class _SharedState:
    """What the threads share. It has no way back to the backend, which can thus be collected."""

    def __init__(self, params: Params, fitting: Fit) -> None:
        self.pool = ThreadPool(fitting.inputs, "cpu")
        self.team = Team(fitting.team_size, fitting.parts)
        self.is_closed = False
        self._params, self._parts = params, fitting.parts
        # The latest to be used comes first, since it is likeliest to be in the cache.
        self.idle_tables: queue.LifoQueue[Any] = queue.LifoQueue()
        self.idle_tables.put(new_tables(params, fitting.parts))

    def start(self, job: _Job) -> None:
        self.pool.run(partial(self._solve, job))

    def close(self, *, wait: bool) -> None:
        self.is_closed = True
        self.pool.close(wait=wait)
        if wait:  # otherwise a round may still need them, and they end with the team
            self.team.helpers.close()

    def _solve(self, job: _Job) -> None:
        if job.is_cancelled or self.is_closed:
            return
        tables = self._take_tables()
        try:
            lib.equihash_solver_start(tables, job.data, len(job.data))
            seconds: list[float] | None = [] if job.observer else None
            found = self.team.solve(
                tables, self._params, lambda: job.is_cancelled or self.is_closed, seconds
            )
            if found and seconds and job.observer:
                job.observer(tables, seconds, found)
        finally:
            self.idle_tables.put(tables)
        job.outcome = found

    def _take_tables(self) -> Any:
        """Only threads that work at the same time need tables of their own."""
        with suppress(queue.Empty):
            return self.idle_tables.get_nowait()
        with suppress(DeviceMemoryError):
            return new_tables(self._params, self._parts)
        return self.idle_tables.get()  # another thread's, once it is done


class CpuBackend:
    def __init__(
        self, device: Device, params: Params, threads: int, *, cap: int | None = None
    ) -> None:
        fitting = fit(params, threads, cap)
        self._shared = shared = _SharedState(params, fitting)
        weakref.finalize(self, shared.close, wait=False).atexit = False
        self.most_sharing = min(fitting.team_size, fitting.parts)  # threads on one input
        self.plan = Plan(device, "native", fitting.inputs, fitting.size)
        # An input waits behind each thread, so that none idles until the next poll.
        self.most_runners = 2 * fitting.inputs

    @property
    def is_closed(self) -> bool:
        return self._shared.is_closed

    def new_runner(self) -> "CpuRunner":
        return CpuRunner(self._shared.start)

    def close(self) -> None:
        self._shared.close(wait=True)
        self._shared.idle_tables = queue.LifoQueue()


class CpuRunner:
    def __init__(self, take: Callable[[_Job], object]) -> None:
        self._take = take
        self._job = _Job(b"")

    def start(self, data: bytes, params: Params, is_alone: bool) -> None:
        self.start_timed(data, None)

    def start_timed(self, data: bytes, observer: Observer | None) -> None:
        self._job.is_cancelled = True
        self._job = _Job(data, observer)
        self._take(self._job)

    def poll(self) -> Found | None:
        return self._job.outcome

    def cancel(self) -> None:
        self._job.is_cancelled = True

    def close(self) -> None:
        self.cancel()
