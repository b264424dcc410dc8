"""What runs in a device's process: the latest order. At any failure the process ends."""

import logging
import queue
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn

from ..errors import DeviceError, DeviceMemoryError
from ..header import DATA_SIZE
from ..params import Params
from ..solving.backend import Backend
from ..solving.cpu import backend as cpu
from ..solving.device import Choice
from ..solving.gpu import layouts, tuned, tuning
from ..solving.gpu.backend import GpuBackend
from ..solving.gpu.runtime import open_runtime
from ..solving.gpu.tuned import Setting
from ..solving.health import LIKELY_CAUSES, Monitor, verified_solutions
from ..solving.scheduler import Scheduler
from ..solving.solver import Result, backend_for, headers_meeting
from ..system.child_process import Parent
from . import messages as m
from .timings import Timings

# A backend, and the settings to try on it if the card has no tuning record.
Opening = tuple[Backend, Sequence[Setting]]


class Setup(NamedTuple):
    choice: Choice
    threads: int
    memory: int | None
    timings: Timings
    open: "Callable[[Setup, Params, Setting | None], Opening]"


def open_device(setup: Setup, params: Params, setting: Setting | None) -> Opening:
    device, settings = setup.choice.device, []
    if device.id == "cpu":
        cpu.self_test()  # a GPU's back end runs its own
    elif setting or not tuned.geometry_for(device, params, device.limits.device_bytes):
        runtime = open_runtime(device)
        memory = layouts.budget(device, runtime.free_memory(), setup.memory)
        if setting:
            geometry = setting.geometry(params, device)
            if shortfall := layouts.shortfall(geometry, device, memory):
                raise DeviceMemoryError(shortfall)
            return GpuBackend(runtime, geometry, memory), []
        settings = tuning.settings_to_try(device, params, memory)
    return backend_for(setup.choice, params, setup.threads, None, setup.memory), settings


def work(parent: Parent, setup: Setup) -> NoReturn:
    class Forwarding(logging.Handler):
        """Passes the library's warnings on, such as of a layout that a driver refuses."""

        def emit(self, record: logging.LogRecord) -> None:
            words = record.getMessage().splitlines()[0]
            parent.send(m.remark("warning", words, device=setup.choice.device.id))

    logging.getLogger("equihash.solving.gpu").addHandler(Forwarding(logging.WARNING))
    _Worker(parent, setup).run()


class Stopwatch:
    """Times a nonce in a steady stream, which each new job interrupts.

    A device's runners tend to finish together, so it counts whole turns of them, and leaves out the
    first turn of each order. Where orders are too short for that, all the time counts.
    """

    def __init__(self, turn: int, duration: float) -> None:
        self._turn, self._duration = turn, duration
        self.seconds = self._steady_seconds = self._turn_began = 0.0
        self._nonces = self._steady_nonces = 0

    def add(self, count: int, seconds: float) -> float | None:
        """Notes the `count`th nonce of an order. Gives the time of one once that is known."""
        self._nonces, self.seconds = self._nonces + 1, self.seconds + seconds
        if count % self._turn == 0:
            if count > self._turn:
                self._steady_nonces += self._turn
                self._steady_seconds += self.seconds - self._turn_began
            self._turn_began = self.seconds
        if self._steady_seconds < self._duration and self.seconds < 3 * self._duration:
            return None
        if self._steady_nonces:
            return self._steady_seconds / self._steady_nonces
        return self.seconds / self._nonces


