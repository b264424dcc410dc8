"""The GPU figures of docs/performance.md: `python benchmarks/gpu.py [SECTION...]`.

Needs the public vectors in EQUIHASH_VECTORS. Everything is timed through the public API.
"""

import csv
import hashlib
import itertools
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
from typing import NamedTuple
from unittest import mock

import psutil

import equihash
from equihash import Params
from equihash.header import ZCASH_GENESIS
from equihash.solving.gpu import layouts
from equihash.solving.limits import AMPERE, TURING, Limits


def run_bench(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "equihash", "bench", *arguments], check=True)


def rate() -> None:
    for device in ("cuda", "opencl"):
        run_bench("--nonces=20000", "--seed=1", "--device", device, "--profile")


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


class Held(NamedTuple):
    """What the card is held to: `EQUIHASH_GPU_LIMITS`, `memory` in MiB, and a layout."""

    limits: str = ""
    mib: int | None = None
    layout: str | None = None

    @property
    def environment(self) -> dict[str, str]:
        return {"EQUIHASH_GPU_LIMITS": self.limits}

    def solver(self, params: Params, device: str) -> equihash.Solver:
        with mock.patch.dict(os.environ, self.environment):
            memory = self.mib and self.mib << 20
            return equihash.Solver(params, device=device, memory=memory, layout=self.layout)


LARGE = {
    params: [Held(), Held("ampere"), Held("turing"), Held("256,32", little)]
    for params, little in ((Params(144, 5), 2000), (Params(192, 7), 2600))
}


class Card(NamedTuple):
    """NVIDIA's figures for a card."""

    name: str
    family: str
    multiprocessors: int
    boost_ghz: float
    gb_per_s: int

    def stand_in(self, params: Params) -> Held:
        """That which runs the kernels that the planner gives this card under CUDA."""
        unit = AMPERE if self.family == "ampere" else TURING
        balance = self.gb_per_s / (self.multiprocessors * self.boost_ghz)
        limits = Limits(1024, unit.room(1), 1 << 40, 1 << 40, 0, 0, unit, balance)
        rounds = layouts.fitted(params, limits, layouts.named("auto")).rounds
        is_shared = params in LARGE and rounds[0].parts > 1
        return Held(self.family, layout="shared" if is_shared else None)

    def milliseconds(self, on_stand_in: float, gigabytes: float) -> float:
        """The longer of its multiprocessors' time and its memory's."""
        work = on_stand_in * (48 * 1.98) / (self.multiprocessors * self.boost_ghz)
        return max(work, 1000 * gigabytes / (0.9 * self.gb_per_s))


COMMON_CARDS = [
    Card("GTX 1660 Super", "turing", 22, 1.785, 336),
    Card("RTX 2070", "turing", 36, 1.62, 448),
    Card("RTX 3060", "ampere", 28, 1.777, 360),
    Card("RTX 3070", "ampere", 46, 1.725, 448),
    Card("RTX 3080", "ampere", 68, 1.71, 760),
    Card("RTX 4090", "ampere", 128, 2.52, 1008),
]


def milliseconds(solver: equihash.Solver, nonces: int) -> float:
    """Of a nonce in a steady stream."""
    list(solver.solve_many(ZCASH_GENESIS.inputs(nonces // 8)))
    began = time.perf_counter()
    list(solver.solve_many(ZCASH_GENESIS.inputs(nonces)))
    return (time.perf_counter() - began) / nonces * 1e3


def cards() -> None:
    """Needs Nsight Compute, as `ncu`, with the right to read the card's counters."""
    for params in (Params(), *LARGE):
        settings = [Held(), Held("ampere"), Held("turing")]
        settings += [Held("ampere", layout="shared")] if params in LARGE else []
        measured = {}
        for held in settings:
            with held.solver(params, "cuda") as solver:
                taken = milliseconds(solver, 64 if params in LARGE else 1000)
                (plan,) = solver.plans
            gigabytes = counted_bytes(params, held) / 1e9
            measured[held] = taken, gigabytes
            sizes = f"{plan.nonce_bytes / 2**20:,.0f} MiB, {gigabytes:.2f} GB moved"
            print(f"{params} {held}: {plan.layout}, {taken:.3f} ms, {sizes}")
        for card in COMMON_CARDS:
            taken = card.milliseconds(*measured[card.stand_in(params)])
            solutions = 2 if params in LARGE else 1.88
            print(f"  {card.name}: an estimated {1000 * solutions / taken:,.0f} Sol/s", flush=True)


def counted_bytes(params: Params, held: Held) -> int:
    """What one nonce's kernels move to and from the card's memory, through CUDA."""
    counter = ["ncu", "--metrics=dram__bytes.sum", "--cache-control=none", "--clock-control=none"]
    kernels = params.k + 3  # of one nonce. The self-test's come first
    counter += [f"--launch-skip={kernels}", "--csv", "--print-units=base"]
    solver = f"Solver(Params({params.n}, {params.k}), device='cuda', layout={held.layout!r})"
    command = [
        *counter,
        sys.executable,
        "-c",
        f"from equihash import *; {solver}.solve(bytes(140))",
    ]
    output = subprocess.check_output(command, env=os.environ | held.environment, text=True)
    rows = list(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))
    assert [rows[0]["Kernel Name"], len(rows)] == ["reset", kernels]
    return sum(int(row["Metric Value"].replace(",", "")) for row in rows)


def large_profile() -> None:
    run_bench("--nonces=1000", "--params=210,9")
    for params in LARGE:
        with mock.patch.dict(os.environ, Held("ampere").environment):
            run_bench("--nonces=50", f"--params={params.n},{params.k}", "--profile")


def large_yield(nonces: int = 128) -> None:
    """Of the solutions that the native solver finds."""
    for params, settings in LARGE.items():
        with equihash.Solver(params, device="cpu") as solver:
            results = solver.solve_many(ZCASH_GENESIS.inputs(nonces))
            right = {result.data: set(result.solutions) for result in results}
        total = sum(map(len, right.values()))
        for held, device in itertools.product(settings, ("cuda", "opencl")):
            with held.solver(params, device) as solver:
                found = sum(len(right[r.data] & set(r.solutions)) for r in solver.solve_many(right))
            print(f"{params} {held}, {device}: {found} of {total}", flush=True)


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
    cards,
    large_profile,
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
