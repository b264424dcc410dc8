"""What can be shown of AMD's and Apple's OpenCL without their hardware."""

import re
import sys

import pytest

from equihash import Device, Params
from equihash.solving.device import Limits
from equihash.solving.gpu import programs
from equihash.solving.gpu.layouts import candidates

from ...support import ROOT, run
from .miniature import DEFAULTS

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
from equihash.solving.gpu import capacity, programs, self_test
programs._RECOVER_GROUPS = 2  # each group then takes several candidates
{source}"""
    # Optimised code has rotations that oclgrind cannot interpret.
    env = {"PYOPENCL_NO_CACHE": "1", "PYOPENCL_BUILD_OPTIONS": "-cl-opt-disable"}
    command = [tool("oclgrind"), "--data-races", *limits, sys.executable, "-c", source]
    return run(*command, env=env, check=False, cwd=ROOT)


def under_oclgrind(tool, layout, setup=""):
    source = f"""
from equihash import Params, Solver, reference
{setup}
params = Params(48, 5)
with Solver(params, device="opencl", layout={layout!r}) as solver:
    print(solver.plans[0].device.limits)
    (result,) = solver.solve_many([bytes(125)])
print(result.solutions == reference.solve(result.data, params), result.dropped > 0)
"""
    return oclgrind(tool, source, "--local-mem-size", 32768, "--max-wgsize", 256)


def miniature_under_oclgrind(tool, name, setup=""):
    source = f"""
from equihash.solving.device import choose
from tests.solving.gpu.miniature import DEFAULTS, check, miniature
{setup}
check(choose("opencl")[0], miniature(DEFAULTS[{name!r}]), inputs=1)
"""
    return oclgrind(tool, source, "--local-mem-size", 1 << 17)


@pytest.mark.parametrize("name", DEFAULTS)
def test_each_default_in_miniature_is_clean_under_oclgrind(tool, name):
    done = miniature_under_oclgrind(tool, name)
    assert (done.stderr, done.returncode) == ("", 0)


@pytest.mark.parametrize("layout", ["sorted", "portable+lean", "compact"])
def test_clean_under_oclgrind_with_apples_limits(tool, layout):
    done = under_oclgrind(tool, layout)
    assert (done.stderr, done.stdout.splitlines()[-1]) == ("", "True False")
    assert "group_size=256, local_bytes=32768" in done.stdout


@pytest.mark.parametrize("layout", ["sorted", "portable"])
def test_overflowing_rows_are_clean_under_oclgrind(tool, layout):
    shrink = """
capacity.entries = capacity.pairs = lambda *_: 16
self_test.check = lambda *_: None
"""
    done = under_oclgrind(tool, layout, shrink)
    assert (done.stderr, done.stdout.split()[-1]) == ("", "True")


def test_oclgrind_sees_a_missing_barrier(tool):
    plant = """
real = programs.kernel_file
programs.kernel_file = lambda name: real(name).replace("local_barrier();\\n\\n    write", "write")
"""
    assert "data race" in under_oclgrind(tool, "sorted", plant).stderr


def test_oclgrind_sees_a_missing_barrier_before_a_shared_row_is_read(tool):
    plant = """
real = programs.kernel_file
programs.kernel_file = lambda name: real(name).replace("if (SHARED_ROWS) local_barrier();", "")
"""
    assert "data race" in miniature_under_oclgrind(tool, "shared+lean", plant).stderr
