"""`equihash bench`."""

import hashlib
import secrets
import statistics
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Annotated

from typer import Option

from ..errors import InputError
from ..header import Header
from ..solving.backend import Stage
from ..solving.gpu.layouts import LAYOUTS, SUFFIXES
from ..solving.solver import Solver
from . import grind, options
from .output import Status, progress, say, say_json, say_table, warn
from .solvers import describe_devices

_DEFAULT_SECONDS = 5.0
# Latency and the profile each take this many nonces, or as many as fit in the time.
_SAMPLES = 200
_SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Figures:
    device: str
    layout: str
    nonces: int
    solutions: int
    dropped: int
    seconds: float
    sol_per_s: float
    host_cores: float  # processor time over wall time, verifying included
    latency_seconds: float
    in_flight: int
    nonce_bytes: int
    seed: int
    bytes_moved: int | None  # for a nonce, by the first GPU


def bench(
    nonces: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Nonces to solve.  [default: 5 seconds' worth]"),
    ] = None,
    seed: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Repeat the inputs of the run that printed this seed."),
    ] = None,
    profile: Annotated[
        bool, Option("--profile", help="Show each round's time, traffic and entries.")
    ] = False,
    layout: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Force a GPU layout: {', '.join(LAYOUTS)}. "
            f"It may end in +{', +'.join(SUFFIXES)}.",
        ),
    ] = None,
    algorithm: Annotated[
        grind.Name | None, Option(help="Time one of `equihash grind`'s searches instead.")
    ] = None,
    block: grind.BlockOption = None,
    table_size: grind.TableSizeOption = None,
    *,
    puzzle: options.Puzzle,
    hardware: options.Hardware,
    as_json: options.JsonOption = False,
) -> Status:
    """Measure verified solutions a second.

    It solves new inputs in each run, and divides by the elapsed time.

    \b
    Examples:
      equihash bench
      equihash bench --nonces 20000 --profile
      equihash bench --params 144,5 --json
      equihash bench --algorithm sha256d
    """
    if algorithm:
        if any(
            (profile, layout, puzzle.is_given, hardware.threads, hardware.memory, seed is not None)
        ):
            raise InputError("--algorithm takes none of Equihash's options")
        return grind.bench_algorithm(
            algorithm, block, table_size, nonces, _DEFAULT_SECONDS, hardware.device, as_json
        )
    if (block, table_size) != (None, None):
        raise InputError("--block and --table-size need --algorithm")
    chosen = puzzle.chosen()
    seed = secrets.randbits(32) if seed is None else seed
    with Solver(chosen, layout=layout, on_warning=warn, **hardware.keywords()) as solver:
        figures = _measure(solver, nonces, seed)
        samples = min(_SAMPLES, round(_SAMPLE_SECONDS / figures.latency_seconds) + 1)
        stages = solver.profile(inputs_for(seed, "profile", samples)) if profile else []
    if as_json:
        kernels = {"profile": [asdict(stage) for stage in stages]} if profile else {}
        say_json({"n": chosen.n, "k": chosen.k, **asdict(figures), **kernels})
        return Status.OK
    _show(figures)
    if stages:
        say("")
        _show_profile(stages)
    return Status.OK


def inputs_for(seed: int, purpose: str, count: int | None) -> Iterator[bytes]:
    """Inputs from a header derived from the seed. A fixed header would bias the solution count."""
    root = hashlib.sha256(f"equihash {purpose} {seed}".encode()).hexdigest()
    return Header(merkle_root=root).inputs(count)


def _measure(solver: Solver, nonces: int | None, seed: int) -> Figures:
    in_flight = sum(plan.in_flight for plan in solver.plans)
    # Creates every runner, and lets a runtime record its launches, before the clock starts.
    for _ in solver.solve_many(inputs_for(seed, "warming", 4 * in_flight)):
        pass

    inputs = inputs_for(seed, "rate", nonces)
    solved = solutions = dropped = 0

    def rate(nonces_per_second: float) -> str:
        return f"{solutions / solved * nonces_per_second:,.1f} Sol/s"

    with progress("nonces", nonces, remark=rate) as advance:
        began, processor_began = time.perf_counter(), time.process_time()
        for result in solver.solve_many(inputs if nonces else _during(_DEFAULT_SECONDS, inputs)):
            solved += 1
            solutions += len(result.solutions)
            dropped += result.dropped
            advance(1)
        seconds, processor = time.perf_counter() - began, time.process_time() - processor_began

    return Figures(
        device=describe_devices(solver),
        layout=", ".join(plan.layout for plan in solver.plans),
        nonces=solved,
        solutions=solutions,
        dropped=dropped,
        seconds=seconds,
        sol_per_s=solutions / seconds,
        host_cores=processor / seconds,
        latency_seconds=statistics.median(_latencies(solver, seed)),
        in_flight=in_flight,
        nonce_bytes=max(plan.nonce_bytes for plan in solver.plans),
        seed=seed,
        bytes_moved=next((plan.bytes_moved for plan in solver.plans if plan.bytes_moved), None),
    )


def _latencies(solver: Solver, seed: int) -> Iterator[float]:
    for data in _during(_SAMPLE_SECONDS, inputs_for(seed, "latency", _SAMPLES)):
        began = time.perf_counter()
        solver.solve(data)
        yield time.perf_counter() - began


def _during(seconds: float, inputs: Iterator[bytes]) -> Iterator[bytes]:
    deadline = time.perf_counter() + seconds
    return takewhile(lambda _: time.perf_counter() < deadline, inputs)


def _show(figures: Figures) -> None:
    per_nonce = figures.solutions / figures.nonces
    say(f"device     {figures.device}, layout {figures.layout}")
    say(f"rate       {figures.sol_per_s:,.1f} verified Sol/s")
    say(
        f"nonces     {figures.nonces:,} in {figures.seconds:.2f} s, "
        f"{1000 * figures.seconds / figures.nonces:,.3f} ms each"
    )
    say(f"solutions  {figures.solutions:,}, {per_nonce:.3f} a nonce")
    say(f"dropped    {figures.dropped:,} entries")
    say(f"latency    {1000 * figures.latency_seconds:,.2f} ms for one nonce alone (median)")
    say(f"memory     {figures.nonce_bytes / 2**20:,.0f} MiB a nonce, {figures.in_flight} in flight")
    say(f"host       {figures.host_cores:.0%} of a core")
    say(f"seed       {figures.seed}")
    if figures.bytes_moved:
        say(f"moved      {figures.bytes_moved / 1e6:,.0f} MB a nonce to and from memory (computed)")


def _show_profile(stages: list[Stage]) -> None:
    columns = {
        "kernel": [stage.kernel for stage in stages],
        "time": [f"{stage.seconds * 1e6:,.0f} us" for stage in stages],
        "moved": [f"{stage.bytes_moved / 1e6:,.0f} MB" for stage in stages],
        "% of peak bandwidth": [f"{stage.bandwidth_share:.0%}" for stage in stages],
        "entries": ["" if stage.entries is None else f"{stage.entries:,}" for stage in stages],
    }
    say_table(list(columns), zip(*columns.values(), strict=True))
