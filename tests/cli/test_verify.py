import json
import subprocess
import sys
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from equihash import Solution, genesis

from ..support import COMMAND, SMALL, header_of, mined, packaged, reply_of, run

HEADER = mined()
HEX = bytes(HEADER).hex()
VERIFY = ("verify", "--params", "48,5")


def test_public_headers_verify_from_their_bytes(cli, public):
    for record in public("zcash_blocks", "other_chains"):
        if record["chain"] == "aion":
            (line,) = cli("verify", "--json", json.dumps(record)).lines
        else:
            options = ("--params", f"{record['n']},{record['k']}", "--check-target", "--json")
            text = bytes(header_of(record)).hex()
            outcome = cli("verify", text, *options, "--personalization", record["personalization"])
            (line,) = outcome.lines
            assert (outcome.status, line["block_hash"]) == (0, record["block_hash"])
        assert line["valid"]


def test_public_whole_blocks_verify(cli, public):
    for record in public("genesis_blocks"):
        outcome = cli(
            "verify", "raw", "--chain", record["chain"], raw=bytes.fromhex(record["block"])
        )
        assert outcome[:2] == (
            0,
            f"raw, byte 0: valid, block hash {record['block_hash']}, meets its target\n",
        )


def test_a_header_of_another_chain_fails_and_names_it(cli):
    outcome = cli("verify", HEX)
    assert outcome.status == 1
    assert "invalid (wrong_length)" in outcome.out
    assert "zcash-regtest" in outcome.out


def test_options_override_a_chain_and_a_record_overrides_them(cli):
    assert cli(*VERIFY, HEX, "--chain", "zero").status == 1
    assert cli(*VERIFY, HEX, "--chain", "zero", "--personalization", "ZcashPoW").status == 0
    assert cli(*VERIFY, "--chain", "zero", json.dumps(packaged("zcash")[0])).status == 0


@pytest.mark.parametrize(
    "source", [HEADER.data.hex(), bytes(mined().replace(solution=bytes(36))).hex()]
)
@pytest.mark.parametrize(
    "form",
    [
        HEADER.solution.hex(),
        "0x24" + HEADER.solution.hex(),
        str(list(Solution(HEADER.solution, SMALL).indices)),
        " ".join(map(str, Solution(HEADER.solution, SMALL).indices)),
        " ".join(f"{index:x}" for index in Solution(HEADER.solution, SMALL).indices),
    ],
)
def test_a_solution_given_apart(cli, source, form):
    (line,) = cli(*VERIFY, source, "--solution", form, "--json").lines
    assert (line["valid"], line["block_hash"]) == (True, HEADER.hash)


def test_a_solution_of_data_of_any_length(cli):
    for record in packaged("complete_sets")[1:16]:
        assert cli(*VERIFY, record["input"], "--solution", record["solutions"][0]).status == 0


@pytest.mark.parametrize("solution", [b"", HEADER.solution[:-1], HEADER.solution + b"\0"])
def test_a_proof_of_another_length_is_invalid(cli, solution):
    outcome = cli(*VERIFY, bytes(HEADER.replace(solution=solution)).hex(), "--json")
    assert (outcome.status, outcome.lines[0]["reason"]) == (1, "wrong_length")


def test_a_missed_target_fails_only_when_checked(cli):
    record = json.dumps(packaged("zcash")[0])
    assert cli("verify", record).status == 0
    assert cli("verify", record, "--check-target").status == 1


def test_a_stated_hash_that_differs_is_a_failure(cli):
    outcome = cli(*VERIFY, json.dumps(reply_of(HEADER) | {"hash": "1" * 64}))
    assert outcome.status == 1
    assert f"differs from the computed one, {HEADER.hash}" in outcome.out


