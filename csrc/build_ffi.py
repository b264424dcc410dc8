"""Binds the C library as `equihash._native`, in cffi's API mode. Run by setup.py."""

import re
import sys
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")

# The public header is the one statement of the interface; cffi reads it without the preprocessor.
header = (CSRC / "equihash.h").read_text(encoding="utf-8")
declarations = re.sub(r"#ifdef __cplusplus.*?#endif|#[^\n]*", "", header, flags=re.DOTALL)

builder = FFI()
builder.cdef(declarations)
builder.set_source(
    "equihash._native",
    '#include "equihash.h"',
    sources=sorted(str(path) for path in CSRC.glob("*.c")),
    depends=sorted(str(path) for path in CSRC.glob("*.h")),
    include_dirs=[str(CSRC)],
    extra_compile_args=["/std:c11"] if sys.platform == "win32" else ["-std=c11", "-O3"],
)
