import dataclasses
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from equihash import DeviceError, DeviceMemoryError, Params, Solver, reference, verify
from equihash.solving.gpu import backend, capacity, geometry, planner, programs
from equihash.solving.gpu.layouts import LAYOUTS, named
from equihash.solving.gpu.opencl import OpenCLQueue, OpenCLRuntime
from equihash.solving.gpu.pipeline import GpuRunner, Pipeline
from equihash.solving.gpu.runtime import build_all, open_runtime

from ...support import (
    SMALL,
    choose,
    expected,
    packaged,
    random_inputs,
    run_python,
    slow,
    solutions_of,
)
from . import miniature

MINIATURES = [name if name in miniature.COVERING else slow(name) for name in miniature.DEFAULTS]


def solves_like_the_reference(device, params, inputs, **options):
    with Solver(params, device=device.id, **options) as solver:
        for result in solver.solve_many(inputs):
            assert (result.solutions, result.dropped) == (expected(result.data, params), 0)
        return solver.plans[0]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["longest+lean", "compact"])
def test_layouts_equal_the_reference(quick_gpu, layout):
    solves_like_the_reference(quick_gpu, SMALL, random_inputs(20, seed=1), layout=layout)


@pytest.mark.slow
def test_slots_of_four_words_equal_the_reference(quick_gpu):
    solves_like_the_reference(quick_gpu, Params(104, 7), random_inputs(3), layout="wide")


@pytest.mark.parametrize("name", MINIATURES)
def test_each_default_in_miniature_equals_the_reference(quick_gpu, name):
    miniature.check(quick_gpu, miniature.miniature(miniature.DEFAULTS[name]), inputs=1)


