"""Compiles Metal source for this processor with clang, refusing what Metal's compiler would."""

import ast
import ctypes
import hashlib
import re
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = tempfile.TemporaryDirectory(prefix="metal-stand-in-")
CLANG = [
    "clang",
    "-x",
    "clcpp",
    "-cl-std=clc++2021",
    "-cl-no-stdinc",
    f"-I{HERE / 'include'}",
    "-w",
]
# Clang takes longer to start than to compile a kernel, and gcc starts at once.
PREPROCESSOR = ["cc", "-x", "c", "-E", "-P", "-undef", "-nostdinc", f"-I{HERE / 'include'}", "-"]
NO_GENERIC_SPACE = [
    "-Xclang",
    "-cl-ext=-__opencl_c_generic_address_space,-__opencl_c_pipes,-__opencl_c_device_enqueue,"
    "-__opencl_c_program_scope_global_variables",
]
# What C++ for OpenCL has and Metal lacks, and Metal's keywords that clang would accept as names.
FOREIGN = r"\b(long\s+long|double|goto|__int128|vertex|fragment|texture|sampler|array)\b"
POSITION_ARGUMENTS = {
    "thread_position_in_threadgroup": "item",
    "threadgroup_position_in_grid": "group",
}
SOUND_SHAPES = set()


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Function:
    name: str
    entry: ctypes.c_void_p
    indices: list[int]  # of its buffers
    group_memory: int  # an address
    group_memory_size: int
    stated_threads: int | None


def run(command, source=None):
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr)
    return done.stdout


def one_at_a_time(function):
    """Kernels are built on several threads, and `function` writes a file that all of them need."""
    lock = threading.Lock()

    def locked(*arguments):
        with lock:
            return function(*arguments)

    return locked


@one_at_a_time
@cache
def fibres():
    path = f"{FOLDER.name}/fibres.so"
    run(["clang", "-O2", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", HERE / "fibres.c", "-o", path])
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    pointer, number = ctypes.c_void_p, ctypes.c_uint
    library.dispatch.argtypes = [pointer, pointer, number, number, number, pointer, ctypes.c_size_t]
    library.dispatch.restype = ctypes.c_char_p
    return library


def constant_value(expression):
    """The value of a sum such as `2 + 5 - 3`."""
    terms = re.findall(r"[+-]?\d+", expression.replace(" ", ""))
    assert re.fullmatch(r"[\d +-]+", expression)
    return sum(map(ast.literal_eval, terms))


def entry_point(expanded):
    """The kernel's name, its buffer indices, and a function that calls it as Metal would."""
    name, parameters = re.search(
        r"\bkernel void (\w+)\((.*?\]\])\s*\)\s*{", expanded, re.S
    ).groups()
    indices, arguments = [], []
    for kind, sign, attribute in re.findall(r"([\w ]+?) *([*&]?)\w+ \[\[(.*?)\]\]", parameters):
        if attribute in POSITION_ARGUMENTS:
            arguments.append(POSITION_ARGUMENTS[attribute])
            continue
        indices.append(constant_value(attribute.removeprefix("buffer(").removesuffix(")")))
        arguments.append(f"{'*' if sign == '&' else ''}({kind} *)addresses[{indices[-1]}]")
    if len(set(indices)) < len(indices) or not all(0 <= index <= 30 for index in indices):
        raise CompileError(f"buffer indices must differ, and lie in 0 to 30: {indices}")
    caller = (
        '\nextern "C" void run_item(thread ulong *addresses, uint item, uint group) '
        f"{{ {name}({', '.join(arguments)}); }}\n"
    )
    return name, indices, caller


def refuse_bare_pointers(source, expanded):
    """Kernels that differ only in their constants have the same pointers, so one is enough."""
    shape = re.sub(r"\b(\d+|true|false)\b", "", expanded)
    if shape not in SOUND_SHAPES:
        tree = run([*CLANG, "-fsyntax-only", "-Xclang", "-ast-dump", "-"], source)
        if bare := re.search(r"(VarDecl|FieldDecl|CStyleCastExpr) .*__generic [\w:]+ \*.*", tree):
            raise CompileError(f"a pointer needs an address space: {bare[0]}")
        SOUND_SHAPES.add(shape)


@cache
def compile_source(source):
    expanded = run(PREPROCESSOR, source)
    if foreign := re.search(FOREIGN, expanded):
        raise CompileError(f"Metal does not allow {foreign[0]!r}")
    refuse_bare_pointers(source, expanded)
    name, indices, caller = entry_point(expanded)

    fibres()
    path = f"{FOLDER.name}/{hashlib.sha256(source.encode()).hexdigest()}"
    # Optimising would take longer than most tests run the kernel.
    run([*CLANG, *NO_GENERIC_SPACE, "-O0", "-fPIC", "-c", "-", "-o", f"{path}.o"], source + caller)
    # Only threadgroup variables are in .bss. The linker script exports its start and end.
    script = Path(f"{path}.ld")
    script.write_text(
        "SECTIONS { .bss : { first = .; *(.bss .bss.*) last = .; } } INSERT AFTER .data"
    )
    run(["ld", "-shared", f"{path}.o", "-T", script, "-o", f"{path}.so"])
    library = ctypes.CDLL(f"{path}.so")
    first, last = (ctypes.addressof(ctypes.c_char.in_dll(library, n)) for n in ("first", "last"))
    stated = re.search(r"\[\[max_total_threads_per_threadgroup\((\d+)\)\]\] kernel", expanded)
    entry = ctypes.cast(library.run_item, ctypes.c_void_p)
    return Function(name, entry, indices, first, last - first, stated and int(stated[1]))
