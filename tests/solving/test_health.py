import random

import numpy as np
import pytest

from equihash import DeviceWarning, Params, Solver
from equihash.solving.backend import Found
from equihash.solving.cpu.backend import CpuRunner
from equihash.solving.health import Monitor, expected_solutions

from ..support import SMALL, random_inputs, slow


def complaints(params, counts, drops=lambda: 0):
    monitor = Monitor(params)
    said = (monitor.add(b"%d" % i, int(count), drops()) for i, count in enumerate(counts))
    return [(number + 1, complaint) for number, complaint in enumerate(said) if complaint]


def test_the_expected_yield_is_that_of_the_public_sets(public):
    counts = [len(record["fingerprints"]) for record in public("complete_200_9")]
    assert expected_solutions(Params()) == pytest.approx(np.mean(counts), rel=0.02)


def test_chance_is_never_reported():
    rng, chance = np.random.default_rng(0), random.Random(0)
    counts = rng.poisson(1.879, 200_000)
    assert complaints(Params(), counts, lambda: 9999 if chance.random() < 1 / 2000 else 3) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_k", [(32, 3), slow((48, 5)), slow((56, 6)), slow((72, 8))], ids=str)
def test_small_parameters_bunch_their_solutions_and_are_not_reported(n_k):
    with Solver(Params(*n_k), device="cpu") as solver:
        assert sum(1 for _ in solver.solve_many(random_inputs(5000))) == 5000


@pytest.mark.parametrize(("share", "nonces"), [(0, 64), (0.5, 256), (0.9, 16384)])
def test_a_loss_is_reported_the_sooner_the_larger_it_is(share, nonces):
    (first, complaint), *_ = complaints(
        Params(), np.random.default_rng(0).poisson(1.879 * share, 20000)
    )
    assert first <= nonces
    assert "are expected" in complaint


def test_drops_are_reported():
    assert complaints(Params(), [2] * 64, lambda: 500) == [
        (64, "dropped many entries in 64 of 64 nonces")
    ]


def test_one_input_many_times_is_no_evidence():
    monitor = Monitor(Params())
    assert not any(monitor.add(b"no solution", 0, 0) for _ in range(1000))


def test_a_device_that_finds_nothing_is_reported(monkeypatch, cli):
    monkeypatch.setattr(CpuRunner, "poll", lambda _: Found([], 0))
    with Solver(SMALL, device="cpu") as solver, pytest.warns(DeviceWarning, match="cpu .* found 0"):
        list(solver.solve_many(random_inputs(1024)))
    outcome = cli("solve", "--params=96,5", "--nonces=64", "--device=cpu")
    assert "warning: cpu" in outcome.err
