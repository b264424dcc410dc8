"""The solver that a command works with."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

from ..header import NONCE_SIZE, Header
from ..params import Params
from ..solving.health import expected_solutions
from ..solving.solver import Result, Solver
from .options import Hardware
from .output import note, progress, warn
from .signals import starting_a_driver

# With fewer solutions than this for a nonce, a search is hopeless whatever its target.
NEXT_TO_NONE = 1e-3
_UNITS = (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60))


@contextmanager
def opened(hardware: Hardware) -> Iterator[Callable[[Params], Solver]]:
    """Gives a solver for any parameters. Only one is open at a time, to save memory."""
    keywords = hardware.keywords()

    @lru_cache(maxsize=1)
    def solver_for(params: Params) -> Solver:
        latest.close()
        with starting_a_driver():
            solver = latest.enter_context(Solver(params, **keywords, on_warning=warn))
        note(f"Solving {params} on {describe_devices(solver)}.")
        return solver

    with ExitStack() as latest:
        yield solver_for


def search(
    solver: Solver, start: Header, target: int, nonces: int | None
) -> tuple[Header, int] | None:
    """`Solver.search`, showing its progress. Gives the winner and its dropped entries."""
    mean = expected_solutions(solver.params)
    if mean < NEXT_TO_NONE:
        warn(
            f"{solver.params} has next to no solutions, about {mean:.0e} for a nonce, so this may "
            "never end. A smaller k or a larger n has more."
        )
    tried = dropped = 0
    with progress("nonces", nonces, remark=partial(_outlook, mean, target)) as advance:

        def on_result(result: Result) -> None:
            nonlocal tried, dropped
            tried, dropped = tried + 1, result.dropped
            advance(1)

        try:
            mined = solver.search(start, target, nonces, on_result=on_result)
        except KeyboardInterrupt:
            # The latest nonce may not have been checked against the target yet.
            resumed = (start.nonce + max(0, tried - 1)) % 256**NONCE_SIZE
            note(f"Interrupted. To go on from here, give --nonce {resumed:#x}")
            raise
    return (mined, dropped) if mined else None


def describe_devices(solver: Solver) -> str:
    return ", ".join(str(plan.device) for plan in solver.plans)


def _outlook(mean: float, target: int, nonces_per_second: float) -> str:
    """Each nonce has the same chance, so the expected time never shrinks."""
    rate = mean * nonces_per_second
    seconds = 2**256 / (target + 1) / rate if rate else float("inf")
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{rate:,.1f} Sol/s, expected time {seconds / size:,.3g} {unit}"
