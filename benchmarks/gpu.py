"""The GPU figures of docs/performance.md: `python benchmarks/gpu.py [SECTION...]`.

Needs the public vectors in EQUIHASH_VECTORS. Everything goes through the public API.
"""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import equihash
from equihash import Params
from equihash.header import ZCASH_GENESIS


def run_bench(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "equihash", "bench", *arguments], check=True)


def rate() -> None:
    for device in ("cuda", "opencl"):
        run_bench("--nonces=20000", "--seed=1", "--device", device, "--profile")
    run_bench("--nonces=6000", "--seed=1", "--device=opencl,cpu")
    run_bench("--nonces=2000", "--memory=256MiB")


def verifier() -> None:
    """Its share of the host's time is this, times the rate."""
    solution = equihash.solve(ZCASH_GENESIS.data)[0]
    seconds = timeit.timeit(lambda: equihash.verify(ZCASH_GENESIS.data, solution), number=5000)
    print(f"{seconds / 5000 * 1e6:.1f} us a solution")


def submitted(nonces: int = 8000) -> None:
    """`submit`, beside `solve_many` on the same inputs."""
    inputs = list(ZCASH_GENESIS.inputs(nonces))
    with equihash.Solver() as solver:
        ways: dict[str, Callable[[], object]] = {
            "warming": lambda: list(solver.solve_many(inputs[:100])),
            "solve_many": lambda: list(solver.solve_many(inputs)),
            "submit": lambda: [future.result() for future in list(map(solver.submit, inputs))],
        }
        seconds = {name: timeit.timeit(way, number=1) for name, way in ways.items()}
    print(f"submit has {seconds['solve_many'] / seconds['submit']:.1%} of solve_many's rate")


def portable() -> None:
    run_bench("--nonces", "2000", "--layout", "portable", "--device", "opencl")


# For each large parameter set, the options of a solver: the default, the default on OpenCL, with
# little memory, and with that and the 256 work-items and 48 KiB of many cards.
LARGE: dict[Params, list[dict[str, Any]]] = {
    params: [
        {},
        {"device": "opencl"},
        {"memory": mib << 20},
        {"memory": mib << 20, "device": "opencl", "layout": "padded"},
    ]
    for params, mib in ((Params(144, 5), 2000), (Params(192, 7), 2600))
}


def large() -> None:
    run_bench("--nonces", "1000", "--params", "210,9")
    for params, settings in LARGE.items():
        for options in settings:
            words = [f"--{name}={value}" for name, value in options.items()]
            run_bench("--nonces=200", "--seed=1", f"--params={params}", *words or ["--profile"])


def large_yield(wanted: int = 500) -> None:
    """Of the first solutions that the native solver finds."""
    for params, settings in LARGE.items():
        right: dict[bytes, set[equihash.Solution]] = {}
        with equihash.Solver(params, device="cpu") as solver:
            for result in solver.solve_many(ZCASH_GENESIS.inputs()):
                right[result.data] = set(result.solutions)
                if (total := sum(map(len, right.values()))) >= wanted:
                    break
        for options in settings:
            with equihash.Solver(params, **options) as solver:
                found = sum(len(right[r.data] & set(r.solutions)) for r in solver.solve_many(right))
            print(f"{params} {options}: {found} of {total}")


def solutions_found() -> None:
    path = Path(os.environ["EQUIHASH_VECTORS"], "complete_200_9.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for device, layout in (("cuda", None), ("opencl", None), ("opencl", "portable")):
        found = stated = further = 0
        with equihash.Solver(device=device, layout=layout) as solver:
            results = solver.solve_many(bytes.fromhex(record["input"]) for record in records)
            for record, result in zip(records, results, strict=True):
                prints = {hashlib.sha256(bytes(s)).hexdigest()[:16] for s in result.solutions}
                found += len(prints.intersection(record["fingerprints"]))
                further += len(prints.difference(record["fingerprints"]))
                stated += len(record["fingerprints"])
        print(f"{device} {solver.plans[0].layout}: {found} of {stated} found, and {further} others")


def start_up() -> None:
    """The whole process: with empty caches, NVIDIA's own included, and then again."""
    for device in ("cuda", "opencl"):
        with tempfile.TemporaryDirectory() as folder:
            names = ("HOME", "XDG_CACHE_HOME", "CUDA_CACHE_PATH")
            environment = os.environ | dict.fromkeys(names, folder)
            times = []
            for _ in range(4):
                began = time.perf_counter()
                command = [sys.executable, "-m", "equihash", "solve", "--device", device]
                subprocess.run(command, check=True, capture_output=True, env=environment)
                times.append(time.perf_counter() - began)
        print(f"{device}: {times[0]:.2f} s, then {statistics.median(times[1:]):.2f} s")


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
    submitted,
    portable,
    large,
    large_yield,
    solutions_found,
    start_up,
    steadiness,
]

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    for name in sys.argv[1:] or by_name:
        print(f"== {name}", flush=True)
        by_name[name]()
