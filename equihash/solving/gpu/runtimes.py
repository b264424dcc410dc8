"""The registry of GPU runtimes. To add one, write its module and give it an entry here.

A runtime's module has `devices()`, which lists a `Device` or a `Skipped` for each that it finds,
and `open_device(device)`, which gives a `runtime.Runtime`. Importing it loads its driver.
"""

import ctypes
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from ...system import advice


@dataclass(frozen=True)
class RuntimeSpec:
    module: str
    advice: str  # how to get this runtime
    # Whether a failure to load it should be reported on this machine.
    is_expected: Callable[[], bool]
    extra: str | None = None  # the pip extra that installs its bindings
    can_use_fewer_units: bool = False  # than the card has, when it stands in for a smaller one

    def load(self) -> ModuleType:
        return importlib.import_module(self.module)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


# Fastest first. If several runtimes list a card, the first is its default.
RUNTIMES = {
    "cuda": RuntimeSpec(
        "equihash.solving.gpu.cuda",
        f"For CUDA, install NVIDIA's driver, and {advice.for_extra('cuda')}",
        has_nvidia_driver,
        extra="cuda",
        can_use_fewer_units=True,
    ),
    "metal": RuntimeSpec(
        "equihash.solving.gpu.metal",
        "Metal exists only on macOS, where it needs pyobjc-framework-Metal.",
        lambda: sys.platform == "darwin",
    ),
    "opencl": RuntimeSpec(
        "equihash.solving.gpu.opencl",
        f"{advice.FOR_A_GPU} On Linux, PoCL runs OpenCL without a GPU.",
        lambda: True,
    ),
}
