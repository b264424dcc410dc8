"""Writes the packaged vectors from the reference: `python vectors/generate.py [--large] [DIR]`.

`--large` adds zcash.jsonl, which takes the reference some minutes and 10 GB of memory.
"""

import argparse
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, count
from pathlib import Path

from equihash import Params, Reason, reference
from equihash.solution import pack

Record = dict[str, object]

SMALL = Params(48, 5)
# The 4-byte counter follows the input: it ends a block at 124, and straddles two from 125 to 127.
BOUNDARY_LENGTHS = (0, 1, 123, 124, 125, 126, 127, 128, 129, 140, 251, 252, 253, 255, 256, 257)


def inputs(length: int) -> Iterator[bytes]:
    """Arbitrary bytes that are the same on every machine."""
    return (hashlib.shake_128(f"equihash {seed}".encode()).digest(length) for seed in count())


def record(name: str, params: Params, data: bytes, **fields: object) -> Record:
    return {
        "id": f"{params.n}-{params.k}-{name}",
        "n": params.n,
        "k": params.k,
        "personalization": params.personalization.decode(),
        "input": data.hex(),
        **fields,
    }


def complete_set(name: str, params: Params, length: int, sizes: range) -> Record:
    """The first input of `length` bytes whose number of solutions is in `sizes`."""
    solved = ((data, reference.solve(data, params)) for data in inputs(length))
    data, solutions = next(pair for pair in solved if len(pair[1]) in sizes or length == 0)
    hexes = [solution.hex() for solution in solutions]
    return record(name, params, data, solutions=hexes, complete=True, valid=True)


def complete_sets() -> Iterator[Record]:
    some = range(1, 100)
    for length in BOUNDARY_LENGTHS:
        yield complete_set(f"length-{length}", SMALL, length, some)
    yield complete_set("no-solution", SMALL, 140, range(1))
    yield complete_set("many-solutions", SMALL, 140, range(9, 100))
    yield complete_set("personalization", Params(48, 5, b"Example!"), 140, some)
    for n, k in ((32, 3), (40, 4), (72, 5), (96, 5), (96, 7)):
        yield complete_set("header", Params(n, k), 140, some)


def near_misses(data: bytes) -> Iterator[bytes]:
    """Ordered trees that may repeat an index, and whose root has at least one zero digit."""
    digit = SMALL.digit_bits
    nodes: list[reference.Node] = [
        (reference.string(data, index, SMALL), (index,)) for index in range(SMALL.string_count)
    ]
    for level in range(1, SMALL.k):
        groups = defaultdict(list)
        for node in nodes:
            groups[node[0] >> SMALL.n - level * digit].append(node)
        pairs = (pair for group in groups.values() for pair in combinations(group, 2))
        nodes = [(a ^ b, min(x, y) + max(x, y)) for (a, x), (b, y) in pairs if a != b]
    for (a, x), (b, y) in combinations(nodes, 2):
        if 0 in divmod(a ^ b, 1 << digit):
            yield pack(min(x, y) + max(x, y), SMALL.index_bits)


def single_faults() -> Iterator[Record]:
    data = next(data for data in inputs(140) if reference.solve(data, SMALL))
    valid = reference.solve(data, SMALL)[0]
    indices, half = valid.indices, SMALL.index_count // 2
    cases = {
        "empty": b"",
        "one-byte-short": bytes(valid)[:-1],
        "one-byte-long": bytes(valid) + b"\0",
        "swapped-leaves": pack((indices[1], indices[0], *indices[2:]), SMALL.index_bits),
        "swapped-halves": pack(indices[half:] + indices[:half], SMALL.index_bits),
    }
    for name, solution in cases.items():
        yield fault(name, data, solution)
    for reason in (Reason.DUPLICATE_INDICES, Reason.NO_COLLISION, Reason.NONZERO_ROOT):
        trees = ((data, tree) for data in inputs(140) for tree in near_misses(data))
        alone = next(pair for pair in trees if reference.broken_rules(*pair, SMALL) == [reason])
        yield fault(reason.replace("_", "-"), *alone)


def fault(name: str, data: bytes, solution: bytes) -> Record:
    (reason,) = reference.broken_rules(data, solution, SMALL)
    verdict = {"valid": False, "reason": reason, "all_reasons": [reason]}
    return record(name, SMALL, data, solution=solution.hex(), **verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    files = {"complete_sets": list(complete_sets()), "single_faults": list(single_faults())}
    if arguments.large:
        files["zcash"] = [complete_set("header", Params(), 140, range(1, 100))]
    for name, records in files.items():
        lines = "".join(json.dumps(entry) + "\n" for entry in records)
        (arguments.folder / f"{name}.jsonl").write_bytes(lines.encode())


if __name__ == "__main__":
    main()
