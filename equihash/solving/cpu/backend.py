"""The native solver. It divides its threads among as many inputs as its memory can hold."""

import queue
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ... import reference
from ...errors import DeviceError, DeviceMemoryError
from ...params import Params
from ...system import host
from ...system.native import c_params, ffi, lib
from ..backend import Found, Plan, Stage, Traffic, mebibytes, median_stages, pause
from ..device import Device, native_device
from ..gpu.profile import COPY_BYTES
from ..threads import ThreadPool
from . import profile
from .team import BALANCED_PARTS, Team

# Leaves some memory to the rest of the machine, where several threads would take it all.
_USABLE_SHARE = 0.9


class Fit(NamedTuple):
    inputs: int  # at once, each with tables of its own
    parts: int  # the most that a round can be cut into, and so the most threads that share it
    size: int  # the bytes of each one's tables
    team_size: int  # the threads to divide among them; 1 where none can be shared


def fit(params: Params, threads: int, cap: int | None) -> Fit:
    """Spends the memory in this order: on letting all threads share one input, on more inputs at
    once, and on more parts for each round."""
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
    seconds: list[float] | None = None  # of each round, if the job is timed
    traffic: Sequence[Traffic] = ()  # likewise
    is_cancelled: bool = False
    outcome: Found | None = None


class CpuBackend:
    def __init__(
        self, device: Device, params: Params, threads: int, *, cap: int | None = None
    ) -> None:
        self._params = params
        self._fit = fitting = fit(params, threads, cap)
        self._pool, self._team = ThreadPool(fitting.inputs), Team(fitting.team_size, fitting.parts)
        # The latest to be used comes first, since it is likeliest to be in the cache.
        self._idle_tables: queue.LifoQueue[Any] = queue.LifoQueue()
        self._idle_tables.put(new_tables(params, fitting.parts))
        self.plan = Plan(device, "native", fitting.inputs, fitting.size)
        # An input waits behind each thread, so that none idles until the next poll.
        self.most_runners = 2 * fitting.inputs

    def new_runner(self) -> "CpuRunner":
        return CpuRunner(self._start)

    def profile(self, inputs: Iterable[bytes]) -> list[Stage]:
        jobs = []
        for data in inputs:
            jobs.append(job := _Job(data, seconds=[]))
            try:
                self._start(job)
                began = time.perf_counter()
                while not job.outcome:
                    pause(began)
            finally:
                job.is_cancelled = True
        # New tables begin with one more round, which maps their memory.
        samples = [job.seconds[-self._params.k - 1 :] for job in jobs if job.seconds]
        threads = min(self._fit.team_size, self._fit.parts)
        bandwidth = profile.copy_bandwidth(min(COPY_BYTES, self._fit.size), threads)
        return median_stages(samples, jobs[-1].traffic, bandwidth)

    def close(self) -> None:
        self._pool.close()
        self._team.helpers.close()
        self._idle_tables = queue.LifoQueue()

    def _start(self, job: _Job) -> None:
        self._pool.run(partial(self._solve, job))

    def _solve(self, job: _Job) -> None:
        if job.is_cancelled:
            return
        tables = self._take_tables()
        try:
            lib.equihash_solver_start(tables, job.data, len(job.data))
            found = self._team.solve(tables, self._params, lambda: job.is_cancelled, job.seconds)
            if found and job.seconds:
                job.traffic = profile.traffic(tables, self._params.k, len(found.encodings))
        finally:
            self._idle_tables.put(tables)
        job.outcome = found

    def _take_tables(self) -> Any:
        """Only threads that work at the same time need tables of their own."""
        with suppress(queue.Empty):
            return self._idle_tables.get_nowait()
        with suppress(DeviceMemoryError):
            return new_tables(self._params, self._fit.parts)
        return self._idle_tables.get()  # another thread's, once it is done


class CpuRunner:
    def __init__(self, start_job: Callable[[_Job], object]) -> None:
        self._start_job = start_job
        self._job = _Job(b"")

    def start(self, data: bytes, params: Params, is_alone: bool) -> None:
        self.cancel()
        self._job = _Job(data)
        self._start_job(self._job)

    def poll(self) -> Found | None:
        return self._job.outcome

    def cancel(self) -> None:
        self._job.is_cancelled = True

    close = cancel
