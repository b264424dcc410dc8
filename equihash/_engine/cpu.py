"""The native solver: each thread works on a nonce of its own, in C, without the GIL."""

import queue
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import reference
from .._machine import host
from .._machine.native import c_params, ffi, lib
from .._machine.threads import ThreadPool
from ..backend import Found, Plan, mebibytes
from ..device import Device, native_device
from ..errors import DeviceError, DeviceMemoryError
from ..params import Params

# Leaves some memory to the rest of the machine, where several threads would take it all.
_USABLE_SHARE = 0.9


def fitting_threads(params: Params, threads: int, cap: int | None) -> int:
    """As many of `threads` as free memory and the cap allow."""
    size: int = lib.equihash_solver_size(c_params(params))
    needs = (
        f"{native_device()} cannot hold {params}: it needs {size:,} bytes ({mebibytes(size)} MiB)"
    )
    if size > (free := host.free_memory()):
        raise DeviceMemoryError(f"{needs}, and {free:,} are free")
    if cap is not None and size > cap:
        raise DeviceMemoryError(f"{needs}, and may use {cap:,}")
    return max(1, min(threads, int(_USABLE_SHARE * free) // size, (cap or free) // size))


def new_tables(params: Params, most_slots: int = 0) -> Any:
    """An `equihash_solver *`, freed with its last reference."""
    tables = lib.equihash_solver_new(c_params(params), most_slots)
    if tables == ffi.NULL:
        size = lib.equihash_solver_size(c_params(params))
        raise DeviceMemoryError(
            f"{native_device()} cannot hold {params}: the system refused {size:,} bytes"
        )
    return ffi.gc(tables, lib.equihash_solver_free)


def steps(tables: Any, params: Params, is_cancelled: Callable[[], bool]) -> Found | None:
    """Works on the input that was started, until it is solved or cancelled."""
    size = params.solution_size
    while not is_cancelled():
        if found := lib.equihash_solver_step(tables):
            joined = ffi.buffer(found.solutions, found.count * size)
            return Found(
                [joined[at : at + size] for at in range(0, len(joined), size)], found.dropped
            )
    return None


def self_test() -> None:
    """Raises `DeviceError` unless a small input gives the reference's solutions."""
    params, data = Params(48, 5), bytes(range(11, 151))  # it has three
    tables = new_tables(params)
    lib.equihash_solver_start(tables, data, len(data))
    found = steps(tables, params, lambda: False)
    if not found or sorted(found.encodings) != list(map(bytes, reference.solve(data, params))):
        raise DeviceError(f"{native_device()} failed its self-test: it gives wrong results.")


@dataclass
class _Job:
    """The caller's thread only sets and reads its fields, and puts it in a queue. Neither takes a
    lock that a Ctrl-C could leave held."""

    data: bytes
    is_cancelled: bool = False
    outcome: Found | None = None


class _SharedState:
    """What the threads share. It has no way back to the backend, which can thus be collected."""

    def __init__(self, params: Params, most_slots: int, threads: int) -> None:
        self.pool = ThreadPool(threads, "cpu")
        self.is_closed = False
        self._params, self._most_slots = params, most_slots
        # The latest to be used comes first, since it is likeliest to be in the cache.
        self.idle_tables: queue.LifoQueue[Any] = queue.LifoQueue()
        self.idle_tables.put(new_tables(params, most_slots))

    def start(self, job: _Job) -> None:
        self.pool.run(partial(self._solve, job))

    def close(self, *, wait: bool) -> None:
        self.is_closed = True
        self.pool.close(wait=wait)

    def _solve(self, job: _Job) -> None:
        if job.is_cancelled or self.is_closed:
            return
        tables = self._take_tables()
        try:
            lib.equihash_solver_start(tables, job.data, len(job.data))
            found = steps(tables, self._params, lambda: job.is_cancelled or self.is_closed)
        finally:
            self.idle_tables.put(tables)
        job.outcome = found

    def _take_tables(self) -> Any:
        """Only threads that work at the same time need tables of their own."""
        with suppress(queue.Empty):
            return self.idle_tables.get_nowait()
        with suppress(DeviceMemoryError):
            return new_tables(self._params, self._most_slots)
        return self.idle_tables.get()  # another thread's, once it is done


class CpuBackend:
    def __init__(
        self,
        device: Device,
        params: Params,
        threads: int,
        most_slots: int = 0,
        *,
        cap: int | None = None,
    ) -> None:
        wanted = fitting_threads(params, threads, cap)
        self._shared = shared = _SharedState(params, most_slots, wanted)
        weakref.finalize(self, shared.close, wait=False).atexit = False
        for _ in range(wanted):
            shared.pool.grow()
        started, size = len(shared.pool.threads), lib.equihash_solver_size(c_params(params))
        self.plan = Plan(device, "native", started or 1, size)
        # An input waits behind each thread, so that none idles until the next poll.
        self.most_runners = 2 * started or 1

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
        self._job.is_cancelled = True
        self._job = _Job(data)
        self._take(self._job)

    def poll(self) -> Found | None:
        return self._job.outcome

    def cancel(self) -> None:
        self._job.is_cancelled = True

    def close(self) -> None:
        self.cancel()
