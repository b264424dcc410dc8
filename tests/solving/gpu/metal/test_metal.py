"""The real runtime module and the exact Metal source, over the stand-ins in this folder."""

import ast
import dataclasses
import gc
import importlib.util
import re
import sys
import zipfile

import pytest

import equihash
from equihash import DeviceError, DeviceMemoryError, Params, Solver, reference
from equihash.solving.gpu import planner, programs
from equihash.solving.gpu.layouts import LAYOUTS
from equihash.solving.gpu.pipeline import Tables, hash_task
from equihash.solving.gpu.planner import derive_geometry
from equihash.solving.gpu.runtime import open_runtime, wait

from ....support import (
    NEEDS_LINUX,
    ROOT,
    SMALL,
    choose,
    expected,
    packaged,
    random_inputs,
    run,
    slow,
    solutions_of,
)


@pytest.mark.parametrize(
    ("params", "length", "digests_per_item"),
    [
        (SMALL, 140, 1),
        (SMALL, 0, 4),
        (SMALL, 124, 4),
        (SMALL, 127, 4),
        (Params(96, 7), 131, 3),  # 1,639 digests, the last partly used, leave a group's tail idle
        slow(Params(160, 15), 256, 7),
    ],
)
def test_blake2b_equals_hashlibs(metal, params, length, digests_per_item):
    layout = dataclasses.replace(LAYOUTS["portable"], digests_per_item=digests_per_item)
    geometry, runtime, (data,) = (
        derive_geometry(params, layout),
        open_runtime(metal),
        random_inputs(1, length),
    )
    table = geometry.tables[0]
    tables = Tables(runtime, geometry)
    runtime.write(tables.counters, bytes(4 * geometry.counter_words))
    launch = runtime.bind(
        runtime.build(programs.hash_kernel(geometry, length % 128)), tables.buffers
    )
    queue = runtime.queue(tables.counters)
    queue.submit([launch], {launch: hash_task(data, params, digests_per_item)})

    fills, content, strings = memoryview(wait(queue)).cast("I"), runtime.read(tables.buffers[2]), []
    for row in range(table.rows):
        for slot in range(fills[row * geometry.counter_stride(table)]):
            start = (row * table.slots + slot) * table.slot_bytes
            value = int.from_bytes(content[start : start + table.slot_bytes], "little")
            index = value >> 32 * table.words - table.reference_bits
            strings.append((index, row << table.rest_bits | value % (1 << table.rest_bits)))
    right = [(i, reference.string(data, i, params)) for i in range(params.string_count)]
    assert sorted(strings) == right


@pytest.mark.parametrize(
    ("params", "layout"),
    [
        (SMALL, "sorted"),
        (SMALL, "portable+unspaced+rotate64"),
        slow(Params(104, 7), "portable+lean"),
    ],
)
def test_the_pipeline_gives_the_references_sets(metal, stand_in_metal, params, layout):
    with Solver(params, device="metal", layout=layout) as solver:
        for result in solver.solve_many(random_inputs(8 if params == SMALL else 3)):
            assert (result.solutions, result.dropped) == (expected(result.data, params), 0)
    assert stand_in_metal.most_in_flight >= 3
    assert (stand_in_metal.in_flight, stand_in_metal.pools) == (0, [])
    assert stand_in_metal.views < 10  # pyobjc may leak on each


@pytest.mark.release
@pytest.mark.usefixtures("stand_in_metal")
def test_a_whole_zcash_set():
    (record,) = packaged("zcash")
    with Solver(device="metal", memory=256 << 20) as solver:
        solutions = solver.solve(bytes.fromhex(record["input"]))
    assert list(map(bytes, solutions)) == solutions_of(record)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong", "message"),
    [
        ("blake2b.cl", "v[c], 63)", "v[c], 62)", "self-test at BLAKE2b"),
        ("collide.cl", "local_barrier();\n\n        list", "list", "self-test at|page fault"),
        (
            "collide.cl",
            "local_barrier();\n\n    const u32 count",
            "const u32 count",
            "self-test at|page fault",
        ),
        ("reset.cl", "report[i] = 0;", "local_barrier();", "different barriers"),
        ("common.cl", "PRIVATE const u64 *words", "const u64 *words", "needs an address space"),
        ("tables.cl", "GLOBAL u32 *report", "u32 *report", "building reset"),
        ("tables.cl", "BUFFER(5,", "BUFFER(7,", r"takes buffers \[0, 1, 2, 3, 4, 7\]"),
        ("tables.cl", "BUFFER(3,", "BUFFER(2,", "indices must differ"),
        ("collide.cl", "u32 runs[RUNS];", "u32 runs[RUNS + 8192];", "the_host_knows_its_size"),
        ("dialect_metal.h", "typedef ulong u64", "typedef unsigned long long u64", "long long"),
        ("reset.cl", "const u32 i =", "const double i =", "double"),
        ("reset.cl", "i < COUNTER_WORDS", "i <= COUNTER_WORDS", "past a buffer's end"),
    ],
)
@pytest.mark.usefixtures("stand_in_metal")
def test_planted_faults_are_caught(plant, monkeypatch, file, right, wrong, message):
    # In fuller rows, a missing barrier links entries in a circle, and the kernel never ends.
    monkeypatch.setattr(planner, "_LEAST_ROW_BITS", 6)
    plant(file, right, wrong)
    with pytest.raises(DeviceError, match=message):
        Solver(SMALL, device="metal", layout="sorted")


