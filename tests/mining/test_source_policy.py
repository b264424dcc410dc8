"""Which source is mined to, and when the miner gives one up."""

import pytest

from equihash import DeviceMemoryError, Params
from equihash.mining import messages as m
from equihash.remote.address import Address

from ..support import SMALL
from .bench import CARD, NODE, POOL, SPARE, Bench

ELSEWHERE = Address("stratum+tcp", "pool", 2)


def connected(bench):
    return [each.source for each in bench.take(m.Connect)]


def ending(bench):
    bench.wait(2)
    (end,) = bench.take(m.End)
    return end.error


def reject(bench, count, outcome="rejected", message="Invalid"):
    for _ in range(count):
        bench.wait(0.3)
        bench.answer(outcome, message)


def test_it_falls_back_in_order_and_returns():
    bench = Bench(POOL, SPARE, NODE)
    bench.job(0)
    bench.wait(3600)
    assert connected(bench) == [0]
    bench.post(m.Lost(0, "gone"), m.Lost(1, "gone"))
    assert connected(bench) == [1, 2]
    assert bench.is_mining(bench.template(2))
    bench.wait(1)
    assert bench.is_mining(bench.job(0))
    assert bench.told("source", "source") == ["pool", "node", "pool"]
    bench.take(m.Disconnect)
    bench.wait(5)
    assert [each.source for each in bench.take(m.Disconnect)] == [1, 2]
    assert (bench.progress.source, bench.progress.user) == ("pool", "me")


def test_a_fallback_is_mined_to_while_the_nonces_of_a_job_have_run_out():
    bench = Bench(POOL, SPARE)
    narrow = bench.job(0, nonce_start=bytes(31))
    for _ in range(64):  # it is mined to the end of its last range
        assert bench.is_mining(narrow)
        bench.post(m.Finished(CARD, bench.orders[CARD].order))
    assert (connected(bench), bench.wait_for(m.Connect)) == ([0], 5)
    for _ in range(40):  # more jobs than are remembered
        assert bench.is_mining(bench.job(1))
    assert bench.is_mining(bench.job(0, nonce_start=bytes(31)))


def test_a_source_that_sends_no_job_holds_up_the_next_for_five_seconds():
    bench = Bench(POOL, SPARE)
    assert (connected(bench), bench.wait_for(m.Connect)) == ([0], 5)


def test_a_source_that_cannot_be_reached_is_tried_for_ever_with_longer_delays():
    bench, delays = Bench(POOL), []
    for _ in range(100):
        connected(bench)
        bench.post(m.Lost(0, "no route"))
        delays.append(bench.wait_for(m.Connect))
    limits = [0.5, 1, 2, 4, 8, 16] + [30] * 94
    assert all(0.75 * most <= delay <= most for delay, most in zip(delays, limits, strict=True))
    bench.job()
    bench.wait(31)
    bench.post(m.Lost(0, "gone"))
    assert bench.wait_for(m.Connect) <= 0.5


@pytest.mark.parametrize("has_answered", [False, True])
def test_a_run_that_is_to_end_gives_up_only_on_a_source_that_never_answered(has_answered):
    bench = Bench(POOL, wanted=1)
    if has_answered:
        bench.job()
    for _ in range(5):
        assert not bench.has_ended
        bench.wait(30)
        bench.post(m.Lost(0, "no route"))
    assert bench.has_ended != has_answered


@pytest.mark.parametrize("has_answered", [False, True])
def test_a_refused_login_is_final_only_at_first(has_answered):
    bench = Bench(POOL)
    if has_answered:
        bench.job()
    bench.post(m.Lost(0, "refused", is_final=True))
    assert bench.has_ended != has_answered


@pytest.mark.parametrize(
    ("count", "outcome", "message"), [(10, "rejected", "Invalid"), (50, "stale", "Job not found")]
)
def test_a_pool_that_accepts_nothing_is_left(count, outcome, message):
    bench = Bench(POOL)
    bench.job()
    reject(bench, count - 1, outcome, message)
    assert not bench.take(m.Disconnect)
    reject(bench, 1, outcome, message)
    error = str(ending(bench))
    assert (message in error, "probably not (48,5) Zcash" in error) == (True, outcome == "rejected")


def test_rejections_in_one_burst_or_among_acceptances_end_nothing():
    bench = Bench(POOL)
    bench.job()
    for _ in range(100):
        bench.answer("rejected")
    for _ in range(5):
        bench.answer("accepted")
        reject(bench, 9)
    assert not bench.take(m.Disconnect)
    reject(bench, 1)
    assert str(ending(bench)).endswith("the last answer was 'Invalid'.")


def test_with_none_left_each_cause_is_given_on_one_line():
    bench = Bench(POOL, SPARE)
    bench.post(m.Lost(0, "no\nerror: forged", is_final=True), m.Lost(1, "never", is_hopeless=True))
    assert str(ending(bench)).splitlines() == ["no source is left.", r"no\nerror: forged", "never"]


def test_a_source_that_was_left_gets_another_chance_later_each_time():
    bench = Bench(POOL, SPARE)
    for seconds in (60, 120, 240, 480, 960, 1920, 3600, 3600):
        bench.post(m.Lost(0, "refused", is_final=True))
        bench.job(1)
        connected(bench)
        assert bench.wait_for(m.Connect) == seconds


