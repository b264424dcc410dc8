"""Solves the miner's latest assignment. At any failure it ends, and the miner starts another."""

import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, BinaryIO, NoReturn

from .._engine import cpu
from ..errors import DeviceError, DeviceMemoryError
from ..header import DATA_SIZE
from ..params import Params
from ..solver import Solver, headers_meeting
from .messages import (
    LENGTH,
    Assignment,
    Failed,
    Finished,
    Found,
    Logged,
    Opened,
    Report,
    Rest,
    Setup,
    Solved,
    TooSmall,
    encode,
)

_COUNTS_SECONDS = 0.05
# How often `auto` tries the best device again, while another mines in its place.
RETURN_SECONDS = 15.0


class _Link(logging.Handler):
    """The pipes to the miner. The library's log goes that way too."""

    def __init__(self) -> None:
        super().__init__()
        # Drivers print to standard output, so the messages move to a descriptor of their own.
        self._output: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._sending = threading.Lock()
        self.setup: Setup = self._receive()
        # The event is set when a later assignment has replaced this one.
        self.latest: tuple[Assignment | Rest, threading.Event] = Rest(-1), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, report: Report) -> None:
        with self._sending:
            self._output.write(encode(report))
            self._output.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Logged(record.levelno, record.getMessage()))

    def _listen(self) -> NoReturn:
        while True:
            assignment = self._receive()
            (_, replaced), self.latest = self.latest, (assignment, threading.Event())
            replaced.set()

    def _receive(self) -> Any:
        start = sys.stdin.buffer.read(LENGTH.size)
        if len(start) < LENGTH.size:  # the miner has gone
            os._exit(0)
        return pickle.loads(sys.stdin.buffer.read(*LENGTH.unpack(start)))


class _Worker:
    def __init__(self, link: _Link) -> None:
        self._link, self._setup = link, link.setup
        self._solver: Solver | None = None
        self._return_at = 0.0

    def run(self) -> NoReturn:
        if self._setup.is_retry and self._setup.choice.device.id == "cpu":
            cpu.self_test()  # a GPU's runs whenever it is opened
        while True:
            assignment, replaced = self._link.latest
            if isinstance(assignment, Assignment):
                try:
                    self._open(assignment.params)
                except DeviceMemoryError as error:
                    self._link.send(TooSmall(assignment.params, str(error)))
                else:
                    self._mine(assignment, replaced)
            self._link.send(Finished(assignment.number))
            replaced.wait()

    def _open(self, params: Params) -> None:
        if not self._solver or self._solver.params != params:
            self._take(None)  # first, for the sake of memory
            self._take(self._new_solver(params, any_device=self._setup.choice.any_device))

    def _new_solver(self, params: Params, *, any_device: bool) -> Solver:
        self._return_at = time.monotonic() + RETURN_SECONDS
        choice, threads, memory, _ = self._setup
        choice = replace(choice, any_device=any_device)
        return Solver(params, device=choice, threads=threads, memory=memory, on_warning=_raise)

    def _take(self, solver: Solver | None) -> None:
        if self._solver:
            self._solver.close()
        self._solver = solver
        if solver:
            self._link.send(Opened(solver.params, solver.plans[0].device))

    def _mine(self, assignment: Assignment, replaced: threading.Event) -> None:
        size = DATA_SIZE - len(assignment.prefix)
        counts = (count % 256**size for count in assignment.counts)
        inputs = (assignment.prefix + count.to_bytes(size, "little") for count in counts)
        while better := self._solve(assignment, inputs, replaced):
            self._take(better)

    def _solve(
        self, assignment: Assignment, inputs: Iterator[bytes], replaced: threading.Event
    ) -> Solver | None:
        """Ends early with a solver on the best device, if that now has room."""
        assert self._solver
        nonces = solutions = dropped = 0
        due, better = 0.0, None
        with closing(self._solver.solve_many(inputs, stop=replaced)) as results:
            for result in results:
                for header in headers_meeting(result, assignment.target):
                    self._link.send(Found(assignment.number, bytes(header)))
                nonces, solutions = nonces + 1, solutions + len(result.solutions)
                dropped += result.dropped
                if (now := time.monotonic()) > due:
                    self._link.send(Solved(nonces, solutions, dropped))
                    nonces = solutions = dropped = 0
                    due = now + _COUNTS_SECONDS
                    if now > self._return_at and (better := self._on_best_device(self._solver)):
                        break
        if nonces:
            self._link.send(Solved(nonces, solutions, dropped))
        return better

    def _on_best_device(self, solver: Solver) -> Solver | None:
        best, opened = self._setup.choice.device, solver.plans[0].device
        if opened.id != best.id and not opened.is_twin_of(best):
            with suppress(DeviceMemoryError):
                return self._new_solver(solver.params, any_device=False)
        return None


def main() -> NoReturn:
    link = _Link()
    logger = logging.getLogger("equihash")
    logger.addHandler(link)
    logger.setLevel(logging.INFO)
    try:
        _Worker(link).run()
    except DeviceError as error:
        link.send(Failed(str(error)))
    except Exception as error:  # such as a MemoryError, which must end no other device
        link.send(Failed(f"{link.setup.choice.device} failed with {error!r}."))
    finally:
        os._exit(1)  # a driver that has failed may hang while it is unloaded


def _raise(complaint: str) -> NoReturn:
    """A miner cannot go on with a device that loses solutions, so that counts as a failure."""
    raise DeviceError(complaint)
