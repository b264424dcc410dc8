"""How to get what is missing, on this system and with this kind of installation."""

import shlex
import shutil
import subprocess
import sys

DISTRIBUTION = "equihash-solver"
# As in pyproject.toml. Naming the packages themselves needs neither the clone nor an index of ours.
EXTRAS = {
    "cuda": ("cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"),
    "cuda12": ("cuda-bindings>=12.9,<13", "nvidia-cuda-nvrtc-cu12>=12.9,<13"),
    "ethash": ("ethash>=1.1,<1.2",),
}
# Installing an extra leaves this package in place, and the bindings would go on loading it.
_IN_THE_WAY = {"cuda12": "nvidia-cuda-nvrtc"}


def is_download() -> bool:
    """Whether this is a download: a folder with a Python of its own, and no installer."""
    return getattr(sys, "frozen", False)


def for_extra(extra: str) -> str:
    """What to do, as the end of a sentence."""
    if is_download():
        return f"install the Python package with its {extra} extra; this download has no extras"
    return f"run {', and then '.join(commands_for(extra))}"


def commands_for(extra: str) -> list[str]:
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    python = quote([sys.executable])
    if _installer_of(DISTRIBUTION) == "uv":  # its environments have no pip
        install, remove = (f"uv pip {verb} --python {python}" for verb in ("install", "uninstall"))
    else:
        install, remove = f"{python} -m pip install", f"{python} -m pip uninstall -y"
    wanted = " ".join(f'"{requirement}"' for requirement in EXTRAS[extra])
    other = _IN_THE_WAY.get(extra)
    removal = [f"{remove} {other}"] if other and _installer_of(other) is not None else []
    return [*removal, f"{install} --upgrade {wanted}"]


def for_a_gpu() -> str:
    if sys.platform == "win32":
        return "To use a GPU, install the driver from NVIDIA, AMD or Intel, which includes OpenCL."
    if sys.platform == "darwin":
        return "To use a Mac's GPU, run macOS 11 or newer, outside any virtual machine."
    return (
        "To use a GPU, install its driver with the OpenCL part: NVIDIA's driver, AMD's ROCm or "
        "Mesa, or Intel's compute runtime."
    )


def for_opencl() -> str:
    """For a machine that has no OpenCL device at all."""
    if sys.platform != "linux":
        return for_a_gpu()
    command = " (`apt install pocl-opencl-icd`)" if shutil.which("apt") else ""
    return f"{for_a_gpu()} PoCL{command} runs OpenCL without a GPU."


def _installer_of(name: str) -> str | None:
    """None if the distribution is not installed."""
    from importlib.metadata import distributions  # slow to import

    installers = [(each.read_text("INSTALLER") or "").strip() for each in distributions(name=name)]
    return max(installers, default=None)  # a clone's own metadata names no installer
