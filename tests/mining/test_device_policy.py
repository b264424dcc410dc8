"""Devices that fail, compile, overheat, lack memory and tune themselves."""

import pytest

from equihash import DeviceError, Header, Params
from equihash.mining import messages as m
from equihash.solving.gpu.tuned import Setting

from ..support import SMALL
from .bench import CARD, POOL, SPARE, TWIN, Bench

DEFAULT, SECOND, THIRD = SETTINGS = tuple(Setting(name, 256, 1) for name in "abc")


def mining(*ranks, **options):
    bench = Bench(POOL, ranks=ranks or [[CARD]], **options)
    return bench, bench.job()


def fail(bench, device=CARD, has_hung=False):
    """Gives the seconds until it is started again."""
    bench.take(m.Start)
    bench.post(m.Failed(device, "it is on fire", has_hung), m.Exited(device))
    return bench.wait_for(m.Start)


def test_a_failing_card_is_started_again_later_each_time_and_stops_no_other():
    bench, job = mining([CARD, TWIN])
    assert [fail(bench) for _ in range(9)] == [1, 2, 4, 8, 16, 30, 30, 30, 30]
    assert bench.told("error")[0] == "opencl:0 (Card): it is on fire. Opening it again in 1 s."
    assert (bench.is_mining(job), bench.is_mining(job, TWIN)) == (True, True)
    bench.wait(31)
    bench.post(m.Solved(CARD, 1, 1))
    assert fail(bench) == 1


def test_the_last_rate_is_not_taken_over_the_instant_since_the_one_before():
    bench, _ = mining(rates=10)
    bench.post(m.Solved(CARD, 50, 100))
    bench.wait(10)
    bench.post(m.Solved(CARD, 5, 10), m.Stop())
    bench.wait(3)
    assert bench.told("rate", "sol_per_s") == [10, 11]


def test_no_process_is_started_beside_one_that_is_stuck():
    bench, _ = mining([CARD, TWIN])
    assert bench.take(m.Start) == [m.Start(CARD), m.Start(TWIN)]
    bench.post(m.Failed(CARD, "it hung"))
    bench.wait(3600)
    assert (bench.take(m.Start), bench.tallies[CARD].state) == ([], "failed")
    bench.post(m.Exited(CARD))
    bench.wait(1)
    assert bench.take(m.Start) == [m.Start(CARD)]


@pytest.mark.parametrize("has_job", [False, True])
def test_the_miner_ends_when_there_is_a_job_and_no_device_has_worked_for_two_minutes(has_job):
    bench = mining()[0] if has_job else Bench(POOL)
    fail(bench)
    bench.wait(118)
    assert not bench.has_ended
    bench.wait(3)
    assert [type(end.error) for end in bench.take(m.End)] == [DeviceError] * has_job


def test_identical_cards_compile_one_at_a_time_until_one_has_finished():
    bench, job = mining([CARD, TWIN, "opencl:2"], obeys=False)
    assert [each.device for each in bench.take(m.Mine)] == [CARD]
    assert {tally.state for tally in bench.tallies.values()} == {"starting"}
    assert (bench.wait_for(m.Mine), bench.is_mining(job, "opencl:2")) == (30, False)
    bench.post(m.Opened(TWIN, SMALL, None))
    assert (bench.is_mining(job, "opencl:2"), bench.tallies[TWIN].state) == (True, "mining")


def test_a_process_that_reads_nothing_is_sent_little_and_then_the_latest_job():
    bench, _ = mining(obeys=False)
    *_, latest = (bench.job() for _ in range(100))
    assert len(bench.take(m.Mine)) == 4
    bench.post(m.Finished(CARD, 3))
    assert bench.is_mining(latest)


def test_a_card_that_is_too_small_is_idle_and_tried_again():
    bench, _ = mining([CARD, TWIN])
    bench.obeys, tally = False, bench.tallies[CARD]
    for _ in range(3):
        number = bench.orders[CARD].order
        bench.post(m.TooSmall(CARD, SMALL, "It is full"), m.Finished(CARD, number))
        bench.take(m.Mine)
        assert (bench.wait_for(m.Mine), tally.state) == (15, "idle")
    assert (tally.detail, bench.told("error")) == ("too small for (48,5)", ["It is full."])
    bench.post(m.Opened(CARD, SMALL, None))
    assert (tally.detail, tally.state) == (None, "mining")


