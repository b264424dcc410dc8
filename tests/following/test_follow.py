"""What `equihash follow` takes from files."""

import json
import tracemalloc
from itertools import count
from pathlib import Path

import pytest

from equihash import Chain
from equihash.following import Kind, state

from ..support import reply_of, slow
from .support import (
    HARD_BITS,
    LAB,
    MAIN,
    START,
    WORK,
    Given,
    branch,
    failures,
    follower,
    lines,
    real,
    spoiled,
    tip,
    watch,
    watching,
)


def test_the_mainnet_from_its_genesis_block(follow, cases):
    headers = real(cases, "mainnet_0")
    assert follow(headers[:20], chain="zec").status == 0
    outcome = follow(headers[20:], chain="zcash")
    work = sum(header.work for header in headers)
    expected = {"height": 63, "hash": headers[63].hash, "work": work, "unchecked": [], "undone": 0}
    assert (outcome.status, outcome.lines[-1]) == (0, expected)
    assert follow(headers, chain="zcash").lines == [expected]


def test_the_mainnet_from_a_checkpoint_one_header_at_a_time(follow, cases):
    headers = real(cases, "mainnet_3000000")
    checkpoint = f"--checkpoint=3000100:{headers[100].hash}"
    assert follow(headers[:101], checkpoint, chain="zcash").lines[-1]["work"] == 0
    for header in headers[101:111]:
        outcome = follow([header], checkpoint, chain="zcash")
        assert tip(outcome) == (0, header.hash)
    assert outcome.lines[-1]["work"] == sum(header.work for header in headers[101:111])


def test_a_forgery_after_a_checkpoint_is_not_taken(follow, cases):
    run, forged = real(cases, "mainnet_run"), real(cases, "forged_2940852")
    checkpoint = f"--checkpoint=2940848:{run[27].hash}"
    short = follow(run[1:], checkpoint, chain="zcash")
    assert (short.status, "need the 28 headers" in short.err, Path("s").exists()) == (
        2,
        True,
        False,
    )
    assert tip(follow(run[:31], checkpoint, chain="zcash")) == (0, run[30].hash)
    outcome = follow(forged, chain="zcash")
    assert tip(outcome) == (1, run[30].hash)
    assert outcome.lines[0]["failures"] == ["difficulty: bits are 1f07ffff, and should be 1c01aa19"]
    assert tip(follow(run, chain="zcash")) == (0, run[31].hash)


def test_the_history_outlasts_the_depth(follow, cases):
    headers = real(cases, "mainnet_3000000")
    checkpoint = f"--checkpoint=3000027:{headers[27].hash}"
    assert follow(headers, checkpoint, "--depth=0", chain="zcash").status == 0
    assert len(json.loads(Path("s").read_text())["headers"]) == 113


def test_an_exempt_genesis_starts_its_chain(follow, cases):
    outcome = follow(real(cases, "bitcoinz_genesis"), chain="bitcoinz")
    assert (outcome.status, outcome.lines[-1]["unchecked"]) == (0, [])


@pytest.mark.parametrize(
    ("height", "count"),
    [(0, 1), (26, 27), (99, 28), (3_543_319, 28), (3_543_320, 29), (3_543_404, 113), (10**7, 113)],
)
def test_the_history_serves_the_next_era_too(height, count):
    assert Chain.named("zcash").history_after(height) == count


