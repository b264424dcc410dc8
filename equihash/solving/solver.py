"""Solving: one input, a stream of them, or a header until it meets its target."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from ..arguments import instance, optional_integer
from ..errors import DeviceWarning, InputError, SolverStateError
from ..header import Header
from ..params import ZCASH, Params
from ..solution import BytesLike, Solution, as_bytes
from ..system.host import memory_cap, thread_count
from ..target import checked_target
from ..wire import hash_meets, with_size
from .backend import Backend, Found, Plan, Stage
from .cpu.backend import CpuBackend
from .device import Choice, Device, choices_for, open_first
from .gpu import tuned
from .gpu.backend import open_backend
from .health import LIKELY_CAUSES, Monitor, verified_solutions
from .scheduler import Scheduler, Task
from .service import Request, Service

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """The verified solutions of one input, sorted by bytes."""

    data: bytes
    solutions: list[Solution]
    dropped: int  # entries that a full row or buffer turned away


def _warn(message: str) -> None:
    warnings.warn(message, DeviceWarning, stacklevel=5)


class Solver:
    """Keeps its kernels and tables between inputs. Use it in `with`. Threads may share it.

    `device` is "auto", "cpu", "cuda", "opencl", "metal", "all", or ids from `devices()` joined by
    commas. `threads` bounds the CPU solver. `layout` overrides a GPU's choice of tables. `memory`
    is the most bytes of tables on each device. `on_warning` is told when a device loses more than
    chance explains; by default that is a `DeviceWarning`.
    """

    def __init__(
        self,
        params: Params = ZCASH,
        *,
        device: str = "auto",
        threads: int | None = None,
        layout: str | None = None,
        memory: int | None = None,
        on_warning: Callable[[str], object] = _warn,
    ) -> None:
        self.params = instance(params, Params, "params")
        threads, memory = thread_count(threads), memory_cap(memory)
        self._backends = [
            backend_for(choice, params, threads, layout, memory) for choice in choices_for(device)
        ]
        self.plans: tuple[Plan, ...] = tuple(backend.plan for backend in self._backends)
        self._scheduler = Scheduler(self._backends, params)
        self._monitors = {plan.device.id: Monitor(params) for plan in self.plans}
        self._on_warning = on_warning
        self._process = os.getpid()
        self._service = Service(self._scheduler)
        self._closed = False

    def solve(self, data: BytesLike) -> list[Solution]:
        """The solutions of `data`, every byte hashed before the index, sorted by bytes."""
        (result,) = self.solve_many([data])
        return result.solutions

    def submit(self, data: BytesLike) -> Future[Result]:
        """Starts on `data`, and returns at once. The future is answered as soon as it is solved.

        For asyncio, await `asyncio.wrap_future(solver.submit(data))`.
        """
        self._check_usable()
        request = Request(Task(as_bytes(data, "data")), Future(), self._verified)
        self._service.add(request)
        return request.future

    def solve_many(
        self, inputs: Iterable[BytesLike], *, stop: threading.Event | None = None
    ) -> Generator[Result, None, None]:
        """Lazily solves each input, several at a time, and yields the results in order.

        It ends early once `stop` is set. It reads inputs ahead, so use `submit` where an input
        depends on an earlier result.
        """
        self._check_usable()
        if isinstance(inputs, str | bytes | bytearray | memoryview):
            raise TypeError("solve_many takes an iterable of inputs; for one input, call solve")
        if stop is not None and not hasattr(stop, "is_set"):
            raise TypeError(f"stop must be a threading.Event, not {stop!r:.40}")
        return self._results((as_bytes(data, "data") for data in inputs), stop)

    def search(
        self,
        header: Header,
        target: int | None = None,
        nonces: int | None = None,
        stop: threading.Event | None = None,
        *,
        on_result: Callable[[Result], object] = lambda _: None,
    ) -> Header | None:
        """Counts up from the header's nonce to the first solution whose block hash meets `target`.

        The default target is the header's own. Returns None once `nonces` run out or `stop` is set.
        `on_result` gets each nonce's result, the winner's included.
        """
        instance(header, Header, "header")
        nonces = optional_integer(nonces, "nonces")
        target = header.target if target is None else checked_target(target)
        if nonces is not None and nonces < 0:
            raise InputError(f"nonces must not be negative, and is {nonces}")
        with closing(self.solve_many(header.inputs(nonces), stop=stop)) as results:
            for result in results:
                on_result(result)
                if mined := next(headers_meeting(result, target), None):
                    return mined
        return None

    def profile(self, inputs: Iterable[BytesLike]) -> list[Stage]:
        """Each kernel's median time over the inputs, on the first GPU, or else the processor."""
        self._check_usable()
        backend = min(self._backends, key=lambda backend: backend.plan.device.id == "cpu")
        if not (copies := [as_bytes(data, "data") for data in inputs]):
            return []
        return self._scheduler.run_alone(lambda: backend.profile(self._while_usable(copies)))

    def close(self) -> None:
        """Frees the devices. A call that another thread is in raises, and pending futures fail."""
        self._closed = True
        if os.getpid() == self._process:  # a forked child must not touch its parent's driver
            self._backends = []
            self._scheduler.close()

    def __enter__(self) -> Self:
        self._check_usable()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _results(
        self, inputs: Iterator[bytes], stop: threading.Event | None
    ) -> Generator[Result, None, None]:
        self._check_usable()
        with closing(self._scheduler.solve_in_order(inputs, stop)) as outcomes:
            for outcome in self._while_usable(outcomes):
                yield self._verified(*outcome)

    def _verified(self, data: bytes, device: Device, found: Found) -> Result:
        result = Result(data, verified_solutions(self.params, data, device, found), found.dropped)
        if complaint := self._monitors[device.id].add(data, len(result.solutions), result.dropped):
            self._on_warning(f"{device} {complaint}. {LIKELY_CAUSES}")
        return result

    def _while_usable(self, items: Iterable[T]) -> Iterator[T]:
        """Raises after any item, if the solver was closed or the process forked meanwhile."""
        for item in items:
            yield item
            self._check_usable()

    def _check_usable(self) -> None:
        if os.getpid() != self._process:
            raise SolverStateError("a solver cannot be used after fork; make one in this process")
        if self._closed:
            raise SolverStateError("the solver is closed")


def solve(data: BytesLike, params: Params = ZCASH, *, device: str = "auto") -> list[Solution]:
    """The solutions of one input, sorted by bytes. For many inputs, keep a `Solver`."""
    data = as_bytes(data, "data")
    with Solver(params, device=device) as solver:
        return solver.solve(data)


def headers_meeting(result: Result, target: int) -> Iterator[Header]:
    """The headers, one for each of a result's solutions, whose hash meets `target`."""
    for solution in result.solutions:
        raw = result.data + with_size(solution.encoding)
        if hash_meets(raw, target):
            yield Header.from_bytes(raw)


def backend_for(
    choice: Choice, params: Params, threads: int, layout: str | None, memory: int | None
) -> Backend:
    def open_device(device: Device) -> Backend:
        if device.id == "cpu":
            if layout is not None:
                raise InputError(f"a layout is for a GPU runtime, and the device is {device}")
            return CpuBackend(device, params, threads, cap=memory)
        if choice.any_runtime:
            device = tuned.fastest_twin(device, params)
        return open_backend(device, params, layout, memory)

    return open_first(replace(choice, any_device=False) if layout else choice, open_device)
