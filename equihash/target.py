"""Difficulty targets, and Bitcoin's compact form of them, `bits`."""

from .arguments import integer
from .errors import InputError

MAX_TARGET = (1 << 256) - 1
_SIGN = 0x800000


def checked_target(target: int) -> int:
    if not 0 <= (target := integer(target, "a target")) <= MAX_TARGET:
        raise InputError(f"a target is an int from 0 to 2**256 - 1, not {target!r}")
    return target


def target_from_bits(bits: int) -> int:
    """`bits` are a size in bytes, then a sign and the target's three leading bytes.

    Raises `InputError` for bits that nodes refuse.
    """
    if not 0 <= (bits := integer(bits, "bits")) < 1 << 32:
        raise InputError(f"bits {bits:x} do not fit in 4 bytes")
    target = (bits & _SIGN - 1) << 8 * (bits >> 24) >> 24
    if target == 0:
        raise InputError(f"bits {bits:08x} give a target of zero")
    if bits & _SIGN:
        raise InputError(f"bits {bits:08x} give a negative target")
    if target > MAX_TARGET:
        raise InputError(f"bits {bits:08x} give a target that overflows 256 bits")
    return target


def bits_from_target(target: int) -> int:
    """The compact form of `target`, rounded down to three bytes."""
    target = checked_target(target)
    size = target.bit_length() // 8 + 1  # leaves the sign clear
    return size << 24 | target << 24 >> 8 * size


def work_of(target: int) -> int:
    """The hashes that it takes, on average, to meet the target."""
    return (1 << 256) // (target + 1)
