import hashlib
import json

import pytest

from equihash import Header, Solver

from ..support import ROOT, SMALL, mined, packaged

SET = next(record for record in packaged("complete_sets") if "many" in record["id"])
FAULT = packaged("single_faults")[-1]
PRINTS = [hashlib.sha256(bytes.fromhex(text)).hexdigest()[:16] for text in SET["solutions"]]
BARE = {key: SET[key] for key in ("n", "k", "input")}
BLOCK = BARE | {"input": mined().data.hex(), "solution": mined().solution.hex()}


def missing_its_target():
    with Solver(SMALL, device="cpu", threads=1) as solver:
        return solver.search(Header(bits=0x1D00FFFF), target=2**256 - 1)


def test_the_packaged_vectors_agree(cli):
    count = sum(
        len(packaged(name)) for name in (path.stem for path in ROOT.glob("vectors/*.jsonl"))
    )
    assert cli("vectors", "--solve", "--device=cpu")[:2] == (0, f"{count} records: {count} agree\n")


def test_the_public_vectors_agree(cli, public_folder):
    paths = [path for path in public_folder.glob("*.jsonl") if path.stem != "nonce_search"]
    outcome = cli("vectors", *paths, "--json")
    assert outcome.status == 0
    assert len(outcome.lines) >= 300


@pytest.mark.parametrize(
    ("record", "without_solver", "with_solver"),
    [
        (SET | {"valid": False}, 1, 1),
        (SET | {"solutions": SET["solutions"][1:]}, 0, 1),
        (SET | {"solutions": SET["solutions"][1:], "complete": False}, 0, 0),
        (FAULT | {"valid": True}, 1, 1),
        (FAULT | {"all_reasons": ["out_of_order"]}, 1, 1),
        (
            FAULT | {"reason": "out_of_order", "all_reasons": ["out_of_order", FAULT["reason"]]},
            0,
            0,
        ),
        (BARE | {"fingerprints": PRINTS}, 2, 0),
        (BARE | {"fingerprints": [*PRINTS, "0" * 16]}, 2, 1),
        (BARE | {"solutions": []}, 2, 2),
        (BLOCK | {"block_hash": mined().hash, "meets_target": True}, 0, 0),
        (BLOCK | {"block_hash": "0" * 64}, 1, 1),
        (BLOCK | {"meets_target": False}, 1, 1),
        ({"indices": [1] * 8, "index_bits": 9, "solution": "00" * 9}, 1, 1),
        ({"n": 48, "k": 5, "header": bytes(mined()).hex()}, 0, 0),
        ({"n": 48, "k": 5, "header": bytes(missing_its_target()).hex()}, 1, 1),
        (SET | {"valid": "yes"}, 2, 2),
        (BARE, 2, 2),
    ],
)
def test_each_statement_is_held(cli, record, without_solver, with_solver):
    assert cli("vectors", "file", file=json.dumps(record)).status == without_solver
    assert cli("vectors", "file", "--solve", "--device=cpu").status == with_solver


def test_export_writes_the_files_and_overwrites_nothing(cli, tmp_path):
    assert cli("vectors", "--export", "a/b").status == 0
    for name in ("README.md", "zcash.jsonl"):
        assert (tmp_path / "a/b" / name).read_bytes() == (ROOT / "vectors" / name).read_bytes()
    assert cli("vectors", "--export", ".", **{"README.md": "mine"}).status == 2
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_export_that_fails_leaves_no_part_of_a_file(cli, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    assert (cli("vectors", "--export", "a").status, list(tmp_path.glob("a/*"))) == (2, [])
