import dataclasses

import pytest

from equihash import DeviceMemoryError, Params, Solver, verify
from equihash.gpu import backend, geometry, programs
from equihash.gpu.layouts import LAYOUTS, named
from equihash.gpu.opencl import OpenCLQueue, OpenCLRuntime
from equihash.gpu.pipeline import GpuLane, Pipeline
from equihash.gpu.runtime import open_runtime

from ..support import SMALL, expected, packaged, random_inputs, solutions_of


def solves_like_the_reference(device, params, inputs, **options):
    with Solver(params, device=device.id, **options) as solver:
        for result in solver.solve_many(inputs):
            assert (result.solutions, result.dropped) == (expected(result.data, params), 0)
        return solver.plans[0]


@pytest.mark.parametrize("layout", ["longest+lean", "wide", "sorted", "padded+lean", "compact"])
def test_layouts_equal_the_reference(accelerator, layout):
    solves_like_the_reference(accelerator, SMALL, random_inputs(60, seed=1), layout=layout)
    # Its slots have two words, and with padding four.
    solves_like_the_reference(accelerator, Params(104, 7), random_inputs(3), layout=layout)


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", ["wide+lean", "sorted", "padded", "medium+lean+packed", "portable", "compact"]
)
def test_layouts_equal_the_reference_at_full_size(accelerator, layout):
    (record,) = packaged("zcash")
    with Solver(device=accelerator.id, layout=layout) as solver:
        found = solver.solve(bytes.fromhex(record["input"]))
    assert list(map(bytes, found)) == solutions_of(record)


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


@pytest.mark.parametrize("banks", [2, 4])
def test_tables_are_spread_over_as_many_buffers_as_it_takes(accelerator, banks):
    whole = geometry.plan(SMALL, named("sorted+lean"))
    limits = dataclasses.replace(
        accelerator.limits, buffer_bytes=whole.placement.size * 3 // (2 * banks)
    )
    opened = backend.open_backend(
        dataclasses.replace(accelerator, limits=limits), SMALL, "sorted+lean"
    )
    assert opened.pipeline.geometry.banks == banks
    lane = opened.new_lane()
    for data in random_inputs(30):
        assert sorted(lane.solve(data, SMALL).encodings) == list(map(bytes, expected(data, SMALL)))


@pytest.mark.parametrize("layout", ["sorted", "portable"])
@pytest.mark.parametrize(("slots", "pairs"), [(16, 1024), (512, 8)])
def test_full_rows_and_lists_drop_entries_and_spoil_nothing(
    opencl, monkeypatch, layout, slots, pairs
):
    monkeypatch.setattr(geometry, "row_capacity", lambda *_: slots)
    monkeypatch.setattr(geometry, "pair_capacity", lambda *_: 2 * pairs)
    plan = geometry.plan(SMALL, LAYOUTS[layout])
    lane = GpuLane(Pipeline(open_runtime(opencl), plan))
    outcomes = {data: lane.solve(data, SMALL) for data in random_inputs(60, seed=1)}
    for data, found in outcomes.items():
        assert all(verify(data, encoding, SMALL) for encoding in found.encodings)
        assert found.dropped or len(found.encodings) == len(expected(data, SMALL))
    assert any(found.dropped and found.encodings for found in outcomes.values())


def test_a_counter_far_past_its_row_leaves_its_neighbours_alone(opencl, monkeypatch):
    monkeypatch.setattr(geometry, "row_capacity", lambda *_: 16)
    params = Params(96, 5)
    plan = geometry.plan(params, LAYOUTS["sorted"])
    runtime = open_runtime(opencl)
    lane = GpuLane(Pipeline(runtime, plan))
    dropped = lane.solve(b"", params).dropped
    counters = memoryview(runtime.read(lane.tables.counters)).cast("I")
    assert sum(counters[: plan.counter_offset(1)]) == params.string_count
    assert dropped == params.string_count - 16 * plan.tables[0].rows


def test_a_full_report_counts_the_solutions_that_it_turns_away(opencl, monkeypatch):
    monkeypatch.setattr(geometry.Geometry, "solutions", 2)
    record = next(r for r in packaged("complete_sets") if "many" in r["id"])
    plan = geometry.plan(SMALL, LAYOUTS["portable"])
    lane = GpuLane(Pipeline(open_runtime(opencl), plan))
    found = lane.solve(bytes.fromhex(record["input"]), SMALL)
    assert len(set(found.encodings) & set(solutions_of(record))) == 2
    assert found.dropped == len(record["solutions"]) - 2


@pytest.mark.parametrize("fault", ["#error too much local memory", "// builds, but is wrong"])
def test_a_layout_on_undocumented_memory_falls_back(opencl, monkeypatch, caplog, fault):
    def spoil_sorted(plan):
        kernel = real(plan)
        if plan.layout.sort_pairs:
            source = kernel.source.replace("KERNEL reset", f"{fault}\nKERNEL reset")
            return dataclasses.replace(kernel, source=source.replace("i < REPORT_ENCODINGS", "0"))
        return kernel

    real = programs.reset_kernel
    monkeypatch.setattr(programs, "reset_kernel", spoil_sorted)
    reported = geometry.plan(SMALL, LAYOUTS["portable"]).local_bytes
    limits = dataclasses.replace(
        opencl.limits, local_bytes=reported, unreported_local_bytes=1 << 16
    )
    opened = backend.open_backend(dataclasses.replace(opencl, limits=limits), SMALL)
    assert (opened.plan.layout, "sorted is passed over" in caplog.text) == ("portable", True)


def test_a_driver_that_refuses_memory_gets_a_smaller_layout_and_fewer_nonces(opencl, monkeypatch):
    def allocate(self, size):
        if size > lean.placement.size or (size == lean.placement.size and size in sizes):
            raise DeviceMemoryError("full")
        sizes.append(size)
        return real(self, size)

    lean, sizes, real = geometry.plan(SMALL, named("sorted+lean")), [], OpenCLRuntime.allocate
    monkeypatch.setattr(OpenCLRuntime, "allocate", allocate)
    assert solves_like_the_reference(opencl, SMALL, random_inputs(20)).layout == "sorted+lean"
