"""Solutions, and the minimal encoding of their indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .arguments import instance, integer
from .errors import InputError
from .params import ZCASH, Params
from .wire import compact_size
from .wire.hex_text import from_hex

BytesLike = bytes | bytearray | memoryview


def as_bytes(value: object, name: str) -> bytes:
    """An immutable copy of a solution or of any bytes-like object."""
    if type(value) is bytes:
        return value
    if isinstance(value, Solution):
        return value.encoding
    try:
        return bytes(memoryview(value))  # type: ignore[arg-type]
    except TypeError:
        hint = "; for hex text, use bytes.fromhex" if isinstance(value, str) else ""
        raise TypeError(f"{name} must be bytes-like, not {type(value).__name__}{hint}") from None


def pack(indices: Sequence[int], index_bits: int) -> bytes:
    """The indices back to back, `index_bits` bits each, most significant bit first."""
    indices = [integer(index, "an index") for index in indices]
    for index in indices:
        if not 0 <= index < 1 << index_bits:
            raise InputError(f"index {index} does not fit in {index_bits} bits")
    bits = "".join(f"{index:0{index_bits}b}" for index in indices)
    return int(bits, 2).to_bytes(len(bits) // 8)


def unpack(encoding: bytes, index_bits: int) -> tuple[int, ...]:
    bits = f"{int.from_bytes(encoding):0{8 * len(encoding)}b}"
    return tuple(int(bits[at : at + index_bits], 2) for at in range(0, len(bits), index_bits))


def without_prefix(raw: bytes, params: Params) -> bytes:
    """Drops the compact size, if `raw` is exactly a compact size followed by a solution."""
    bare = raw.removeprefix(compact_size(params.solution_size))
    return bare if len(bare) == params.solution_size else raw


@dataclass(frozen=True, slots=True, repr=False)
class Solution:
    """A minimal encoding of the right size for `params`. Only `verify` says whether it is valid."""

    encoding: bytes
    params: Params = ZCASH

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", as_bytes(self.encoding, "a solution"))
        if len(self.encoding) != instance(self.params, Params, "params").solution_size:
            raise InputError(
                f"a {self.params} solution has {self.params.solution_size} bytes, "
                f"not {len(self.encoding)}"
            )

    @classmethod
    def from_indices(cls, indices: Sequence[int], params: Params = ZCASH) -> Self:
        if len(indices) != instance(params, Params, "params").index_count:
            raise InputError(
                f"a {params} solution has {params.index_count} indices, not {len(indices)}"
            )
        return cls(pack(indices, params.index_bits), params)

    @classmethod
    def from_prefixed(cls, raw: BytesLike, params: Params = ZCASH) -> Self:
        """From the encoding after its compact size, as headers and pools carry it."""
        instance(params, Params, "params")
        raw, prefix = as_bytes(raw, "a solution"), compact_size(params.solution_size)
        if not raw.startswith(prefix):
            raise InputError(f"a {params} solution's compact size is {prefix.hex()}")
        return cls(raw.removeprefix(prefix), params)

    @classmethod
    def from_hex(cls, text: str, params: Params = ZCASH) -> Self:
        """From hex as it is pasted, with or without the compact size."""
        instance(params, Params, "params")
        return cls(without_prefix(from_hex(text, "the solution"), params), params)

    @property
    def indices(self) -> tuple[int, ...]:
        return unpack(self.encoding, self.params.index_bits)

    def hex(self) -> str:
        return self.encoding.hex()

    def __bytes__(self) -> bytes:
        return self.encoding

    def __repr__(self) -> str:
        return f"<Solution {self.params} {self.encoding[:8].hex()}...>"


def params_of(solution: object, params: Params | None) -> Params:
    """The parameters given, or else a `Solution`'s own, or else Zcash's."""
    if params is not None:
        return instance(params, Params, "params")
    return solution.params if isinstance(solution, Solution) else ZCASH
