"""Keeps every runner of every device busy, and hands the outcomes back in the inputs' order.

A slow device must not hold up a fast one. So a device that has run out of inputs of its own races
the others for theirs, and one that loses such a race badly is given none for a while.
"""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..backend import Backend, Found, Runner, pause
from ..device import Device
from ..errors import DeviceError, DeviceMemoryError, SolverStateError
from ..params import Params

# How many outcomes, for each runner, may wait behind a slower device's.
_BACKLOG = 8
# How many times as long as the race took its loser rests, so that trying it again costs little.
_REST = 200


@dataclass(eq=False)
class Flight:
    data: bytes
    owner: "_Pool"  # that had it first
    started: float
    number: int  # among the run's inputs
    is_raced: bool = False
    outcome: tuple[Device, Found] | None = None


class _Pool:
    """One device's runners, made as they are first needed."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.limit = backend.most_runners
        self.runners: list[Runner] = []
        self.idle: list[Runner] = []
        self.running: deque[tuple[Runner, Flight]] = deque()
        self.landings = 0
        self.latest_landing = 0.0
        self.rests_until = 0.0

    def has_room(self) -> bool:
        return len(self.running) < self.limit and time.perf_counter() >= self.rests_until

    def start(self, flight: Flight, params: Params) -> bool:
        """False if the device turns out to have no memory for another runner."""
        if not self.idle:
            try:
                self.runners.append(self.backend.new_runner())
            except DeviceMemoryError:
                if not self.runners:
                    raise
                self.limit = len(self.runners)
                return False
            self.idle.append(self.runners[-1])
        runner = self.idle.pop()
        runner.start(flight.data, params, is_alone=not self.running)
        self.running.append((runner, flight))
        return True

    def collect(self) -> Flight | None:
        """The oldest flight, if it has landed."""
        if not self.running:
            return None
        runner, flight = self.running[0]
        if (found := runner.poll()) is None:
            return None
        flight.outcome = self.backend.plan.device, found
        self.running.popleft()
        self.idle.append(runner)
        self.landings += 1
        self.latest_landing = time.perf_counter()
        return flight

    def give_up(self, flight: Flight) -> bool:
        """Whether it was working on that flight."""
        for runner, running in self.running:
            if running is flight:
                runner.cancel()
                self.running.remove((runner, flight))
                self.idle.append(runner)
                return True
        return False

    def abandon(self) -> None:
        for runner in self.runners:
            runner.cancel()
        self.running.clear()
        self.idle = self.runners[::-1]


class Scheduler:
    def __init__(self, backends: Sequence[Backend], params: Params) -> None:
        self._params = params
        self._pools = [_Pool(backend) for backend in backends]  # the most productive first
        self._most_flights = _BACKLOG * sum(pool.limit for pool in self._pools)
        # Held whenever runners are touched, so that any thread may close.
        self._lock = threading.RLock()
        self._latest_run: object = None

    def run(
        self,
        inputs: Iterator[bytes | None],
        stop: threading.Event | None,
        cancelled: set[int] | None = None,
    ) -> Generator[tuple[bytes, Device, Found], None, None]:
        """An error from `inputs` is raised after the outcomes of the inputs before it.

        An input of None means that there is none just now. Any thread may add an input's number to
        `cancelled`, and its outcome is then empty.
        """
        flights: deque[Flight] = deque()
        drawn: bytes | None = None
        end: Exception | None = None
        count, self._latest_run = 0, flights
        self._abandon()  # a Ctrl-C may have kept the last run from doing it
        try:
            while not (stop and stop.is_set()):
                while cancelled:
                    self._cancel(cancelled.pop(), flights)
                has_landed = self._collect()
                # Refilling comes first, so that devices work while the caller verifies.
                while pool := self._with_room():
                    if drawn is None and end is None and len(flights) < self._most_flights:
                        try:
                            drawn = next(inputs)
                        except Exception as error:
                            end = error
                    if drawn is None:
                        self._race(flights)
                        break
                    if self._start(pool, flight := Flight(drawn, pool, time.perf_counter(), count)):
                        flights.append(flight)
                        drawn, count = None, count + 1
                if not flights:
                    break
                if outcome := flights[0].outcome:
                    yield flights.popleft().data, *outcome
                elif not has_landed:
                    pause(flights[0].started, work_queued=len(flights) > 1)
            if end is not None and not isinstance(end, StopIteration):
                raise end
        finally:
            end = None  # its traceback leads back here, and the cycle would hold the devices
            if self._latest_run is flights:  # this may be the late collection of an old run
                self._abandon()

    def close(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, []
            for pool in pools:
                pool.abandon()
            for pool in pools:
                for runner in pool.runners:
                    with suppress(DeviceError):  # a failed device has nothing left to wait for
                        runner.close()
                pool.runners = pool.idle = []
                pool.backend.close()

    def _abandon(self) -> None:
        with self._lock:
            for pool in self._pools:
                pool.abandon()

    def _cancel(self, number: int, flights: deque[Flight]) -> None:
        with self._lock:
            for flight in flights:
                if flight.number == number:
                    flight.outcome = flight.owner.backend.plan.device, Found([], 0)
                    for pool in self._pools:
                        pool.give_up(flight)

    def _open_pools(self) -> list[_Pool]:
        if pools := self._pools:
            return pools
        raise SolverStateError("the solver was closed while it was solving")

    def _with_room(self) -> _Pool | None:
        return next(filter(_Pool.has_room, self._open_pools()), None)

    def _start(self, pool: _Pool, flight: Flight) -> bool:
        with self._lock:
            self._open_pools()
            return pool.start(flight, self._params)

    def _race(self, flights: deque[Flight]) -> None:
        """At the end of the inputs only an idle device races, since the others are no hindrance."""
        is_held_up = len(flights) >= self._most_flights
        for pool in filter(_Pool.has_room, self._open_pools()):
            if is_held_up or all(flight.owner is not pool for _, flight in pool.running):
                for flight in flights:
                    is_open = not (flight.outcome or flight.is_raced or flight.owner is pool)
                    if is_open and pool.has_room():
                        flight.is_raced = self._start(pool, flight)

    def _collect(self) -> bool:
        with self._lock:
            has_landed = False
            for pool in self._open_pools():
                if flight := pool.collect():
                    has_landed = True
                    if flight.is_raced:
                        self._end_race(flight)
            if has_landed and len(self._pools) > 1:
                self._pools.sort(key=lambda pool: -pool.landings)
                self._pools[0].rests_until = 0.0
            return has_landed

    def _end_race(self, flight: Flight) -> None:
        now = time.perf_counter()
        for pool in self._pools:
            # A device that has landed others meanwhile lost by chance.
            if pool.give_up(flight) and pool.latest_landing < flight.started:
                pool.rests_until = now + _REST * (now - flight.started)
