"""What tells a header from other bytes. No single damaged byte removes more than one sign."""

from .._encoding.wire import read_compact_size
from ..errors import InputError
from ..header import DATA_SIZE, NONCE_OFFSET
from ..params import solution_sizes

Bytes = bytes | bytearray

# The data, and the longest compact size.
START_SIZE = DATA_SIZE + 9


def has_usual_version(start: Bytes) -> bool:
    """A small number, or one with BIP 9's top bits."""
    version = int.from_bytes(start[:4], "little")
    return len(start) >= 4 and (0 < version < 1 << 17 or version >> 28 == 2)


def has_usual_bits(start: Bytes) -> bool:
    return len(start) >= NONCE_OFFSET and 0x18 <= start[NONCE_OFFSET - 1] <= 0x21


def announced_end(start: Bytes) -> int | None:
    """Where the header ends, if it has a readable compact size."""
    try:
        sized = read_compact_size(start, DATA_SIZE)
    except InputError:
        return None
    return sized and sum(sized)


def has_usual_size(start: Bytes) -> bool:
    """Whether some parameter set has solutions of the size that it announces."""
    try:
        sized = read_compact_size(start, DATA_SIZE)
    except InputError:
        return False
    return sized is not None and sized[0] in solution_sizes()


def count(start: Bytes) -> int:
    """0 to 3. A header has all three, and two if a byte of it is damaged."""
    return has_usual_version(start) + has_usual_bits(start) + has_usual_size(start)


def count_in_hex(digits: str) -> int:
    return count(bytes.fromhex(digits[: min(2 * START_SIZE, len(digits) & ~1)]))