def test_unreadable_outranks_invalid_and_hides_nothing(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    outcome = cli(
        *VERIFY, "missing", "dump", "empty", dump=f"{HEX[:-2]}00\nnonsense\n{HEX}\n{HEX[:280]}"
    )
    assert outcome.status == 2
    assert [line.split()[:2] for line in outcome.out.splitlines()] == [
        ["dump:1:", "invalid"],
        ["dump:3:", "valid,"],
    ]
    *errors, count = outcome.err.splitlines()
    assert [line.split()[1] for line in errors] == ["missing:", "dump:2:", "dump:4:", "empty:"]
    assert count == "6 records: 1 passed, 1 failed, 4 unreadable"


@pytest.mark.parametrize(
    ("name", "options", "valid", "status"),
    [
        ("whole_header.hex", "--params=48,5", 1, 0),
        ("zcashd_getblockheader.json", "--params=48,5", 0, 2),
        ("ycash_getblock.json", "--params=48,5", 1, 0),
        ("byte_array.txt", "--params=48,5", 1, 0),
        ("btg_getblock.json", "--chain=bitcoin-gold-regtest", 1, 0),
        ("bitcoinz_1000.json", "--chain=bitcoinz", 1, 0),
        ("blk_framed.dat", "--params=48,5", 2, 0),
        ("electrum_headers.json", "--params=48,5", 2, 0),
    ],
)
def test_files_that_people_brought(cli, cases, name, options, valid, status):
    outcome = cli("verify", cases / name, options, "--json")
    assert ([line["valid"] for line in outcome.lines], outcome.status) == ([True] * valid, status)


@pytest.mark.parametrize("threads", [1, 3])
def test_verdicts_keep_their_order_across_batches_and_parameters(cli, threads):
    zcash = json.dumps(packaged("zcash")[0] | {"solutions": packaged("zcash")[0]["solutions"][:1]})
    lines = [
        HEX[:-2] + "00" if n % 501 == 0 else zcash if n % 777 == 0 else HEX for n in range(1, 4000)
    ]
    outcome = cli(
        *VERIFY, "dump", "--quiet", f"--threads={threads}", "--json", dump="\n".join(lines)
    )
    assert [line["source"] for line in outcome.lines] == [
        f"dump:{n}" for n in range(501, 4000, 501)
    ]
    assert (outcome.status, outcome.err) == (1, "3,999 records: 3,992 passed, 7 failed\n")


def test_a_share_is_held_to_the_target_given(cli):
    targets = (f"{int(HEADER.hash, 16) - less:064x}" for less in (0, 1))
    outcomes = [cli(*VERIFY, HEX, "--target", target) for target in targets]
    assert [(o.status, "meets the target" in o.out) for o in outcomes] == [(0, True), (1, False)]


@pytest.mark.parametrize(
    "line", [HEX, json.dumps(reply_of(HEADER)), HEX + "01" + genesis.coinbase("text").hex()]
)
def test_a_program_that_feeds_a_line_at_a_time_gets_each_answer(line):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *VERIFY, "-"], **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        for number in (1, 2, 3):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline().startswith(f"stdin:{number}: valid")
        watchdog.cancel()


def test_text_from_a_file_is_printed_as_text(cli):
    nasty = "[bold]\x1b[2J\x9b\u202e\n"
    record = packaged("zcash")[0] | {"id": nasty}
    error = {"error": {"code": 1, "message": nasty}}
    for command in ("verify", "vectors"):
        text = f"{json.dumps(record | {'valid': False})}\n{json.dumps(error)}\n{nasty}"
        outcome = cli(command, "dump", dump=text)
        assert r"[bold]\x1b[2J\x9b\u202e\n" in outcome.out
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()


def test_explain_shows_where_the_tree_breaks(cli):
    record = next(r for r in packaged("single_faults") if "halves" in r["id"])
    out = cli("verify", json.dumps(record), "--explain").out
    indices = Solution.from_hex(record["solution"], SMALL).indices
    assert f"indices: {' '.join(map(str, indices))}\n  string {indices[0]}: " in out
    assert f"level 5, pair 0: {indices[0]} comes before {indices[16]}" in out


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9) | st.just(HEX),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)
RECORDS = [
    reply_of(HEADER),
    {"result": HEX, "error": None},
    {"header": HEX, "block_hash": HEADER.hash},
    packaged("single_faults")[-1] | {"meets_target": False, "fingerprints": [], "complete": False},
    packaged("complete_sets")[9],
    {"indices": [1] * 8, "index_bits": 9, "solution": "00"},
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(RECORDS), VALUES, st.data())
def test_no_damaged_record_gives_a_traceback(cli, record, value, data):
    damaged = json.dumps(record | {data.draw(st.sampled_from(sorted(record))): value})
    for command in (("verify", "--explain", "--check-target"), ("vectors",)):
        assert cli(*command, "record", "--params", "48,5", record=damaged).status in (0, 1, 2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=400), st.text(st.characters(exclude_characters="\0"), max_size=12))
def test_no_file_or_option_gives_a_traceback(cli, content, text):
    assert cli(*VERIFY, "file", file=content).status in (1, 2)
    for option in ("--solution", "--params", "--personalization", "--chain"):
        assert cli("verify", HEX, f"{option}={text}").status in (0, 1, 2)


@pytest.mark.slow
def test_a_long_dump_verifies_in_flat_memory(tmp_path):
    source = """
import atexit, sys
from equihash.cli import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""
    peaks = []
    for count in (10_000, 100_000):
        line = bytes(header_of(packaged("zcash")[0])).hex() + "\n"
        (tmp_path / "dump").write_text(line * count)
        done = run(sys.executable, "-c", source, "verify", tmp_path / "dump")
        assert done.stdout.count(": valid") == count
        peaks.append(int(done.stderr.partition("VmHWM:")[2].split()[0]))
    assert peaks[1] - peaks[0] < 8192


def test_standard_input_takes_binary():
    done = subprocess.run([*COMMAND, *VERIFY, "-"], input=bytes(HEADER), capture_output=True)
    assert (done.returncode, HEADER.hash.encode() in done.stdout) == (0, True)


if sys.platform == "linux":

    def test_a_closed_pipe_ends_quietly(tmp_path):
        (tmp_path / "dump").write_text(f"{HEX}\n" * 5000)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*COMMAND, *VERIFY, tmp_path / "dump"], **pipes) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 141)

    @pytest.mark.parametrize("arguments", [(*VERIFY, HEX), ("chains",)])
    def test_a_full_disk_is_an_error(arguments):
        done = run("sh", "-c", '"$@" > /dev/full', "sh", *COMMAND, *arguments, check=False)
        assert done.returncode == 2
        assert done.stderr == "error: cannot write the output: No space left on device\n"
