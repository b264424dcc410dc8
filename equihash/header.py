"""Block headers in Zcash's layout, which nearly every Equihash chain shares."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from .arguments import instance, integer, optional_integer
from .errors import InputError
from .params import ZCASH, Params
from .solution import BytesLike, as_bytes
from .target import checked_target, target_from_bits, work_of
from .verdict import Verdict
from .verifier import verify
from .wire import DATA_SIZE as DATA_SIZE
from .wire import HEADER_LAYOUT, block_hash, blocks, hash_meets, read_solution, replies, with_size
from .wire import NONCE_OFFSET as NONCE_OFFSET
from .wire import NONCE_SIZE as NONCE_SIZE
from .wire.hex_text import from_hex

ZERO_HASH = replies.ZERO_HASH

_HASH_FIELDS = ("previous_hash", "merkle_root", "commitments")
_INTEGER_BITS = {"version": 32, "time": 32, "bits": 32, "nonce": 8 * NONCE_SIZE}


@dataclass(frozen=True, slots=True)
class Header:
    """Hashes are lower-case hex in display order. `solution` is None until there is one."""

    version: int = 4
    previous_hash: str = ZERO_HASH
    merkle_root: str = ZERO_HASH
    commitments: str = ZERO_HASH
    time: int = 0
    bits: int = 0
    nonce: int = 0
    solution: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in _HASH_FIELDS:
            value = instance(getattr(self, name), str, name)
            if not re.fullmatch(r"[0-9a-fA-F]{64}", value):
                raise InputError(f"{name} must be 64 hex digits, not {value!r:.80}")
            object.__setattr__(self, name, value.lower())
        for name, width in _INTEGER_BITS.items():
            object.__setattr__(self, name, number := integer(getattr(self, name), name))
            if not 0 <= number < 1 << width:
                raise InputError(f"{name} must be an integer from 0 to 2**{width} - 1")
        if self.solution is not None:
            object.__setattr__(self, "solution", as_bytes(self.solution, "solution"))

    @classmethod
    def from_bytes(cls, raw: BytesLike) -> Self:
        """From 140 bytes, which have no solution yet, or from a whole header."""
        raw = as_bytes(raw, "a header")
        header = cls._at_start(raw)
        if extra := len(raw) - len(bytes(header)):
            raise InputError(f"{extra:,} bytes follow the header; for a block, use from_block")
        return header

    @classmethod
    def from_block(cls, raw: BytesLike) -> Self:
        """From the header that one block starts with. Its transactions may have any layout."""
        raw = as_bytes(raw, "a header")
        header = cls._at_start(raw)
        if header._fault_in_rest(raw) == blocks.SEVERAL_HEADERS:
            raise InputError(f"this is not one block: {blocks.SEVERAL_HEADERS}")
        return header

    @classmethod
    def from_hex(cls, text: str) -> Self:
        """From one header or one whole block in hex, as it is pasted."""
        return cls._alone(from_hex(text, "the header"))

    @staticmethod
    def from_rpc(reply: object) -> "Header":
        """From a reply to `getblock` or `getblockheader`, parsed or as JSON text.

        Raises `InputError` for an error reply, or if the stated hash is not the computed one.
        """
        raw, stated, _, doubt = replies.parse_reply(reply)
        header = Header._alone(raw)
        if stated and (mismatch := replies.hash_mismatch(header.hash, stated)):
            raise InputError(mismatch)
        if doubt and not header.meets():  # the work shows that it was rebuilt rightly
            raise InputError(doubt)
        return header

    @classmethod
    def _alone(cls, raw: bytes) -> Self:
        header = cls._at_start(raw)
        if fault := header._fault_in_rest(raw):
            raise InputError(f"this is not one header or one whole block: {fault}")
        return header

    @classmethod
    def _at_start(cls, raw: bytes) -> Self:
        if len(raw) < DATA_SIZE:
            raise InputError(f"a header has at least {DATA_SIZE} bytes, and this has {len(raw)}")
        version, previous, root, commitments, time, bits, nonce = HEADER_LAYOUT.unpack_from(raw)
        return cls(
            version,
            previous[::-1].hex(),
            root[::-1].hex(),
            commitments[::-1].hex(),
            time,
            bits,
            int.from_bytes(nonce, "little"),
            None if len(raw) == DATA_SIZE else read_solution(raw),
        )

    def _fault_in_rest(self, raw: bytes) -> str | None:
        return blocks.fault_in_rest(raw.removeprefix(bytes(self)), bytes(self))

    def replace(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)

    @property
    def data(self) -> bytes:
        """The 140 bytes that Equihash hashes."""
        hashes = (bytes.fromhex(getattr(self, name))[::-1] for name in _HASH_FIELDS)
        nonce = self.nonce.to_bytes(NONCE_SIZE, "little")
        return HEADER_LAYOUT.pack(self.version, *hashes, self.time, self.bits, nonce)

    def inputs(self, nonces: int | None = None) -> Iterator[bytes]:
        """`data` with this nonce and those after it, wrapping at 2**256; endless for None."""
        start, nonces = self.data[:NONCE_OFFSET], optional_integer(nonces, "nonces")
        for step in itertools.count() if nonces is None else range(nonces):
            nonce = (self.nonce + step) % (1 << 8 * NONCE_SIZE)
            yield start + nonce.to_bytes(NONCE_SIZE, "little")

    def __bytes__(self) -> bytes:
        return self.data if self.solution is None else self.data + with_size(self.solution)

    @property
    def hash(self) -> str:
        if self.solution is None:
            raise InputError("a header has no block hash until it has a solution")
        return block_hash(bytes(self))

    @property
    def target(self) -> int:
        """Raises `InputError` if `bits` are negative, zero or overflowing."""
        return target_from_bits(self.bits)

    @property
    def work(self) -> int:
        """The hashes that it takes, on average, to meet the target. Raises as `target` does."""
        return work_of(self.target)

    def verify(self, params: Params = ZCASH) -> Verdict:
        """Checks the Equihash rules alone; `meets` checks the difficulty."""
        return verify(self.data, self.solution or b"", params)

    def meets(self, target: int | None = None) -> bool:
        """Whether the block hash is at most `target`. False if `bits` are invalid."""
        if target is None:
            try:
                target = self.target
            except InputError:
                return False
        target = checked_target(target)
        return self.solution is not None and hash_meets(bytes(self), target)


ZCASH_GENESIS = Header(
    merkle_root="c4eaa58879081de3c24a7b117ed2b28300e7ec4c4c1dff1d3f1268b7857a4ddb",
    time=1477641360,
    bits=0x1F07FFFF,
    nonce=0x1257,
)
ZCASH_GENESIS_HASH = "00040fe8ec8471911baa1db1266ea15dd06b4a8a5c453883c000b031973dce08"