def test_a_spare_is_started_only_when_needed_and_then_frees_its_memory():
    bench, job = mining([CARD], [TWIN])
    assert list(bench.tallies) == [each.device for each in bench.take(m.Start)] == [CARD]
    bench.post(m.TooSmall(CARD, SMALL, "It is full"))
    assert bench.is_mining(job, TWIN)
    bench.post(m.Measured(TWIN, 95))
    assert bench.tallies[TWIN].state == "paused"
    bench.wait(15)
    assert bench.is_mining(job)
    assert [each.frees_memory for each in bench.take(m.Rest) if each.device == TWIN][-1]


def test_a_hot_card_pauses_until_it_is_ten_degrees_cooler_whatever_its_sensor_does():
    bench, job = mining()
    for degrees, mines in [(90, 1), (91, 0), (81, 0), (None, 0), (None, 0), (80, 1), (None, 1)]:
        bench.post(m.Measured(CARD, degrees))
        bench.wait(600)
        assert bench.is_mining(job) == mines
    words = [each.split(") ")[1][:14] for each in bench.told("warning")]
    assert words == ["is at 91 C, an", "gives no tempe", "has cooled to ", "gives no tempe"]


def test_two_miners_start_far_apart():
    first, second = (mining(seed=seed)[0].orders[CARD].counts.start for seed in (1, 2))
    assert abs(first - second) > 2**128


def test_a_job_that_comes_again_gets_no_nonce_again_until_they_run_out():
    bench = Bench(POOL)
    for _ in range(70):
        job = bench.job(nonce_start=bytes(31), header=Header())
        assert bench.is_mining(bench.job(nonce_start=bytes(31)))
    orders = [each for each in bench.take(m.Mine) if each.prefix == job.fixed_bytes]
    assert sorted(count % 256 for each in orders for count in each.counts) == list(range(256))
    assert "have run out" in bench.told("warning")[0]


def untuned():
    bench, _ = mining([CARD, TWIN], obeys=False)
    bench.post(m.Opened(CARD, SMALL, None, SETTINGS), m.Opened(TWIN, SMALL, None, SETTINGS))
    bench.obeys = True
    return bench


def time_it(bench, seconds, took=10, device=CARD):
    order = bench.orders[device]
    assert order.is_trial
    bench.post(m.Timed(device, order, seconds, took))
    return order.setting


def outcome(bench):
    assert not any(order.is_trial for order in bench.orders.values())
    ((_, _, remembered),) = bench.take(m.Remember)
    return remembered, {order.setting for order in bench.orders.values()}


@pytest.mark.parametrize(
    ("times", "best"), [((3, 1, 2), SECOND), ((3, 2, 1), THIRD), ((1, 0.995, 2), None)]
)
def test_one_card_times_each_setting_and_all_take_the_fastest(times, best):
    bench = untuned()
    for seconds, setting in zip(times, (None, SECOND, THIRD), strict=True):
        assert (bench.orders[TWIN].setting, bench.orders[TWIN].is_trial) == (None, False)
        bench.job()
        assert time_it(bench, seconds) == setting
    assert outcome(bench) == (best or DEFAULT, {best})


def test_a_setting_that_fails_is_passed_over():
    bench = untuned()
    time_it(bench, 2)
    fail(bench, has_hung=True)
    assert (time_it(bench, 1), outcome(bench)) == (THIRD, (THIRD, {THIRD}))


def test_no_trial_starts_after_a_minute_of_them():
    bench = untuned()
    time_it(bench, 2, took=30)
    time_it(bench, 1, took=30)
    assert outcome(bench) == (SECOND, {SECOND})
    assert "Time ran out" in bench.told("message")[0]


def test_another_card_takes_over_from_one_that_fails_with_the_default():
    bench = untuned()
    fail(bench)
    assert time_it(bench, 1, device=TWIN) is None


def test_a_card_that_fails_with_the_fastest_setting_is_not_held_to_it():
    bench = untuned()
    for seconds in (3, 2, 1):
        time_it(bench, seconds)
    fail(bench, TWIN)
    assert [bench.orders[device].setting for device in (CARD, TWIN)] == [THIRD, None]


def test_a_fallback_is_mined_to_while_one_card_is_too_small_and_the_other_fails():
    bench, large = Bench(POOL, SPARE, ranks=([CARD, TWIN],)), Params(144, 5)
    bench.job(0, large)
    bench.post(m.TooSmall(CARD, large, "It is full"), m.Failed(TWIN, "it failed"))
    bench.wait(15)
    assert bench.is_mining(bench.job(1))
