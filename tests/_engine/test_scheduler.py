"""Devices of different speeds, on a clock that only the scheduler's own pauses advance."""

from types import SimpleNamespace

import pytest

from equihash._engine import scheduler
from equihash.backend import Found, Plan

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

        cancel = close = lambda _: None

    plan = Plan(card(id=f"opencl:{ticks}"), "", runners, 0)
    made = SimpleNamespace(plan=plan, most_runners=runners, new_runner=Runner, starts=0)
    return made


def ticks_for(clock, backends, batches):
    began, running = clock.now, scheduler.Scheduler(backends, SMALL)
    for count in batches:
        inputs = [b"%d" % number for number in range(count)]
        outcomes = [(data, *found.encodings) for data, _, found in running.run(iter(inputs), None)]
        assert outcomes == [(data, data) for data in inputs]
    return clock.now - began


@pytest.mark.parametrize("batches", [[1] * 200, [40] * 50, [5000]], ids=["one", "few", "many"])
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
