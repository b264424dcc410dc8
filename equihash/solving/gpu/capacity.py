"""How many entries and pairs a row, or a part of a row, must hold. docs/design.md derives these."""

import math
from functools import cache

from ...params import Params
from ...system.native import c_params, lib
from .geometry import round_up

# The margin above the mean, in standard deviations. csrc/capacity.c gives a row the same.
_SIGMAS = 5.0
# Tiny tables have heavier tails than the model, and room for them costs nothing.
LEAST_SLOTS = 512
_LEAST_PAIRS = 1024


@cache
def growth(params: Params, number: int) -> float:
    """How much larger than its mean table `number` may be. csrc/capacity.c has the model."""
    return float(lib.equihash_table_growth(c_params(params), number))


def entries(params: Params, number: int, keys: int) -> int:
    """The capacity, in entries, of a row or a part of table `number` that covers `keys` keys.

    Rounded up so that every row starts on a multiple of 64 bytes.
    """
    mean = growth(params, number) * _strings(params, keys)
    return max(LEAST_SLOTS, round_up(mean + _SIGMAS * math.sqrt(mean), 16))


def pairs(params: Params, number: int, keys: int) -> int:
    """The capacity, in pairs, of a row or a part of table `number` that covers `keys` keys.

    Keys with Poisson(m) entries give m**2 / 2 pairs each, with a variance of 1 + 2m times that.
    """
    if number == params.k - 1:  # the last round collides two digits at once, and few pairs survive
        return _LEAST_PAIRS
    mean = growth(params, number + 1) * _strings(params, keys)
    variance = mean * (1 + 4 * growth(params, number))
    return max(_LEAST_PAIRS, round_up(mean + _SIGMAS * math.sqrt(variance), 16))


def _strings(params: Params, keys: int) -> int:
    return keys * (params.string_count >> params.digit_bits)
