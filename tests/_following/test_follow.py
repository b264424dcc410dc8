"""`equihash follow`."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from equihash import Chain, Header, Solver
from equihash._following import state
from equihash._following.branches import Branches, Stub

from ..support import COMMAND, header_of, posix, reply_of
from .support import WORK, NodeServer, branch, lines, watching

MAIN = branch("0" * 64, 30)
START = f"--checkpoint=0:{MAIN[0].hash}"


@pytest.fixture
def follow(cli):
    """A source is a list of headers, a file's text, or an argument starting with http or -."""

    def invoke(*sources, chain="zcash-regtest"):
        arguments, files = [], {}
        for number, source in enumerate(sources):
            if isinstance(source, str) and source.startswith(("http", "-")):
                arguments.append(source)
            else:
                files[f"f{number}"] = source if isinstance(source, str) else lines(source)
        return cli("follow", *files, *arguments, "--chain", chain, "--state=s", "--json", **files)

    return invoke


@pytest.fixture
def node():
    server = NodeServer(MAIN[:10])
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def tip(outcome):
    """The status and the best header's hash, which must be the saved one too."""
    last = outcome.lines[-1]
    assert state.load(Path("s")).branches.best.stub.hash == last["hash"]
    return outcome.status, last["hash"]


def real(cases, name):
    return [Header.from_hex(line) for line in (cases / f"{name}.hex").read_text().split()]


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
    for header in headers[101:]:
        outcome = follow([header], checkpoint, chain="zcash")
        assert tip(outcome) == (0, header.hash)
    assert outcome.lines[-1]["work"] == sum(header.work for header in headers[101:])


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


def test_old_headers_are_forgotten_but_not_those_that_the_rules_need():
    first = Stub(MAIN[0].hash, MAIN[0].time, MAIN[0].bits)
    branches = Branches(Chain.named("zcash-regtest"), [first], 0, 0, 0)
    for header in MAIN[1:]:
        assert (branches.add(header, depth=2), len(branches.kept())) == (
            [],
            min(13, MAIN.index(header) + 1),
        )
    assert branches.height_of(MAIN[2].hash) is None


def test_a_header_without_work_is_not_taken_as_a_notarys(follow, public):
    (record,) = (each for each in public("zcash_blocks") if each["id"] == "zcash-mainnet-1")
    parent = header_of(record)
    with Solver(device="cpu") as solver:
        notary = solver.search(Header(4, parent.hash, bits=0x1D00FFFF), target=2**256 - 1)
    last = follow([parent, notary], f"--checkpoint=9:{parent.hash}", chain="safe").lines[-1]
    assert (last["height"], last["work"]) == (9, 0)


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
        ([], "bitcoin-gold", "give --checkpoint"),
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


def test_a_state_keeps_its_chain_and_its_start(follow):
    follow(MAIN, START, "--depth=20")
    assert follow(MAIN, chain="zcash").status == 2
    for height, header, status in ((9, 9, 0), (9, 10, 2), (25, 25, 2)):
        assert follow(MAIN, f"--checkpoint={height}:{MAIN[header].hash}").status == status


def spoiled(header):
    changed = (header.replace(nonce=header.nonce + step) for step in range(1, 999))
    return next(filter(Header.meets, changed))


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: lines([spoiled(MAIN[5])]), "solution"),
        (lambda: lines(branch(MAIN[4].hash, 3, bits=0x207FFFFF)), "limit"),
        (lambda: lines(branch(MAIN[4].hash, 3, version=3)), "version"),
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


def test_the_most_work_wins_and_the_first_at_a_tie(follow, monkeypatch):
    Path("any.toml").write_text(Chain.named("zcash-regtest").text.replace('"fixed"', '"any"'))
    monkeypatch.setattr(Chain, "named", lambda _: Chain.load("any.toml"))
    follow(MAIN[:10], START)
    assert tip(follow(branch(MAIN[5].hash, 4, "b"))) == (0, MAIN[9].hash)
    harder = branch(MAIN[5].hash, 3, "c", bits=0x2007FFFF)
    outcome = follow(harder)
    last = outcome.lines[-1]
    assert (tip(outcome), last["height"], last["undone"]) == ((0, harder[-1].hash), 8, 4)
    assert last["work"] == 5 * WORK + 3 * 32
    assert tip(follow(MAIN[:11])) == (0, harder[-1].hash)  # longer, with less work
    assert tip(follow(MAIN[:12])) == (0, MAIN[11].hash)


