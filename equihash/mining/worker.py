"""Private. One device's thread: it solves the board's job, and reopens the device if it fails."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from .._engine import cpu
from .._engine.solver_cache import SolverCache
from ..device import Choice
from ..errors import DeviceError, DeviceMemoryError
from ..solver import Solver, headers_meeting
from .events import Tally
from .job import Board, Job, Posting, Share

THREAD_NAME = "equihash-device"
FIRST_DELAY = 1.0  # before opening a failed device again; it doubles
# A device is given up after this many failures, unless it finds solutions for a while in between.
_MOST_FAILURES = 5
_STEADY_SECONDS = 30.0
# A device that gives no result for this long hangs. Opening includes compiling, and a processor
# gets this long for each 2**22 strings.
HANG_SECONDS = 40.0
_OPENING_SECONDS = 180.0
_PAUSE_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Outlet:
    """What a worker tells the miner. Each may be called from its thread."""

    offer: Callable[[Share], None]
    report: Callable[[str, str], None]  # a message, and the device's id
    began: Callable[[Job], None]
    refused: Callable[["Worker", Job, DeviceMemoryError], None]


class Worker:
    def __init__(
        self,
        choice: Choice,
        threads: int | None,
        memory: int | None,
        board: Board,
        tallies: dict[str, Tally],
        outlet: Outlet,
    ) -> None:
        self.device = choice.device  # that works now: `auto` may take another for some jobs
        self.fault: BaseException | None = None  # for which it was given up
        self.ending = threading.Event()
        # A daemon, since one that hangs in a driver must not keep the process alive.
        self.thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._choice, self._board, self._tallies, self._outlet = choice, board, tallies, outlet
        solver = partial(Solver, device=choice, threads=threads, memory=memory, on_warning=_raise)
        self._solvers = SolverCache(lambda params: self._opened(solver(params)))
        self._expected: tuple[float, float] | None = None  # since when, and for how long
        self._found = 0.0  # when it last found a solution

    def check_pulse(self) -> None:
        """Gives up a device that hangs. Its thread may never return, so it is not reopened."""
        if (expected := self._expected) and time.monotonic() > sum(expected) and not self.fault:
            self._give_up(
                DeviceError(f"{self.device} hangs: it gave no result in {expected[1]:g} s.")
            )

    def _run(self) -> None:
        failures = 0
        while not self.ending.is_set():
            began = time.monotonic()
            try:
                with closing(self._solvers):
                    self._work(is_retry=failures > 0)
            except DeviceError as error:
                self._expected, self._tallies[self.device.id].failed = None, True
                failures = 1 if self._found > began + _STEADY_SECONDS else failures + 1
                if failures == _MOST_FAILURES:
                    self._give_up(error)
                elif not self.ending.is_set():
                    delay = FIRST_DELAY * 2 ** (failures - 1)
                    self._outlet.report(f"{error} Opening it again in {delay:g} s.", self.device.id)
                    self.ending.wait(delay)
            except BaseException as error:
                self._give_up(error)

    def _give_up(self, error: BaseException) -> None:
        self._tallies[self.device.id].failed = True
        self.fault = self.fault or error
        self.ending.set()

    def _work(self, is_retry: bool) -> None:
        if is_retry and self.device.id == "cpu":
            cpu.self_test()  # a GPU's runs whenever it is opened
        while not self.ending.is_set():
            posting = self._board.posting
            if self._tallies[self.device.id].paused:
                self._expected = None
                self.ending.wait(_PAUSE_POLL_SECONDS)
            elif not (posting.job and self._mine(posting.job, posting)):
                self._expected = None
                while not (posting.withdrawn.wait(_PAUSE_POLL_SECONDS) or self.ending.is_set()):
                    pass

    def _mine(self, job: Job, posting: Posting) -> bool:
        """False if there is nothing more to do for this job."""
        if not self._solvers.has(job.params):
            self._expected = time.monotonic(), _OPENING_SECONDS * self._slowness(job)
        try:
            solver = self._solvers.get(job.params)
        except DeviceMemoryError as error:
            self._outlet.refused(self, job, error)
            return False
        self._outlet.began(job)
        tally, patience = self._tallies[self.device.id], HANG_SECONDS * self._slowness(job)
        self._expected = self._expected or (time.monotonic(), patience)  # a new job is no result
        inputs = self._board.inputs(job, posting.first_count)
        for result in solver.solve_many(inputs, stop=posting.withdrawn):
            self._expected = (now := time.monotonic()), patience
            self._found = now if result.solutions else self._found
            tally.nonces += 1
            tally.solutions += len(result.solutions)
            tally.dropped += result.dropped
            for header in headers_meeting(result, job.target):
                self._outlet.offer(Share(job, header, self.device.id))
            if tally.paused or self.ending.is_set():
                return True
        return posting.withdrawn.is_set()

    def _slowness(self, job: Job) -> int:
        return max(1, job.params.string_count >> 22) if self.device.kind == "cpu" else 1

    def _opened(self, solver: Solver) -> Solver:
        chosen, opened = self._choice.device, solver.plans[0].device
        is_chosen = opened.id == chosen.id or opened.is_twin_of(chosen)
        self.device, self._expected = chosen if is_chosen else opened, None
        self._tallies.setdefault(self.device.id, Tally(opened.name)).failed = False
        if not is_chosen:
            message = f"{chosen} cannot hold {solver.params}, so {opened} mines in its place."
            self._outlet.report(message, opened.id)
        return solver


def _raise(complaint: str) -> None:
    """A miner cannot go on with a device that loses solutions, so that counts as a failure."""
    raise DeviceError(complaint)
