"""Devices of different speeds, on a clock that only the scheduler's own pauses advance."""

from types import SimpleNamespace

import pytest

from equihash import DeviceMemoryError
from equihash.solving import scheduler
from equihash.solving.backend import Found, Plan

from ..support import SMALL, card


@pytest.fixture
def clock(monkeypatch):
    def pause(*_, **__):
        clock.now += 1

    clock = SimpleNamespace(now=1)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(scheduler, "pause", pause)
    return clock


def backend(clock, runners, ticks):
    """Each of its runners takes that many ticks, and finds its own input."""

    class Runner:
        def start(self, data, _params, is_alone):
            self.data, self.due = data, clock.now + ticks
            made.starts += 1

        def poll(self):
            return Found([self.data], 0) if clock.now >= self.due else None

        def cancel(self):
            made.cancels += 1

        def close(self):
            pass

    plan = Plan(card(id=f"opencl:{ticks}"), "", runners, 0)
    made = SimpleNamespace(plan=plan, most_runners=runners, new_runner=Runner, starts=0, cancels=0)
    return made


def ticks_for(clock, backends, batches):
    began, running = clock.now, scheduler.Scheduler(backends, SMALL)
    for count in batches:
        inputs = [b"%d" % number for number in range(count)]
        stream = running.solve_in_order(iter(inputs))
        outcomes = [(data, *found.encodings) for data, _, found in stream]
        assert outcomes == [(data, data) for data in inputs]
    return clock.now - began


@pytest.mark.parametrize(
    "batches",
    [[1] * 200, [40] * 50, pytest.param([5000], marks=pytest.mark.slow)],
    ids=["one", "few", "many"],
)
@pytest.mark.parametrize("slow_ticks", [9, 60, 400, 5000, 10**9])
@pytest.mark.parametrize("order", [1, -1], ids=["fast first", "slow first"])
def test_adding_a_device_never_slows_a_solver(clock, order, slow_ticks, batches):
    alone = ticks_for(clock, [backend(clock, 6, 6)], batches)
    both = [backend(clock, 6, 6), backend(clock, 32, slow_ticks)][::order]
    assert ticks_for(clock, both, batches) <= alone + 12


@pytest.mark.parametrize("batches", [[120] * 20, [5000]])
def test_equal_devices_halve_the_time(clock, batches):
    alone = ticks_for(clock, [backend(clock, 6, 6)], batches)
    assert ticks_for(clock, [backend(clock, 6, 6), backend(clock, 6, 6)], batches) <= 0.52 * alone


def test_a_device_too_slow_to_help_is_seldom_bothered(clock):
    slow = backend(clock, 32, 5000)
    ticks_for(clock, [backend(clock, 6, 6), slow], [20000])
    assert slow.starts <= 64


def test_a_cancelled_task_frees_its_runner_and_never_gets_an_outcome(clock):
    device = backend(clock, 1, 5)
    running, first, second = (
        scheduler.Scheduler([device], SMALL),
        *map(scheduler.Task, (b"1", b"2")),
    )
    running.add(first)
    assert not running.has_room()
    running.cancel(first)
    assert (running.has_room(), device.cancels) == (True, 1)
    running.add(second)
    clock.now += 5
    assert running.poll()
    assert (first.outcome, second.outcome[1].encodings) == (None, [b"2"])


def test_a_task_waits_if_the_device_has_no_memory_for_another_runner(clock):
    def new_runner():
        if device.starts:
            refusals.append(clock.now)
            raise DeviceMemoryError("full")
        return real()

    device, refusals = backend(clock, 4, 5), []
    real, device.new_runner = device.new_runner, new_runner
    assert (ticks_for(clock, [device], [10]), len(refusals)) == (50, 1)


def test_an_outcome_does_not_wait_for_an_older_task(clock):
    running = scheduler.Scheduler([backend(clock, 1, 100), backend(clock, 1, 1)], SMALL)
    slow, fast = map(scheduler.Task, (b"slow", b"fast"))
    running.add(slow)
    running.add(fast)
    running.idle()
    assert (running.poll(), bool(slow.outcome), bool(fast.outcome)) == (True, False, True)


def test_a_stream_reads_only_so_far_ahead_of_a_slow_task(clock):
    def inputs():
        while True:
            drawn.append(b"")
            assert len(drawn) <= 8 * 2
            yield b""

    drawn, device = [], backend(clock, 2, 1)
    real = device.new_runner
    stuck = real()
    stuck.poll = lambda: Found([], 0) if clock.now > 100 else None
    device.new_runner = iter([stuck, real()]).__next__
    assert next(scheduler.Scheduler([device], SMALL).solve_in_order(inputs()))
    assert len(drawn) == 16


def test_leaving_a_stream_cancels_its_tasks(clock):
    device = backend(clock, 3, 5)
    running = scheduler.Scheduler([device], SMALL)
    stream = running.solve_in_order(iter([b""] * 9))
    next(stream)
    stream.close()
    assert (device.cancels, running.has_room()) == (3, True)


def overtaken(running, *tasks):
    """Adds the tasks, lets an idle device start a backup of the first, and waits for that one."""
    for task in tasks:
        running.add(task)
    while not tasks[0].outcome:
        running.poll() or running.idle()
    assert tasks[0].has_backup


def test_a_device_that_finished_another_task_meanwhile_does_not_back_off(clock):
    first, second = backend(clock, 2, 1), backend(clock, 1, 5)
    stuck = first.new_runner()
    stuck.poll = lambda: None
    first.new_runner = iter([stuck, first.new_runner()]).__next__
    running = scheduler.Scheduler([first, second], SMALL)
    running._workers[1].finished_count = 9  # so that the second stays the most productive
    overtaken(running, scheduler.Task(b"stuck"), scheduler.Task(b"quick"))
    assert [worker.has_room() for worker in running._workers] == [True, True]


def test_the_most_productive_device_never_backs_off(clock):
    running = scheduler.Scheduler([backend(clock, 1, 100), backend(clock, 1, 1)], SMALL)
    running._workers[0].finished_count = 9
    overtaken(running, scheduler.Task(b""))
    assert running._workers[0].has_room()


def test_a_busy_device_starts_backups_once_the_backlog_is_full(clock):
    slow, fast = backend(clock, 1, 10**9), backend(clock, 3, 1)
    lasting = fast.new_runner()  # which keeps the fast device from ever being idle
    lasting.poll = lambda: Found([], 0) if clock.now > 1000 else None
    fast.new_runner = iter([lasting, fast.new_runner(), fast.new_runner()]).__next__
    next(scheduler.Scheduler([slow, fast], SMALL).solve_in_order(iter([b""] * 99)))
    assert clock.now < 100


def test_a_caller_that_takes_every_free_runner_does_not_starve_a_stream(clock):
    def rival():
        clock.now += 1
        assert clock.now < 100
        running.poll()
        if running.has_room():
            running.add(scheduler.Task(b"the rival's"))

    running = scheduler.Scheduler([backend(clock, 1, 5)], SMALL)
    stream = running.solve_in_order(iter([b"1", b"2"]), stop=SimpleNamespace(is_set=rival))
    assert [data for data, *_ in stream] == [b"1", b"2"]


def test_work_that_runs_alone_waits_for_the_tasks_in_hand(clock):
    running = scheduler.Scheduler([backend(clock, 1, 5)], SMALL)
    tasks = [scheduler.Task(b"running"), scheduler.Task(b"waiting")]
    for task in tasks:
        running.add(task)
    assert running.run_alone(lambda: [bool(task.outcome) for task in tasks]) == [True, True]
