import json
import signal
import subprocess
import sys

import pytest

from equihash import Header
from equihash.header import ZCASH_GENESIS_HASH

from ..support import COMMAND, SMALL, expected, mined, packaged, reply_of, run, slow_on_opencl

HEADER = mined()
SOLVE = ("solve", "--params", "48,5", "--device", "cpu")


def nonces_of(outcome):
    return [Header.from_hex(line["input"]).nonce for line in outcome.lines]


@slow_on_opencl
def test_with_no_header_it_finds_zcashs_genesis_block(cli, device):
    outcome = cli("solve", "--device", device)
    assert f"{ZCASH_GENESIS_HASH} meets the target" in outcome.out
    assert "genesis header" in outcome.err


def test_its_records_are_complete_and_verify(cli):
    outcome = cli(*SOLVE, HEADER.data[:108].hex(), "--nonces", 20, "--json")
    assert nonces_of(outcome) == list(range(20))
    for line in outcome.lines:
        right = [solution.hex() for solution in expected(bytes.fromhex(line["input"]), SMALL)]
        assert (line["solutions"], line["dropped"]) == (right, 0)
    assert any(not line["solutions"] for line in outcome.lines)
    assert run(*COMMAND, "verify", "-", input=outcome.out).stdout.count(": valid") > 20


@pytest.mark.parametrize(
    "source", [HEADER.data.hex(), bytes(HEADER).hex(), json.dumps(reply_of(HEADER))]
)
def test_a_header_starts_at_its_own_nonce(cli, source):
    assert nonces_of(cli(*SOLVE, source, "--json")) == [HEADER.nonce]


def test_the_nonce_wraps(cli):
    outcome = cli(*SOLVE, "--nonce", "0x" + "F" * 64, "--nonces", 2, "--json")
    assert nonces_of(outcome) == [2**256 - 1, 0]


@pytest.mark.parametrize("target", ["bits", "bits:200f0f0f", f"{HEADER.target:064x}", HEADER.hash])
def test_a_target_gives_only_the_winner(cli, target):
    outcome = cli(*SOLVE, HEADER.data[:108].hex(), "--target", target, "--json")
    (line,) = outcome.lines
    assert (line["header"], line["block_hash"]) == (bytes(HEADER).hex(), HEADER.hash)
    assert cli("verify", "--check-target", "winner", winner=outcome.out).status == 0


def test_running_out_of_nonces_is_status_1(cli):
    assert cli(*SOLVE, "--target", "0" * 64, "--nonces", 3)[:2] == (1, "")


@pytest.mark.parametrize("length", [1, 107, 109, 139, 141, 200, 280])
def test_another_length_is_refused_unless_raw(cli, length):
    data = (HEADER.data * 2)[:length]
    refusal = cli(*SOLVE, data.hex())
    assert (refusal.status, refusal.out, "--raw" in refusal.err) == (2, "", True)
    for source in (data.hex(), "binary"):
        (line,) = cli(*SOLVE, source, "--raw", "--json", binary=data).lines
        assert line["solutions"] == [solution.hex() for solution in expected(data, SMALL)]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--target", "1f07ffff"), 2, "bits:1f07ffff"),
        (("--target", "bits:1f87ffff"), 2, "negative"),
        (("--nonce", "ff"), 2, "hex after 0x"),
        (("--nonce", str(2**256)), 2, "below 2**256"),
        (("--raw", "--nonces", 2), 2, "--raw solves once"),
        (("--params", "150,5"), 2, "Beam"),
        (("--height", 5), 2, "needs --chain"),
        (("--params", "496,15"), 3, "cannot hold (496,15)"),
        (("--device", "opencl:99"), 3, "found no device opencl:99"),
    ],
)
def test_bad_options_say_why(cli, options, status, message):
    outcome = cli(*SOLVE, *options)
    assert (outcome.status, message in outcome.err) == (status, True)


def test_each_record_is_solved_with_its_own_parameters(cli):
    records = packaged("complete_sets")[-4:]
    outcome = cli("solve", "records", "--json", records="\n".join(map(json.dumps, records)))
    assert [line["solutions"] for line in outcome.lines] == [r["solutions"] for r in records]


@pytest.mark.parametrize(
    ("option", "status"),
    [
        ("--params=48,5", 0),
        ("--params=96,5", 2),
        ("--personalization=ZcashPoW", 2),
        ("--chain=zcash-regtest", 2),
    ],
)
def test_a_record_cannot_override_the_options(cli, option, status):
    record = {"n": 48, "k": 5, "personalization": "MyChain1", "input": HEADER.data.hex()}
    outcome = cli("solve", json.dumps(record), option, "--device=cpu", "--json")
    solved = [line["personalization"] for line in outcome.lines]
    assert (outcome.status, solved) == (status, [] if status else ["MyChain1"])


def test_a_records_height_picks_the_chains_era(cli):
    record = json.dumps({"input": HEADER.data.hex(), "height": 5})
    options = ("--chain=bitcoinz", "--params=48,5", "--device=cpu", "--json")
    for height, word in (((), "ZcashPoW"), (("--height=1000000",), "BitcoinZ")):
        assert cli("solve", record, *options, *height).lines[0]["personalization"] == word


if sys.platform == "linux":

    @pytest.mark.slow
    def test_without_a_driver(tmp_path):
        env = {"OCL_ICD_VENDORS": str(tmp_path)}
        assert "solution" in run(*COMMAND, "solve", "--params=48,5", env=env).stdout
        assert "No GPU was found" in run(*COMMAND, "devices", env=env).stderr
        done = run(*COMMAND, "solve", "--device=opencl", env=env, check=False)
        assert (done.returncode, "PoCL" in done.stderr) == (3, True)

    @slow_on_opencl
    def test_ctrl_c_is_status_130(device):
        command = [*COMMAND, *SOLVE, "--device", device, "--nonces", "1000000000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 130