@pytest.mark.parametrize(
    ("arguments", "chain", "cause"),
    [
        ([], "zcash-regtest", "does not hold the genesis block"),
        ([], "lab.toml", "give --checkpoint"),
        ([f"--checkpoint=5:{'1' * 64}"], "zcash-regtest", "does not hold the checkpoint"),
        ([f"--checkpoint=4:{MAIN[5].hash}"], "zcash-regtest", "cannot be at height 4"),
        ([f"--checkpoint=6:{MAIN[5].hash}"], "zcash-regtest", "cannot be at height 6"),
        ([f"--checkpoint={MAIN[5].hash}"], "zcash-regtest", "a height, a colon"),
        ([START], "aion", "cannot follow"),
    ],
)
def test_no_state_starts_without_its_trusted_header(follow, arguments, chain, cause):
    outcome = follow(MAIN, *arguments, chain=chain)
    assert (outcome.status, cause in outcome.err, Path("s").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: lines([spoiled(MAIN[5])]), "solution"),
        (lambda: lines(branch(MAIN[4], 3, bits=0x207FFFFF)), "limit"),
        (lambda: lines(branch(MAIN[4], 3, version=3)), "version"),
        (lambda: lines(MAIN[6:]), "previous hash"),
        (lambda: json.dumps(reply_of(MAIN[5]) | {"hash": "1" * 64}), "the stated block hash"),
        (lambda: json.dumps(reply_of(MAIN[5]) | {"height": 6}), "height"),
        (lambda: json.dumps(reply_of(MAIN[5]) | {"n": 32, "k": 3}), "parameters"),
    ],
)
def test_a_header_that_breaks_a_rule_is_not_taken_nor_any_after_it(follow, make, rule):
    outcome = follow(MAIN[:5], make(), START)
    assert tip(outcome) == (1, MAIN[4].hash)
    (failure,) = (line for line in outcome.lines if "failures" in line)
    assert (failure["source"], failure["failures"][0].startswith(rule)) == ("f1:1", True)


def test_unreadable_input_outranks_the_rest_and_hides_nothing(follow):
    text = lines(MAIN[:3]) + f"nonsense\n{MAIN[3].data.hex()}\n" + lines(MAIN[3:6])
    outcome = follow(text, START)
    assert (tip(outcome), outcome.err.count("error: f0:")) == ((2, MAIN[5].hash), 2)


def test_the_most_work_wins_and_the_saved_header_at_a_tie(follow):
    follow(MAIN[:10], START)
    ties = [branch(MAIN[5], 4, name) for name in "bcdef"]
    assert min(each[-1].hash for each in ties) < MAIN[9].hash
    assert tip(follow(*ties)) == (0, MAIN[9].hash)
    harder = branch(MAIN[5], 3, "c", bits=HARD_BITS)
    outcome = follow(harder)
    last = outcome.lines[-1]
    assert (tip(outcome), last["height"], last["undone"]) == ((0, harder[-1].hash), 8, 4)
    assert last["work"] == 5 * WORK + 3 * 32
    assert tip(follow(MAIN[:11])) == (0, harder[-1].hash)  # longer, with less work
    assert tip(follow(MAIN[:12])) == (0, MAIN[11].hash)


@pytest.mark.parametrize(("fork", "status"), [(24, 0), (23, 1), (2, 1)])
def test_a_branch_may_replace_as_many_headers_as_the_depth(follow, fork, status):
    follow(MAIN, START, "--depth=5")
    other = branch(MAIN[fork], 30 - fork, "b")
    assert tip(follow(other, "--depth=99")) == (status, (MAIN if status else other)[-1].hash)


def test_a_smaller_depth_holds_at_once(follow):
    follow(MAIN, START)
    assert tip(follow(branch(MAIN[24], 12, "b"), "--depth=4")) == (1, MAIN[-1].hash)


def test_replaced_headers_are_counted_though_they_are_no_longer_kept(follow):
    follow(MAIN, START, "--depth=5")
    assert follow(branch(MAIN[24], 12, "b"), "--depth=5").lines[-1]["undone"] == 5
    further = branch(branch(MAIN[24], 12, "b")[-1], 9)
    assert follow(further, "--depth=5").lines[-1]["undone"] == 0


def test_files_may_overlap_before_the_checkpoint(follow, cases):
    headers = real(cases, "mainnet_3000000")
    checkpoint = f"--checkpoint=3000027:{headers[27].hash}"
    assert tip(follow(headers[:20], headers[10:], checkpoint, chain="zcash")) == (
        0,
        headers[-1].hash,
    )