def test_a_source_that_was_left_is_tried_sooner_if_no_other_is_up():
    bench = Bench(POOL, SPARE)
    bench.post(m.Lost(0, "refused", is_final=True))
    connected(bench)
    assert bench.wait_for(m.Connect) == 30
    assert bench.is_mining(bench.job(0))


def test_a_fallback_that_works_is_kept_while_earlier_sources_get_another_chance():
    bench = Bench(POOL, SPARE, NODE)
    bench.post(m.Lost(0, "refused", is_final=True))
    bench.wait(4)
    bench.post(m.Lost(1, "refused", is_final=True))
    job = bench.template(2)
    bench.take(m.Disconnect)
    bench.wait(100)
    assert (bench.take(m.Disconnect), bench.is_mining(job)) == ([], True)


def test_a_job_that_was_too_large_is_tried_again_for_another_source():
    bench = Bench(POOL, SPARE, NODE)
    bench.job(0)
    bench.post(m.TooSmall(CARD, SMALL, "It is full"), m.Lost(0, "gone"))
    bench.wait(20)
    assert bench.is_mining(bench.job(1))


def test_a_pool_that_answers_no_share_is_mined_to_only_if_no_other_is_up():
    bench = Bench(POOL, SPARE)
    bench.job(0)
    bench.find()
    bench.post(m.Lost(0, "no answer", was_silent=True))
    assert bench.told("stale") == ["the connection ended before the pool's answer"]
    bench.wait(5)
    assert bench.is_mining(bench.job(0))
    assert bench.is_mining(bench.job(1))
    bench.wait(56)
    assert bench.is_mining(bench.job(0))


@pytest.mark.parametrize(
    ("good", "bad", "then_good", "is_left"),
    [(0, 1, 0, True), (1, 2, 0, False), (1, 3, 0, True), (0, 9, 1, False)],
)
def test_only_lasting_bad_jobs_end_a_source(good, bad, then_good, is_left):
    bench = Bench(POOL)
    for _ in range(good):
        bench.job()
    bench.post(*[m.BadJob(0, "another puzzle")] * bad)
    bench.wait(5.9)
    assert not bench.take(m.Disconnect)
    for _ in range(then_good):
        bench.job()
    bench.wait(60)
    assert bench.has_ended == is_left


@pytest.mark.parametrize("then_good", [False, True])
def test_jobs_that_no_device_can_hold_end_a_source_if_they_last(then_good):
    bench, huge = Bench(POOL, obeys=False), Params(496, 15)
    bench.job(params=huge)
    bench.post(m.TooSmall(CARD, huge, "It is full"), m.Finished(CARD, 1))
    bench.wait(5)
    if then_good:
        assert bench.is_mining(bench.job())
    bench.wait(60)
    assert [isinstance(end.error, DeviceMemoryError) for end in bench.take(m.End)] == [True] * (
        not then_good
    )


def test_a_redirect_is_followed_once_and_endless_ones_are_failures():
    bench, moved = Bench(POOL), m.Lost(0, "it asks us to reconnect", redirect=ELSEWHERE)
    for event in (moved, m.Lost(0, "no route")):
        connected(bench)
        bench.post(event)
        bench.wait(1)
        assert bench.take(m.Connect) == [m.Connect(0, event.redirect)]
    assert (len(bench.told("message")), len(bench.told("error"))) == (1, 1)
    for _ in range(9):
        bench.post(moved)
        delay = bench.wait_for(m.Connect)
    assert delay > 20


def test_the_next_source_is_used_during_a_long_redirect():
    bench = Bench(POOL, SPARE)
    bench.post(m.Lost(0, "it asks us to reconnect", redirect=ELSEWHERE, wait=1e9))
    assert (connected(bench), bench.wait_for(m.Connect)) == ([0, 1], 300)


def test_the_next_source_is_used_while_a_node_is_syncing():
    bench = Bench(NODE, POOL, wanted=1)
    bench.post(m.NewJob(0, None))
    assert connected(bench) == [0, 1]


def test_the_last_template_of_a_node_that_is_away_is_mined_but_no_pools_job():
    bench = Bench(NODE)
    job = bench.template()
    bench.post(m.Lost(0, "gone"))
    assert bench.is_mining(job)
    bench = Bench(POOL, obeys=False)
    bench.job()
    order = bench.orders[CARD]
    bench.post(m.Lost(0, "gone"))
    bench.find(order)
    assert (bench.orders[CARD], bench.take(m.Send), len(bench.told("stale"))) == (None, [], 1)


@pytest.mark.parametrize(("wanted", "most"), [(None, 1024), (3, 3)])
def test_only_so_many_shares_are_on_their_way(wanted, most):
    bench = Bench(POOL, wanted=wanted)
    bench.job()
    for _ in range(most + 5):
        bench.find()
    assert len(bench.take(m.Send)) == most


def test_accepted_shares_give_the_pools_view_of_the_rate_and_end_the_run():
    bench = Bench(POOL, wanted=5)
    bench.job()
    for _ in range(5):
        bench.answer("accepted")
    assert (bench.progress.accepted_work, bench.progress.latency) == (5 * 8, 0.1)
    assert ending(bench) is None
