"""`equihash follow` from nodes, honest or not."""

import threading
import time
from itertools import count
from pathlib import Path

import pytest

from equihash.following import Kind
from equihash.wire import block_hash

from ..support import slow
from .support import (
    HARD_BITS,
    MAIN,
    START,
    branch,
    failures,
    follower,
    real,
    spoiled,
    tip,
    watch,
)


def test_a_node_is_followed_through_a_reorganisation(follow, node):
    assert tip(follow(node.url, f"--checkpoint=3:{MAIN[3].hash}")) == (0, MAIN[9].hash)
    node.headers[6:] = branch(MAIN[5], 2, "b")
    assert tip(follow(node.url)) == (0, MAIN[9].hash)
    node.headers[6:] = branch(MAIN[5], 9, "b")
    assert tip(follow(node.url)) == (0, node.headers[-1].hash)
    node.headers[3:] = branch(MAIN[2], 13, "c")
    outcome = follow(node.url)
    assert (outcome.status, outcome.lines[0]["failures"][0][:5]) == (1, "depth")


def test_a_node_supplies_the_history(follow, node, cases):
    run = real(cases, "mainnet_run")
    node.headers = {2_940_821 + number: header for number, header in enumerate(run)}
    node.on_call = lambda method, _: method == "getblockcount" and 2_940_852
    outcome = follow(node.url, f"--checkpoint=2940848:{run[27].hash}", chain="zcash")
    assert tip(outcome) == (0, run[-1].hash)


def test_a_node_may_change_its_branch_while_it_is_read(follow, node):
    def change(method, params):
        if (method, params) == ("getblockhash", [8]):
            node.headers[5:] = branch(MAIN[4], 7, "b")

    node.on_call = change
    assert tip(follow(node.url, START)) == (0, branch(MAIN[4], 7, "b")[-1].hash)


@pytest.mark.parametrize(
    ("answer", "status"),
    [(bytes(MAIN[7]).hex(), 3), (bytes(spoiled(MAIN[6])).hex(), 3), ("zz", 3), ({"a": 1}, 3)],
    ids=str,
)
def test_a_node_is_not_trusted(follow, node, answer, status):
    node.on_call = lambda _, params: params[:1] == [MAIN[6].hash] and answer
    outcome = follow(node.url, START)
    assert (outcome.status, outcome.lines[-1]["height"] <= 5) == (status, True)
    assert "contradicting" not in outcome.err


def test_a_node_of_another_chain_or_none_at_all(follow, node):
    assert (
        follow(node.url, chain="zcash-regtest").status,
        follow(node.url, f"--checkpoint=99:{'1' * 64}").status,
    ) == (
        2,
        3,
    )
    node.on_call = lambda *_: 2**64
    assert follow(node.url, START).status == 3
    node.is_down = True
    assert (follow(node.url, START, "--watch").status, Path("s").exists()) == (3, False)


def test_a_node_takes_each_kind_of_login(follow, node):
    node.login = "me:secret"
    Path("cookie").write_text("me:secret")
    wrong = follow(node.url.replace("//", "//me:wrong@"), START)
    assert (wrong.status, "wrong" in wrong.err) == (3, False)
    assert follow(node.url.replace("//", "//me:secret@"), START).status == 0
    assert follow(node.url, "--user=me", "--password=secret").status == 0
    assert follow(node.url, "--cookie=cookie").status == 0


@pytest.mark.parametrize(("takes_batches", "requests"), [(True, 3), (False, 22)])
def test_batches_are_used_where_a_node_takes_them(follow, node, takes_batches, requests):
    node.takes_batches = takes_batches
    assert (tip(follow(node.url, START)), node.requests) == ((0, MAIN[9].hash), requests)


def alternating(node):
    chains = MAIN[:10], MAIN[:3] + branch(MAIN[2], 7, "b")

    def switch(method, params):
        if method == "getblockhash":
            node.headers = chains[params[0] % 2]

    node.on_call = switch


def endless(node):
    node.result("getblockhash", [1])
    answers = {"getblockcount": 2**32 - 1, "getblockhash": MAIN[1].hash}
    node.on_call = lambda method, params: params != [0] and answers.get(method)