def test_no_branch_replaces_the_checkpoint(follow):
    follow(MAIN[:8], f"--checkpoint=5:{MAIN[5].hash}")
    assert tip(follow(branch(MAIN[4], 9, "b"))) == (1, MAIN[7].hash)


@pytest.mark.parametrize(
    ("name", "height", "cause"),
    [("komodo", 491_000, "notaries"), ("horizen", 273_173, "too little history")],
)
def test_a_header_without_work_is_not_taken_on_a_fork(follow, cases, name, height, cause):
    headers = real(cases, f"{name}_forged")
    outcome = follow(headers, f"--checkpoint={height}:{headers[0].hash}", chain=name)
    assert (outcome.status, outcome.out, cause in outcome.err) == (2, "", True)
    assert not Path("s").exists()


def test_a_sync_stops_before_an_era_whose_work_cannot_be_checked(follow):
    Path("lab.toml").write_text(LAB + '[[era]]\nfrom = 7\nmissed_target = "notaries"')
    outcome = follow(MAIN, START)
    assert (tip(outcome), outcome.err.count("notaries")) == ((2, MAIN[6].hash), 1)
    assert failures(outcome) == []


@pytest.mark.parametrize("name", ["komodo", "safecoin"])
def test_the_refusal_gives_the_lines_that_accept_less(follow, name):
    checkpoint = f"--checkpoint=9000000:{'1' * 64}"
    keys = follow(MAIN, checkpoint, chain=name).err.split("in that era: ")[1]
    era = "\n[[era]]\nfrom = 8999999\n" + keys.replace(" and ", "\n")
    Path("own.toml").write_text(Chain.named(name).text + era)
    assert "does not hold the checkpoint" in follow(MAIN, checkpoint, chain="own.toml").err


def test_no_header_is_taken_past_the_last_height(follow):
    Path("lab.toml").write_text(LAB.replace("[[era]]", "last_height = 6\n[[era]]"))
    outcome = follow(MAIN, START)
    assert tip(outcome) == (2, MAIN[6].hash)
    assert outcome.err.endswith("lab used Equihash only up to height 6, not at 7\n")


def test_a_file_that_ends_before_an_era_that_is_refused_passes_twice(follow):
    Path("lab.toml").write_text(LAB + '[[era]]\nfrom = 7\nmissed_target = "notaries"')
    assert [follow(MAIN[:7], START, "--depth=0").status for _ in range(2)] == [0, 0]


def test_a_header_dated_2096_is_not_taken(follow, cases):
    headers = real(cases, "testnet_2096")
    outcome = follow(headers, chain="zcash-testnet")
    assert (tip(outcome), "clock" in failures(outcome)[0][1]) == ((1, headers[0].hash), True)


@pytest.mark.parametrize("kind", ["file", "node"])
def test_a_header_that_is_put_off_is_taken_when_its_time_comes(serve, kind):
    headers, now = MAIN[:8], [MAIN[5].time - 7200]
    subject = follower(serve(headers) if kind == "node" else headers, clock=lambda: now[-1])
    heard = watch(subject, lambda: None, lambda: now.append(now[0] + 2))
    assert (heard.bests[0].height, heard.bests[-1].height) == (5, 7)
    assert [problem.kind for problem in heard.problems] == [Kind.PUT_OFF]


@pytest.mark.parametrize("first", [slow(0), 10])
@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: branch(MAIN[9], 1, "b"), 0),
        (lambda: branch(MAIN[5], 2, "b"), 0),
        (lambda: MAIN[2:4], 0),
        (lambda: branch(MAIN[10], 1, "b", gap=-5), 1),
        (lambda: branch(MAIN[12], 3, "b"), 0),
        (lambda: [spoiled(MAIN[12])], 1),
        (lambda: branch(MAIN[14], 1, "b", gap=-5), 1),
    ],
)
def test_a_file_with_an_old_stale_branch_gives_the_same_status_twice(follow, first, make, status):
    follow(MAIN[:10], START)
    headers = MAIN[first:15] + make() + MAIN[15:]
    for _ in range(2):
        assert tip(follow(headers, "--depth=8")) == (status, MAIN[-1].hash)


