import hashlib

import pytest

from equihash import Params, Reason, Solution, explain
from equihash.checking.diagnosis import hints

from ..support import SMALL, mined, packaged, solutions_of

DATA, SOLUTION = mined().data, mined().solution
INDICES = list(Solution(SOLUTION, SMALL).indices)


@pytest.mark.parametrize(
    ("data", "solution", "params", "hint"),
    [
        (
            DATA,
            SOLUTION,
            Params(),
            "(48,5) ZcashPoW, as in zcash-regtest",
        ),
        (DATA, b"\x24" + SOLUTION, SMALL, "without the compact size"),
        (DATA, SOLUTION[1:], SMALL, "has 36 bytes, and this has 35"),
        (DATA[:108] + DATA[:107:-1], SOLUTION, SMALL, "nonce's bytes reversed"),
        (DATA[:4] + DATA[35:3:-1] + DATA[36:], SOLUTION, SMALL, "hashes' bytes reversed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_slip_gets_its_hint(data, solution, params, hint):
    (given,) = hints(data, solution, params)
    assert hint in given


def test_plain_damage_gets_no_hint():
    assert list(hints(DATA, SOLUTION[::-1], SMALL)) == []


def test_the_leaves_are_hashlibs_bytes():
    explanation = explain(DATA, SOLUTION, SMALL)
    counter, place = divmod(INDICES[0], 10)
    person = b"ZcashPoW" + bytes([48, 0, 0, 0, 5, 0, 0, 0])
    digest = hashlib.blake2b(DATA + counter.to_bytes(4, "little"), digest_size=60, person=person)
    assert explanation.leaves[0] == digest.digest()[6 * place : 6 * place + 6].hex()
    assert (list(explanation.indices), explanation.level) == (INDICES, None)


@pytest.mark.parametrize(
    ("indices", "place"),
    [
        (INDICES[:28] + INDICES[16:20], (Reason.DUPLICATE_INDICES, 4, 1)),
        (INDICES[:8] + INDICES[12:16] + INDICES[8:12] + INDICES[16:], (Reason.OUT_OF_ORDER, 3, 1)),
        (
            [*INDICES[:7], max(set(range(512)) - set(INDICES)), *INDICES[8:]],
            (Reason.NO_COLLISION, 1, 3),
        ),
    ],
)
def test_the_first_break_is_located(indices, place):
    explanation = explain(DATA, Solution.from_indices(indices, SMALL), SMALL)
    assert (explanation.verdict.reason, explanation.level, explanation.pair) == place


@pytest.mark.parametrize("record", packaged("single_faults"), ids=lambda record: record["id"])
def test_every_fault_is_explained(record):
    explanation = explain(bytes.fromhex(record["input"]), solutions_of(record)[0], SMALL)
    assert explanation.verdict.reason == record["reason"]
    assert explanation.detail


def test_an_explanation_is_as_true_as_its_verdict():
    found = [explain(DATA, each, SMALL) for each in (SOLUTION, SOLUTION[::-1], b"")]
    assert list(map(bool, found)) == [True, False, False]


def test_a_header_of_verus_is_told_that_it_is_no_equihash(cli, cases):
    outcome = cli("verify", cases / "verus_header.hex", "--chain=zcash")
    assert (outcome.status, "hint: version 0x10004 is Verus's" in outcome.out) == (1, True)
