"""Recognises a header by its first bytes, since nothing else marks where one starts."""

import re

from ..errors import InputError
from ..params import solution_sizes
from . import DATA_SIZE, NONCE_OFFSET, read_compact_size

Bytes = bytes | bytearray

# The data, and the longest compact size.
START_SIZE = DATA_SIZE + 9
# 3 to 9, Verus's 0x10004, and BIP 9's with its lowest flags.
_COMMON_VERSION = re.compile(r"0[3-9]000000|04000100|0[0-9a-fA-F]000020")


def announced_end(start: Bytes) -> int | None:
    """Where the header ends, if it has a readable compact size."""
    sized = _compact_size(start)
    return sized and sum(sized)


def is_common(digits: str) -> bool:
    """Whether the hex starts with one of the few versions that real chains have."""
    return bool(_COMMON_VERSION.match(digits))


def is_usual(start: Bytes) -> bool:
    return has_usual_version(start) and has_usual_bits(start) and has_usual_size(start)


def is_like(start: Bytes, header: bytes) -> bool:
    """Whether it has that header's size, and either its version or usual bits."""
    return announced_end(start) == len(header) and (
        start[:4] == header[:4] or has_usual_bits(start)
    )


def has_usual_version(start: Bytes) -> bool:
    """A version is small, or has BIP 9's top bits."""
    version = int.from_bytes(start[:4], "little")
    return len(start) >= 4 and (0 < version < 1 << 17 or version >> 28 == 2)


def has_usual_bits(start: Bytes) -> bool:
    return len(start) >= NONCE_OFFSET and 0x18 <= start[NONCE_OFFSET - 1] <= 0x21


def has_usual_size(start: Bytes) -> bool:
    """Whether some parameters give solutions of that size. A genesis block may have none."""
    size, _ = _compact_size(start) or (-1, 0)
    return size in solution_sizes() or (size == 0 and not any(start[4:36]))


def _compact_size(start: Bytes) -> tuple[int, int] | None:
    try:
        return read_compact_size(start, DATA_SIZE)
    except InputError:
        return None
