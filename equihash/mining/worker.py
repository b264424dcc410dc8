"""One device's thread: it solves whatever the board shows."""

import threading
from collections.abc import Callable
from contextlib import closing

from ..device import Choice
from ..solver import Solver, Solvers, meeting
from .events import Tally
from .job import Board, Share


class Worker:
    def __init__(
        self,
        choice: Choice,
        tallies: dict[str, Tally],
        offer: Callable[[Share], None],
        report: Callable[[str, str], None],
    ) -> None:
        self.device = choice.device.id  # that works now: `auto` may take another for some jobs
        self._choice = choice
        self._tallies = tallies
        self._offer = offer
        self._report = report

    def run(
        self, threads: int | None, memory: int | None, board: Board, ending: threading.Event
    ) -> None:
        solvers = Solvers(self._choice, threads, self._opened, memory=memory, on_warning=self._warn)
        with closing(solvers):
            while (posting := board.posting) and not ending.is_set():
                if job := posting.job:
                    solver, inputs = solvers.get(job.params), board.inputs(job, posting.first_count)
                    tally = self._tallies[self.device]
                    for result in solver.solve_many(inputs, stop=posting.withdrawn):
                        tally.nonces += 1
                        tally.solutions += len(result.solutions)
                        for header in meeting(result, job.target):
                            self._offer(Share(job, header, self.device))
                posting.withdrawn.wait()

    def _opened(self, solver: Solver) -> None:
        chosen, opened = self._choice.device, solver.plans[0].device
        is_chosen = opened.id == chosen.id or opened.is_twin_of(chosen)
        self.device = chosen.id if is_chosen else opened.id
        if not is_chosen:
            self._tallies.setdefault(opened.id, Tally(opened.name))
            self._warn(f"{chosen} cannot hold {solver.params}, so {opened} mines in its place.")

    def _warn(self, message: str) -> None:
        self._report(message, self.device)