def padded(node):
    """Its second hash is that of a header and one more byte, so its next header has no parent."""
    raw = bytes(MAIN[1]) + b"\0"
    answers = {1: block_hash(raw), block_hash(raw): raw.hex()}
    node.headers[2:] = [MAIN[2].replace(previous_hash=block_hash(raw))]
    node.on_call = lambda _, params: params and answers.get(params[0])


def silent(node):
    node.on_call = lambda *_: time.sleep(4)


def huge(node):
    node.on_call = lambda method, _: method == "getblockcount" and "0" * (3 << 20)


def forging(node):
    node.headers[5:] = [spoiled(MAIN[5])]


@pytest.mark.parametrize(
    ("spoil", "status", "cause"),
    [
        (alternating, 3, "contradicting"),
        (endless, 3, "contradicting"),
        (padded, 3, "makes no sense"),
        slow(silent, 3, "no answer"),
        (huge, 3, "has over"),
        (forging, 1, "solution"),
    ],
)
def test_a_bad_node_is_reported_and_the_others_are_followed(follow, serve, spoil, status, cause):
    spoil(bad := serve(MAIN[:10]))
    follow(MAIN[:1], START)
    honest = serve(MAIN[:3] + branch(MAIN[2], 13, "c"))
    outcome = follow(bad.url, honest.url, *["--timeout=3"] * (spoil is silent))
    assert tip(outcome) == (status, honest.headers[-1].hash)
    (report,) = [*outcome.err.splitlines(), *map(str, failures(outcome))]
    assert (bad.url in report, cause in report) == (True, True)


def test_watching_outlasts_a_bad_node_and_reports_it_once(serve):
    bad, honest = serve([*MAIN[:4], spoiled(MAIN[4])]), serve(MAIN[:4])

    def grow():
        honest.headers = MAIN[: len(honest.headers) + 2]
        bad.headers = [*honest.headers, spoiled(MAIN[len(honest.headers)])]

    heard = watch(follower(bad, honest), grow, grow)
    assert (heard.bests[-1].height, len(heard.problems)) == (7, 1)


def test_watching_a_lone_node_outlasts_its_absence_and_ends_at_a_bad_header(node):
    steps = iter(
        [
            {"is_down": True},
            {},
            {"is_down": False, "headers": MAIN[:20]},
            {"headers": [*MAIN[:20], spoiled(MAIN[20])]},
        ]
    )
    subject = follower(node, watch=True, sleep=lambda _: vars(node).update(next(steps)))
    assert subject.run() == {Kind.FAILED}
    heard = subject.listener
    assert [problem.kind for problem in heard.problems] == [Kind.NO_ANSWER, Kind.FAILED]
    assert (heard.recoveries, heard.bests[-1].height) == ([node.url], 19)


def test_a_silent_node_does_not_keep_a_watcher_from_the_others(serve, monkeypatch):
    monkeypatch.setattr("equihash.following.follower._POLL_SECONDS", 0.05)
    stuck, honest, heard_it = serve(MAIN[:1]), serve(MAIN[:5]), threading.Event()
    stuck.on_call = lambda *_: heard_it.wait(60) and None
    subject = follower(stuck, honest, timeout=600, clock=count(MAIN[9].time, 2).__next__)

    def on_best(best):
        honest.headers = MAIN[:6]
        if best.height == 5 and stuck.requests == 1:
            heard_it.set()

    subject.listener.on_best = on_best
    watch(subject)
    assert heard_it.is_set()


def test_nothing_becomes_final_while_a_node_does_not_answer(follow, serve):
    cheap, honest = serve(MAIN), serve(MAIN[:1] + branch(MAIN[0], 16, "b", bits=HARD_BITS))
    honest.is_down = True
    assert tip(follow(cheap.url, honest.url, START, "--depth=2")) == (3, MAIN[-1].hash)
    honest.is_down = False
    assert tip(follow(cheap.url, honest.url, "--depth=2")) == (0, honest.headers[-1].hash)
