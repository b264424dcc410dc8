"""A pool's conversation, line by line and with a clock that the test moves."""

import json

import pytest

from equihash.mining import Pool
from equihash.mining import messages as m
from equihash.mining.job import Share
from equihash.mining.session import Ended, History, Session

from ..support import SMALL, mined

FIELDS = ["04000000", *["ab" * 32] * 3, "01020304", "ffff071f"]


class Talk:
    """A session that has logged in."""

    def __init__(self):
        self.now, self.lines, self.events = 0, [], []
        pool = Pool("me@pool:1", params=SMALL)
        wiring = {"write": self.lines.append, "post": self.events.append, "clock": lambda: self.now}
        self.session = Session(0, pool, pool.address, History(), **wiring)
        self.say(id=1, result=[None, "01"])
        self.say(id=2, result=True)
        self.lines.clear()

    def say(self, **message):
        self.session.take(json.dumps(message).encode())

    def job(self, name="1", is_clean=False):
        self.say(method="mining.notify", params=[name, *FIELDS, is_clean])
        return self.events[-1].job

    def submit(self, job):
        self.session.submit(Share(job, mined(), "cpu"))


def test_few_enough_shares_are_unanswered_for_s_nomp_and_the_others_wait():
    talk = Talk()
    job = talk.job()
    for _ in range(100):
        talk.submit(job)
    assert 9000 < sum(map(len, talk.lines)) <= 10_240
    for line in talk.lines:  # which grows meanwhile
        talk.say(id=json.loads(line)["id"], result=True)
    assert [each.outcome for each in talk.events[1:]] == ["accepted"] * 100


@pytest.mark.parametrize("change", [None, "clean", "its id", "nonce1"])
def test_a_share_of_an_earlier_job_is_sent_unless_that_has_ended(change):
    talk = Talk()
    job = talk.job()
    if change == "nonce1":
        talk.say(method="mining.set_extranonce", params=["02"])
    talk.job("1" if change == "its id" else "2", is_clean=change == "clean")
    talk.submit(job)
    unsent = [each for each in talk.events if isinstance(each, m.Answered) and not each.latency]
    assert (len(talk.lines), len(unsent)) == ((0, 1) if change else (1, 0))


@pytest.mark.parametrize(
    ("steps", "seconds", "cause"),
    [
        ("job", 180, "silent for 180 s"),
        ("job share chatter", 30, "left a request unanswered"),
        ("chatter", 360, "no job in 360 s"),
    ],
)
def test_each_kind_of_silence_ends_it(steps, seconds, cause):
    talk = Talk()
    job = "job" in steps and talk.job()
    if "share" in steps:
        talk.submit(job)
    talk.now = seconds - 1
    if "chatter" in steps:
        talk.say(method="client.show_message", params=["hello"])
    assert talk.session.time_left(patience=30) == 1
    talk.now = seconds
    with pytest.raises(Ended, match=cause):
        talk.session.time_left(patience=30)