class _Worker:
    def __init__(self, parent: Parent, setup: Setup) -> None:
        self._parent, self._setup, self._timings = parent, setup, setup.timings
        self._device = setup.choice.device
        self._opened: tuple[Params, Setting | None] | None = None
        self._scheduler: Scheduler | None = None
        self._stopwatch: Stopwatch | None = None
        self._slowness = 1  # of a processor, on large parameters
        self._result_at = 0.0  # the time of the latest result, but for the rests since

    def run(self) -> NoReturn:
        while True:
            order = self._latest_order()
            if isinstance(order, m.Mine):
                try:
                    self._open(order.params, order.setting)
                except DeviceMemoryError as error:
                    if order.setting:  # the setting has failed, and the default may still fit
                        raise
                    self._parent.send(m.TooSmall(self._device.id, order.params, str(error)))
                else:
                    self._mine(order)
            elif order.frees_memory:
                self._close()
            self._parent.send(m.Finished(self._device.id, order.order))

    def is_set(self) -> bool:
        """Whether to drop the order in hand, as `solve_in_order` asks of its `stop`.

        Jobs may come faster than a nonce ends. Let one nonce finish now and then, to tell a busy
        device from a hung one.
        """
        patience = self._slowness * self._timings.hang / 4
        return self._parent.has_message() and time.monotonic() < self._result_at + patience

    def _latest_order(self) -> m.Mine | m.Rest:
        order: m.Mine | m.Rest | None = None
        began = time.monotonic()
        while order is None or self._parent.has_message():
            with suppress(queue.Empty):
                order = self._parent.receive(self._timings.hang / 40)
            if order is None:
                self._parent.heartbeat(self._slowness * self._timings.hang)
        self._result_at += time.monotonic() - began
        return order

    def _open(self, params: Params, setting: Setting | None) -> None:
        if self._opened == (params, setting):
            return
        began, timings = time.monotonic(), self._timings
        self._slowness = max(1, params.string_count >> 22) if self._device.kind == "cpu" else 1
        # A setting that hangs must not hold the card up for long, since the default works.
        self._parent.heartbeat(self._slowness * (timings.hang if setting else timings.opening))
        self._close()  # first, for the sake of memory
        backend, settings = self._setup.open(self._setup, params, setting)
        self._opened, self._scheduler = (params, setting), Scheduler([backend], params)
        self._monitor = Monitor(params)
        self._stopwatch = Stopwatch(backend.most_runners, timings.trial)
        self._result_at = time.monotonic()
        self._opening_seconds = self._result_at - began
        self._parent.heartbeat(self._slowness * timings.hang)
        self._parent.send(m.Opened(self._device.id, params, setting, tuple(settings)))

    def _close(self) -> None:
        if self._scheduler:
            self._scheduler.close()
        self._opened = self._scheduler = None

    def _mine(self, order: m.Mine) -> None:
        assert self._scheduler
        device, send, size = self._device, self._parent.send, DATA_SIZE - len(order.prefix)
        counts = (count % 256**size for count in order.counts)
        inputs = (order.prefix + count.to_bytes(size, "little") for count in counts)
        nonces = solutions = dropped = 0
        due = 0.0
        with closing(self._scheduler.solve_in_order(inputs, self)) as outcomes:
            for count, (data, _, found) in enumerate(outcomes, start=1):
                verified = verified_solutions(order.params, data, device, found)
                if complaint := self._monitor.add(data, len(verified), found.dropped):
                    raise DeviceError(f"{device} {complaint}. {LIKELY_CAUSES}")
                for header in headers_meeting(Result(data, verified, found.dropped), order.target):
                    send(m.Found(device.id, order.order, header))
                now = time.monotonic()
                if order.is_trial:
                    self._time(order, count, now - self._result_at)
                self._result_at = now
                nonces, solutions = nonces + 1, solutions + len(verified)
                dropped += found.dropped
                if now > due:
                    self._parent.heartbeat(self._slowness * self._timings.hang)
                    send(m.Solved(device.id, nonces, solutions, dropped))
                    nonces = solutions = dropped = 0
                    due = now + self._timings.counts
        if nonces:
            send(m.Solved(device.id, nonces, solutions, dropped))

    def _time(self, order: m.Mine, count: int, seconds: float) -> None:
        if (stopwatch := self._stopwatch) and (each := stopwatch.add(count, seconds)):
            took, self._stopwatch = self._opening_seconds + stopwatch.seconds, None
            self._parent.send(m.Timed(self._device.id, order, each, took))
