"""Compiles a kernel to an NVIDIA card's machine code. That needs no driver and no card."""

from typing import Any

from cuda.bindings import nvrtc

from ...errors import DeviceError
from . import kernel_cache, programs
from .runtime import Kernel


def version() -> tuple[int, int]:
    major, minor = _checked(nvrtc.nvrtcVersion())
    return major, minor


def architectures() -> list[int]:
    """The compute capabilities that this NVRTC knows, such as 75 for Turing's 7.5."""
    return list(_checked(nvrtc.nvrtcGetSupportedArchs())[0])


def machine_code(kernel: Kernel, architecture: int) -> bytes:
    resident = f"#define RESIDENT_GROUPS {kernel.resident_groups}\n"
    source = resident + programs.kernel_file("dialect_cuda.h") + kernel.source
    entry = kernel_cache.CachedKernel(f"NVRTC {version()}", f"sm_{architecture}", source)
    if not (binary := entry.read()):
        entry.write(binary := _compile(kernel.name, source, architecture))
    return binary


def _compile(name: str, source: str, architecture: int) -> bytes:
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], []))
    try:
        options = [f"--gpu-architecture=sm_{architecture}".encode(), b"-w"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            details = log.rstrip(b"\0").decode(errors="replace")
            raise DeviceError(f"NVRTC failed while building {name}: {status.name}\n{details}")
        return _fetched(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetched(program: Any, get_size: Any, get: Any) -> bytes:
    content = bytearray(_checked(get_size(program))[0])
    _checked(get(program, content))
    return bytes(content)


def _checked(outcome: tuple[Any, ...]) -> tuple[Any, ...]:
    if outcome[0]:
        raise DeviceError(f"NVRTC failed: {outcome[0].name}")
    return outcome[1:]
