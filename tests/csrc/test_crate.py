"""The verdicts equal those of the `equihash` crate, which Zcash's node uses."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from equihash import Params, Reason, Solver, verify
from equihash.solution import pack
from vectors.generate import near_misses

from ..support import SMALL, random_inputs, run

# The parameters, and how many inputs to solve. The crate takes indices of up to 25 bits.
SOLVED = {
    (32, 3): 1000,
    (48, 5): 2000,
    (56, 6): 1500,
    (40, 4): 500,
    (64, 3): 100,
    (72, 5): 400,
    (96, 5): 300,
    (104, 7): 300,
    (144, 8): 100,
    (160, 9): 100,
    (200, 9): 40,
    (144, 5): 2,
    (192, 7): 1,
}


def mutations(data, solution, rng):
    def packed(indices):
        return data, pack(indices, params.index_bits)

    def flipped(value):
        return (int.from_bytes(value) ^ 1 << rng.randrange(8 * len(value))).to_bytes(len(value))

    params, indices, encoding = solution.params, list(solution.indices), bytes(solution)
    yield data, encoding
    yield flipped(data), encoding
    yield data, encoding[: rng.randrange(len(encoding))]
    yield data, encoding + bytes(rng.randint(1, 4))
    yield packed(sorted(indices))
    for _ in range(3):
        half = 1 << rng.randrange(params.k)
        start = rng.randrange(0, len(indices), 2 * half)
        before, after = indices[:start], indices[start + 2 * half :]
        left, right = indices[start : start + half], indices[start + half : start + 2 * half]
        yield packed(before + right + left + after)
        yield packed(before + left + left + after)
        yield data, flipped(encoding)


def cases():
    rng = random.Random(1)
    for n_k, count in SOLVED.items():
        inputs = [rng.randbytes(rng.choice([140, rng.randint(1, 300)])) for _ in range(count)]
        with Solver(Params(*n_k), device="cpu") as solver:
            for result in solver.solve_many(inputs):
                for solution in result.solutions:
                    yield from ((solver.params, *c) for c in mutations(result.data, solution, rng))
    # No mutation breaks only the last rules.
    for data in random_inputs(10):
        yield from ((SMALL, data, tree) for tree in near_misses(data))


def line(params, data, proof):
    fields = {"n": params.n, "k": params.k, "personalization": "ZcashPoW"}
    return json.dumps(fields | {"input": data.hex(), "solution": proof.hex()}) + "\n"


@pytest.mark.slow
def test_verdicts_equal_the_crates(tool, tmp_path):
    crate = shutil.copytree(Path(__file__).parent / "crate", tmp_path / "crate")
    all_cases = list(cases())
    lines = "".join(line(*case) for case in all_cases)
    theirs = run(
        tool("cargo"), "run", "--release", "--quiet", cwd=crate, input=lines
    ).stdout.split()
    ours = [verify(data, proof, params) for params, data, proof in all_cases]

    assert [verdict.valid for verdict in ours] == [word == "valid" for word in theirs]
    reasons = Counter(verdict.reason for verdict in ours)
    print(f"{len(ours):,} verdicts: {reasons}")
    assert len(ours) >= 100_000
    assert min(reasons[reason] for reason in (None, *Reason)) >= 1000
