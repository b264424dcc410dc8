"""What can be shown of AMD's and Apple's OpenCL without their hardware."""

import re
import sys

import pytest

from equihash import Device, Params
from equihash.solving.device import Limits
from equihash.solving.gpu import programs
from equihash.solving.gpu.layouts import candidates

from ...support import ROOT, run
from .miniature import COVERING

pytestmark = pytest.mark.slow

LIMITS = Limits(256, 64 << 10, 8 << 30, 16 << 30, unreported_group_size=1024)
AMD = Device("opencl:0", "Radeon", "gpu", "AMD", 60, LIMITS)


@pytest.mark.parametrize(
    ("params", "target"),
    [(Params(), "gfx1030"), (Params(144, 5), "gfx900"), (Params(192, 7), "gfx1030")],  # RDNA, GCN
    ids=str,
)
def test_kernels_compile_for_amd_within_local_memory(tool, params, target):
    clang = [
        tool("clang"),
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-target",
        "amdgcn-amd-amdhsa",
        "-nogpulib",
        "-Werror=variadic-macros",
        "-pedantic",
    ]
    for geometry in (candidates(params, AMD)[0], candidates(params, AMD)[-1]):
        sizes = []
        for kernel in programs.solver_kernels(geometry, 12):
            source = programs.kernel_file("dialect_opencl.h") + kernel.source
            text = run(*clang, f"-mcpu={target}", "-O2", "-S", "-o", "-", "-", input=source).stdout
            sizes.append(int(re.search(r"\.group_segment_fixed_size: (\d+)", text)[1]))
        assert max(sizes) == geometry.local_bytes <= AMD.limits.local_bytes


def oclgrind(tool, source, *limits):
    source = f"""
from equihash.solving.gpu import capacity, pipeline, programs, self_test
programs._RECOVER_GROUPS = 2  # each group then takes several candidates
pipeline.LONE_DIGESTS_PER_ITEM = 2  # the least that makes the hash kernel loop
self_test.check = lambda *_: None  # it would solve once more
{source}"""
    # Optimised code has rotations that oclgrind cannot interpret.
    env = {"PYOPENCL_NO_CACHE": "1", "PYOPENCL_BUILD_OPTIONS": "-cl-opt-disable"}
    command = [tool("oclgrind"), "--data-races", *limits, sys.executable, "-c", source]
    done = run(*command, env=env, check=False, cwd=ROOT)
    done.stderr = re.sub(r"\d+ warnings? generated.\n", "", done.stderr)  # it ignores -w
    return done


def tiny_under_oclgrind(tool, name, setup="", action="check(device, geometry, inputs=1)"):
    source = f"""
from tests.support import choose
from tests.solving.gpu.miniature import DEFAULTS, check, runner_of, tiny
{setup}
device, geometry = choose("opencl")[0], tiny(DEFAULTS[{name!r}])
{action}
"""
    return oclgrind(tool, source, "--local-mem-size", 1 << 17)


@pytest.mark.parametrize("name", COVERING)
def test_every_step_of_the_defaults_is_clean_under_oclgrind(tool, name):
    done = tiny_under_oclgrind(tool, name)
    assert (done.stderr, done.returncode) == ("", 0)


@pytest.mark.parametrize("name", ["shared+lean", "scattered+lean"])
def test_overflowing_rows_parts_and_lists_are_clean_under_oclgrind(tool, name):
    # A key has two entries, and gives two pairs, on average.
    shrink = """
capacity.entries = lambda _, number, keys: max(16, (2 * keys >> number) // 16 * 16)
capacity.pairs = lambda _, number, keys: keys * 3 // 32 * 16
"""
    solve = "print(runner_of(device, geometry).solve(bytes(140), geometry.params).dropped)"
    done = tiny_under_oclgrind(tool, name, shrink, solve)
    assert (done.stderr, int(done.stdout) > 200) == ("", True)


def test_a_solver_is_clean_under_oclgrind_with_apples_limits(tool):
    source = """
from equihash import Params, Solver, reference
params, data = Params(48, 5), bytes(125)
with Solver(params, device="opencl", layout="portable+lean") as solver:
    print(solver.plans[0].device.limits)
    print(solver.solve(data) == reference.solve(data, params))
"""
    done = oclgrind(tool, source, "--local-mem-size", 32768, "--max-wgsize", 256)
    assert (done.stderr, done.stdout.splitlines()[-1]) == ("", "True")
    assert "group_size=256, local_bytes=32768" in done.stdout


def test_recovery_stays_within_the_tables_whatever_a_faulty_memory_holds(tool):
    recover = """
import random, struct
from equihash.solving.gpu import runtime
gpu = runtime.open_runtime(device)
tables = pipeline.Tables(gpu, geometry)
gpu.write(tables.buffers[2], random.Random(1).randbytes(geometry.placement.size))
gpu.write(tables.counters, struct.pack("I", 8) * geometry.counter_words)  # eight candidates
gpu.write(tables.report, bytes(geometry.report_bytes))
queue = gpu.queue(tables.report)
queue.submit([gpu.bind(gpu.build(programs.recover_kernel(geometry)), tables.buffers)], {})
runtime.wait(queue)
"""
    # In this layout the first table's references end the buffer, so a read past them shows.
    done = tiny_under_oclgrind(tool, "wide+lean", action=recover)
    assert (done.stderr, done.returncode) == ("", 0)


def test_oclgrind_sees_a_missing_barrier(tool):
    plant = """
real = programs.kernel_file
programs.kernel_file = lambda name: real(name).replace("if (SHARED_ROWS) local_barrier();", "")
"""
    assert "data race" in tiny_under_oclgrind(tool, "shared+lean", plant).stderr
