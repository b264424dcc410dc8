"""What holds on every device."""

import hashlib
import itertools
import os
import threading

import pytest

import equihash
from equihash import DeviceError, Header, InputError, Params, Solver, SolverStateError
from equihash.header import ZCASH_GENESIS, ZCASH_GENESIS_HASH
from equihash.solving.backend import Found
from equihash.solving.cpu.backend import CpuRunner
from equihash.solving.gpu.known_answers import KNOWN_ANSWERS

from ..support import (
    SMALL,
    expected,
    mined,
    packaged,
    params_of,
    random_inputs,
    run_python,
    slow,
    slow_on_opencl,
    solutions_of,
)

INPUTS = random_inputs(12)


def still_works(solver):
    return [r.solutions for r in solver.solve_many(INPUTS)] == [expected(d, SMALL) for d in INPUTS]


@pytest.mark.parametrize(
    ("device", "params", "count"),
    [
        ("cpu", SMALL, 200),
        ("cpu", Params(32, 3), 50),
        ("opencl", SMALL, 200),
        slow("cpu", Params(96, 5), 2),
        slow("opencl", Params(32, 3), 200),
        slow("opencl", Params(96, 5), 2),
    ],
    indirect=["device"],
    ids=str,
)
def test_sets_equal_the_references_with_nothing_dropped(device, params, count):
    inputs = random_inputs(count, seed=1)
    with Solver(params, device=device) as solver:
        results = list(solver.solve_many(inputs))
    assert [result.data for result in results] == inputs
    assert [result.solutions for result in results] == [expected(data, params) for data in inputs]
    assert sum(result.dropped for result in results) == 0


def reproduces(records, device):
    assert records
    for params, group in itertools.groupby(records, params_of):
        with Solver(params, device=device) as solver:
            for record in group:
                found = list(map(bytes, solver.solve(bytes.fromhex(record["input"]))))
                assert set(found) >= set(solutions_of(record)), record["id"]
                assert not record.get("complete") or found == sorted(solutions_of(record))


@slow_on_opencl
def test_our_own_sets_are_reproduced(device):
    reproduces(packaged("complete_sets"), device)


@slow_on_opencl
def test_whole_zcash_solves(device):
    reproduces(packaged("zcash"), device)
    solutions = equihash.solve(ZCASH_GENESIS.data, device=device)
    assert ZCASH_GENESIS_HASH in [ZCASH_GENESIS.replace(solution=s).hash for s in solutions]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "n_k"),
    # The two largest take minutes on PoCL, where test_pipeline.py checks their known answers.
    [*(("cpu", n_k) for n_k in [(96, 5), (144, 5), (192, 7), (210, 9)]), ("opencl", (210, 9))],
    indirect=["device"],
    ids=str,
)
def test_public_sets_of_other_parameters_are_reproduced(device, public, n_k):
    records = [r for r in public("solver_sets", "other_chains") if (r["n"], r["k"]) == n_k]
    reproduces(records[:1] + records[-1:], device)


@slow_on_opencl
def test_the_input_with_the_most_solutions_gives_them_all(device, public):
    record = max(public("complete_200_9"), key=lambda record: len(record["fingerprints"]))
    solutions = equihash.solve(bytes.fromhex(record["input"]), device=device)
    prints = {hashlib.sha256(bytes(solution)).hexdigest()[:16] for solution in solutions}
    assert prints == set(record["fingerprints"])


def test_an_input_is_copied_when_it_is_drawn(solver):
    def one_buffer_reused():
        buffer = bytearray(140)
        for data in INPUTS:
            buffer[:] = data
            yield buffer

    for data, result in zip(INPUTS, solver.solve_many(one_buffer_reused()), strict=True):
        assert (result.data, result.solutions) == (data, expected(data, SMALL))


