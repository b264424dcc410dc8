import copy
import dataclasses
import json
import re
from itertools import pairwise

import pytest

from equihash import Chain, Header, HeaderChain, InputError, Params
from equihash.chain.tip import in_words
from equihash.header import ZCASH_GENESIS_HASH

from ..records.blocks import chain
from ..support import SMALL, header_of, reply_of
from . import mainnet

FIRST_HEIGHT = 2940821


@pytest.fixture
def run(cases):
    return [Header.from_hex(line) for line in (cases / "mainnet_run.hex").read_text().split()]


def rules(broken):
    return [text.partition(":")[0] for text in broken]


def made_up(blocks):
    """Linked headers with these times and bits, and no work in them."""
    headers, previous = [], "ab" * 32
    for _, time, bits in blocks:
        headers.append(Header(previous_hash=previous, time=time, bits=bits, solution=b""))
        previous = headers[-1].hash
    return headers


def link(followed, header, stated=None):
    """What a header with no solution breaks. It is added all the same."""
    faults = followed._tip.faults(header, stated)
    followed._tip = followed._tip.after(header, stated)
    followed.checked.update(faults.keys())
    return in_words(faults)


def link_all(followed, headers):
    """What they break, apart from their lack of work."""
    broken = [text for header in headers for text in link(followed, header)]
    return [text for text in broken if not text.startswith("target: the block hash")]