@pytest.mark.parametrize(("fork", "status"), [(24, 0), (23, 1), (2, 1)])
def test_a_branch_may_replace_as_many_headers_as_the_depth(follow, fork, status):
    follow(MAIN, START, "--depth=5")
    other = branch(MAIN[fork].hash, 30, "b")
    assert tip(follow(other, "--depth=99")) == (status, (MAIN if status else other)[-1].hash)


def test_a_smaller_depth_holds_at_once(follow):
    follow(MAIN, START)
    assert tip(follow(branch(MAIN[24].hash, 30, "b"), "--depth=4")) == (1, MAIN[-1].hash)


def test_replaced_headers_are_counted_though_they_are_no_longer_kept(follow):
    follow(MAIN, START, "--depth=5")
    assert follow(branch(MAIN[24].hash, 30, "b"), "--depth=5").lines[-1]["undone"] == 5
    further = branch(branch(MAIN[24].hash, 30, "b")[-1].hash, 30)
    assert follow(further, "--depth=5").lines[-1]["undone"] == 0


def test_files_may_overlap_before_the_checkpoint(follow, cases):
    headers = real(cases, "mainnet_3000000")
    checkpoint = f"--checkpoint=3000027:{headers[27].hash}"
    assert tip(follow(headers[:20], headers[10:], checkpoint, chain="zcash")) == (
        0,
        headers[-1].hash,
    )


@posix
def test_the_state_keeps_its_permissions(follow):
    follow(MAIN[:3], START)
    Path("s").chmod(0o600)
    follow(MAIN)
    assert Path("s").stat().st_mode & 0o777 == 0o600


def test_a_branch_that_fell_behind_cannot_come_back_from_too_deep(follow):
    other = branch(MAIN[2].hash, 30, "b")
    outcome = follow(MAIN[:7], other[:4], MAIN[7:9], other[4:], START, "--depth=5")
    assert tip(outcome) == (1, MAIN[8].hash)
    assert outcome.lines[0]["failures"][0].startswith("depth")


def test_no_branch_replaces_the_checkpoint(follow):
    follow(MAIN[:8], f"--checkpoint=5:{MAIN[5].hash}")
    assert tip(follow(branch(MAIN[4].hash, 9, "b"))) == (1, MAIN[7].hash)


def test_the_state_stays_small_and_old_files_may_be_given_again(follow):
    sources = MAIN[:12], MAIN[8:20], MAIN[20:]
    assert tip(follow(*sources, START, "--depth=2")) == (0, MAIN[-1].hash)
    assert len(json.loads(Path("s").read_text())["headers"]) == 13
    assert tip(follow(*sources)) == (0, MAIN[-1].hash)
    assert tip(follow(MAIN[:12])) == (1, MAIN[-1].hash)  # nothing vouches for these


def test_a_damaged_state_is_refused_and_left(follow):
    follow(MAIN[:3], START)
    text, rng = Path("s").read_text(), random.Random(0)
    places = (rng.randrange(len(text)) for _ in range(99))
    changed = [text[:at] + "7" + text[at + 1 :] for at in places if text[at] != "7"]
    for damaged in ["", "[]", "null", "{}", text[:-9], "[" * 9999, *changed]:
        Path("s").write_text(damaged)
        outcome = follow(MAIN)
        assert (outcome.status, outcome.out, Path("s").read_text()) == (2, "", damaged)
    Path("s").write_text(text.replace('"version": 1', '"version": 2'))
    assert "later release" in follow(MAIN).err
    Path("s").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert tip(follow(MAIN)) == (0, MAIN[-1].hash)


def test_a_state_of_version_1_opens(follow):
    Path("s").write_text((Path(__file__).parent / "state_1.json").read_text())
    outcome = follow(MAIN[3:5])
    assert (tip(outcome), outcome.lines[-1]["work"]) == ((0, MAIN[4].hash), 4 * WORK)


