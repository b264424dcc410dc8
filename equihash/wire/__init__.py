"""Bitcoin's serialisation, as far as headers and blocks need it."""

import hashlib
import struct

from ..errors import InputError

# By a compact size's marker byte: the width of the number that follows, and its least valid value.
_WIDE_SIZES = {0xFD: (2, 0xFD), 0xFE: (4, 1 << 16), 0xFF: (8, 1 << 32)}

MAX_BLOCK_SIZE = 32 << 20  # far above any chain's

# A header before its solution: the version, three hashes, the time, the bits and the nonce.
HEADER_LAYOUT = struct.Struct("<I32s32s32sII32s")
DATA_SIZE = HEADER_LAYOUT.size
NONCE_SIZE = 32
NONCE_OFFSET = DATA_SIZE - NONCE_SIZE


def sha256d(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def block_hash(header: bytes) -> str:
    """In the byte order that explorers show: read as a number, it is compared with the target."""
    return sha256d(header)[::-1].hex()


def hash_meets(header: bytes, target: int) -> bool:
    return int.from_bytes(sha256d(header), "little") <= target


def compact_size(value: int) -> bytes:
    for marker, (width, least) in reversed(_WIDE_SIZES.items()):
        if value >= least:
            return bytes([marker]) + value.to_bytes(width, "little")
    return bytes([value])


def with_size(data: bytes) -> bytes:
    return compact_size(len(data)) + data


def read_compact_size(raw: bytes | bytearray, start: int) -> tuple[int, int] | None:
    """The value at `start` and the position after it, or None if `raw` ends too soon."""
    if start >= len(raw):
        return None
    if raw[start] not in _WIDE_SIZES:
        return raw[start], start + 1
    width, least = _WIDE_SIZES[raw[start]]
    end = start + 1 + width
    if end > len(raw):
        return None
    value = int.from_bytes(raw[start + 1 : end], "little")
    if value < least:
        raise InputError(
            f"the compact size {raw[start:end].hex()} is not minimal: {value} is written "
            f"{compact_size(value).hex()}"
        )
    return value, end


def read_solution(raw: bytes) -> bytes:
    if (sized := read_compact_size(raw, DATA_SIZE)) is None:
        raise InputError(f"the header is cut short in its solution's size, at {len(raw)} bytes")
    size, start = sized
    if start + size > len(raw):
        raise InputError(
            f"the header is cut short: it announces a solution of {size:,} bytes, "
            f"and {len(raw) - start:,} follow"
        )
    return raw[start : start + size]