def test_real_headers_form_a_chain(run):
    followed = HeaderChain("zec", height=FIRST_HEIGHT)
    assert [followed.append(header) for header in run] == [[]] * 32
    assert followed.height == FIRST_HEIGHT + 31
    assert followed.work == sum(2**256 // (header.target + 1) for header in run)
    assert followed.checked == {
        "previous hash": 31,
        "target": 32,
        "limit": 32,
        "difficulty": 4,
        "time": 21,
        "version": 32,
    }


def test_a_forged_header_is_told_the_bits_that_it_should_have(run, cases):
    followed = HeaderChain("zcash", height=FIRST_HEIGHT)
    for header in run[:31]:
        followed.append(header)
    broken = followed.append(Header.from_hex((cases / "forged_2940852.hex").read_text()))
    assert broken == ["difficulty: bits are 1f07ffff, and should be 1c01aa19"]
    easy = link(HeaderChain("zcash"), run[0].replace(bits=0x2100FFFF))
    assert easy == ["limit: bits 2100ffff are easier than 1f07ffff"]


@pytest.mark.parametrize("network", ["mainnet", "testnet"])
def test_the_first_real_headers_hold(public, network):
    records = {record["id"]: record for record in public("zcash_blocks")}
    followed = HeaderChain(f"zcash-{network}")
    assert [followed.append(header_of(records[f"zcash-{network}-{n}"])) for n in (0, 1)] == [[], []]
    assert (followed.height, followed.checked["difficulty"], followed.checked["time"]) == (1, 2, 2)


def test_a_real_testnet_header_takes_the_limit_after_a_long_gap(public):
    records = {record["id"]: record for record in public("zcash_blocks")}
    followed = HeaderChain("zcash-testnet", 299188)
    assert [
        followed.append(header_of(records[f"zcash-testnet-{n}"])) for n in (299188, 299189)
    ] == [[], []]
    assert followed.checked["difficulty"] == 1


@pytest.mark.parametrize(
    ("offset", "height", "chain_name", "broken"),
    [
        (0, FIRST_HEIGHT, "zcash", True),
        (1, FIRST_HEIGHT, "zcash", False),
        (5400, FIRST_HEIGHT, "zcash", False),
        (5401, FIRST_HEIGHT, "zcash", True),
        (5401, 653_605 - 31, "zcash-testnet", False),
        (5401, 653_606 - 31, "zcash-testnet", True),
    ],
)
def test_a_time_lies_after_the_median_and_within_90_minutes(offset, height, chain_name, broken):
    followed, (*earlier, last) = HeaderChain(chain_name, height), made_up(mainnet.LATER)
    link_all(followed, earlier)
    median = sorted(header.time for header in earlier[-11:])[5]
    assert ("time" in rules(link(followed, last.replace(time=median + offset)))) == broken


@pytest.mark.parametrize(
    ("times", "broken"),
    [
        ([0, 9000, 14400], []),
        ([0, 9000, 14401], ["time: it is 14401, and should be at most 14400"]),
        ([7, 7], ["time: it is 7, and should be later than 7"]),
    ],
)
def test_the_mainnets_times_have_an_upper_bound_from_height_2(times, broken):
    headers = made_up((height, time, 0x1F07FFFF) for height, time in enumerate(times))
    assert link_all(HeaderChain("zcash", 0), headers) == broken


@pytest.mark.parametrize(
    ("bits", "broken"),
    [
        (0x2007FFFF, []),
        (0x2006B851, []),  # 84% of the limit
        (0x2006B850, ["difficulty: bits are 2006b850, and should be 2007ffff"]),
    ],
)
def test_an_early_testnet_header_may_have_either_bits(bits, broken):
    headers = made_up([(0, 0, 0x2007FFFF), (1, 1, bits)])
    assert link_all(HeaderChain("zcash-testnet", 0), headers) == broken


@pytest.mark.parametrize(("excess", "broken"), [(0, []), (1, ["target"])])
def test_a_hash_may_equal_the_target(monkeypatch, excess, broken):
    monkeypatch.setattr(Header, "hash", f"{(0xFFFF << 208) + excess:064x}")
    assert rules(link(HeaderChain(SMALL), Header(bits=0x1D00FFFF))) == broken


LIMITS = {  # the bits of `powLimit` in each chain's `chainparams`, and the next easier bits
    (0x1F07FFFF, 0x1F080000): "zcash btg btg-testnet bitcoinz gemlink ycash zclassic zelcash"
    " ltz tent vdl horizen",
    (0x2007FFFF, 0x20080000): "zcash-testnet bitcoinz-testnet ycash-testnet zclassic-testnet btcp",
    (0x200F0F0F, 0x200F0F10): "zcash-regtest zclassic-regtest pirate hush komodo ycash-regtest",
    (0x200AB1EF, 0x200AB1F0): "zero",
    (0x200EFFFF, 0x200F0000): "zero-testnet",
    (0x207FFFFF, 0x21008000): "btg-regtest",
}


@pytest.mark.parametrize(
    ("name", "easiest", "easier"),
    [(name, *bits) for bits, names in LIMITS.items() for name in names.split()],
)
def test_each_chain_has_its_limit(name, easiest, easier):
    headers = made_up([(0, 0, easiest), (1, 1, easier)])
    broken = link_all(HeaderChain(name), headers)
    assert [text for text in broken if text.startswith("limit")] == [
        f"limit: bits {easier:08x} are easier than {easiest:08x}"
    ]


@pytest.mark.parametrize("name", [SMALL, "komodo"])
def test_the_work_of_headers_adds_up(name):
    followed = HeaderChain(name)
    link_all(followed, chain(3))
    assert followed.work == 3 * 2  # half of all hashes meet their target


@pytest.mark.parametrize(
    ("given", "stated", "height", "broken"),
    [(None, None, 0, []), (None, 7, 0, ["height"]), (0, 7, 0, ["height"]), (5, None, 5, [])],
)
def test_the_first_height_is_given_or_stated_or_that_of_a_genesis(given, stated, height, broken):
    followed = HeaderChain(SMALL, given)
    assert (rules(link(followed, chain(3)[0], stated)), followed.height) == (broken, height)


@pytest.mark.parametrize(
    ("parent", "stated", "height", "fault"),
    [
        ("ab" * 32, 7, 7, None),
        ("ab" * 32, 0, None, "has a parent"),
        (ZCASH_GENESIS_HASH, 1, 1, None),
        (ZCASH_GENESIS_HASH, 7, None, "its parent is the genesis block"),
    ],
)
def test_a_stated_height_agrees_with_the_parent(parent, stated, height, fault):
    followed = HeaderChain("zcash")
    broken = link(followed, Header(previous_hash=parent, bits=0x1F07FFFF, solution=b""), stated)
    expected = [f"height: it states {stated}, and {fault}"] * bool(fault)
    assert (broken[1:], followed.height) == (expected, height)


@pytest.mark.parametrize(
    ("stated", "fault"),
    [(5, "31 headers come before it"), (31, "another era"), (3_543_405, "another era")],
)
def test_a_height_stated_midway_cannot_escape_the_difficulty(stated, fault):
    followed, (*earlier, last) = HeaderChain("zcash"), made_up(mainnet.LATER)
    link_all(followed, earlier)
    assert rules(link(followed.copy(), last, FIRST_HEIGHT + 31)) == ["target"]
    broken = link(followed, last.replace(bits=0x1F07FFFF), stated)
    assert (fault in broken[1], rules(broken)[-1], followed.height) == (True, "difficulty", None)


def test_a_first_height_cannot_be_later_than_its_time():
    (header,) = made_up(mainnet.LATER[:1])
    for stated, fault in ((FIRST_HEIGHT, []), (5_000_000, ["height"])):
        assert rules(link(HeaderChain("zcash"), header, stated)) == ["target", *fault]


def test_without_a_height_the_times_tell_the_era(run, cases):
    followed = HeaderChain("zcash")
    assert [followed.append(header) for header in run[:31]] == [[]] * 31
    forged = Header.from_hex((cases / "forged_2940852.hex").read_text())
    assert followed.check(forged) == ["difficulty: bits are 1f07ffff, and should be 1c01aa19"]
    assert "time" in rules(followed.check(run[31].replace(time=run[31].time + 9999)))
    assert (followed.checked["difficulty"], followed.checked["time"]) == (3, 20)


def steady(name, height, time, count=120):
    """A chain that keeps to the rules at that height, with a block every 100 seconds."""
    followed, headers, previous = HeaderChain(name, height), [], "ab" * 32
    for time in range(time, time + 100 * count, 100):  # noqa: B020
        bits = followed.next_bits(time) or 0x1D00FFFF
        headers.append(Header(previous_hash=previous, time=time, bits=bits, solution=b""))
        link(followed, headers[-1])
        previous = headers[-1].hash
    return headers


BLOSSOM, NU7, DAY = 1_576_101_005, 1_793_932_442, 86_400


@pytest.mark.parametrize(
    ("name", "height", "time", "passes"),
    [
        ("zcash", 600_000, BLOSSOM - 2 * DAY, True),
        ("zcash", 700_000, BLOSSOM - 2 * DAY, False),
        ("zcash", 600_000, BLOSSOM, True),
        ("zcash", 700_000, BLOSSOM, True),
        ("zcash", 600_000, BLOSSOM + 2 * DAY, False),
        ("zcash", 700_000, NU7 - 2 * DAY, True),
        ("zcash", 3_600_000, NU7 - 2 * DAY, False),
        ("zcash", 700_000, NU7 + 2 * DAY, False),
        ("zcash", 3_600_000, NU7 + 2 * DAY, True),
        ("zcash-testnet", 500_000, 1_566_832_871 - 2 * DAY, True),
        ("zcash-testnet", 500_000, 1_566_832_871 + 2 * DAY, False),
        ("zcash-testnet", 4_400_000, 1_791_138_105 - 2 * DAY, True),
        ("zcash-testnet", 4_400_000, 1_791_138_105 + 4 * DAY, False),
    ],
)
def test_an_era_holds_until_a_day_after_its_end(name, height, time, passes):
    followed = HeaderChain(name)
    assert (link_all(followed, steady(name, height, time)) == []) == passes
    assert followed.checked["difficulty"] > 0


@pytest.mark.parametrize(
    ("time", "gap", "broken"),
    [
        (1_538_657_752 - 2 * DAY, 1000, ["difficulty"]),  # before the testnet had easy blocks
        (1_538_657_752 + 2 * DAY, 1000, []),
        (1_571_572_184 - 2 * DAY, 9999, []),  # before its times had an upper bound
        (1_572_270_988 + 2 * DAY, 9999, ["time"]),
    ],
)
def test_the_testnets_other_changes_follow_the_times(time, gap, broken):
    followed, headers = HeaderChain("zcash-testnet"), steady("zcash-testnet", 9999, time, 28)
    link_all(followed, headers)
    late = Header(4, headers[-1].hash, time=headers[-1].time + gap, bits=0x2007FFFF, solution=b"")
    assert rules(link_all(followed, [late])) == broken


def test_near_a_change_of_era_no_header_fails_by_one_eras_rule_alone():
    followed = HeaderChain("zcash")
    assert link_all(followed, steady("zcash", 3_600_000, NU7, 60)) == []
    assert followed.checked["difficulty"] == 0
    followed, headers = (
        HeaderChain("zcash-testnet"),
        steady("zcash-testnet", 640_000, 1_571_600_000, 28),
    )
    late = Header(4, headers[-1].hash, time=headers[-1].time + 9999, bits=0x2007FFFF, solution=b"")
    assert link_all(followed, [*headers, late]) == []


def test_a_known_genesis_block_may_have_an_old_version():
    """As Komodo's has."""
    header = Header(1, bits=0x1F07FFFF, solution=b"")
    komodo = Chain.named("komodo")
    assert "version" in rules(link(HeaderChain(komodo), header))
    assert link(HeaderChain(dataclasses.replace(komodo, genesis=header.hash)), header) == []


def test_next_bits_need_the_rule_and_the_history():
    for height in (FIRST_HEIGHT, None):
        followed, expected = HeaderChain("zcash", height), []
        for header in made_up(mainnet.LATER):
            expected.append(followed.next_bits(header.time))
            link(followed, header)
        assert expected == [None] * 28 + [bits for _, _, bits in mainnet.LATER[28:]]
    assert HeaderChain("zcash", 0).next_bits(0) == 0x1F07FFFF
    assert HeaderChain("litecoinz", 0).next_bits(0) is None
    undecided = HeaderChain("zcash")
    link_all(undecided, steady("zcash", 600_000, BLOSSOM))
    assert undecided.next_bits(BLOSSOM + 12_000) is None


@pytest.mark.parametrize("duplicate", [HeaderChain.copy, copy.copy])
def test_a_copy_and_a_check_change_nothing(duplicate):
    followed, (first, second) = HeaderChain(SMALL), chain(2)
    followed.append(first)
    before, other = copy.deepcopy(vars(followed)), duplicate(followed)
    assert followed.check(second) == other.append(second) == []
    assert (vars(followed), other.height) == (before, 1)


def test_a_header_that_fails_changes_nothing(run, cases):
    followed = HeaderChain()
    for header in run[:31]:
        followed.append(header)
    before = copy.deepcopy(vars(followed))
    forged = Header.from_hex((cases / "forged_2940852.hex").read_text())
    for bad in (run[30], run[31].replace(bits=0), run[31].replace(nonce=0), forged):
        assert followed.append(bad)
        assert vars(followed) == before
    assert followed.append(run[31]) == []


@pytest.mark.parametrize(
    ("name", "version", "broken"),
    [
        ("zcash", 3, True),
        ("zcash", 4, False),
        ("zcash", 2**31 - 1, False),
        ("zcash-regtest", 2**31, True),
        ("ycash", 3, True),
        ("horizen", 3, False),
        (SMALL, 3, False),
    ],
)
def test_a_version_is_at_least_4_as_a_signed_number(name, version, broken):
    header = Header(version, "ab" * 32, bits=0x1F07FFFF, solution=b"")
    assert ("version" in rules(link(HeaderChain(name), header))) == broken


def test_a_header_that_misses_its_target_adds_no_work():
    followed = HeaderChain(SMALL)
    assert (rules(link(followed, made_up([(0, 0, 0x1D00FFFF)])[0])), followed.work) == (
        ["target"],
        0,
    )


def test_each_public_genesis_is_known_and_passes(public):
    for record in public("genesis_blocks"):
        assert Chain.named(record["chain"]).genesis == record["block_hash"]
        assert HeaderChain(record["chain"]).append(Header.from_hex(record["block"])) == []


def test_a_chains_own_genesis_alone_is_exempt(cases):
    header = Header.from_hex((cases / "bitcoinz_genesis.hex").read_text())
    followed = HeaderChain("bitcoinz")
    assert (followed.append(header), followed.work) == ([], 0)
    assert rules(HeaderChain("zcash").append(header)) == ["solution", "target"]
    assert rules(HeaderChain("bitcoinz").append(header.replace(time=1))) == ["solution", "target"]


def test_a_genesis_after_another_header_tells_no_height():
    followed = HeaderChain(SMALL)
    link_all(followed, chain(3)[1::-1])
    assert followed.height is None


@pytest.mark.parametrize(
    ("height", "size", "n"),
    [(159_999, 100, 200), (160_000, 100, 144), (160_010, 1344, 200), (160_011, 1344, 144)],
)
def test_a_solutions_size_chooses_only_where_eras_overlap(height, size, n):
    broken = HeaderChain("bitcoinz", height).append(Header(solution=bytes(size)))
    assert f"under ({n}," in broken[0]


@pytest.mark.parametrize(
    ("blocks", "difficulty", "time"), [(mainnet.FIRST, 21, 21), (mainnet.LATER, 4, 21)]
)
def test_real_times_and_bits_hold(blocks, difficulty, time):
    followed = HeaderChain("zcash", blocks[0][0])
    assert link_all(followed, made_up(blocks)) == []
    assert (followed.checked["difficulty"], followed.checked["time"]) == (difficulty, time)


def test_unusable_bits_do_not_hide_a_broken_link():
    followed, (first, _) = HeaderChain(SMALL), chain(2)
    followed.append(first)
    assert rules(followed.append(first.replace(bits=0))) == ["solution", "previous hash", "target"]


def test_the_history_is_as_long_as_the_widest_window_needs():
    followed = HeaderChain("zcash", 3_543_405)
    assert link_all(followed, made_up((n, 50 * n, 0x1F07FFFF) for n in range(120))) == []
    assert (followed.checked["difficulty"], len(followed._tip.past)) == (120 - 113, 113)


def test_each_rule_of_any_chain_is_named():
    headers, followed = chain(6), HeaderChain(SMALL)
    broken = [followed.append(headers[number]) for number in (0, 1, 2, 3, 5, 4)]
    assert list(map(rules, broken)) == [[]] * 4 + [["previous hash"], []]
    assert broken[4][0].endswith(f"should be {headers[3].hash}")
    assert rules(HeaderChain(SMALL).append(headers[0].replace(bits=0x1D00FFFF))) == [
        "solution",
        "target",
    ]
    assert rules(HeaderChain(SMALL).append(headers[0].replace(bits=0))) == ["solution", "target"]
    assert rules(HeaderChain("zcash-regtest").append(headers[0])) == ["limit", "difficulty"]


def test_eras_follow_the_height(public):
    (record,) = (r for r in public("other_chains") if r["id"] == "bitcoinz-mainnet-1000")
    heights = (1000, 160_010, 160_011)  # in between, both sets are allowed
    assert [rules(HeaderChain("btcz", h).append(header_of(record))) for h in heights] == [
        [],
        [],
        ["solution", "difficulty"],
    ]


def test_real_runs_of_other_chains_hold(public):
    records = sorted(public("other_chains"), key=lambda record: record.get("height") or 0)
    for name in ("bitcoinz-mainnet", "bitcoingold-testnet"):
        own = [record for record in records if record["chain"] == name]
        pairs = [(a, b) for a, b in pairwise(own) if b["height"] == a["height"] + 1]
        assert len(pairs) > 5
        for first, second in pairs:
            followed = HeaderChain(name, first["height"])
            assert followed.append(header_of(first)) + followed.append(header_of(second)) == []


def test_a_header_without_work_does_not_pass_as_a_notarys():
    (fault,) = link(HeaderChain("kmd"), chain(2)[1].replace(bits=0x1D00FFFF))
    assert re.match("target: .* notary", fault)


def test_what_cannot_be_followed_is_refused():
    with pytest.raises(InputError, match="Aion's header"):
        HeaderChain("aion")
    with pytest.raises(InputError, match="X11"):
        HeaderChain("kerrigan")
    with pytest.raises(InputError, match="must not be negative"):
        HeaderChain(height=-1)
    with pytest.raises(TypeError, match="header"):
        HeaderChain().append(bytes(140))
    with pytest.raises(InputError, match="without a solution"):
        HeaderChain(Params()).append(Header())


def test_the_command_sums_up_what_it_checked(cli, cases, run):
    options = ("verify", "--chain=zcash", "--linked", "--json")
    outcome = cli(*options, f"--height={FIRST_HEIGHT}", cases / "mainnet_run.hex")
    last = outcome.lines[-1]
    assert (outcome.status, last["height"], last["bits"]) == (0, FIRST_HEIGHT + 31, "1c01aa19")
    assert (last["previous_hash"], last["time"]) == (run[30].hash, run[31].time)
    assert "difficulty: checked on 4; too little history for the other 28" in outcome.err
    assert [line["unchecked"] for line in outcome.lines[27:29]] == [["difficulty"], []]
    assert f"total work {sum(header.work for header in run)}" in outcome.err
    unplaced = cli(*options, cases / "mainnet_run.hex")
    assert "difficulty: checked on 4; too little history for the other 28" in unplaced.err

    forged = "".join(bytes(header).hex() + "\n" for header in run[:31])
    outcome = cli(*options, f"--height={FIRST_HEIGHT}", "a", cases / "forged_2940852.hex", a=forged)
    assert (outcome.status, outcome.lines[-1]["valid"]) == (1, False)
    assert "should be 1c01aa19" in outcome.lines[-1]["failures"][-1]


def test_the_command_takes_heights_from_replies(cli):
    replies = [
        reply_of(h) | {"height": height} for h, height in zip(chain(4)[1:], (7, 8, 10), strict=True)
    ]
    outcome = cli("verify", "--params=48,5", "--linked", "--json", json.dumps(replies))
    assert [line["height"] for line in outcome.lines] == [7, 8, 9]
    assert outcome.lines[2]["failures"] == ["height: it states 10, and should be at 9"]
    assert "limit: not checked: give --chain" in outcome.err
