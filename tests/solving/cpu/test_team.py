"""Threads that share an input. (152,7) is about the smallest set that takes parts."""

import threading
import time
from functools import cache
from types import SimpleNamespace

import pytest

from equihash import Params, Solver, verify
from equihash.conformance import generator
from equihash.solving.cpu import backend as cpu
from equihash.solving.cpu import team as cpu_team
from equihash.system.native import lib

from ...support import packaged, random_inputs, slow, solutions_of

SHARED = Params(152, 7)
INPUTS = random_inputs(5)


@cache
def alone():
    with Solver(SHARED, device="cpu", threads=1) as solver:
        return list(solver.solve_many(INPUTS))


@pytest.fixture
def calls(monkeypatch):
    """Each round's parts, and the threads that worked on any. `before_step` runs in each."""

    def next_round(tables, parts):
        seen.parts.append(parts := lib.equihash_solver_next_round(tables, parts))
        return parts

    def step_part(tables, part):
        seen.before_step(part)
        return lib.equihash_solver_step_part(tables, part)

    seen = SimpleNamespace(parts=[], before_step=lambda _: None)
    stand_in = SimpleNamespace(
        equihash_solver_next_round=next_round,
        equihash_solver_step_part=step_part,
        equihash_solver_step=lib.equihash_solver_step,
    )
    monkeypatch.setattr(cpu_team, "lib", stand_in)
    return seen


@pytest.mark.parametrize("threads", [slow(2), 3, slow(7), slow(64)])
def test_the_results_do_not_depend_on_the_threads(threads):
    assert sum(len(result.solutions) for result in alone()) >= 5
    with Solver(SHARED, device="cpu", threads=threads, memory=300 << 20) as solver:
        assert [solver.solve(data) for data in INPUTS] == [each.solutions for each in alone()]
        assert list(solver.solve_many(INPUTS)) == alone()


def test_zcashs_own_loops_share_too():
    (record,) = packaged("zcash")
    with Solver(device="cpu", threads=5) as solver:
        assert list(map(bytes, solver.solve(bytes.fromhex(record["input"])))) == solutions_of(
            record
        )


@pytest.mark.parametrize("count", [1, 3])
def test_every_thread_works_on_the_one_input_that_fits(calls, count):
    everyone = threading.Barrier(4, timeout=60)
    calls.before_step = lambda _: everyone.wait()
    with Solver(SHARED, device="cpu", threads=4, memory=100 << 20) as solver:
        assert solver.plans[0].in_flight == 1
        assert list(solver.solve_many(INPUTS[:count])) == alone()[:count]
    assert set(calls.parts) == {8, 0}


def test_the_threads_are_divided_among_the_inputs():
    team = cpu_team.Team(5, 5)
    for tables, shares in (("a", [5]), ("ab", [3, 2]), ("abcde", [1] * 5)):
        team._solving = list(tables)
        assert list(map(team._threads_for, tables)) == shares


@pytest.mark.parametrize(("most_parts", "parts"), [(16, [1, 8, 6, 8, 5]), (5, [1, 4, 3, 4, 5])])
def test_a_rounds_parts_divide_evenly_among_its_threads(most_parts, parts):
    assert list(map(cpu_team.Team(5, most_parts)._parts_for, range(1, 6))) == parts


def test_threads_beyond_the_tables_room_get_no_part(calls):
    calls.before_step = (begun := set()).add
    cpu_team.Team(4, 2).solve(cpu.new_tables(SHARED, 2), SHARED, lambda: False)
    assert begun == {0, 1}


def test_the_other_thread_takes_over_a_slow_threads_parts(calls):
    def before_step(part):
        begun.add(part)
        if len(begun) == 8:
            all_begun.set()
        if part == 0:
            taken_over.append(all_begun.wait(30))
            all_begun.set()

    begun, all_begun, taken_over, calls.before_step = set(), threading.Event(), [], before_step
    with Solver(SHARED, device="cpu", threads=2) as solver:
        assert solver.solve(INPUTS[0]) == alone()[0].solutions
    assert set(taken_over) == {True}


def test_a_cancelled_input_keeps_its_tables_until_every_helper_is_done(calls):
    def before_step(part):
        if part:
            cancelled.set()
            time.sleep(0.2)
            late.append(part)
        cancelled.wait()

    cancelled, late, calls.before_step = threading.Event(), [], before_step
    tables, team = cpu.new_tables(SHARED, 2), cpu_team.Team(2, 2)
    assert team.solve(tables, SHARED, cancelled.is_set) is None
    assert (late, calls.parts) == ([1], [2])
    calls.before_step = lambda _: None
    lib.equihash_solver_start(tables, INPUTS[0], len(INPUTS[0]))
    found = team.solve(tables, SHARED, lambda: False)
    assert sorted(found.encodings) == list(map(bytes, alone()[0].solutions))


def test_every_parts_drops_are_counted():
    tables = cpu.new_tables(SHARED, 4, most_slots=4)
    assert cpu_team.Team(4, 4).solve(tables, SHARED, lambda: False).dropped >= 2**20 - 128 * 4


def test_a_full_section_spills_nothing_into_the_next_whichever_is_filled_first():
    def table_sizes(order):
        tables = cpu.new_tables(SHARED, 3, most_slots=6000)
        while parts := lib.equihash_solver_next_round(tables, 3):
            for part in order(range(parts)):
                while not lib.equihash_solver_step_part(tables, part):
                    pass
        return [lib.equihash_solver_table_size(tables, n).entries for n in range(SHARED.k)]

    forwards = table_sizes(list)
    assert forwards[0] == 128 * 6000  # every section is full
    assert table_sizes(reversed) == forwards


def test_solutions_that_the_parts_find_beyond_the_lists_room_are_counted():
    most = max(alone(), key=lambda result: len(result.solutions))
    tables = cpu.new_tables(SHARED, 8, most_slots=1 << 20)  # the usual rows, and one solution
    lib.equihash_solver_start(tables, most.data, len(most.data))
    found = cpu_team.Team(2, 8).solve(tables, SHARED, lambda: False)
    assert (len(found.encodings), found.dropped) == (1, len(most.solutions) - 1)
    assert found.dropped > 0


@pytest.mark.slow
def test_near_misses_do_not_depend_on_the_threads(calls):
    search = next(spec.search for spec in generator.planned(SHARED) if spec.search.flipped_indices)
    one, three = (
        list(generator._trees(cpu_team.Team(size, size), size, 0, threading.Event(), search, 4))
        for size in (1, 3)
    )
    assert (one, 3 in calls.parts) == (three, True)
    assert any(not verify(tree.data, bytes(tree), SHARED) for tree in one)