def test_a_save_that_fails_midway_leaves_the_old_state(follow, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    follow(MAIN[:3], START)
    before = Path("s").read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    outcome = follow(MAIN)
    assert (outcome.status, outcome.out, Path("s").read_bytes()) == (2, "", before)


@pytest.mark.slow
def test_a_kill_at_any_instant_leaves_the_state_whole(tmp_path):
    headers, rng, heights = branch("0" * 64, 600), random.Random(0), set()
    (tmp_path / "dump").write_text(lines(headers))
    program = (
        "import sys, equihash.cli as cli; sys.modules['equihash.cli.follow']._SAVE_SECONDS = 0; "
        "cli.main()"
    )
    arguments = ["follow", "dump", "--chain=zcash-regtest", "--state=s", START]
    for _ in range(25):
        command = [sys.executable, "-c", program, *arguments]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(rng.random() / 100)
            process.kill()
        best = state.load(tmp_path / "s").branches.best
        assert best.stub.hash == headers[best.height].hash
        heights.add(best.height)
    assert len(heights) > 3
    assert subprocess.run([*COMMAND, *arguments], cwd=tmp_path).returncode == 0


def test_a_node_is_followed_through_a_reorganisation(follow, node):
    assert tip(follow(node.url, f"--checkpoint=3:{MAIN[3].hash}")) == (0, MAIN[9].hash)
    node.headers[6:] = branch(MAIN[5].hash, 2, "b")
    assert tip(follow(node.url)) == (0, MAIN[9].hash)
    node.headers[6:] = branch(MAIN[5].hash, 9, "b")
    assert tip(follow(node.url)) == (0, node.headers[-1].hash)
    node.headers[3:] = branch(MAIN[2].hash, 20, "c")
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
            node.headers[5:] = branch(MAIN[4].hash, 7, "b")

    node.on_call = change
    assert tip(follow(node.url, START)) == (0, branch(MAIN[4].hash, 7, "b")[-1].hash)


@pytest.mark.parametrize(
    ("answer", "status"),
    [(bytes(MAIN[7]).hex(), 1), (bytes(spoiled(MAIN[6])).hex(), 1), ("zz", 3), ({"a": 1}, 3)],
    ids=str,
)
def test_a_node_is_not_trusted(follow, node, answer, status):
    node.on_call = lambda _, params: params[:1] == [MAIN[6].hash] and answer
    outcome = follow(node.url, START)
    assert (outcome.status, outcome.lines[-1]["height"] <= 5) == (status, True)


def test_a_node_of_another_chain_or_none_at_all(follow, node):
    assert (follow(node.url).status, follow(node.url, f"--checkpoint=99:{'1' * 64}").status) == (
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


@pytest.mark.slow
def test_watching_a_node_outlasts_its_absence_and_ends_at_a_bad_header(node, tmp_path):
    with watching(node.url, START, "--state", tmp_path / "s") as watcher:
        watcher.until(MAIN[9].hash)
        node.is_down = True
        assert "not JSON-RPC" in watcher.process.stderr.readline()
        node.headers, node.is_down = MAIN[:20], False
        watcher.until(MAIN[19].hash)
        node.headers = [*MAIN[:20], spoiled(MAIN[20])]
        assert watcher.process.wait() == 1


def test_watching_a_file_outlasts_a_half_written_line(tmp_path):
    text = lines(MAIN[:6])
    (dump := tmp_path / "dump").write_text(text[:-100])
    with watching(dump, START, "--state", tmp_path / "s") as watcher:
        watcher.until(MAIN[4].hash)
        dump.unlink()
        while "No such file" not in (line := watcher.process.stderr.readline()):
            assert line
        dump.write_text(text)
        assert watcher.until(MAIN[5].hash)["height"] == 5


def test_a_long_sync_says_how_far_it_is(cli, monkeypatch):
    monkeypatch.setattr(sys.modules["equihash.cli.follow"], "_SAVE_SECONDS", 0)
    outcome = cli("follow", "f", START, "--chain=zcash-regtest", "--state=s", f=lines(MAIN[:3]))
    assert outcome.out.splitlines() == [
        f"height {height}, block hash {MAIN[height].hash}, work {WORK * height}"
        for height in range(3)
    ]
    assert outcome.err == ""