def test_leaving_an_endless_stream_leaves_nothing_behind(solver):
    for _ in solver.solve_many(Header().inputs()):
        break
    assert still_works(solver)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_from_the_inputs_leaves_the_solver_usable(solver, error):
    def failing():
        yield from INPUTS
        raise error

    results = []
    with pytest.raises(error):
        results.extend(solver.solve_many(failing()))
    assert len(results) == len(INPUTS) or error is KeyboardInterrupt
    assert still_works(solver)


def check_profile(solver):
    known = KNOWN_ANSWERS[48, 5]
    stages = solver.profile([b"", ZCASH_GENESIS.replace(nonce=known.nonce).data])
    entries = {stage.kernel: stage.entries for stage in stages}
    assert [entries["hash"], entries["round 1"]] == list(map(sum, known.sizes[:2]))
    assert (stages[-1].entries, solver.profile([])) == (known.solutions, [])


@slow_on_opencl
def test_a_profile_gives_each_tables_entries(solver):
    check_profile(solver)


def test_a_gpus_profile_gives_each_tables_entries(quick_gpu):
    with Solver(SMALL, device=quick_gpu.id) as solver:
        check_profile(solver)


def test_use_after_close_raises(device):
    solver = Solver(SMALL, device=device)
    results = solver.solve_many(INPUTS)
    next(results)
    solver.close()
    for use in (lambda: next(results), lambda: solver.solve(b"")):
        with pytest.raises(SolverStateError, match="closed"):
            use()


def test_closing_from_another_thread_ends_a_search(device):
    solver = Solver(SMALL, device=device)
    threading.Timer(0.05, solver.close).start()
    with pytest.raises(SolverStateError, match="closed"):
        solver.search(Header(), target=0)


if hasattr(os, "fork"):

    @slow_on_opencl
    def test_after_fork_a_solver_raises_and_verifying_works(device):
        source = f"""
import equihash, os
params = equihash.Params(48, 5)
solver = equihash.Solver(params, device={device!r})
solver.solve(b"")
if os.fork() == 0:
    try:
        solver.solve(b"")
    except equihash.SolverStateError as error:
        solver.close()
        print(error, equihash.verify_many([(b"", b"")] * 999)[-1], flush=True)
    os._exit(0)
os.wait()
"""
        output = run_python(source, timeout=120).stdout
        assert "after fork" in output
        assert "wrong_length" in output


def test_search_finds_the_earliest_nonces_first_solution(solver):
    winner = mined()
    start = winner.replace(nonce=0, solution=None)
    assert winner.nonce > 0
    assert solver.search(start) == winner
    assert solver.search(start, nonces=winner.nonce + 1) == winner
    assert solver.search(start, nonces=winner.nonce) is None


def test_search_stops_when_told(solver):
    stop = threading.Event()
    threading.Timer(0.05, stop.set).start()
    assert solver.search(Header(), target=0, stop=stop) is None
    assert still_works(solver)


def test_several_devices_keep_the_order(opencl):
    with Solver(SMALL, device=f"{opencl.id},cpu,cpu") as solver:
        assert [plan.device.id for plan in solver.plans] == [opencl.id, "cpu"]
        assert still_works(solver)
        assert solver.search(mined().replace(nonce=0)) == mined()


def test_a_wrong_solution_is_a_fault(monkeypatch):
    monkeypatch.setattr(CpuRunner, "poll", lambda _: Found([mined().solution], 0))
    with pytest.raises(DeviceError, match=r"cpu .* wrong \(48,5\) solution \(no_collision\)"):
        equihash.solve(b"another input", SMALL, device="cpu")


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("opencl:99", DeviceError),
        ("cuda:99", DeviceError),
        ("tpu", InputError),
        ("cpu:0", InputError),
    ],
)
def test_a_device_named_outright_never_falls_back(name, error):
    with pytest.raises(error, match=name):
        Solver(SMALL, device=name)


def test_parameters_too_large_are_refused_with_the_numbers(device):
    with pytest.raises(equihash.DeviceMemoryError, match=r"\(496,15\): it needs [\d,]{15,} bytes"):
        Solver(Params(496, 15), device=device)
