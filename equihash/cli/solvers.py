"""The solver that a command works with."""

from ..header import Header
from ..params import Params
from ..solver import Solver, first_meeting
from .output import note, progress


class Solvers:
    """Opens a solver when a record first needs it, and holds one at a time, for their memory."""

    def __init__(self, device: str, threads: int | None) -> None:
        self._device = device
        self._threads = threads
        self._solver: Solver | None = None

    def get(self, params: Params) -> Solver:
        if self._solver is None or self._solver.params != params:
            self.close()
            self._solver = Solver(params, device=self._device, threads=self._threads)
            note(f"Solving {params} on {describe_devices(self._solver)}.")
        return self._solver

    def close(self) -> None:
        if self._solver:
            self._solver.close()


def search(
    solver: Solver, start: Header, target: int, nonces: int | None
) -> tuple[Header, int] | None:
    """`Solver.search` with a progress bar. Gives the winner and its nonce's dropped entries."""
    with progress("nonces", nonces) as advance:
        for result in solver.solve_many(start.inputs(nonces)):
            if mined := first_meeting(result, target):
                return mined, result.dropped
            advance(1)
    return None


def describe_devices(solver: Solver) -> str:
    return ", ".join(str(plan.device) for plan in solver.plans)
