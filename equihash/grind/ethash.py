"""Ethereum's former proof of work. The host's part comes from the `ethash` package."""

import math
from typing import Any

from cffi import FFI

from ..arguments import integer
from ..errors import DeviceError, InputError
from ..system import advice
from .algorithm import Algorithm, DataSet, Hit

EPOCH_BLOCKS = 30_000
_EPOCHS = 32_640  # after these, an item's number no longer fits in 32 bits
_ITEM_BYTES, _PAGE_BYTES, _PAGES_PER_HASH = 64, 128, 64
# The package's bindings leave this struct opaque. Its layout is from their C header, ethash.h.
_CONTEXT = "struct context { int epoch, cache_items; const char *cache; int pages; };"


class Ethash(Algorithm):
    name = "ethash"
    kernel = "grind_ethash"
    helpers = ()
    header_size = 32
    nonces_per_item = 1
    local_bytes_per_item = 112  # of `Group` in its kernel

    def __init__(self, block: int = 0) -> None:
        if not 0 <= (block := integer(block, "block")) < _EPOCHS * EPOCH_BLOCKS:
            raise InputError(f"the block must be from 0 to {_EPOCHS * EPOCH_BLOCKS - 1:,}")
        self.epoch = block // EPOCH_BLOCKS
        self.cache_items = _prime_below((2**24 + 2**17 * self.epoch) // _ITEM_BYTES)
        self.pages = _prime_below((2**30 + 2**23 * self.epoch) // _PAGE_BYTES)

    @property
    def data_set(self) -> DataSet:  # type: ignore[override]
        return DataSet(2 * self.pages, _ITEM_BYTES, _PAGES_PER_HASH * _PAGE_BYTES, self.light_cache)

    def constants(self) -> dict[str, int]:
        return {"CACHE_ITEMS": self.cache_items, "PAGES": self.pages}

    def light_cache(self) -> bytes:
        ffi = FFI()
        ffi.cdef(_CONTEXT)
        opaque = _library().lib.ethash_get_global_epoch_context(self.epoch)
        context: Any = ffi.cast("struct context *", opaque)
        if not context or (context.epoch, context.cache_items) != (self.epoch, self.cache_items):
            raise DeviceError(f"the ethash package gave no light cache for epoch {self.epoch}")
        return bytes(ffi.buffer(context.cache, self.cache_items * _ITEM_BYTES))

    def compute(self, header: bytes, nonce: int) -> Hit:
        final_hash, mix_hash = _library().hash(self.epoch, header, nonce)
        return Hit(nonce, final_hash.hex(), mix_hash.hex())


def _library() -> Any:
    try:
        import ethash
    except ModuleNotFoundError:
        raise InputError(f"for Ethash, {advice.for_extra('ethash')}") from None
    return ethash


def _prime_below(limit: int) -> int:
    def is_prime(number: int) -> bool:
        return all(number % factor for factor in range(2, math.isqrt(number) + 1))

    return next(filter(is_prime, range(limit, 1, -1)))
