"""Makes a set of vectors for any parameters that the native solver can hold."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from .. import reference
from ..params import Params, params_fields
from ..solution import unpack
from ..solving.cpu.backend import fit, new_tables
from ..solving.cpu.team import Team
from ..solving.health import expected_solutions
from ..system.native import ffi, lib
from .case_specs import CaseSpec, Search, case_specs
from .trees import Tree

Record = dict[str, object]

# A case is searched for if the expected work, counted in strings, is at most that of 150 solves at
# (200,9). Each solve counts as at least 2**16 strings, to allow for Python's overhead.
_MOST_WORK = 150 << 21
_LEAST_WORK = 1 << 16
_ALWAYS_AFFORDABLE = 4  # solves
# A search gives up after this many times its expected number of solves.
_GIVE_UP_FACTOR = 12


def planned(params: Params) -> list[CaseSpec]:
    """Every case's spec, or its fallback if the search for it would take too long."""
    return [
        spec.fallback if spec.fallback and not _is_affordable(spec) else spec
        for spec in case_specs(params)
    ]


def generate(
    params: Params,
    seed: int = 0,
    *,
    threads: int = 1,
    memory: int | None = None,
    progress: Callable[[int], object] = lambda _: None,  # gets counts of finished cases
) -> dict[str, Record]:
    """The cases that were found, by name. They depend only on `params` and `seed`."""
    wanted = planned(params)
    by_search: defaultdict[Search, list[CaseSpec]] = defaultdict(list)
    for spec in filter(_is_affordable, wanted):
        by_search[spec.search].append(spec)
    progress(len(wanted) - sum(map(len, by_search.values())))

    made: dict[str, Record] = {}
    stop = threading.Event()
    fitting = fit(params, threads, memory)
    trees = partial(_trees, Team(fitting.team_size, fitting.parts), fitting.parts, seed, stop)
    with ThreadPoolExecutor(fitting.inputs) as pool:
        try:
            jobs = {pool.submit(_find_cases, each, trees): each for each in by_search.values()}
            for job in as_completed(jobs):
                made |= job.result()
                progress(len(jobs[job]))
        finally:
            stop.set()
    return {spec.name: made[spec.name] for spec in wanted if spec.name in made}


def _expected_solves(spec: CaseSpec) -> float:
    return 1 / max(spec.share * expected_solutions(spec.search.params), 1e-12)


def _is_affordable(spec: CaseSpec) -> bool:
    solves = _expected_solves(spec)
    work = solves * max(spec.search.params.string_count, _LEAST_WORK)
    return solves <= _ALWAYS_AFFORDABLE or work <= _MOST_WORK


def _find_cases(
    pending: list[CaseSpec], trees: Callable[[Search, int], Iterator[Tree]]
) -> dict[str, Record]:
    """Solves one search's inputs until each of its specs has a case."""
    made: dict[str, Record] = {}
    tries = math.ceil(_GIVE_UP_FACTOR * max(map(_expected_solves, pending)))
    for tree in trees(pending[0].search, tries):
        for spec in pending:
            if spec.name not in made and (solution := spec.make(tree)) is not None:
                # Only the reference labels a case, since another rule may be broken by chance.
                broken = reference.broken_rules(tree.data, solution, tree.params)
                if tuple(broken) == spec.reasons:
                    made[spec.name] = _record(spec, tree, solution)
        if len(made) == len(pending):
            break
    return made


def _trees(
    team: Team, parts: int, seed: int, stop: threading.Event, search: Search, tries: int
) -> Iterator[Tree]:
    params, flipped = search.params, search.flipped_indices
    if stop.is_set():
        return
    tables = new_tables(params, parts)
    try:
        for attempt in range(tries):
            seed_text = f"equihash {seed} {search.flipped_bit} {attempt}"
            data = hashlib.shake_128(seed_text.encode()).digest(search.length)
            lib.equihash_solver_start_near_miss(
                tables, data, len(data), flipped.start, len(flipped), search.flipped_bit
            )
            if not (found := team.solve(tables, params, stop.is_set)):
                return
            for encoding in sorted(found.encodings):
                yield Tree(data, unpack(encoding, params.index_bits), params)
    finally:
        ffi.release(tables)


def _record(spec: CaseSpec, tree: Tree, solution: bytes) -> Record:
    params = tree.params
    verdict = {"reason": spec.reasons[0], "all_reasons": spec.reasons} if spec.reasons else {}
    return {
        "id": f"{params.n}-{params.k}-case-{spec.name}",
        "catches": spec.catches,
        **params_fields(params),
        "input": tree.data.hex(),
        "solution": solution.hex(),
        "valid": not spec.reasons,
        **verdict,
    }
