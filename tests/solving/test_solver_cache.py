from contextlib import contextmanager

from equihash import Params
from equihash.solving.solver_cache import SolverCache

from ..support import SMALL


def test_one_solver_is_open_at_a_time():
    @contextmanager
    def solver(params):
        events.append(f"open {params}")
        yield params.n
        events.append(f"close {params}")

    events, cache = [], SolverCache(solver)
    assert [cache.get(params) for params in (SMALL, SMALL, Params())] == [48, 48, 200]
    assert (cache.has(SMALL), cache.has(Params())) == (False, True)
    cache.close()
    assert events == ["open (48,5)", "close (48,5)", "open (200,9)", "close (200,9)"]
