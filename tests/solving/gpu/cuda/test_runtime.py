"""The real CUDA runtime module and the exact CUDA source, over the stand-in for the driver."""

import gc
import sys
from dataclasses import replace

import pytest

import equihash
from equihash import DeviceError, DeviceMemoryError, Params, Solver
from equihash.solving.device import survey
from equihash.solving.gpu import programs, runtimes
from equihash.solving.gpu.runtime import open_runtime
from equihash.system import advice

from ....support import SMALL, card, choose, expected, random_inputs, slow
from .. import miniature


@pytest.mark.parametrize(
    ("params", "layout", "count"), [(SMALL, "sorted", 8), slow(Params(104, 7), "wide+lean", 3)]
)
def test_the_pipeline_gives_the_references_sets(stand_in_cuda, params, layout, count):
    inputs = random_inputs(count) + random_inputs(2, length=125)
    with Solver(params, device="cuda", layout=layout) as solver:
        for result in solver.solve_many(inputs):
            assert (result.solutions, result.dropped) == (expected(result.data, params), 0)


@pytest.mark.slow
def test_shared_rows_in_miniature_equal_the_reference(stand_in_cuda):
    (device,) = choose("cuda")
    miniature.check(device, miniature.miniature(miniature.DEFAULTS["shared"]), inputs=1)


def test_a_card_opens_in_a_process_that_has_not_listed_it(stand_in_cuda):
    assert open_runtime(card(id="cuda:0")).free_memory() == stand_in_cuda.free