def test_a_false_statement_about_an_old_header_fails_twice(follow):
    follow(MAIN[:10], START)
    false = json.dumps(reply_of(MAIN[4]) | {"height": 99})
    assert [follow(false, MAIN[10:], "--depth=8").status for _ in range(2)] == [1, 1]


def test_a_branch_that_is_too_deep_fails_and_lets_other_headers_become_final(follow):
    follow(MAIN[:20], START, "--depth=5")
    outcome = follow(MAIN, branch(MAIN[2], 28, "b"), "--depth=5")
    assert (tip(outcome), failures(outcome)[0][1][:5]) == ((1, MAIN[-1].hash), "depth")
    assert state.load(Path("s")).final_height == 24


def test_a_stale_branch_that_an_end_vouched_for_can_still_win():
    stale = branch(MAIN[5], 9, "b")
    follower(MAIN[:10], stale[:2]).run()
    given = Given([stale[1], b"nonsense"])  # so that the round ends with its headers still kept
    heard = watch(follower(given), lambda: vars(given).update(entries=stale))
    assert (len(heard.problems), heard.bests[-1].hash) == (1, stale[-1].hash)


def test_memory_does_not_grow_with_headers_that_do_not_link():
    def peak(number):
        loose = (bytes(MAIN[1].replace(previous_hash=f"{i + 1:064x}")) for i in range(number))
        subject = follower(MAIN[:2], loose)
        tracemalloc.start()
        assert subject.run() == {Kind.UNLINKED}
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        (problem,) = subject.listener.problems
        assert f"neither are {number - 1} more" in problem.reasons[0]
        assert problem.reasons[0].endswith("Headers are missing")  # nothing is before height 0
        return most

    assert peak(600) - peak(10) < 600 * 200  # Python keeps up to 2,000 freed tuples


@pytest.mark.slow
def test_watching_a_file_outlasts_a_half_written_line_and_the_files_absence(tmp_path):
    text = lines(MAIN[:6])
    (dump := tmp_path / "dump").write_text(text[:-100])
    with watching(dump, START, "--state=s") as watcher:
        watcher.until(MAIN[4].hash)
        dump.unlink()
        while "No such file" not in (line := watcher.process.stderr.readline()):
            assert line
        dump.write_text(text)
        assert watcher.until(MAIN[5].hash)["height"] == 5


@pytest.mark.parametrize(("others", "final"), [([], 7), ([MAIN[:1]], 0)])
def test_a_pipes_pause_is_saved_and_is_final_only_without_other_sources(others, final):
    class Pipe(Given):
        def changes(self, on_wait):
            yield from super().changes(on_wait)
            on_wait()
            saved.append(state.load(Path("s")))

    saved = []
    follower(Pipe(MAIN[:10]), *others, depth=2).run()
    assert (saved[0].height, saved[0].final_height) == (9, final)


def test_the_plain_output(cli):
    Path("lab.toml").write_text(LAB.replace("median_of = 3", "median_of = false"))
    ahead = branch(MAIN[2], 1, gap=10**9)
    outcome = cli("follow", "f", START, "--chain=lab.toml", "--state=s", f=lines(MAIN[:3] + ahead))
    put_off, *_, best = outcome.out.splitlines()
    assert put_off.startswith("f:4: put off: time")
    assert best == f"height 2, block hash {MAIN[2].hash}, work {2 * WORK}"
    assert outcome.err == "Not checked, as unknown or lacking history: time.\n"


def test_a_long_sync_says_how_far_it_is():
    subject = follower(MAIN[:3], clock=count(MAIN[3].time, 2).__next__)
    subject.run()
    assert [best[:3] for best in subject.listener.bests] == [
        (height, MAIN[height].hash, WORK * height) for height in range(3)
    ]
