"""The policy's guarantees hold in a world of random faults, and the checks of them can fail."""

import math
from types import SimpleNamespace

import pytest

from equihash.mining import messages as m

from ..support import slow
from .simulation import Card, Disk, Node, Pool, simulate


def test_the_guarantees_hold_for_150_hours():
    assert simulate(worlds=10, hours=15)["block", "accepted"] > 100


@pytest.mark.slow
def test_the_guarantees_hold_for_10_000_hours():
    seen = simulate(worlds=100, hours=100)
    faults = [(part.__name__, fault) for part in (Card, Disk, Node, Pool) for fault in part.faults]
    fates = [
        (what, fate) for what in ("block", "share") for fate in ("accepted", "rejected", "stale")
    ]
    others = ["killed", "printed", "restored", ("tuned", "fastest"), ("ended", "SourceError")]
    others += [("lost blocks", count) for count in range(4)]
    assert [each for each in faults + fates + others if seen[each] < 10] == []


class Tampered:
    """The policy, with what it hears or what it does changed."""

    def __init__(self, policy, hear=lambda event: event, act=lambda action: [action], sleeps=False):
        self._policy, self._hear, self._act = policy, hear, act
        self.step = SimpleNamespace(wake_at=math.inf) if sleeps else policy.step

    def handle(self, event, now):
        actions = self._policy.handle(self._hear(event), now)
        return [each for action in actions for each in self._act(action)]


def never(kind, holds=lambda _: True):
    return {"act": lambda action: [] if isinstance(action, kind) and holds(action) else [action]}


def hearing(kind, change):
    return {"hear": lambda event: change(event) if isinstance(event, kind) else event}


def twice(kind):
    return {"act": lambda action: [action] * (1 + (getattr(action, "kind", None) == kind))}


PLANTED = {
    "any answer is a verdict": (
        hearing(m.Looked, lambda looked: looked._replace(at_height=looked.offer.block.id)),
        "wrongly called accepted|not offered",
    ),
    "a block that is missing is outrun": (
        hearing(m.Looked, lambda looked: looked._replace(at_height=looked.at_height or "0" * 64)),
        "too soon|not offered",
    ),
    "only one node is sent a block": (never(m.Offer, lambda a: a.source == 2), "at once"),
    "a failed call is not made again": (
        hearing(m.Looked, lambda e: None if e.offer.submits and not e.latency else e),
        "not delivered|not offered|idle",
    ),
    "saved blocks are ignored": (hearing(m.Restored, lambda _: None), "not delivered"),
    "no block is printed": (never(m.Tell, lambda a: "block" in a.fields), "neither saved nor"),
    "a block is counted twice": (twice("accepted"), "counted twice"),
    "a failed card is not started again": (hearing(m.Exited, lambda _: None), "idle|gave up"),
    "a fallback is not used": (never(m.Connect, lambda a: a.source == 1), "idle"),
    "timers are forgotten": ({"sleeps": True}, "idle|at once|not delivered"),
    "heat is ignored": (hearing(m.Measured, lambda _: None), "a hot card mines"),
}


@pytest.mark.parametrize(
    "fault", [name if number == 0 else slow(name) for number, name in enumerate(PLANTED)]
)
def test_a_planted_fault_is_found(fault):
    change, complaint = PLANTED[fault]
    with pytest.raises(AssertionError, match=complaint):
        simulate(worlds=100, hours=100, tamper=lambda policy: Tampered(policy, **change))