def test_auto_and_all_take_metal(stand_in_metal):
    (device,) = choose("auto,all")
    assert (device.id, device.integrated) == ("metal:0", True)


@pytest.mark.slow
def test_a_pipelines_thread_limit_picks_a_smaller_layout_and_says_so(stand_in_metal, caplog):
    stand_in_metal.thread_limit = 128
    with Solver(SMALL, device="metal") as solver:
        assert solver.plans[0].layout == "compact"
    assert re.search("is passed over: .* needs 256 threads", caplog.text)


def test_no_memory_is_an_error_or_with_auto_the_cpu(stand_in_metal):
    gc.collect()  # or an earlier test's buffers could add to free_bytes when they are freed
    stand_in_metal.free_bytes = 100_000
    with pytest.raises(DeviceMemoryError, match=r"metal:0 .* cannot hold \(48,5\)"):
        Solver(SMALL, device="metal")
    with Solver(SMALL) as solver:
        assert solver.plans[0].device.id == "cpu"


def test_a_failed_command_buffer_is_an_error(stand_in_metal):
    with Solver(SMALL, device="metal") as solver:
        stand_in_metal.fault = "GPU Hang Error"
        with pytest.raises(DeviceError, match=r"metal:0 .* GPU Hang Error"):
            solver.solve(b"")


@pytest.mark.skipif(sys.platform == "darwin", reason=NEEDS_LINUX)
def test_without_metal_the_error_says_where_it_exists():
    with pytest.raises(DeviceError, match="Metal exists only on macOS"):
        Solver(device="metal")


if importlib.util.find_spec("Metal"):

    @pytest.mark.parametrize("name", ["complete_sets", "zcash"])
    def test_on_real_hardware(name):
        if not any(device.runtime == "metal" for device in equihash.devices()):
            pytest.skip("this Mac has no Metal device")
        vectors = ROOT / "vectors" / f"{name}.jsonl"
        done = run(
            sys.executable, "-m", "equihash", "vectors", vectors, "--solve", "--device=metal"
        )
        assert "disagree" not in done.stdout


@pytest.mark.release
def test_every_selector_and_constant_is_in_pyobjcs_metadata(tmp_path):
    from . import framework

    options = [
        "--no-deps",
        "--only-binary=:all:",
        "--platform=macosx_11_0_universal2",
        "-d",
        tmp_path,
    ]
    run(sys.executable, "-m", "pip", "download", *options, "pyobjc-framework-Metal")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        metadata = wheel.read("Metal/_metadata.py").decode()
    selectors = set(re.findall(r'r\(\s*b"\w+",\s*b"([\w:]+)"', metadata))
    # The metadata has protocols' methods. pyobjc finds this one, of a class, when the program runs.
    selectors.add("setLanguageVersion:")

    tree = ast.parse((ROOT / "equihash/solving/gpu/metal.py").read_text())
    ours = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    not_selectors = ours | {
        "append",
        "pop",
        "kernel_file",
        "mac_ver",
        "as_buffer",
        "get",
        "items",
        "new",
    }
    checked = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name("Metal"), attr=name):
                value = getattr(framework, name)
                assert (f"${name}@{value}$" if type(value) is int else f'"{name}"') in metadata
            case ast.Call(func=ast.Attribute(value=ast.Name("Metal"))):
                pass
            case ast.Call(func=ast.Attribute(attr=name)) if name not in not_selectors:
                assert name.replace("_", ":") in selectors
                assert (len(node.args), node.keywords) == (name.count("_"), []), name
                checked.add(name)
    assert len(checked) >= 25