@pytest.mark.parametrize(
    ("limits", "items", "kib", "units", "resident"),
    [
        ("ampere", 1024, 1, 48, 1),
        ("ampere", 128, 32, 48, 3),
        ("ampere", 128, 33, 48, 2),
        ("Turing", 512, 1, 48, 2),
        ("turing", 128, 33, 48, 1),
        ("1024,64", 128, 33, 132, 6),
    ],
)
def test_a_familys_name_holds_the_multiprocessors_and_their_groups(
    stand_in_cuda, monkeypatch, limits, items, kib, units, resident
):
    stand_in_cuda.cards = [stand_in_cuda.H100]
    equihash.devices()  # a listing from before must not decide
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", limits)
    runtime = open_runtime(*choose("cuda"))
    kernel = programs.specialise("copy", [], 1, 128, {})
    program = runtime.build(replace(kernel, group_size=items, local_bytes=kib << 10))
    built = stand_in_cuda.alive[program.function]
    assert (built.units, (228 << 10) // (built.most_local_bytes + 1024)) == (units, resident)


def test_a_card_reports_its_bandwidth_for_each_multiprocessor(stand_in_cuda):
    (device,) = choose("cuda")
    assert device.limits.bytes_per_cycle == 7.2  # 360 GB/s, for 28 at 1.777 GHz


def test_a_stream_of_nonces_runs_as_graphs(stand_in_cuda):
    with Solver(SMALL, device="cuda") as solver:
        list(solver.solve_many(random_inputs(30)))
        stand_in_cuda.calls.clear()
        list(solver.solve_many(random_inputs(10)))
    assert stand_in_cuda.calls == {"graph": 10}


@pytest.mark.slow
def test_a_queue_keeps_the_graphs_of_launches_that_take_turns_but_only_a_few(stand_in_cuda):
    with Solver(SMALL, device="cuda") as solver:
        for data in [b"short", b"longer"] * 2:
            solver.solve(data)
        assert stand_in_cuda.calls["graph"] == 2
        for length in range(8):
            assert solver.solve(bytes(length)) == solver.solve(bytes(length))
        runnable = [m for m in stand_in_cuda.alive.values() if hasattr(m, "priorities")]
        assert len(runnable) <= 4


@pytest.mark.slow
def test_rounds_that_read_whole_sectors_give_way(stand_in_cuda):
    with Solver(Params(160, 9), device="cuda", layout="sorted") as solver:
        for _ in range(2):
            solver.solve(b"")
    # Tables 0 to 3 have slots of 32 bytes.
    assert stand_in_cuda.priorities == [-1, -1, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1]


def test_two_nonces_can_share_one_set_of_tables(stand_in_cuda):
    with Solver(SMALL, device="cuda", layout="sorted+lean") as solver:
        size = solver.plans[0].nonce_bytes
    with Solver(SMALL, device="cuda", layout="sorted+lean", memory=size) as solver:
        for result in solver.solve_many(random_inputs(8)):
            assert result.solutions == expected(result.data, SMALL)
        assert stand_in_cuda.total - stand_in_cuda.free == size


def test_closing_frees_the_card_and_leaves_no_context_current(stand_in_cuda):
    gc.disable()  # a cycle would hold gigabytes until some later collection
    try:
        with Solver(SMALL, device="cuda") as solver:
            list(solver.solve_many(random_inputs(10)))
            assert len(solver.profile(random_inputs(2))) == SMALL.k + 3
            assert stand_in_cuda.stack == []
        assert (stand_in_cuda.alive, stand_in_cuda.retained) == ({}, 0)
    finally:
        gc.enable()


def test_free_memory_counts_though_the_driver_would_allocate_more(stand_in_cuda):
    stand_in_cuda.free = 400 << 20
    with pytest.raises(DeviceMemoryError, match=r"cuda:0 .* \(200,9\): it needs [\d,]+ bytes"):
        Solver(device="cuda")
    with Solver(SMALL, device="cuda") as solver:
        stand_in_cuda.free = 0  # another program took the rest
        assert len(list(solver.solve_many(random_inputs(10)))) == 10
        assert stand_in_cuda.free == 0


def test_a_fault_on_the_card_is_an_error(stand_in_cuda):
    from cuda.bindings.driver import CUresult

    with Solver(SMALL, device="cuda") as solver:
        stand_in_cuda.fault = CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
        with pytest.raises(DeviceError, match=r"cuda:0 .* CUDA_ERROR_ILLEGAL_ADDRESS"):
            solver.solve(b"")
        # Closing a failed card must not hide that error with another.


def test_a_card_is_described(stand_in_cuda):
    card = equihash.devices()[0]
    assert (card.id, card.name, card.driver) == ("cuda:0", "Stand-in RTX", "CUDA 13.0")
    assert (card.bus_id, card.limits.local_bytes) == ("0000:2b:06.0", 99 << 10)
    assert choose("auto,all,cuda") == [card]


def test_a_card_too_old_for_this_nvrtc_is_skipped_with_the_remedy(stand_in_cuda):
    stand_in_cuda.cards.insert(0, stand_in_cuda.cards[0] | {"COMPUTE_CAPABILITY_MAJOR": 6})
    found = survey()
    assert found.devices[0].id == "cuda:1"
    assert f"sm_66; {advice.for_extra('cuda12')}" in str(found.skipped[0])


@pytest.mark.parametrize(
    ("trouble", "remedy"),
    [
        ("no extra", advice.for_extra("cuda")),
        ("old driver", f"only CUDA 12.4; update the driver, or {advice.for_extra('cuda12')}"),
        ("no card", "CUDA_ERROR_NO_DEVICE"),
    ],
)
def test_a_driver_that_nothing_can_use_gets_one_line(
    stand_in_cuda, cli, monkeypatch, trouble, remedy
):
    from cuda.bindings.driver import CUresult

    if trouble == "no extra":
        monkeypatch.setitem(sys.modules, runtimes.RUNTIMES["cuda"].module, None)
    elif trouble == "old driver":
        stand_in_cuda.version = 12040
    else:
        stand_in_cuda.start = CUresult.CUDA_ERROR_NO_DEVICE
    for command in (
        ("solve", "--params=48,5"),
        ("devices",),
        ("bench", "--params=48,5", "--nonces=1"),
    ):
        outcome = cli(*command)
        (line,) = (line for line in outcome.err.splitlines() if remedy in line)
        assert line.startswith("An NVIDIA driver is present")
        assert outcome.status == 0
    assert remedy in cli("solve", "--device=cuda").err