@pytest.mark.parametrize("name", MINIATURES)
def test_each_miniature_equals_the_reference_with_its_lanes_in_reverse(stand_in_metal, name):
    stand_in_metal.reverse = True
    miniature.check(choose("metal")[0], miniature.miniature(miniature.DEFAULTS[name]), inputs=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", miniature.COVERING)
def test_every_step_of_the_defaults_equals_the_reference_on_opencl(opencl, name):
    miniature.check(opencl, miniature.miniature(miniature.DEFAULTS[name]), inputs=1)


@pytest.mark.slow
def test_zcashs_default_layout_gives_a_whole_set_at_full_size(accelerator):
    (record,) = packaged("zcash")
    with Solver(device=accelerator.id, layout="wide+lean") as solver:
        found = solver.solve(bytes.fromhex(record["input"]))
    assert list(map(bytes, found)) == solutions_of(record)


@pytest.mark.parametrize(
    ("params", "limits"),
    [slow("144,5", "1024,99"), pytest.param("192,7", "turing", marks=pytest.mark.release)],
)
def test_large_parameters_pass_the_self_test_within_a_consumer_cards_limits(
    accelerator, monkeypatch, params, limits
):
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", limits)
    with Solver(Params(*map(int, params.split(","))), device=accelerator.id, memory=3 << 30) as s:
        assert s.plans[0].layout.startswith("auto")


def test_the_earliest_kernels_build_error_is_raised_though_a_later_one_failed_first(monkeypatch):
    def build(kernel):
        if kernel == "earlier":
            assert later_failed.wait(60)
        later_failed.set()
        raise DeviceError(kernel)

    later_failed = threading.Event()
    monkeypatch.setattr("equihash.solving.gpu.runtime.core_count", lambda: 2)
    with pytest.raises(DeviceError, match="earlier"):
        build_all(SimpleNamespace(build=build), ["earlier", "later"])


def test_starting_again_after_a_cancel_does_not_wait_for_the_device(opencl):
    """The queue is held until the second start has returned, so waiting would never end."""
    source = f"""
import pyopencl as cl
from equihash import Params, reference
from equihash.solving.device import choices_for
from equihash.solving.gpu import backend, runtime
params, data = Params(48, 5), bytes(range(11, 151))
runner = backend.open_backend(choices_for({opencl.id!r})[0].device, params).new_runner()
hold = cl.UserEvent(runner.queue.handle.context)
cl.enqueue_barrier(runner.queue.handle, wait_for=[hold])
runner.start(bytes(140), params, True)
runner.cancel()
runner.start(data, params, True)
hold.set_status(cl.command_execution_status.COMPLETE)
runtime.wait(runner.queue)
print(sorted(runner.poll().encodings) == list(map(bytes, reference.solve(data, params))))
runner.solve(data, params)
print(len(runner.queue._reads))
"""
    assert run_python(source, timeout=120).stdout == "True\n1\n"


@pytest.mark.slow
def test_a_lone_nonce_is_hashed_in_more_groups_than_those_of_a_stream(opencl, monkeypatch):
    def submit(self, launches, values):
        groups.extend(launch.global_size[0] // launch.local_size[0] for launch in values)
        real(self, launches, values)

    groups, real, (data,) = [], OpenCLQueue.submit, random_inputs(1)
    with Solver(Params(104, 7), device=opencl.id, layout="wide") as solver:
        monkeypatch.setattr(OpenCLQueue, "submit", submit)
        alone = solver.solve(data)
        streamed = [result.solutions for result in solver.solve_many([data] * 3)]
    assert alone
    assert (groups, streamed) == ([8, 8, 1, 1], [alone] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("banks", [2, 4])
def test_tables_are_spread_over_as_many_buffers_as_it_takes(quick_gpu, monkeypatch, banks):
    monkeypatch.setattr(planner, "_LEAST_ROW_BITS", 6)  # or the undivided last table is the largest
    whole = planner.derive_geometry(SMALL, named("sorted+lean"))
    limits = dataclasses.replace(
        quick_gpu.limits, buffer_bytes=whole.placement.size * 3 // (2 * banks)
    )
    opened = backend.open_backend(
        dataclasses.replace(quick_gpu, limits=limits), SMALL, "sorted+lean"
    )
    assert opened.pipeline.geometry.banks == banks
    runner = opened.new_runner()
    for data in random_inputs(10):
        assert sorted(runner.solve(data, SMALL).encodings) == list(
            map(bytes, expected(data, SMALL))
        )


def test_shared_rows_and_their_lists_take_turns_among_the_banks(quick_gpu):
    shared = miniature.miniature(miniature.DEFAULTS["shared+lean"])
    miniature.check(quick_gpu, dataclasses.replace(shared, banks=4), inputs=2)


@pytest.mark.parametrize("order", [1, slow(-1)])
def test_rounds_of_different_forms_equal_the_reference(quick_gpu, order):
    first, second = LAYOUTS["auto"].forms[::order]
    mixed = planner._derive(Params(144, 5), LAYOUTS["auto"], [first] * 2 + [second] * 3, 7)
    assert len({step.group_size for step in mixed.rounds}) == 2
    miniature.check(quick_gpu, miniature.miniature(mixed), inputs=1)


def test_a_full_part_drops_entries_and_counts_them(quick_gpu):
    whole = miniature.miniature(miniature.DEFAULTS["shared+lean"])
    params, (first, *later) = whole.params, whole.rounds
    tight = dataclasses.replace(whole, rounds=(dataclasses.replace(first, entries=176), *later))
    runner, kept = miniature.runner_of(quick_gpu, tight), 0
    for data in random_inputs(4):
        strings = (reference.string(data, i, params) for i in range(params.string_count))
        digits = (divmod(reference.digit(s, 0, params), 1 << first.key_bits) for s in strings)
        fills = Counter((row, key // first.keys) for row, key in digits)
        found = runner.solve(data, params)
        assert found.dropped == sum(max(0, fill - 176) for fill in fills.values()) > 0
        assert set(found.encodings) <= set(map(bytes, expected(data, params)))
        kept += len(found.encodings)
    assert kept


def test_a_full_shared_row_is_counted_once(quick_gpu):
    whole = miniature.miniature(miniature.DEFAULTS["shared+lean"])
    first, *later = whole.rounds
    first = dataclasses.replace(first, source=dataclasses.replace(first.source, slots=256))
    tight = dataclasses.replace(whole, rounds=(first, *later))
    found = miniature.runner_of(quick_gpu, tight).solve(b"", whole.params)
    assert found.dropped == whole.params.string_count - 256 * first.source.rows


@pytest.mark.parametrize(
    ("layout", "slots", "pairs"),
    [
        ("sorted", 144, 1024),
        slow("portable", 512, 72),
        slow("portable", 144, 1024),
        slow("sorted", 512, 72),
    ],
)
def test_full_rows_and_lists_drop_entries_and_spoil_nothing(
    quick_gpu, monkeypatch, layout, slots, pairs
):
    monkeypatch.setattr(planner, "_LEAST_ROW_BITS", 2)  # a row's mean is 128 entries
    monkeypatch.setattr(capacity, "entries", lambda *_: slots)
    monkeypatch.setattr(capacity, "pairs", lambda *_: 2 * pairs)
    plan = planner.derive_geometry(SMALL, LAYOUTS[layout])
    runner = miniature.runner_of(quick_gpu, plan)
    outcomes = {data: runner.solve(data, SMALL) for data in random_inputs(20, seed=1)}
    for data, found in outcomes.items():
        assert all(verify(data, encoding, SMALL) for encoding in found.encodings)
        assert found.dropped or len(found.encodings) == len(expected(data, SMALL))
    assert any(found.dropped and found.encodings for found in outcomes.values())


@pytest.mark.slow
def test_a_counter_far_past_its_row_leaves_its_neighbours_alone(quick_gpu, monkeypatch):
    monkeypatch.setattr(capacity, "entries", lambda *_: 16)
    params = Params(96, 5)
    plan = planner.derive_geometry(params, LAYOUTS["sorted"])
    runtime = open_runtime(quick_gpu)
    runner = GpuRunner(Pipeline(runtime, plan))
    dropped = runner.solve(b"", params).dropped
    counters = memoryview(runtime.read(runner.tables.counters)).cast("I")
    assert sum(counters[: plan.counter_offset(1)]) == params.string_count
    assert dropped == params.string_count - 16 * plan.tables[0].rows


def test_a_full_report_counts_the_solutions_that_it_turns_away(quick_gpu, monkeypatch):
    monkeypatch.setattr(geometry.Geometry, "solutions", 2)
    record = next(r for r in packaged("complete_sets") if "many" in r["id"])
    plan = planner.derive_geometry(SMALL, LAYOUTS["sorted"])
    runner = miniature.runner_of(quick_gpu, plan)
    found = runner.solve(bytes.fromhex(record["input"]), SMALL)
    assert len(set(found.encodings) & set(solutions_of(record))) == 2
    assert found.dropped == len(record["solutions"]) - 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["#error too much local memory", "// builds, but is wrong"])
def test_a_layout_on_undocumented_memory_falls_back(opencl, monkeypatch, caplog, fault):
    def spoil_sorted(plan):
        kernel = real(plan)
        if plan.layout.name == "sorted":
            source = kernel.source.replace("KERNEL reset", f"{fault}\nKERNEL reset")
            return dataclasses.replace(kernel, source=source.replace("i < REPORT_ENCODINGS", "0"))
        return kernel

    real = programs.reset_kernel
    monkeypatch.setattr(programs, "reset_kernel", spoil_sorted)
    reported = planner.derive_geometry(SMALL, LAYOUTS["portable"]).local_bytes
    limits = dataclasses.replace(
        opencl.limits, local_bytes=reported, unreported_local_bytes=1 << 16
    )
    opened = backend.open_backend(dataclasses.replace(opencl, limits=limits), SMALL)
    assert (opened.plan.layout, "sorted is passed over" in caplog.text) == ("portable", True)


@pytest.mark.slow
def test_groups_that_a_driver_refuses_after_all_give_way_to_reported_ones(opencl, monkeypatch):
    def build(self, kernel):
        sizes.append(kernel.group_size)
        if kernel.group_size > 128:
            raise DeviceError("INVALID_WORK_GROUP_SIZE")
        return real(self, kernel)

    sizes, real = [], OpenCLRuntime.build
    monkeypatch.setattr(OpenCLRuntime, "build", build)
    limits = dataclasses.replace(
        opencl.limits, group_size=128, local_bytes=16 << 10, unreported_group_size=1024
    )
    device = dataclasses.replace(opencl, limits=limits)
    layout = backend.open_backend(device, Params(96, 5), "shared+lean").pipeline.geometry.layout
    assert (max(sizes), layout.group_size) == (256, 128)  # 16 KiB keep 256 items busy


@pytest.mark.slow
def test_a_driver_that_refuses_memory_gets_a_smaller_layout_and_fewer_nonces(any_gpu, monkeypatch):
    def allocate(self, size, **options):
        if size > lean.placement.size or (size == lean.placement.size and size in sizes):
            raise DeviceMemoryError("full")
        sizes.append(size)
        return real(self, size, **options)

    lean = planner.derive_geometry(SMALL, named("sorted+lean"))
    runtime = type(open_runtime(any_gpu))
    sizes, real = [], runtime.allocate
    monkeypatch.setattr(runtime, "allocate", allocate)
    assert solves_like_the_reference(any_gpu, SMALL, random_inputs(20)).layout == "sorted+lean"
