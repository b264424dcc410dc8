"""Made-up histories, the same for a seed in every version of Python."""

import hashlib

from equihash import bits_from_target, target_from_bits
from equihash.chain.difficulty import Past


def history(seed, limit, pace):
    """70 headers about `pace` seconds apart. Some times go back, and some gaps are long."""
    past, time = [], 1_700_000_000
    for number in range(70):
        a, b, *_ = hashlib.sha256(f"{seed} {number}".encode()).digest()
        time += pace * (a - 50) // 100 + 9 * pace * (a > 245)
        past.append(
            Past(time, target_from_bits(bits_from_target((limit >> 16) * (300 + b) // 400)))
        )
    return tuple(past)
