"""The GPU figures of docs/performance.md: `python benchmarks/gpu.py [SECTION...]`.

Needs the public vectors in EQUIHASH_VECTORS. Everything goes through the public API.
"""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import psutil

import equihash
from equihash.header import ZCASH_GENESIS


def run_bench(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "equihash", "bench", *arguments], check=True)


def rate() -> None:
    run_bench("--nonces", "20000", "--profile")


def verifier() -> None:
    """Its share of the host's time is this, times the rate."""
    solution = equihash.solve(ZCASH_GENESIS.data)[0]
    seconds = timeit.timeit(lambda: equihash.verify(ZCASH_GENESIS.data, solution), number=5000)
    print(f"{seconds / 5000 * 1e6:.1f} us a solution")


def portable() -> None:
    run_bench("--nonces", "5000", "--layout", "portable")


def large() -> None:
    for params in ("144,5", "192,7", "210,9"):
        run_bench("--nonces", "200", "--params", params)


def solutions_found() -> None:
    path = Path(os.environ["EQUIHASH_VECTORS"], "complete_200_9.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for layout in (None, "portable"):
        found = stated = further = 0
        with equihash.Solver(layout=layout) as solver:
            results = solver.solve_many(bytes.fromhex(record["input"]) for record in records)
            for record, result in zip(records, results, strict=True):
                prints = {hashlib.sha256(bytes(s)).hexdigest()[:16] for s in result.solutions}
                found += len(prints.intersection(record["fingerprints"]))
                further += len(prints.difference(record["fingerprints"]))
                stated += len(record["fingerprints"])
        print(f"{solver.plans[0].layout}: {found} of {stated} found, and {further} others")


def start_up() -> None:
    """The whole process, beside one that only opens the driver."""
    driver = (
        "import pyopencl as cl; cl.CommandQueue(cl.Context([next(d for p in cl.get_platforms() "
        "for d in p.get_devices() if d.type & cl.device_type.GPU)]))"
    )
    for name, arguments in (("driver", ["-c", driver]), ("solve", ["-m", "equihash", "solve"])):
        times = []
        for _ in range(3):
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            times.append(time.perf_counter() - began)
        print(f"{name}: {statistics.median(times):.2f} s")


def steadiness(nonces: int = 200_000, step: int = 20_000) -> None:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"]
    with equihash.Solver() as solver:
        solutions, began = 0, time.perf_counter()
        for count, result in enumerate(solver.solve_many(ZCASH_GENESIS.inputs(nonces)), start=1):
            solutions += len(result.solutions)
            if count % step == 0:
                sol_per_s = solutions / (time.perf_counter() - began)
                host = psutil.Process().memory_info().rss >> 20
                device = subprocess.check_output(query, text=True).strip()
                print(f"{count:,}: {sol_per_s:,.0f} Sol/s, host {host} MiB, device {device}")
                solutions, began = 0, time.perf_counter()


SECTIONS: list[Callable[[], None]] = [
    rate,
    verifier,
    portable,
    large,
    solutions_found,
    start_up,
    steadiness,
]

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    for name in sys.argv[1:] or by_name:
        print(f"== {name}", flush=True)
        by_name[name]()
