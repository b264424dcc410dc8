"""The native solver: each thread works on a nonce of its own, in C, without the GIL."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue
from typing import Any

from . import host, reference
from .backend import Found, Plan, mebibytes
from .device import Device, native_device
from .errors import DeviceError, DeviceMemoryError
from .native import c_params, ffi, lib
from .params import Params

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


def steps(tables: Any, params: Params, cancelled: threading.Event) -> Found | None:
    """Works on the input that was started, until it is solved or cancelled."""
    size = params.solution_size
    while not cancelled.is_set():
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
    found = steps(tables, params, threading.Event())
    if not found or sorted(found.encodings) != list(map(bytes, reference.solve(data, params))):
        raise DeviceError(f"{native_device()} failed its self-test: it gives wrong results.")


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
        threads = fitting_threads(params, threads, cap)
        self.plan = Plan(device, "native", threads, lib.equihash_solver_size(c_params(params)))
        # An input waits behind each thread, so that none idles until the next poll.
        self.most_lanes = 2 * threads
        self._params = params
        self._most_slots = most_slots
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="equihash")
        self._idle_tables: LifoQueue[Any] = LifoQueue()
        self._tables: list[Any] = []
        self._lanes = 0
        self._add_tables()

    def new_lane(self) -> "CpuLane":
        if len(self._tables) == self._lanes < self.plan.in_flight:
            self._add_tables()
        self._lanes += 1
        return CpuLane(self)

    def submit(self, data: bytes, cancelled: threading.Event) -> Future[Found | None]:
        return self._pool.submit(self._solve, data, cancelled)

    def close(self) -> None:
        self._pool.shutdown()
        while self._tables:
            ffi.release(self._tables.pop())

    def _add_tables(self) -> None:
        self._tables.append(new_tables(self._params, self._most_slots))
        self._idle_tables.put(self._tables[-1])

    def _solve(self, data: bytes, cancelled: threading.Event) -> Found | None:
        tables = self._idle_tables.get()
        try:
            lib.equihash_solver_start(tables, data, len(data))
            return steps(tables, self._params, cancelled)
        finally:
            self._idle_tables.put(tables)


class CpuLane:
    def __init__(self, backend: CpuBackend) -> None:
        self._backend = backend
        self._cancelled = threading.Event()
        self._outcome: Future[Found | None] = Future()

    def start(self, data: bytes, params: Params) -> None:
        self._cancelled = threading.Event()
        self._outcome = self._backend.submit(data, self._cancelled)

    def poll(self) -> Found | None:
        return self._outcome.result() if self._outcome.done() else None

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self.cancel()
