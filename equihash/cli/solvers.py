"""The solver that a command works with."""

from contextlib import closing

from ..header import Header
from ..solver import Solver, Solvers, meeting
from .options import parse_memory
from .output import note, progress, warn


def opened(device: str, threads: int | None, memory: str | None) -> closing[Solvers]:
    def announce(solver: Solver) -> None:
        note(f"Solving {solver.params} on {describe_devices(solver)}.")

    return closing(Solvers(device, threads, announce, memory=parse_memory(memory), on_warning=warn))


def search(
    solver: Solver, start: Header, target: int, nonces: int | None
) -> tuple[Header, int] | None:
    """`Solver.search` with a progress bar. Gives the winner and its nonce's dropped entries."""
    with progress("nonces", nonces) as advance:
        for result in solver.solve_many(start.inputs(nonces)):
            if mined := next(meeting(result, target), None):
                return mined, result.dropped
            advance(1)
    return None


def describe_devices(solver: Solver) -> str:
    return ", ".join(str(plan.device) for plan in solver.plans)
