"""Keeps every lane of every device busy, and hands the outcomes back in the inputs' order."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

from .backend import Backend, Found, Lane, pause
from .device import Device
from .errors import DeviceMemoryError, SolverStateError
from .params import Params

# How many outcomes, for each lane, may wait behind a slower device's.
_BACKLOG = 8


@dataclass
class Flight:
    data: bytes
    device: Device
    started: float = field(default_factory=time.perf_counter)
    found: Found | None = None


class _Pool:
    """One device's lanes, made as they are first needed."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.limit = backend.most_lanes
        self.lanes: list[Lane] = []
        self.idle: list[Lane] = []
        self.running: deque[tuple[Lane, Flight]] = deque()

    def has_room(self) -> bool:
        return len(self.running) < self.limit

    def start(self, data: bytes, params: Params) -> Flight | None:
        """None if the device turns out to have no memory for another lane."""
        if not self.idle:
            try:
                self.lanes.append(self.backend.new_lane())
            except DeviceMemoryError:
                if not self.lanes:
                    raise
                self.limit = len(self.lanes)
                return None
            self.idle.append(self.lanes[-1])
        lane, flight = self.idle.pop(), Flight(data, self.backend.plan.device)
        lane.start(data, params)
        self.running.append((lane, flight))
        return flight

    def collect(self) -> bool:
        """Whether the oldest flight has landed."""
        if not self.running:
            return False
        lane, flight = self.running[0]
        flight.found = lane.poll()
        if flight.found is None:
            return False
        self.running.popleft()
        self.idle.append(lane)
        return True

    def abandon(self) -> None:
        for lane in self.lanes:
            lane.cancel()
        self.running.clear()
        self.idle = self.lanes[::-1]


class Scheduler:
    def __init__(self, backends: Sequence[Backend], params: Params) -> None:
        self._params = params
        self._pools = [_Pool(backend) for backend in backends]
        self._most_flights = _BACKLOG * sum(pool.limit for pool in self._pools)
        # Held whenever lanes are touched, so that any thread may close.
        self._lock = threading.RLock()

    def run(
        self, inputs: Iterator[bytes], stop: threading.Event | None
    ) -> Generator[tuple[bytes, Device, Found], None, None]:
        """An error from `inputs` is raised after the outcomes of the inputs before it."""
        flights: deque[Flight] = deque()
        drawn: bytes | None = None
        end: Exception | None = None
        try:
            while not (stop and stop.is_set()):
                # Refilling comes first, so that devices work while the caller verifies.
                while end is None and len(flights) < self._most_flights and self._has_room():
                    try:
                        drawn = next(inputs) if drawn is None else drawn
                    except Exception as error:
                        end = error
                        break
                    if flight := self._start(drawn):
                        flights.append(flight)
                        drawn = None
                if not flights:
                    break
                if flights[0].found is not None:
                    yield flights[0].data, flights[0].device, flights[0].found
                    flights.popleft()
                elif not self._collect():
                    pause(flights[0].started, work_queued=len(flights) > 1)
            if end is not None and not isinstance(end, StopIteration):
                raise end
        finally:
            with self._lock:
                for pool in self._pools:
                    pool.abandon()

    def close(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, []
            for pool in pools:
                pool.abandon()
            for pool in pools:
                for lane in pool.lanes:
                    lane.close()
                pool.backend.close()

    def _open_pools(self) -> list[_Pool]:
        if pools := self._pools:
            return pools
        raise SolverStateError("the solver was closed while it was solving")

    def _has_room(self) -> bool:
        return any(pool.has_room() for pool in self._open_pools())

    def _start(self, data: bytes) -> Flight | None:
        with self._lock:
            pool = next(pool for pool in self._open_pools() if pool.has_room())
            return pool.start(data, self._params)

    def _collect(self) -> bool:
        with self._lock:
            return sum(pool.collect() for pool in self._open_pools()) > 0
