import gzip
import json
import subprocess
import sys
import textwrap
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from equihash import Header, Solution, Solver, genesis
from equihash.records import source

from ..records.blocks import block, chain, framed
from ..support import COMMAND, SMALL, header_of, linux, mined, packaged, reply_of, run

HEADER = mined()
HEX = bytes(HEADER).hex()
VERIFY = ("verify", "--params", "48,5")


@pytest.mark.slow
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
            f"raw, byte 0: valid, block hash {record['block_hash']}, meets its target; "
            "transactions not checked\n",
        )


def test_a_header_of_another_chain_fails_and_names_it(cli):
    outcome = cli("verify", HEX)
    assert outcome.status == 1
    assert "invalid (wrong_length)" in outcome.out
    assert "zcash-regtest" in outcome.out


def test_options_override_a_chain(cli):
    assert cli(*VERIFY, HEX, "--chain", "zero-regtest").status == 1
    assert cli(*VERIFY, HEX, "--chain", "zero-regtest", "--personalization", "ZcashPoW").status == 0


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


def test_a_vector_record_is_held_to_its_target_only_on_request(cli):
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
    assert [line.split()[:2] for line in outcome.out.splitlines() if line[0] != " "] == [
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
        ("newline_in_cell.csv", "--chain=zcash-regtest", 3, 0),
        ("blk_framed.dat", "--params=48,5", 2, 0),
        ("electrum_headers.json", "--params=48,5", 2, 0),
        ("wrong_stated_hash.json", "--params=48,5", 0, 1),
        ("miss_target.hex", "--chain=zcash-regtest", 0, 1),
        ("miss_target.hex", "--chain=zcash-regtest --solution-only", 1, 0),
        ("bad_bits.hex", "--chain=zcash-regtest", 0, 1),
        ("bad_bits.hex", "--chain=zcash-regtest --solution-only", 1, 0),
        ("own_params.jsonl", "--chain=zcash --check-target", 0, 1),
        ("cut_middle.hex", "--chain=zcash-regtest", 2, 2),
        ("no_solutions.jsonl", "--chain=zcash-regtest", 0, 2),
        ("append_bad.hex", "--chain=zcash-regtest --linked", 1, 1),
        ("zero_counted_list.hex", "--chain=zero", 11, 0),
        ("btg_electrum_fields.json", "--params=48,5 --solution-only", 0, 2),
        ("damaged_in_list.txt", "--params=48,5", 2, 2),
        ("damaged_under_other_name.json", "--params=48,5", 1, 2),
        ("no_solution.json", "--params=48,5 --check-target", 0, 2),
        ("no_solution.json", "--params=48,5", 0, 2),
        ("empty_block.json", "--params=48,5", 0, 2),
        ("raw_beside_decoded.jsonl", "--params=48,5 --linked", 2, 0),
        ("light_client_fields.json", "--params=48,5", 2, 0),
        ("wallet_checkpoint.json", "--params=48,5", 2, 0),
        ("headers_message.hex", "--params=48,5 --linked", 3, 0),
        ("bitcoinz_genesis.hex", "--chain=bitcoinz --linked --check-target", 1, 0),
        ("komodo_regtest_getblock.json", "--chain=komodo-regtest", 1, 0),
        ("mainnet_0.hex", "--chain=zcash --linked --height=0", 64, 0),
        ("mainnet_3000000.hex", "--chain=zcash --linked --height=3000000", 144, 0),
        ("mainnet_3000000.hex", "--chain=zcash --linked", 144, 0),
    ],
)
def test_files_that_people_brought(cli, cases, name, options, valid, status):
    outcome = cli("verify", cases / name, *options.split(), "--json")
    verdicts = [line["valid"] for line in outcome.lines]
    assert (sum(verdicts), all(verdicts), outcome.status) == (valid, status == 0, status)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("header_beside_bad_headers.json", "--params=48,5"),
        ("frame_hides_block.dat", "--params=48,5"),
        ("own_params.jsonl", "--chain=zcash --linked"),
        ("bitcoinz_genesis.hex", "--chain=zcash"),
        ("bitcoinz_genesis.hex", "--chain=bitcoinz --target=bits:1f07ffff"),
    ],
)
def test_files_that_hide_a_fault(cli, cases, name, options):
    outcome = cli("verify", cases / name, *options.split(), "--full-json")
    assert (outcome.status in (1, 2), outcome.lines[-1]["summary"]["failed"] > 0) == (True, True)


