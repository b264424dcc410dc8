"""`equihash vectors --against` and `--export`."""

import shlex
import shutil
import sys

import pytest

from equihash import Params
from equihash.conformance import generator

from ..support import ROOT, json_lines, packaged, run, slow
from . import faulty

CASES = ROOT / "vectors/cases_48_5.jsonl"
ADAPTER = """
import json, os, sys, time
for line in LINES:
    case = json.loads(line)
    assert sorted(case) == ["input", "k", "n", "personalization", "solution"]
    data, solution = bytes.fromhex(case["input"]), bytes.fromhex(case["solution"])
    if (case["n"], case["k"]) != (N, K):
        print("skip these parameters", flush=FLUSH)
        continue
    if len(solution) == 37 and solution[0] == 36:
        TROUBLE
    is_valid = verify(data, solution, case["personalization"].encode())
    print("valid" if is_valid else "invalid", flush=FLUSH)
"""


@pytest.fixture
def against(cli):
    def invoke(*arguments, fault=(), n=48, trouble="pass", at_once=True):
        adapter = ADAPTER.replace("TROUBLE", trouble).replace("FLUSH", str(at_once))
        adapter = adapter.replace("LINES", "sys.stdin" if at_once else "sys.stdin.readlines()")
        source = f"N, K = {n}, 5\n{faulty.planted(faulty.SOURCE, fault)}{adapter}"
        command = f"{shlex.quote(sys.executable)} 'my verifier.py'"
        return cli("vectors", *arguments, "--against", command, **{"my verifier.py": source})

    return invoke


@pytest.mark.parametrize("at_once", [True, False])
def test_a_right_verifier_agrees(against, at_once):
    outcome = against(at_once=at_once)
    assert (outcome.status, "skipped" in outcome.out, "disagree" in outcome.out) == (0, True, False)


def test_a_fault_is_told_in_words(against):
    outcome = against("--params=48,5", fault=[(faulty.ORDER, f"level != 3 and {faulty.ORDER}")])
    *faults, summary = outcome.out.splitlines()
    assert (outcome.status, summary.endswith("3 disagree")) == (1, True)
    assert all("accepts a wrong order at level 3" in fault for fault in faults)


def test_a_record_that_names_no_bug_is_explained(against):
    fault = [(faulty.ORDER, "False")]
    lines = against(ROOT / "vectors/single_faults.jsonl", "--json", fault=fault).lines
    assert [failure for line in lines for failure in line["failures"]] == [
        "accepts a wrong order at level 1",
        "accepts a wrong order at level 5",
    ]


@pytest.mark.parametrize("at_once", [True, False], ids=["flushing", "buffering"])
@pytest.mark.parametrize(
    ("trouble", "timeout", "words"),
    [
        ("os._exit(7)", 60, "ended with status 7"),
        slow("time.sleep(99)", 10, "gave no answer in 10 s"),
        ("print('?')", 60, "said '?'"),
    ],
)
def test_a_verifier_that_stops_is_reported_with_the_case(against, trouble, timeout, words, at_once):
    outcome = against(CASES, f"--timeout={timeout}", trouble=trouble, at_once=at_once)
    assert (outcome.status, words in outcome.err) == (2, True)
    assert "at 48-5-case-prefixed (" in outcome.err


def test_a_verifier_that_tests_nothing_is_an_error(against, cli):
    assert "skipped every case" in against(n=12).err
    assert "make one with --export" in against("--params=72,5").err
    for command in ("./missing", "", "'"):
        assert cli("vectors", "--against", command).status == 2


def test_export_makes_a_set_for_a_new_chain(cli, tmp_path):
    outcome = cli("vectors", "--export=new", "--params=72,5", "--personalization=MyChain1")
    records = json_lines((tmp_path / outcome.out.splitlines()[0]).read_text())
    assert {(record["n"], record["personalization"]) for record in records[9:]} == {
        (72, "MyChain1")
    }
    assert cli("vectors", "new/cases_72_5_MyChain1.jsonl", "--solve", "--device=cpu").status == 0


def test_export_says_what_it_left_out(cli, monkeypatch):
    monkeypatch.setattr(generator, "_MOST_WORK", 0)
    outcome = cli("vectors", "--export=new", "--params=96,5")
    assert (outcome.status, outcome.err.count("Left out")) == (0, 2)
    assert "repeat-between-halves" in outcome.err
    assert "next to no solutions" in cli("vectors", "--export=none", "--params=120,9").err


def test_a_bare_solve_leaves_the_large_cases_to_the_verifier(cli):
    solved = {
        line.split()[1] for line in cli("vectors", "--solve", "--device=cpu").err.splitlines()
    }
    assert str(Params()) in solved
    assert not solved & {"(144,5)", "(192,7)"}


@pytest.mark.slow
def test_zcashs_crate_agrees(cli, tool, tmp_path):
    crate = shutil.copytree(ROOT / "tests/csrc/crate", tmp_path / "crate")
    run(tool("cargo"), "build", "--release", "--quiet", cwd=crate)
    outcome = cli("vectors", "--against", crate / "target/release/adapter", "--json")
    ids = {line["id"] for line in outcome.lines}
    assert outcome.status == 0
    assert ids >= {r["id"] for r in packaged("cases_200_9") if r["personalization"] == "ZcashPoW"}


@pytest.mark.parametrize(("word", "skipped"), [("invalid", False), ("valid", True)])
def test_skipping_every_invalid_or_valid_case_is_no_success(cli, word, skipped):
    adapter = f"""
import json, sys
from equihash import Params, verify
for case in map(json.loads, sys.stdin):
    data, solution = bytes.fromhex(case["input"]), bytes.fromhex(case["solution"])
    verdict = verify(data, solution, Params(48, 5, case["personalization"].encode()))
    print("skip" if verdict.valid == {skipped} else "valid" if verdict else "invalid")
"""
    command = f"{shlex.quote(sys.executable)} adapter"
    outcome = cli("vectors", CASES, "--against", command, adapter=adapter)
    assert (outcome.status, f"skipped every {word} case" in outcome.err) == (2, True)
    assert "At (48,5) the verifier was not tested on a" in outcome.err


def test_a_kind_of_case_that_a_set_lacks_is_named(against, tmp_path):
    assert against(CASES).err == ""
    kept = [line for line in CASES.read_text().splitlines() if "repeat" not in line]
    (tmp_path / "some").write_text("\n".join(kept))
    assert against("some")[::2] == (
        0,
        "At (48,5) the verifier was not tested on a repeated index: the set has no such case.\n",
    )
