"""The npm package in js/, as it is once packed and installed elsewhere."""

import json
import re
import shlex
import shutil

import pytest

import equihash
from equihash import Params
from equihash.mining import check_share

from .mining.test_shares import EASIEST, HEADER, NO_BLOCK, NONCE1, NOTIFY, SUBMIT, messages
from .support import ROOT, SMALL, packaged, params_of, run
from .test_docs import blocks


@pytest.fixture(scope="module")
def project(tool, tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("project")
    for name in ("js", "csrc"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copy(ROOT / "LICENSE", source)
    run(tool("npm"), "pack", "--pack-destination", folder, cwd=source / "js")
    (folder / "package.json").write_text("{}")
    packed = folder / f"equihash-solver-{equihash.__version__}.tgz"
    run(tool("npm"), "install", "--offline", "--no-audit", packed, cwd=folder)
    shutil.copytree(ROOT / "js/test", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "vectors/zcash.jsonl", folder)
    return folder


@pytest.mark.slow
def test_its_own_tests_pass(project):
    assert "# fail 0" in run("node", "--test-reporter=tap", "package.test.cjs", cwd=project).stdout


@pytest.mark.slow
def test_it_agrees_with_every_packaged_vector(project, cli):
    outcome = cli("vectors", "--against", shlex.join(["node", str(project / "adapter.mjs")]))
    assert (outcome.status, "skipped" in outcome.out) == (0, False)


@pytest.mark.slow
def test_it_gives_pythons_reasons(project):
    records = packaged("cases_48_5") + packaged("cases_200_9")
    names = ("n", "k", "personalization", "input", "solution")
    lines = "".join(json.dumps({name: each[name] for name in names}) + "\n" for each in records)
    answers = run("node", "adapter.mjs", input=lines, cwd=project).stdout.splitlines()
    verdicts = [
        equihash.verify(*map(bytes.fromhex, (each["input"], each["solution"])), params_of(each))
        for each in records
    ]
    assert [line.split()[-1] for line in answers] == [each.reason or "valid" for each in verdicts]


@pytest.mark.slow
def test_the_docs_examples(project):
    out = run("node", "-e", blocks("js/README.md", "js"), cwd=project).stdout
    assert set(out.split()) == {"true"}
    shares = [SUBMIT, [*SUBMIT[:4], SUBMIT[4].upper()], [*SUBMIT[:4], SUBMIT[4] + "00"], None]
    calls = f"""const seen = new Set();
        for (const submit of {json.dumps(shares)}) console.log(shareFault(
            {json.dumps(NOTIFY)}, "{NONCE1}", submit, {EASIEST}n, {{n: 48, k: 5}}, "24", seen));"""
    out = run("node", "-e", blocks("docs/pools.md", "js") + calls, cwd=project).stdout
    assert out.split() == ["null", "duplicate", "wrong_length", "malformed"]


@pytest.mark.slow
@pytest.mark.parametrize("header", [HEADER, NO_BLOCK], ids=["a block", "no block"])
@pytest.mark.parametrize("margin", [0, -1])
def test_the_docs_function_agrees_with_check_share_at_the_targets_edge(project, header, margin):
    share, target = messages(header), int(header.hash, 16) + margin
    call = f'shareFault(...{json.dumps(share)}, {target}n, {{n: 48, k: 5}}, "24", new Set())'
    out = run("node", "-p", blocks("docs/pools.md", "js") + call, cwd=project).stdout
    assert out.strip() == ("null" if check_share(*share, target, SMALL) else "low difficulty")


@pytest.mark.release
def test_the_readmes_worker_tries_nonces_until_one_has_a_solution(project, tool):
    tool("chromium")
    page = blocks("js/README.md", "html")
    (project / "index.html").write_text(page)
    (project / "worker.mjs").write_text(blocks("js/README.md", "mjs"))
    nonce, solution = run("node", "browser.mjs", "index.html", cwd=project).stdout.split()

    (challenge,) = re.findall(r'postMessage\("(.*)"\)', page)
    inputs = [f"{challenge}:{number}".encode() for number in range(int(nonce) + 1)]
    params = Params(96, 5, b"MyPuzzle")
    *earlier, last = (equihash.solve(data, params, device="cpu") for data in inputs)
    assert (len(earlier) > 0, any(earlier)) == (True, False)
    assert bytes(map(int, solution.split(","))) == bytes(last[0])