def test_a_last_header_that_lacks_history_is_not_called_unreadable(cli, cases):
    options = "--linked", "--chain=ycash", "--height=569999", "--full-json"
    outcome = cli("verify", cases / "runs/ycash_569999.hex", *options)
    assert outcome.err.endswith("3 records: 2 passed, 1 with too little history\n")
    assert (outcome.status, outcome.lines[-1]["summary"]["unreadable"]) == (2, 1)


def test_an_exempt_genesis_is_not_called_valid(cli, cases):
    outcome = cli("verify", cases / "bitcoinz_genesis.hex", "--chain=btcz", "--linked")
    assert ":1: passes as the genesis block of bitcoinz, block hash f499ee3d" in outcome.out
    assert "not the genesis" not in outcome.err


def test_a_record_without_a_solution_is_no_fault_and_no_pass(cli):
    record = json.dumps({"input": HEADER.data.hex(), "solutions": []})
    runs = ([], [HEX], [HEX, "--check-target"])
    assert [cli(*VERIFY, record, *more).status for more in runs] == [2, 0, 2]


def own(header, **changes):
    return json.dumps({"n": 48, "k": 5, "header": bytes(header).hex()} | changes)


@pytest.mark.parametrize("linked", [[], ["--linked"]])
@pytest.mark.parametrize(
    ("options", "changes", "fails"),
    [
        ("--params=48,5", {}, False),
        ("--params=96,5", {}, True),
        ("--params=48,5 --personalization=ZcashPoW", {"personalization": "Personal"}, True),
        ("--chain=zcash", {}, True),
        ("--params=48,5", {"n": 96}, True),
    ],
)
def test_a_record_changes_no_parameters_that_were_named(cli, linked, options, changes, fails):
    outcome = cli("verify", own(chain(1)[0], **changes), "--json", *options.split(), *linked)
    assert (outcome.status, "parameters: they are" in outcome.out) == (fails, fails)


def test_a_records_own_parameters_are_shown_where_none_were_named(cli):
    outcome = cli("verify", own(HEADER))
    assert (outcome.status, "under the record's own (48,5) ZcashPoW" in outcome.out) == (0, True)
    assert cli("verify", own(HEADER), "--json").lines[0]["n"] == 48
    assert "own" not in cli(*VERIFY, own(HEADER)).out
    assert cli("verify", own(chain(1)[0]), "--linked").status == 1  # that means Zcash


def test_solve_and_vectors_refuse_a_record_with_other_parameters(cli):
    for command in ("solve", "vectors"):
        outcome = cli(command, own(HEADER), "--params=96,5", "--device=cpu")
        assert (outcome.status, "the record states (48,5)" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("form", "options", "status"),
    [
        ("header", "", 1),
        ("header", "--solution-only", 0),
        ("header", f"--target={'f' * 64}", 0),
        ("header", "--solution-only --linked", 2),
        ("header", "--solution-only --check-target", 2),
        ("vector", "", 0),
        ("vector", "--check-target", 1),
        ("apart", "", 0),
        ("apart", "--check-target", 1),
    ],
)
@pytest.mark.parametrize("fault", ["target", "limit"])
def test_only_a_claim_to_be_a_block_needs_work(cli, fault, form, options, status):
    with Solver(SMALL, device="cpu", threads=1) as solver:
        hard = solver.search(Header(bits=0x1D00FFFF), target=2**256 - 1)
    header = hard if fault == "target" else chain(1)[0]
    data, solution = header.data.hex(), header.solution.hex()
    arguments = {
        "header": [bytes(header).hex()],
        "vector": [json.dumps({"input": data, "solution": solution})],
        "apart": [data, "--solution", solution],
    }
    outcome = cli("verify", "--chain=zcash-regtest", *arguments[form], *options.split())
    assert (outcome.status, f"failed: {fault}:" in outcome.out) == (status, status == 1)


