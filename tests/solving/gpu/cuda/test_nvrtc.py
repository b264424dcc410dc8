"""NVIDIA's real compiler, which needs no card."""

import dataclasses
import logging
import sys
from types import SimpleNamespace

import pytest

from equihash import DeviceError, Params
from equihash.grind import Blake2b, Blake2bTable, Ethash, Sha256d
from equihash.grind.grinder import kernel_of
from equihash.solving.gpu import layouts, programs
from equihash.solving.gpu.runtime import build_all

from ....support import NEEDS_LINUX, SMALL, card

# Each architecture's number, and the KiB of shared memory that CUDA documents for one group.
# These have every such size, and the oldest and the newest architecture.
GENERATIONS = {
    "Turing": (75, 64),
    "Ampere A100": (80, 163),
    "Hopper": (90, 227),
    "Blackwell": (120, 99),
}


@pytest.fixture
def nvrtc():
    pytest.importorskip("cuda.bindings", reason=None if sys.platform == "linux" else NEEDS_LINUX)
    from equihash.solving.gpu import nvrtc

    return nvrtc


@pytest.fixture
def kernel():
    return programs.reset_kernel(layouts.candidates(SMALL, card())[0])


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "kib"), GENERATIONS.values(), ids=GENERATIONS)
def test_every_kernel_compiles_within_the_shared_memory(nvrtc, home, architecture, kib):
    """A kernel does not build unless `local_bytes` is the size of what it declares."""
    roomy = card(group=1024, local=kib << 10, memory=80 << 30)
    small = card(group=1024, local=kib << 10, memory=4 << 30)
    geometries = [
        layouts.candidates(Params(), roomy)[0],
        layouts.candidates(Params(144, 5), roomy)[0],
        layouts.candidates(Params(192, 7), small)[0],
    ]
    kernels = [kernel for each in geometries for kernel in programs.solver_kernels(each, 12)]
    kernels.append(programs.specialise("copy", [], 1, 128, {}))
    for algorithm in (Blake2b(), Sha256d(), Ethash(), Blake2bTable(5)):
        modes = ["SEARCH", "CHECKSUM", *["FILL"] * bool(algorithm.data_set)]
        kernels += [kernel_of(algorithm, mode) for mode in modes]

    compiler = SimpleNamespace(build=lambda kernel: nvrtc.machine_code(kernel, architecture))
    for kernel, code in zip(kernels, build_all(compiler, kernels), strict=True):
        assert code.startswith(b"\x7fELF")
        assert kernel.name.encode() in code
        assert kernel.local_bytes <= kib << 10


def test_a_wrong_size_of_shared_memory_does_not_build(nvrtc):
    kernel = programs.collide_kernel(layouts.candidates(SMALL, card())[0], 1)
    source = kernel.source.replace("#define LOCAL_BYTES ", "#define LOCAL_BYTES 16 + ")
    with pytest.raises(DeviceError, match=r"(?s)building collide.*collide\.cl\(\d+\): error"):
        nvrtc.machine_code(dataclasses.replace(kernel, source=source), 86)


def test_a_kernel_is_compiled_once_for_each_architecture(nvrtc, kernel, home, caplog):
    caplog.set_level(logging.INFO)
    codes = [nvrtc.machine_code(kernel, architecture) for architecture in (86, 90, 86, 90)]
    assert codes[0] == codes[2] != codes[1] == codes[3]
    assert caplog.text.count("Compiling") == 2


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:99] + b"?" + b[100:], bytes.lower]
)
def test_a_damaged_cache_is_compiled_again(nvrtc, kernel, home, damage):
    code = nvrtc.machine_code(kernel, 86)
    (path,) = (path for path in home.rglob("*") if path.is_file())
    path.write_bytes(damage(whole := path.read_bytes()))
    assert (nvrtc.machine_code(kernel, 86), path.read_bytes()) == (code, whole)
