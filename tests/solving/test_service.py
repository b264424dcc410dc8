"""Use inside a long-running program: futures, interrupts, and the program's end."""

import asyncio
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from equihash import DeviceError, Solver, SolverStateError
from equihash.solving.backend import Found
from equihash.solving.cpu.backend import CpuRunner
from equihash.solving.health import Monitor

from ..support import SMALL, expected, mined, posix, random_inputs, run_python, slow, slow_on_opencl

INPUTS = random_inputs(40, seed=5)
RIGHT = [expected(data, SMALL) for data in INPUTS]
PATIENCE = 60
ENDLESS = b"an input whose solve never ends"


@pytest.fixture
def endless(monkeypatch):
    """Set once the CPU solver has begun on `ENDLESS`."""

    def start(self, data, params, is_alone):
        if data == ENDLESS:
            self._job = type(self._job)(data)  # which no thread is given
            begun.set()
        else:
            real(self, data, params, is_alone)

    begun, real = threading.Event(), CpuRunner.start
    monkeypatch.setattr(CpuRunner, "start", start)
    return begun


@pytest.fixture
def held(monkeypatch):
    """The CPU solver gives no outcome until this is set."""
    release, real = threading.Event(), CpuRunner.poll
    monkeypatch.setattr(CpuRunner, "poll", lambda self: real(self) if release.is_set() else None)
    return release


def test_each_reply_comes_before_the_next_request(solver):
    assert [solver.submit(data).result(PATIENCE).solutions for data in INPUTS] == RIGHT


def test_many_threads_share_a_solver(solver):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda data: solver.submit(data).result(PATIENCE), INPUTS * 5))
    assert [(r.data, r.solutions) for r in results] == list(zip(INPUTS, RIGHT, strict=True)) * 5


def test_asyncio_awaits_and_cancels(endless):
    async def serve():
        stuck = solver.submit(ENDLESS)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(stuck), 0.05)
        rest = [asyncio.wrap_future(solver.submit(data)) for data in INPUTS]
        return stuck, await asyncio.wait_for(asyncio.gather(*rest), PATIENCE)

    with Solver(SMALL, device="cpu") as solver:
        stuck, results = asyncio.run(serve())
    assert (stuck.cancelled(), [result.solutions for result in results]) == (True, RIGHT)


def test_cancelling_a_solve_in_hand_lets_the_others_through(endless):
    with Solver(SMALL, device="cpu") as solver:
        stuck, *others = map(solver.submit, [ENDLESS, *INPUTS])
        assert endless.wait(PATIENCE)
        assert others[-1].cancel()
        assert stuck.cancel()
        assert not wait([stuck, *others], PATIENCE).not_done
        assert [future.result().solutions for future in others[:-1]] == RIGHT[:-1]
        assert [result.solutions for result in solver.solve_many(INPUTS)] == RIGHT


def test_closing_fails_every_future_that_waits(endless):
    with Solver(SMALL, device="cpu") as solver:
        futures = [solver.submit(ENDLESS) for _ in range(100)]
        assert endless.wait(PATIENCE)
    assert {type(future.exception(PATIENCE)) for future in futures} == {SolverStateError}


@slow_on_opencl
def test_futures_iterators_and_a_profile_share_a_solver(solver):
    paused = solver.solve_many(INPUTS)
    first = next(paused)
    uses = [
        lambda: [future.result(PATIENCE).solutions for future in list(map(solver.submit, INPUTS))],
        lambda: [result.solutions for result in solver.solve_many(INPUTS)],
        lambda: list(map(solver.solve, INPUTS)),
    ]
    with ThreadPoolExecutor(6) as pool:
        outcomes = [pool.submit(use) for use in uses * 2]
        assert solver.profile(INPUTS[:3])[-1].entries == len(RIGHT[2])
        assert [outcome.result(PATIENCE) for outcome in outcomes] == [RIGHT] * 6
    assert [result.solutions for result in [first, *paused]] == RIGHT


