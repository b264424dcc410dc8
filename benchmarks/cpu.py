"""The CPU figures of docs/performance.md, as ratios within one run.

    python benchmarks/cpu.py [--solver COMMAND]... [--large-solver COMMAND] [--verifier COMMAND]...

Each COMMAND runs a peer on one thread, and prints a count and the seconds that it took: the
solutions of 10 (200,9) nonces, some (144,5) nonces, or verifications of a (200,9) solution.
Ours and the peer take turns, and the best turn of each counts. EQUIHASH_LANES forces a SIMD path.
"""

import argparse
import shlex
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial

import equihash
from equihash.header import ZCASH_GENESIS

Measure = Callable[[], float]
# Nonces 0 to 9 of the zero header, which have 20 solutions: peers assume a nonce's tail is zero.
INPUTS = list(equihash.Header(version=0).inputs(10))


def peer(command: str) -> float:
    count, seconds = subprocess.check_output(shlex.split(command), text=True).split()
    return int(count) / float(seconds)


def solving(solver: equihash.Solver, inputs: list[bytes], *, count_nonces: bool = False) -> float:
    began = time.perf_counter()
    solutions = sum(len(result.solutions) for result in solver.solve_many(inputs))
    return (len(inputs) if count_nonces else solutions) / (time.perf_counter() - began)


def sharing(params: equihash.Params, threads: int, count: int) -> None:
    """A shared host's speed drifts within a second, so the solvers take turns at every input."""
    with (
        equihash.Solver(params, device="cpu", threads=1) as one,
        equihash.Solver(params, device="cpu", threads=threads) as many,
    ):
        turns = [
            [timeit.timeit(partial(solver.solve, data), number=1) for solver in (one, many)]
            for data in equihash.Header(version=0).inputs(count + 1)
        ]
    alone, shared = map(statistics.mean, zip(*turns[1:], strict=True))  # the first maps memory
    print(f"{params}: {shared:.3f} s shared, {alone:.3f} s on one thread, {alone / shared:.2f}x")


def verifying(data: bytes, solution: bytes, count: int = 5000) -> float:
    began = time.perf_counter()
    valid = sum(equihash.verify(data, solution).valid for _ in range(count))
    return valid / (time.perf_counter() - began)


def compare(title: str, ours: Measure, other: Measure, turns: int = 3) -> None:
    rates = [(ours(), other()) for _ in range(turns)]
    best, other_best = max(rate for rate, _ in rates), max(rate for _, rate in rates)
    print(f"{title}: {best:,.2f} against {other_best:,.2f} a second, {best / other_best:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--solver", "--verifier"):
        parser.add_argument(option, metavar="COMMAND", action="append", default=[])
    parser.add_argument("--large-solver", metavar="COMMAND")
    parser.add_argument("--two-threads", action="store_true")
    parser.add_argument("--sharing", type=int, metavar="THREADS", help="against one thread")
    arguments = parser.parse_args()

    with equihash.Solver(device="cpu", threads=1) as one:
        solution = bytes(one.solve(ZCASH_GENESIS.data)[0])
        print(f"{one.plans[0].device}, {one.plans[0].nonce_bytes / 2**20:.0f} MiB a thread")
        for command in arguments.solver:
            compare(f"(200,9), {command}", partial(solving, one, INPUTS), partial(peer, command))
        if arguments.two_threads:
            with equihash.Solver(device="cpu", threads=2) as two:
                compare("two threads", partial(solving, two, INPUTS), partial(solving, one, INPUTS))
    if arguments.sharing:
        sharing(equihash.Params(), arguments.sharing, 100)
        sharing(equihash.Params(192, 7), arguments.sharing, 5)
    for command in arguments.verifier:
        ours = partial(verifying, ZCASH_GENESIS.data, solution)
        compare(f"verifying, {command}", ours, partial(peer, command))
    if arguments.large_solver:
        with equihash.Solver(equihash.Params(144, 5), device="cpu", threads=1) as large:
            large.solve(b"")
            ours = partial(solving, large, INPUTS[:2], count_nonces=True)
            compare("(144,5) nonces", ours, partial(peer, arguments.large_solver), turns=1)


if __name__ == "__main__":
    main()
