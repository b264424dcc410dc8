import hashlib
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial
from unittest import mock

import psutil
import pytest

import equihash
from equihash import DeviceMemoryError, Params, Solver, reference
from equihash.solving.cpu import backend as cpu
from equihash.solving.device import native_device
from equihash.solving.scheduler import Scheduler
from equihash.system import host

from ...support import SMALL, expected, random_inputs, slow


@pytest.mark.usefixtures("lanes")
def test_every_simd_path_solves_every_input_length():
    inputs = [random_inputs(1, length, seed=length)[0] for length in range(260)]
    with Solver(SMALL, device="cpu") as solver:
        for result in solver.solve_many(inputs):
            assert result.solutions == expected(result.data, SMALL)


@pytest.mark.parametrize(
    "n_k", [(40, 3), (40, 4), (56, 6), (104, 7), slow((56, 3)), slow((120, 9)), slow((144, 11))]
)
def test_other_shapes_equal_the_reference(n_k):
    params = Params(*n_k)
    with Solver(params, device="cpu") as solver:
        for result in solver.solve_many(random_inputs(2)):
            assert result.solutions == expected(result.data, params)
            assert result.dropped == 0  # pairs that cancel early would breed, and fill the rows


@pytest.mark.slow
def test_the_inputs_with_the_most_solutions_give_them_all(public):
    """These fill the tables furthest, so a lack of room shows in them first."""
    records = sorted(public("complete_200_9"), key=lambda each: len(each["fingerprints"]))[-100:]
    with Solver(device="cpu") as solver:
        results = solver.solve_many(bytes.fromhex(record["input"]) for record in records)
        for record, result in zip(records, results, strict=True):
            prints = {hashlib.sha256(bytes(s)).hexdigest()[:16] for s in result.solutions}
            assert prints == set(record["fingerprints"])


def test_a_thread_takes_at_most_250_mib():
    with Solver(device="cpu", threads=1) as solver:
        assert solver.plans[0].nonce_bytes <= 250 << 20


def solve_in_short_rows(data, most_slots):
    with mock.patch.object(cpu, "new_tables", partial(cpu.new_tables, most_slots=most_slots)):
        backend = cpu.CpuBackend(native_device(), SMALL, threads=1)
    (outcome,) = Scheduler([backend], SMALL).solve_in_order(iter([data]))
    backend.close()
    return outcome[-1]


def test_full_rows_drop_entries_and_count_them():
    found = solve_in_short_rows(b"", 1)
    assert (found.encodings, found.dropped) == ([], 512 - 16)  # 16 rows keep one string each


def test_later_tables_count_what_they_drop_too():
    # With at most one solution, the list of solutions has room, and drops nothing.
    data = next(data for data in random_inputs(20) if len(expected(data, SMALL)) <= 1)
    first_rows = Counter(reference.string(data, i, SMALL) >> (SMALL.n - 4) for i in range(512))
    assert solve_in_short_rows(data, max(first_rows.values())).dropped > 0


def test_inputs_are_held_to_free_memory(monkeypatch):
    monkeypatch.setattr(host, "free_memory", lambda: 760 << 20)
    with Solver(device="cpu", threads=4) as solver:
        assert solver.plans[0].in_flight == 3
    with pytest.raises(DeviceMemoryError, match="796,917,760 are free"):
        Solver(Params(144, 5), device="cpu")


@pytest.mark.parametrize(
    ("params", "threads", "mebibytes", "inputs", "parts"),
    [
        (Params(), 4, 500, 2, 8),
        (Params(), 2, 436, 2, 4),
        (Params(), 1, 500, 1, 1),
        (Params(), 16, 240, 1, 9),
        (Params(), 16, 200, 1, 1),
        (Params(), 200, 900, 2, 64),
        (Params(192, 7), 16, 4096, 1, 16),
        (Params(144, 5), 16, 3072, 1, 16),
        (SMALL, 4, 100, 4, 1),
    ],
    ids=str,
)
def test_a_cap_goes_first_to_sharing_then_to_more_inputs_then_to_more_parts(
    monkeypatch, params, threads, mebibytes, inputs, parts
):
    monkeypatch.setattr(host, "free_memory", lambda: 1 << 40)
    fit = cpu.fit(params, threads, mebibytes << 20)
    assert (fit.inputs, fit.parts, fit.inputs * fit.size <= mebibytes << 20) == (
        inputs,
        parts,
        True,
    )


def test_a_cap_below_one_input_is_refused(cli):
    outcome = cli("solve", "--device=cpu", "--memory=0.1GiB")
    assert (outcome.status, "(200 MiB), and may use 107,374,182" in outcome.err) == (3, True)


def test_auto_takes_a_gpu_or_else_the_native_solver():
    has_gpu = any(device.kind == "gpu" for device in equihash.devices())
    with Solver(SMALL) as solver:
        assert (solver.plans[0].device.id == "cpu") != has_gpu


def test_threads_that_get_no_tables_wait_for_those_of_another(monkeypatch):
    def refuse(*_):
        raise DeviceMemoryError("full")

    inputs = random_inputs(30)
    with Solver(SMALL, device="cpu", threads=4) as solver:
        monkeypatch.setattr(cpu, "new_tables", refuse)
        held = solver._backends[0]._idle_tables
        tables = held.get()
        threading.Timer(0.2, held.put, [tables]).start()  # by then every thread has been refused
        futures = list(map(solver.submit, inputs))
        assert [f.result(60).solutions for f in futures] == [expected(d, SMALL) for d in inputs]


@pytest.mark.parametrize("params", [SMALL, Params(152, 7)], ids=str)
def test_closing_ends_the_threads(params):
    before = set(threading.enumerate())
    with Solver(params, device="cpu", threads=3) as solver:
        list(solver.solve_many(random_inputs(4)))
    assert set(threading.enumerate()) <= before


def test_a_solver_that_is_never_closed_leaves_no_thread():
    before, solver = set(threading.enumerate()), Solver(Params(152, 7), device="cpu", threads=2)
    solver.solve(b"")
    threads = set(threading.enumerate()) - before
    del solver
    for thread in threads:
        thread.join(60)
    assert [thread.is_alive() for thread in threads] == [False, False]


if sys.platform != "win32":

    @pytest.mark.slow
    def test_ctrl_c_ends_a_large_solve_long_before_it_would_finish():
        source = """
import equihash
with equihash.Solver(equihash.Params(144, 5), device="cpu", threads=1) as solver:
    for _ in range(2):
        print(flush=True)
        solver.solve(b"")
"""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", source], **pipes) as process:
            # Processor time, which the machine's load does not stretch.
            spent = psutil.Process(process.pid).cpu_times
            first, second = [(process.stdout.readline(), spent().user)[1] for _ in range(2)]
            whole_solve = second - first
            while spent().user < second + whole_solve / 10:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.stderr.read()
            assert spent().user - second < whole_solve / 2
