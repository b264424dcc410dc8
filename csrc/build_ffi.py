"""Binds the C library as `equihash._native`, in cffi's API mode. Run by setup.py."""

import re
import sys
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")

# The headers are the one statement of the interface; cffi reads them without the preprocessor.
HEADERS = ("equihash.h", "capacity.h", "near_miss.h", "profile.h")
header = "".join((CSRC / name).read_text(encoding="utf-8") for name in HEADERS)
for_the_preprocessor = r"#ifdef __cplusplus.*?#endif|#[^\n]*|EQUIHASH_API"
declarations = re.sub(for_the_preprocessor, "", header, flags=re.DOTALL)

builder = FFI()
builder.cdef(declarations)
builder.set_source(
    "equihash._native",
    "".join(f'#include "{name}"\n' for name in HEADERS),
    sources=sorted(str(path) for path in CSRC.glob("*.c")),
    depends=sorted(str(path) for path in CSRC.glob("*.h")),
    include_dirs=[str(CSRC)],
    extra_compile_args=["/std:c11"] if sys.platform == "win32" else ["-std=c11", "-O3"],
)
