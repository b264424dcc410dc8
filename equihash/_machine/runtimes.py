"""The registry of GPU runtimes. To add one, write its module and give it an entry here.

A runtime's module has `devices()`, which lists a `Device` or a `Skipped` for each that it finds,
and `open_device(device)`, which gives a `gpu.runtime.Runtime`. Importing it loads its driver.
"""

import ctypes
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class RuntimeSpec:
    module: str
    advice: str  # how to get this runtime
    is_expected: Callable[
        [], bool
    ]  # whether a failure to load it should be reported on this machine
    extra: str | None = None  # the pip extra that installs its bindings

    def load(self) -> ModuleType:
        return importlib.import_module(self.module)


def install_command(extra: str) -> str:
    """The command that installs an extra, as the README writes it."""
    return f".venv/bin/pip install -e '.[{extra}]'"


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


# Fastest first. If several runtimes list a card, the first is its default.
RUNTIMES = {
    "cuda": RuntimeSpec(
        "equihash.gpu.cuda",
        f"CUDA needs NVIDIA's driver and an extra: in the clone, run {install_command('cuda')}",
        has_nvidia_driver,
        extra="cuda",
    ),
    "metal": RuntimeSpec(
        "equihash.gpu.metal",
        "Metal exists only on macOS, where it needs pyobjc-framework-Metal.",
        lambda: sys.platform == "darwin",
    ),
    "opencl": RuntimeSpec(
        "equihash.gpu.opencl",
        "To use a GPU, install its driver with the OpenCL part: NVIDIA's driver, AMD's ROCm or "
        "Mesa, or Intel's compute runtime. PoCL (`apt install pocl-opencl-icd`) runs OpenCL "
        "without one.",
        lambda: True,
    ),
}