@pytest.mark.parametrize(
    "content",
    [
        block(HEADER),
        block(HEADER).hex(),
        "\n".join(textwrap.wrap(block(HEADER).hex(), 2 * 59)),  # the header ends with a line
        framed([block(HEADER)]),
        json.dumps({"result": block(HEADER).hex()}),
        json.dumps({"header": HEX, "block": block(HEADER).hex()}),
        json.dumps(reply_of(HEADER)),
    ],
    ids=len,
)
def test_a_whole_blocks_line_says_that_its_transactions_were_not_checked(cli, content):
    whole, bare = cli(*VERIFY, "file", HEX, file=content).out.splitlines()
    assert (whole.endswith("; transactions not checked"), "not checked" in bare) == (True, False)


def test_a_verdict_begins_with_what_happened(cli):
    linked = cli(*VERIFY, "--linked", HEX, HEX).out.splitlines()
    stated = cli(*VERIFY, json.dumps({"header": HEX, "hash": "1" * 64})).out.splitlines()
    assert linked[1] == f"argument 2:1: failed, block hash {HEADER.hash}"
    assert stated[0] == f"argument 1:1: failed, block hash {HEADER.hash}"


def test_full_json_adds_a_summary(cli):
    first, second = (bytes(header).hex() for header in chain(2))
    dump = f"{first}\nnonsense\n\n{second}\n{second}"
    options = (*VERIFY, "dump", "--linked")
    outcome = cli(*options, "--full-json", dump=dump)
    *lines, last = outcome.lines
    error = "'n' is not a hex digit, in 'nonsense'"
    assert lines[1] == {"source": "dump:2", "valid": False, "error": error}
    assert (lines, outcome.status) == (cli(*options, "--json").lines, 2)
    unchecked = dict.fromkeys(("previous hash", "target"), 0)
    unchecked |= dict.fromkeys(("limit", "difficulty", "time", "version"), 2)
    counts = {"valid": False, "passed": 2, "failed": 1, "unreadable": 1}
    assert last == {"summary": counts | {"work": 4, "unchecked": unchecked}}
    assert cli(*VERIFY, HEX, "--full-json").lines[-1]["summary"].keys() == counts.keys()


