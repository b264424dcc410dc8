"""The size of each table, found by sorting. It shares nothing with the kernels.

`python -m tests.solving.gpu.oracle N K NONCE` prints an entry for known_answers.py.
"""

import sys

import numpy as np

from equihash import Params, reference, solve
from equihash.header import ZCASH_GENESIS
from equihash.solving.gpu.known_answers import KnownAnswer, fingerprint


def table_sizes(data, params, most=None):
    """For each table, its entries whose next bit is 0 and those whose next bit is 1."""
    strings = (reference.string(data, index, params) for index in range(params.string_count))
    digits = (reference.digit(s, at, params) for s in strings for at in range(params.k + 1))
    table = np.fromiter(digits, np.uint32).reshape(-1, params.k + 1)
    for number in range(1, params.k + 1):
        upper = int((table[:, 0] >> params.digit_bits - 1).sum())
        yield len(table) - upper, upper
        if most and len(table) > most:
            return
        table = table[np.argsort(table[:, 0])]
        xors, left, distance = [table[:0, 1:]], np.arange(len(table)), 0
        while len(left):
            distance += 1
            left = left[left + distance < len(table)]
            left = left[table[left, 0] == table[left + distance, 0]]
            xors.append(table[left, 1:] ^ table[left + distance, 1:])
        table = np.concatenate(xors)
        table = table[table.any(axis=1) != (number == params.k)]
    yield len(table), 0


def known_answer(params, nonce):
    data = ZCASH_GENESIS.replace(nonce=nonce).data
    solutions = [bytes(solution) for solution in solve(data, params, device="cpu")]
    sizes = tuple(table_sizes(data, params))
    return KnownAnswer(nonce, len(solutions), fingerprint(solutions), sizes)


if __name__ == "__main__":
    n, k, nonce = map(int, sys.argv[1:])
    print(f"({n}, {k}): {known_answer(Params(n, k), nonce)},")
