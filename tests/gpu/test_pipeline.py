import dataclasses

import pytest

from equihash import DeviceError, DeviceMemoryError, Params, Solver, verify
from equihash.gpu import backend, geometry, layouts, programs, self_test
from equihash.gpu.layouts import LAYOUTS
from equihash.gpu.pipeline import GpuLane, Pipeline

from ..support import SMALL, expected, packaged, random_inputs, solutions_of


def solves_like_the_reference(device, params, inputs, **options):
    with Solver(params, device=device.id, **options) as solver:
        for result in solver.solve_many(inputs):
            assert (result.solutions, result.dropped) == (expected(result.data, params), 0)
        return solver.plans[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_equals_the_reference(opencl, layout):
    solves_like_the_reference(opencl, SMALL, random_inputs(60, seed=1), layout=layout)
    # Its slots have two words, and with padding four.
    solves_like_the_reference(opencl, Params(104, 7), random_inputs(3), layout=layout)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_equals_the_reference_at_full_size(opencl, layout):
    (record,) = packaged("zcash")
    with Solver(device=opencl.id, layout=layout) as solver:
        found = solver.solve(bytes.fromhex(record["input"]))
    assert list(map(bytes, found)) == solutions_of(record)


@pytest.mark.parametrize("layout", ["sorted", "portable"])
@pytest.mark.parametrize(("slots", "pairs"), [(16, 1024), (512, 8)])
def test_full_rows_and_lists_drop_entries_and_spoil_nothing(
    opencl, monkeypatch, layout, slots, pairs
):
    monkeypatch.setattr(geometry, "row_capacity", lambda *_: slots)
    monkeypatch.setattr(geometry, "pair_capacity", lambda *_: 2 * pairs)
    plan = geometry.plan(SMALL, LAYOUTS[layout])
    lane = GpuLane(Pipeline(backend.open_runtime(opencl), plan))
    outcomes = {data: lane.solve(data, SMALL) for data in random_inputs(60, seed=1)}
    for data, found in outcomes.items():
        assert all(verify(data, encoding, SMALL) for encoding in found.encodings)
        assert found.dropped or len(found.encodings) == len(expected(data, SMALL))
    assert any(found.dropped and found.encodings for found in outcomes.values())


def test_a_counter_far_past_its_row_leaves_its_neighbours_alone(opencl, monkeypatch):
    monkeypatch.setattr(geometry, "row_capacity", lambda *_: 16)
    params = Params(96, 5)
    plan = geometry.plan(params, LAYOUTS["sorted"])
    runtime = backend.open_runtime(opencl)
    lane = GpuLane(Pipeline(runtime, plan))
    dropped = lane.solve(b"", params).dropped
    counters = memoryview(runtime.read(lane.counters)).cast("I")
    assert sum(counters[: plan.counter_offset(1)]) == params.string_count
    assert dropped == params.string_count - 16 * plan.tables[0].rows


def test_a_full_report_counts_the_solutions_that_it_turns_away(opencl, monkeypatch):
    monkeypatch.setattr(geometry.Geometry, "solutions", 2)
    record = next(r for r in packaged("complete_sets") if "many" in r["id"])
    plan = geometry.plan(SMALL, LAYOUTS["portable"])
    lane = GpuLane(Pipeline(backend.open_runtime(opencl), plan))
    found = lane.solve(bytes.fromhex(record["input"]), SMALL)
    assert len(set(found.encodings) & set(solutions_of(record))) == 2
    assert found.dropped == len(record["solutions"]) - 2


@pytest.mark.parametrize(
    ("file", "right", "wrong", "stage"),
    [
        ("blake2b.cl", "v[c], 24)", "v[c], 25)", "BLAKE2b"),
        ("collide.cl", "position++;", "position += LAST_ROUND;", "round 1"),
        ("recover.cl", "> least[2", "< least[2", "recovery"),
    ],
)
def test_a_miscompiled_kernel_names_the_device_and_stage(opencl, plant, file, right, wrong, stage):
    plant(file, right, wrong)
    with pytest.raises(DeviceError, match=f"{opencl.id} .* self-test at {stage}:"):
        Solver(SMALL, device=opencl.id)


@pytest.mark.parametrize("fault", ["does not build", "is wrong"])
def test_an_undocumented_layout_falls_back(opencl, monkeypatch, fault):
    def plant_in_wide(plan):
        kernel = real(plan)
        if plan.layout.beyond_limits and fault == "does not build":
            return dataclasses.replace(kernel, source="#error too much local memory")
        return kernel

    real = programs.reset_kernel
    monkeypatch.setattr(programs, "reset_kernel", plant_in_wide)
    monkeypatch.setattr(layouts, "exceeds_local_memory_freely", lambda g, _: g.layout.beyond_limits)
    # These kernels are for other parameters, so they cannot give the genesis block.
    monkeypatch.setattr(self_test, "ZCASH", SMALL)
    assert solves_like_the_reference(opencl, SMALL, random_inputs(5)).layout != "wide"


def test_short_memory_means_fewer_nonces_in_flight(opencl, monkeypatch):
    def only_the_first(self):
        lanes.append(self)
        if len(lanes) > 1:
            raise DeviceMemoryError("full")
        return real(self)

    lanes, real = [], backend.GpuBackend.new_lane
    monkeypatch.setattr(backend.GpuBackend, "new_lane", only_the_first)
    solves_like_the_reference(opencl, SMALL, random_inputs(20))
    assert len(lanes) == 2
