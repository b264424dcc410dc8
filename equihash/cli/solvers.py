"""The solver that a command works with."""

from ..params import Params
from ..solver import Solver
from .output import note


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


def describe_devices(solver: Solver) -> str:
    return ", ".join(str(plan.device) for plan in solver.plans)
