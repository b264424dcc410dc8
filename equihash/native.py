"""The door to the C library. Every call through `lib` releases the GIL."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from .params import Params

try:
    from ._native import ffi, lib
except ModuleNotFoundError as error:
    raise ImportError(
        f"equihash was imported from {Path(__file__).parent}, where its C module is not built. "
        "In a source checkout, run `pip install -e .`, or start Python in another folder to use "
        "the installed package."
    ) from error

__all__ = ["c_params", "ffi", "hash_prefix", "lib"]


@lru_cache(maxsize=256)
def c_params(params: Params) -> Any:
    """`params` as an `equihash_params *`, which the library only reads."""
    struct = ffi.new("equihash_params *")
    if not lib.equihash_params_init(struct, params.n, params.k, params.personalization):
        raise AssertionError(f"Python accepts {params} and C does not")
    return struct


def hash_prefix(data: bytes, params: Params) -> bytes:
    """BLAKE2b stopped just before the index: the bytes of an `equihash_prefix`."""
    prefix = ffi.new("equihash_prefix *")
    lib.equihash_prefix_init(prefix, c_params(params), data, len(data))
    return bytes(ffi.buffer(prefix))
