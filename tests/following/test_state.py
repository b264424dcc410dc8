"""The file in which `equihash follow` keeps its place."""

import hashlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from equihash.following import state

from ..support import ROOT, linux, posix
from .support import (
    LAB,
    MAIN,
    START,
    WORK,
    branch,
    failures,
    follower,
    lines,
    tip,
    watch,
)


def test_a_state_keeps_its_chain_and_its_start(follow):
    follow(MAIN, START, "--depth=20")
    assert follow(MAIN, chain="zcash").status == 2
    for height, header, status in ((9, 9, 0), (9, 10, 2), (25, 25, 2)):
        assert follow(MAIN, f"--checkpoint={height}:{MAIN[header].hash}").status == status


@posix
def test_the_state_keeps_its_permissions(follow):
    follow(MAIN[:3], START)
    Path("s").chmod(0o600)
    follow(MAIN)
    assert Path("s").stat().st_mode & 0o777 == 0o600


def test_the_state_stays_small_and_old_files_may_be_given_again(follow):
    sources = MAIN[:12], MAIN[8:20], MAIN[20:]
    assert tip(follow(*sources, START, "--depth=2")) == (0, MAIN[-1].hash)
    assert len(json.loads(Path("s").read_text())["headers"]) == 2 + 3
    assert tip(follow(*sources)) == (0, MAIN[-1].hash)
    assert tip(follow(MAIN[:12])) == (0, MAIN[-1].hash)
    assert tip(follow(MAIN[:11])) == (1, MAIN[-1].hash)  # nothing vouches for these


def test_a_damaged_state_is_refused_and_left(follow):
    follow(MAIN[:3], START)
    text, rng = Path("s").read_text(), random.Random(0)
    places = (rng.randrange(len(text)) for _ in range(30))
    changed = [text[:at] + "7" + text[at + 1 :] for at in places if text[at] != "7"]
    for damaged in ["", "[]", "null", "{}", text[:-9], "[" * 9999, *changed]:
        Path("s").write_text(damaged)
        outcome = follow(MAIN)
        assert (outcome.status, outcome.out, Path("s").read_text()) == (2, "", damaged)
    Path("s").write_text(text.replace('"version": 2', '"version": 3'))
    assert "later release" in follow(MAIN).err
    Path("s").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert tip(follow(MAIN)) == (0, MAIN[-1].hash)


def test_a_state_of_version_1_opens(follow):
    Path("s").write_text((Path(__file__).parent / "state_1.json").read_text())
    outcome = follow(MAIN[3:5], chain="zcash-regtest")
    assert (tip(outcome), outcome.lines[-1]["work"]) == ((0, MAIN[4].hash), 4 * WORK)