def test_a_request_that_comes_just_as_the_idle_thread_gives_up_is_answered():
    class Late(queue.SimpleQueue):
        def get(self, timeout):
            try:
                return super().get(timeout=timeout)
            except queue.Empty:
                if late:
                    futures.put(solver.submit(late.pop()))
                raise

    late, futures = [INPUTS[0]], queue.SimpleQueue()
    with Solver(SMALL, device="cpu") as solver:
        solver._service._waiting = Late()
        solver.submit(b"")
        assert futures.get(timeout=PATIENCE).result(PATIENCE).solutions == RIGHT[0]


def test_the_idle_thread_ends_and_another_starts_for_the_next_request():
    with Solver(SMALL, device="cpu") as solver:
        for data, right in zip(INPUTS[:2], RIGHT, strict=False):
            assert solver.submit(data).result(PATIENCE).solutions == right
            for thread in threading.enumerate():
                if thread.name == "equihash-submit":
                    thread.join(PATIENCE)
                    assert not thread.is_alive()


def test_a_wrong_solution_fails_only_its_own_future(monkeypatch):
    monkeypatch.setattr(CpuRunner, "poll", lambda _: Found([mined().solution], 0))
    with Solver(SMALL, device="cpu") as solver:
        wrong, right = solver.submit(b"another input"), solver.submit(mined().data)
        assert isinstance(wrong.exception(PATIENCE), DeviceError)
        assert list(map(bytes, right.result(PATIENCE).solutions)) == [mined().solution]


def test_a_future_is_answered_before_an_earlier_one_that_takes_longer(endless):
    with Solver(SMALL, device="cpu", threads=1) as solver:
        stuck, *others = map(solver.submit, [ENDLESS, *INPUTS])
        assert [future.result(PATIENCE).solutions for future in others] == RIGHT
        assert not stuck.done()


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_a_callback_that_exits_does_not_stop_later_futures(held, caplog, error):
    def callback(_):
        raise error

    with Solver(SMALL, device="cpu") as solver:
        first = solver.submit(b"")
        first.add_done_callback(callback)
        held.set()
        first.result(PATIENCE)
        assert solver.submit(INPUTS[0]).result(PATIENCE).solutions == RIGHT[0]
    assert "callback raised" in caplog.text


def test_a_callback_can_solve(held):
    solved = queue.SimpleQueue()
    with Solver(SMALL, device="cpu") as solver:
        solver.submit(b"").add_done_callback(lambda _: solved.put(solver.solve(INPUTS[0])))
        held.set()
        assert solved.get(timeout=PATIENCE) == RIGHT[0]


def test_solve_joins_the_pending_futures(endless):
    with Solver(SMALL, device="cpu") as solver:
        solver.submit(ENDLESS)
        assert solver.solve(INPUTS[0]) == RIGHT[0]


def test_cancelled_futures_leave_the_solver_free_at_once(endless):
    with Solver(SMALL, device="cpu", threads=1) as solver:
        for _ in range(3):  # more often than it has runners
            endless.clear()
            stuck = solver.submit(ENDLESS)
            assert endless.wait(PATIENCE)
            stuck.cancel()
            assert [result.solutions for result in solver.solve_many(INPUTS)] == RIGHT


def test_an_error_that_ends_a_search_leaves_the_solver_free(solver):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as interrupted:
        solver.search(mined(), on_result=interrupt)
    assert interrupted.tb  # which keeps the search's iterator alive, as a prompt would
    assert solver.solve(INPUTS[0]) == RIGHT[0]


