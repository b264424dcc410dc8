"""Equihash as plainly as it can be written: the oracle for the fast code.

It shares no logic with the C library or the kernels. Solving takes milliseconds at (48,5),
seconds at (96,5), and minutes and some 10 GB at (200,9).
"""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from .arguments import instance, integer
from .params import ZCASH, Params
from .solution import BytesLike, Solution, as_bytes, params_of, unpack
from .verdict import Reason, Verdict

# The XOR of a subtree's strings, and its indices in order.
Node = tuple[int, tuple[int, ...]]


def string(data: bytes, index: int, params: Params = ZCASH) -> int:
    """The n-bit string at `index`, as a number whose highest bit is the string's first."""
    counter, place = divmod(integer(index, "index"), params.strings_per_digest)
    digest = hashlib.blake2b(
        data + struct.pack("<I", counter),
        digest_size=params.strings_per_digest * params.string_bytes,
        person=params.personalization + struct.pack("<II", params.n, params.k),
    ).digest()
    piece = digest[place * params.string_bytes : (place + 1) * params.string_bytes]
    return int.from_bytes(piece) >> (8 * params.string_bytes - params.n)


def broken_rules(data: bytes, solution: bytes, params: Params = ZCASH) -> list[Reason]:
    """Every rule that `solution` breaks, in the order of `Reason`."""
    if len(solution) != params.solution_size:
        return [Reason.WRONG_LENGTH]
    indices = unpack(solution, params.index_bits)
    broken = set()
    if len(set(indices)) < len(indices):
        broken.add(Reason.DUPLICATE_INDICES)

    nodes: list[Node] = [(string(data, index, params), (index,)) for index in indices]
    for level in range(params.k):
        siblings = list(zip(nodes[::2], nodes[1::2], strict=True))
        if any(left[0] >= right[0] for (_, left), (_, right) in siblings):
            broken.add(Reason.OUT_OF_ORDER)
        nodes = [(a ^ b, left + right) for (a, left), (b, right) in siblings]
        if any(digit(xor, level, params) for xor, _ in nodes):
            broken.add(Reason.NO_COLLISION)
    if digit(nodes[0][0], params.k, params):
        broken.add(Reason.NONZERO_ROOT)
    return [reason for reason in Reason if reason in broken]


def verify(
    data: BytesLike, solution: Solution | BytesLike, params: Params | None = None
) -> Verdict:
    params = params_of(solution, params)
    broken = broken_rules(as_bytes(data, "data"), as_bytes(solution, "solution"), params)
    return Verdict(broken[0] if broken else None)


def solve(data: BytesLike, params: Params = ZCASH) -> list[Solution]:
    """Every solution, sorted by bytes: Wagner's algorithm with no limit on any table."""
    data, params = as_bytes(data, "data"), instance(params, Params, "params")
    nodes: list[Node] = [(string(data, i, params), (i,)) for i in range(params.string_count)]
    for level in range(1, params.k):
        nodes = list(_join(nodes, ignored_bits=params.n - level * params.digit_bits))
    roots = _join(nodes, ignored_bits=0)
    return sorted((Solution.from_indices(indices, params) for _, indices in roots), key=bytes)


def _join(nodes: list[Node], ignored_bits: int) -> Iterator[Node]:
    """Joins every two nodes that share no index and agree on all but their last bits."""
    groups = defaultdict(list)
    for node in nodes:
        groups[node[0] >> ignored_bits].append(node)
    for group in groups.values():
        for (a, left), (b, right) in combinations(group, 2):
            if set(left).isdisjoint(right):
                yield a ^ b, min(left, right) + max(left, right)


def digit(value: int, position: int, params: Params) -> int:
    return (value >> (params.k - position) * params.digit_bits) % (1 << params.digit_bits)