def test_a_shortage_of_memory_is_no_verdict(cli, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("equihash.verifier._verify_batch", fail)
    assert cli(*VERIFY, HEX) == (3, "", "error: there is too little memory\n")


@pytest.mark.parametrize("threads", [1, 3])
def test_verdicts_keep_their_order_across_batches_and_parameters(cli, threads):
    zcash = json.dumps(packaged("zcash")[0] | {"solutions": packaged("zcash")[0]["solutions"][:1]})
    bad = own(HEADER.replace(nonce=0))
    lines = [
        bad if n % 501 == 0 else zcash if n % 777 == 0 else own(HEADER) for n in range(1, 4000)
    ]
    outcome = cli(
        "verify", "dump", "--quiet", f"--threads={threads}", "--json", dump="\n".join(lines)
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


@pytest.mark.slow
def test_with_full_json_every_line_gets_an_answer():
    lines = [
        ("nonsense", "error"),
        (HEX, "valid"),
        (HEX[:100], "error"),
        (HEX[:-1], "error"),
        ("", "note"),
        ('{"header": "', "error"),
        (f'["{HEX}", ', "valid", "error"),
        (json.dumps({"input": "00", "solutions": []}), "note"),
        (f"1,{HEX}", "valid"),
        ("1,2", "error"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *VERIFY, "--full-json", "-"], **pipes) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        for number, (line, *kinds) in enumerate(lines, start=1):
            print(line, file=process.stdin, flush=True)
            for kind in kinds:
                answer = json.loads(process.stdout.readline())
                assert (answer["source"], kind in answer) == (f"stdin:{number}", True)
        process.stdin.close()
        assert json.loads(process.stdout.read())["summary"]["passed"] == 3
        watchdog.cancel()


@pytest.mark.parametrize(
    "content", [bytes(HEADER), gzip.compress(HEX.encode()), HEX.encode("utf-16")], ids=len
)
def test_a_pipe_may_begin_with_one_byte(content):
    chunks = iter([content[:1], content[1:]])
    assert [found for _, found in source.Reader().of_chunks(chunks, "pipe")] == [bytes(HEADER)]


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


@pytest.mark.slow
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(RECORDS), VALUES, st.data())
def test_no_damaged_record_gives_a_traceback(cli, record, value, data):
    damaged = json.dumps(record | {data.draw(st.sampled_from(sorted(record))): value})
    for command in (("verify", "--explain", "--check-target"), ("vectors",)):
        assert cli(*command, "record", "--params", "48,5", record=damaged).status in (0, 1, 2)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=400), st.text(st.characters(exclude_characters="\0"), max_size=12))
def test_no_file_or_option_gives_a_traceback(cli, content, text):
    assert cli(*VERIFY, "file", file=content).status in (1, 2)
    for option in ("--solution", "--params", "--personalization", "--chain"):
        assert cli("verify", HEX, f"{option}={text}").status in (0, 1, 2)


def padded(header, size):
    return block(header, "unknown") + bytes(size)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "counts"),
    [
        (lambda: bytes(header_of(packaged("zcash")[0])).hex() + "\n", (10_000, 100_000)),
        (lambda: padded(HEADER, 1 << 20).hex() + "\n", (10, 100)),
        (lambda: own(HEADER, block=padded(HEADER, 1 << 20).hex()) + "\n", (10, 100)),
        (lambda: json.dumps({"input": "00" * (1 << 20), "solution": "00"}) + "\n", (20, 100)),
        (lambda: f'"{padded(HEADER, 1 << 20).hex()}",', (20, 100)),
    ],
    ids=["headers", "blocks", "blocks in objects", "long inputs", "an array on one line"],
)
def test_a_long_dump_verifies_in_flat_memory(tmp_path, line, counts):
    program = """
import atexit, sys
from equihash.cli import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""
    peaks = []
    for count in counts:
        text = line() * count
        (tmp_path / "dump").write_text(f"[{text}]" if text.endswith(",") else text)
        done = run(
            sys.executable, "-c", program, "verify", tmp_path / "dump", "--json", check=False
        )
        assert done.stdout.count('"valid"') == count
        peaks.append(int(done.stderr.partition("VmHWM:")[2].split()[0]))
    assert peaks[1] - peaks[0] < 16_384


def test_standard_input_takes_binary():
    done = subprocess.run([*COMMAND, *VERIFY, "-"], input=bytes(HEADER), capture_output=True)
    assert (done.returncode, HEADER.hash.encode() in done.stdout) == (0, True)


def test_a_closed_pipe_ends_quietly(tmp_path):
    (tmp_path / "dump").write_text(f"{HEX}\n" * 5000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *VERIFY, tmp_path / "dump"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@linux
@pytest.mark.parametrize("arguments", [(*VERIFY, HEX), ("chains",)])
def test_a_full_disk_is_an_error(arguments):
    done = run("sh", "-c", '"$@" > /dev/full', "sh", *COMMAND, *arguments, check=False)
    assert done.returncode == 2
    assert done.stderr == "error: cannot write the output: No space left on device\n"