def test_an_interrupted_submit_leaves_the_solver_free(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with Solver(SMALL, device="cpu") as solver:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", interrupt)
            with pytest.raises(KeyboardInterrupt):
                solver.submit(b"")
        assert [result.solutions for result in solver.solve_many(INPUTS)] == RIGHT
        assert solver.submit(INPUTS[0]).result(PATIENCE).solutions == RIGHT[0]


def test_a_warning_that_exits_fails_only_its_own_future(monkeypatch):
    monkeypatch.setattr(Monitor, "add", lambda _, data, *__: None if data else "is faulty")
    with Solver(SMALL, device="cpu", on_warning=sys.exit) as solver:
        assert isinstance(solver.submit(b"").exception(10), SystemExit)
        assert solver.submit(INPUTS[0]).result(PATIENCE).solutions == RIGHT[0]


def test_a_ctrl_c_at_a_prompt_cancels_nothing(monkeypatch):
    monkeypatch.setattr(sys, "last_value", KeyboardInterrupt(), raising=False)
    with Solver(SMALL, device="cpu") as solver:
        assert solver.submit(INPUTS[0]).result(PATIENCE).solutions == RIGHT[0]


def test_ctrl_c_ends_a_program_whose_callbacks_submit_more():
    source = """
import equihash
solver = equihash.Solver(equihash.Params(96, 5), device="cpu", threads=1)
def submit_next(_=None):
    solver.submit(b"").add_done_callback(submit_next)
submit_next()
raise KeyboardInterrupt
"""
    assert "ending after Ctrl-C" in run_python(source, check=False, timeout=PATIENCE).stderr


PENDING = """
import equihash
solver = equihash.Solver(equihash.Params(96, 5), device="cpu", threads=1)
futures = [solver.submit(bytes([number % 256])) for number in range({count})]
futures[-1].add_done_callback(lambda last: print("cancelled" if last.cancelled() else "solved"))
{ending}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "ending", "last"),
    [(20, "", "solved"), (20_000, "raise KeyboardInterrupt", "cancelled")],
)
def test_a_program_waits_for_its_futures_unless_ctrl_c_ended_it(count, ending, last):
    done = run_python(PENDING.format(count=count, ending=ending), check=False, timeout=PATIENCE)
    assert done.stdout == f"{last}\n"


LATE = f"""
import equihash, threading
def work():
    params, data = equihash.Params(48, 5), {mined().data!r}
    solutions = equihash.solve(data, params, device="cpu")
    verdicts = equihash.verify_many([(data, solutions[0])] * 3000, threads=1)
    with equihash.Solver(params, device="cpu") as solver:
        print(len(solutions), sum(map(bool, verdicts)), len(solver.submit(data).result().solutions))
threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
"""


def test_solving_works_after_the_main_thread_has_ended():
    done, count = run_python(LATE, timeout=PATIENCE), len(expected(mined().data, SMALL))
    assert (done.stdout, done.stderr) == (f"{count} 3000 {count}\n", "")


INTERRUPTED = """
import faulthandler, random, signal, equihash
from equihash import reference

def interrupt(*_):
    if is_armed:
        raise KeyboardInterrupt

params, inputs = equihash.Params(48, 5), [bytes([number]) for number in range(6)]
right = [reference.solve(data, params) for data in inputs]
uses = [
    lambda: solver.solve(inputs[0]),
    lambda: list(solver.solve_many(inputs)),
    lambda: solver.search(equihash.Header(), target=2**255),
]
signal.signal(signal.SIGALRM, interrupt)
faulthandler.dump_traceback_later(200, exit=True)
count, is_armed, rng = 0, False, random.Random(0)
with equihash.Solver(params, device="cpu", threads=2) as solver:
    while count < COUNT:
        futures = list(map(solver.submit, inputs))  # which the interrupted caller polls too
        try:
            is_armed = True
            # It repeats, since Python drops an exception that lands in a finalizer.
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 1e-3), 0.05)
            while True:
                rng.choice(uses)()
        except KeyboardInterrupt:
            is_armed = False
            count += 1
        assert [result.solutions for result in solver.solve_many(inputs)] == right
        assert [future.result().solutions for future in futures] == right
signal.setitimer(signal.ITIMER_REAL, 0)
print(count)
"""


@posix
@pytest.mark.parametrize("count", [300, slow(5000)])
def test_the_cpu_solver_survives_many_interrupts(count):
    assert run_python(f"COUNT = {count}\n{INTERRUPTED}").stdout == f"{count}\n"
