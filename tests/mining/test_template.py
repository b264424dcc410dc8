"""Blocks from templates, and their ids."""

import hashlib
import json
import random

import pytest

from equihash import InputError
from equihash.mining.blocks import block_id
from equihash.mining.template import parse_template, refusal

from ..support import SMALL, mined

POINTER, VOTE = "fat_pointer_to_bft_block", "vote_for_block_without_finalizer_public_key"
PARENT, COMMITMENTS, HISTORY = "12" * 31 + "34", "56" * 32, "78" * 32
ZEBRA = {
    "version": 4,
    "previousblockhash": PARENT,
    "defaultroots": {
        "merkleroot": "ab" * 32,
        "blockcommitmentshash": COMMITMENTS,
        "chainhistoryroot": HISTORY,
    },
    "coinbasetxn": {"data": "05000080c0"},
    "transactions": [{"data": "7a"}],
    "curtime": 1,
    "maxtime": 9,
    "bits": "200f0f0f",
    "height": 10,
}
TRANSACTIONS = bytes.fromhex("0205000080c07a")
CROSSLINK = ZEBRA | {"version": 6, POINTER: {VOTE: [0] * 44, "signatures": []}}


def job_of(template, **heights):
    upgrades = {name: {"name": name, "activationheight": at} for name, at in heights.items()}
    return parse_template(template, "1", lambda _: SMALL, heights and {"upgrades": upgrades})


def solved(job):
    return bytes(job.header.replace(solution=mined().solution))


def shown_hash(data):
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()[::-1].hex()


@pytest.mark.parametrize("count", [0, 1, 3, 300])
def test_a_crosslink_block_and_its_id_have_the_pointer(count):
    rng = random.Random(count)
    vote, pairs = rng.randbytes(44), [(rng.randbytes(32), rng.randbytes(64)) for _ in range(count)]
    signatures = [{"pub_key": key[::-1].hex(), "vote_signature": [*rest]} for key, rest in pairs]
    template = CROSSLINK | {POINTER: {VOTE: [*vote], "signatures": signatures}}
    job = job_of(template, FeaturenetUpgrade2=10)

    pointer = vote + bytes([count % 256, count // 256]) + b"".join(map(b"".join, pairs))
    assert (job.header.version, job.header.commitments) == (6, COMMITMENTS)
    assert job.transactions == pointer + TRANSACTIONS
    header = solved(job) + pointer
    assert block_id(header + TRANSACTIONS) == shown_hash(header)
    assert block_id(header) == shown_hash(header)
    for size in (0, 139, 140, 176, 177, 222, len(header) - 1):
        with pytest.raises(InputError, match="cut short"):
            block_id(header[:size])


@pytest.mark.parametrize("version", [4, 0x20000000, 0x20000006])
def test_any_other_block_has_none(version):
    job = job_of(ZEBRA | {"version": version})
    assert job.transactions == TRANSACTIONS
    assert block_id(solved(job) + TRANSACTIONS) == shown_hash(solved(job))


@pytest.mark.parametrize("heights", [{"FeaturenetUpgrade2": 11}, {"FeaturenetUpgrade1": 1}])
def test_crosslink_is_refused_while_the_target_applies_to_the_id(heights):
    with pytest.raises(InputError, match="Crosslink before FeaturenetUpgrade2"):
        job_of(CROSSLINK, **heights)


@pytest.mark.parametrize(
    ("pointer", "words"),
    [
        ({VOTE: [0] * 43}, "44 integers"),
        ({VOTE: 44}, "44 integers"),
        ({VOTE: [256] * 44}, "44 integers"),
        ({"signatures": [{"pub_key": "00" * 31, "vote_signature": [0] * 64}]}, "pub_key"),
        ({"signatures": [{"pub_key": "00" * 32, "vote_signature": [0] * 65}]}, "64 integers"),
        ({"signatures": [{"pub_key": "00" * 32}]}, "lacks the field 'vote_signature'"),
    ],
)
def test_a_damaged_pointer_is_refused(pointer, words):
    with pytest.raises(InputError, match=words):
        job_of(CROSSLINK | {POINTER: CROSSLINK[POINTER] | pointer})


@pytest.mark.parametrize("template", [ZEBRA, CROSSLINK])
@pytest.mark.parametrize("version", [3, 5, 7, 0x10004, 0x80000004, "4", None])
def test_an_unknown_version_is_named(template, version):
    with pytest.raises(InputError, match=f"has version {version!r}, so no block can be built"):
        job_of(template | {"version": version})


@pytest.mark.parametrize("name", sorted(CROSSLINK.keys() - {"maxtime", "defaultroots"}))
def test_a_missing_field_is_named(name):
    with pytest.raises(InputError, match=f"lacks the field '{name}', so no block can be built"):
        job_of({key: value for key, value in CROSSLINK.items() if key != name})


def test_a_history_root_of_zeros_counts_only_at_heartwoods_height(cases):
    template = json.loads((cases / "ycash6_template_no_root.json").read_text())
    for heights in ({}, {"Heartwood": 1}, {"Heartwood": 3}, {"Sapling": 2}):
        with pytest.raises(InputError, match="lacks the field 'finalsaplingroothash'"):
            job_of(template, **heights)
    assert job_of(template, Heartwood=2).header.commitments == "00" * 32
    template["defaultroots"]["chainhistoryroot"] = HISTORY
    assert job_of(template).header.commitments == HISTORY
    del template["defaultroots"]
    with pytest.raises(InputError, match="lacks the field 'finalsaplingroothash'"):
        job_of(template)


def test_an_old_coinbase_does_not_hide_nu5():
    template = ZEBRA | {"coinbasetxn": {"data": "04000080"}}
    assert job_of(template, NU5=11).header.commitments == HISTORY
    assert job_of(template, NU5=10).header.commitments == COMMITMENTS


def test_a_forks_template_needs_no_default_roots(cases):
    template = json.loads((cases / "node_fork_template.json").read_text())
    job, coinbase = job_of(template), template["coinbasetxn"]
    assert job.header.commitments == template["finalsaplingroothash"]
    assert job.header.merkle_root == coinbase["hash"]
    assert job.transactions.hex() == "01" + coinbase["data"]


def test_a_template_without_a_coinbase_may_be_litecoinzs(cli):
    assert "Bitcoin Gold and LitecoinZ" in refusal({"equihashn": 144, "coinbasevalue": 1})
    assert refusal(ZEBRA | {"equihashn": 144}) is None
    outcome = cli("mine", "http://127.0.0.1:1", "--chain=litecoinz")
    assert (outcome.status, "LitecoinZ's node" in outcome.err) == (2, True)