def test_a_save_that_fails_midway_leaves_the_old_state(follow, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    follow(MAIN[:3], START)
    before = Path("s").read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    outcome = follow(MAIN)
    assert (tip(outcome), Path("s").read_bytes()) == ((2, MAIN[2].hash), before)
    assert not Path(".s.new").exists()


def save_version_1_without_history(follow):
    follow(MAIN[:10], START, "--depth=0", chain="zcash-regtest")
    fields = json.loads(Path("s").read_text())
    for key in ("rules", "settled", "lenient", "ends", "sha256"):
        del fields[key]
    fields |= {"version": 1, "headers": fields["headers"][-1:]}
    fields["sha256"] = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    Path("s").write_text(json.dumps(fields))


def test_a_state_of_version_1_goes_on_with_the_rules_that_its_history_allows(follow):
    save_version_1_without_history(follow)
    assert follow(MAIN[10:11], chain="zcash-regtest").status == 0
    early = branch(MAIN[24], 1, "b", gap=-9)
    outcome = follow(MAIN[10:25], early, chain="zcash-regtest")
    assert (tip(outcome), outcome.lines[-1]["unchecked"]) == ((1, MAIN[24].hash), ["time"])
    assert failures(outcome)[0][1].startswith("time")
    assert follow(MAIN[25:], chain="zcash-regtest").lines[-1]["unchecked"] == []


@pytest.mark.parametrize("kind", ["file", "node"])
def test_a_state_of_version_1_uses_the_history_that_a_source_holds(follow, serve, kind):
    save_version_1_without_history(follow)
    history = serve(MAIN[:10]).url if kind == "node" else MAIN[:10]
    outcome = follow(branch(MAIN[9], 1, "b", gap=-9), history, chain="zcash-regtest")
    assert tip(outcome) == (1, MAIN[9].hash)
    assert not state.load(Path("s")).lenient


@pytest.mark.parametrize("kind", ["file", "node"])
def test_a_rule_that_comes_to_need_more_history_takes_nothing_without_it(follow, serve, kind):
    follow(MAIN[17:21], f"--checkpoint=20:{MAIN[20].hash}")
    Path("lab.toml").write_text(LAB + "[[era]]\nfrom = 21\nmedian_of = 9")
    early = branch(MAIN[20], 1, "b", gap=-9)
    outcome = follow(early)
    assert (tip(outcome), "heights 12 to 20" in outcome.err) == ((2, MAIN[20].hash), True)
    outcome = follow(early, serve(MAIN[:21]).url if kind == "node" else MAIN[12:21])
    assert (tip(outcome), failures(outcome)[0][1][:4]) == ((1, MAIN[20].hash), "time")
    assert tip(follow(MAIN[21:])) == (0, MAIN[-1].hash)


def test_a_run_that_makes_no_state_leaves_no_file(follow):
    assert follow(MAIN[1:], START).status == 2
    assert {path.name for path in Path().iterdir()} == {"f0", "lab.toml"}


@linux  # only Linux can name a file once it is written
def test_a_draft_has_no_name_while_it_is_written(follow, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(Path(".s.new").exists()))
    follow(MAIN, START)
    assert set(seen) == {False}


@pytest.mark.parametrize(("height", "status"), [(9, 2), (10, 0)])
def test_rules_may_change_only_for_heights_to_come(follow, height, status):
    follow(MAIN[:10], START)
    before = Path("s").read_bytes()
    Path("lab.toml").write_text(LAB + f"[[era]]\nfrom = {height}\nmedian_of = 5")
    assert (follow(MAIN).status, Path("s").read_bytes() == before) == (status, bool(status))


def test_a_second_run_is_refused_while_a_watcher_has_the_state(follow):
    outcomes = []
    watch(follower(MAIN[:5]), lambda: outcomes.append(follow(MAIN)))
    assert (outcomes[0].status, "another process" in outcomes[0].err) == (2, True)
    assert state.load(Path("s")).height == 4
    assert tip(follow(MAIN)) == (0, MAIN[-1].hash)


def test_a_draft_that_a_kill_left_is_removed(follow):
    follow(MAIN, START)
    Path(".s.new").write_text("{")
    assert follow(MAIN).status == 0
    assert {path.name for path in Path().iterdir()} - {".s.lock"} == {"f0", "lab.toml", "s"}


def interrupted(headers, **options):
    def entries():
        yield from headers
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        follower(entries(), **options).run()
    return state.load(Path("s"))


@pytest.mark.parametrize("kind", ["file", "node"])
@pytest.mark.parametrize("fork", [2, 24, 28])
def test_an_interrupted_round_keeps_its_progress_and_makes_nothing_final(serve, kind, fork):
    saved = interrupted(MAIN, depth=3)
    assert (saved.height, saved.final_height, len(saved.headers)) == (29, 0, 30)
    other = MAIN[: fork + 1] * (kind == "node") + branch(MAIN[fork], 30 - fork, "b")
    subject = follower(serve(other) if kind == "node" else other, depth=3)
    assert (subject.run(), subject.listener.bests[-1].hash) == (set(), other[-1].hash)
    assert subject.listener.bests[-1].undone == 29 - fork
    assert state.load(Path("s")).final_height == 27


@pytest.mark.slow
def test_a_kill_at_any_instant_leaves_the_state_whole(tmp_path):
    headers, rng, heights = branch(None, 600), random.Random(0), set()
    Path("dump").write_text(lines(headers))
    # With this clock it saves after every header.
    program = (
        "from itertools import count; from tests.following.support import follower; "
        "clock = count(2 * 10**9, 2).__next__; "
        "subject = follower(map(bytes.fromhex, open('dump')), clock=clock); "
        "subject.listener.on_best = lambda best: print(flush=True); subject.run()"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT), "SQLITE_TMPDIR": str(tmp_path)}
    for _ in range(25):
        command = [sys.executable, "-c", program]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(rng.random() / 100)
            process.kill()
        latest = state.load(Path("s"))
        assert latest.headers[-1][0] == headers[latest.height].hash
        heights.add(latest.height)
    assert len(heights) > 3
    assert follower(headers).run() == set()
    assert {path.name for path in Path().iterdir()} - {".s.lock"} == {"dump", "lab.toml", "s"}
