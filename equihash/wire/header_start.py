"""How much some bytes look like a header's start. One damaged byte costs at most one point."""

from ..errors import InputError
from ..params import solution_sizes
from . import DATA_SIZE, NONCE_OFFSET, read_compact_size

Bytes = bytes | bytearray

# The data, and the longest compact size.
START_SIZE = DATA_SIZE + 9
# The versions that nearly every header has, as it starts in hex.
COMMON_VERSIONS = ("03000000", "04000000", "00000020")


def announced_end(start: Bytes) -> int | None:
    """Where the header ends, if it has a readable compact size."""
    sized = _compact_size(start)
    return sized and sum(sized)


def has_usual_size(start: Bytes) -> bool:
    """Whether some parameter set has solutions of the size that it announces."""
    sized = _compact_size(start)
    return sized is not None and sized[0] in solution_sizes()


def score(start: Bytes) -> int:
    """0 to 3: a usual version, `bits` and size. A version is small, or has BIP 9's top bits."""
    version = int.from_bytes(start[:4], "little")
    has_usual_version = len(start) >= 4 and (0 < version < 1 << 17 or version >> 28 == 2)
    has_usual_bits = len(start) >= NONCE_OFFSET and 0x18 <= start[NONCE_OFFSET - 1] <= 0x21
    return has_usual_version + has_usual_bits + has_usual_size(start)


def score_of_hex(digits: str) -> int:
    return score(bytes.fromhex(digits[: min(2 * START_SIZE, len(digits) & ~1)]))


def _compact_size(start: Bytes) -> tuple[int, int] | None:
    try:
        return read_compact_size(start, DATA_SIZE)
    except InputError:
        return None
