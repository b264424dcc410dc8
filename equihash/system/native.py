"""The bindings to the C library. Every call through `lib` releases the GIL."""

import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..params import Params

try:
    from .._native import ffi, lib
except ModuleNotFoundError as error:
    raise ImportError(
        f"equihash was imported from {Path(__file__).parents[1]}, where its C module is not built. "
        "In a source checkout, run `pip install -e .`, or start Python in another folder to use "
        "the installed package."
    ) from error

__all__ = ["c_params", "chosen_lanes", "ffi", "hash_prefix", "lib", "supported_lanes"]

# In the order of equihash_lanes, slowest first.
_LANES = ("portable", "neon", "avx2", "avx512")


def supported_lanes() -> list[str]:
    return [name for number, name in enumerate(_LANES) if lib.equihash_lanes_supported(number)]


@cache
def chosen_lanes() -> str:
    """The instructions that BLAKE2b runs on: the fastest, unless EQUIHASH_LANES names others."""
    supported = supported_lanes()
    name = os.environ.get("EQUIHASH_LANES") or supported[-1]
    if name not in supported:
        raise InputError(f"EQUIHASH_LANES is {name!r}, and this machine has {', '.join(supported)}")
    return name


@lru_cache(maxsize=256)
def c_params(params: Params) -> Any:
    """`params` as an `equihash_params *`, which the library only reads."""
    struct = ffi.new("equihash_params *")
    if not lib.equihash_params_init(struct, params.n, params.k, params.personalization):
        raise AssertionError(f"Python accepts {params} and C does not")
    struct.lanes = _LANES.index(chosen_lanes())
    return struct


def hash_prefix(data: bytes, params: Params) -> bytes:
    """BLAKE2b's state just before the index: the bytes of an `equihash_prefix`."""
    prefix = ffi.new("equihash_prefix *")
    lib.equihash_prefix_init(prefix, c_params(params), data, len(data))
    return bytes(ffi.buffer(prefix))
