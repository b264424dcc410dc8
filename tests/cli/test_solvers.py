from contextlib import contextmanager
from types import SimpleNamespace

from equihash import Params
from equihash.cli import options, solvers

from ..support import SMALL


def test_one_solver_is_open_at_a_time(monkeypatch):
    @contextmanager
    def solver(params, **_):
        events.append(f"open {params}")
        yield SimpleNamespace(params=params, plans=[])
        events.append(f"close {params}")

    events, wanted = [], [SMALL, SMALL, Params(), SMALL]
    monkeypatch.setattr(solvers, "Solver", solver)
    with solvers.opened(options.Hardware()) as solver_for:
        assert [solver_for(params).params for params in wanted] == wanted
    assert events == [f"{verb} {params}" for params in wanted[1:] for verb in ("open", "close")]
