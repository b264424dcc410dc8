"""The forks' rules, and those that only a file can state."""

import pytest

from equihash import Chain, Header, Solver, target_from_bits
from equihash.chain.difficulty import Past
from equihash.chain.tip import Tip

from .made_up import history
from .node_figures import FIGURES
from .support import FILE, lines, loaded, mined

PARENT = "ab" * 32


def tip_of(name, height, past):
    return Tip(Chain.named(name), height, PARENT, tuple(past))


def steady(count, seconds, bits=0x1D00FFFF, last=1_700_000_000):
    return [Past(last - seconds * age, target_from_bits(bits)) for age in range(count)][::-1]


def next_header(**fields):
    return Header(previous_hash=PARENT, solution=b"", **{"bits": 0x1D00FFFF} | fields)


@pytest.mark.parametrize(("name", "height", "gap", "expected"), FIGURES)
def test_the_bits_are_those_of_the_chains_own_node(name, height, gap, expected):
    limit = Chain.named(name).eras[0].limit
    pasts = (history(height, limit, pace)[-height:] for pace in (20, 100, 700))
    assert [tip_of(name, height, p).next_bits(p[-1].time + gap) for p in pasts] == expected


def test_the_figures_of_the_nodes_own_tests_hold():
    assert tip_of("btg", 600_000, steady(50, 600)).next_bits(0) == 0x1D010084
    span = [*steady(11, 0, last=0), *steady(13, 0, last=3570)]
    assert tip_of("btcz", 600_000, span).next_bits(0) == 0x1D01352A


@pytest.mark.parametrize(("name", "history"), [("btcz", 24), ("btg", 46), ("glink", 61)])
def test_a_rule_needs_just_its_history(name, history):
    assert tip_of(name, 10**6, steady(history, 60)).next_bits(0)
    assert tip_of(name, 10**6, steady(history - 1, 60)).next_bits(0) is None
    assert Chain.named(name).history_after(10**6) == history


@pytest.mark.parametrize(
    ("time", "resets"),
    [(1_530_187_140, False), (1_530_187_141, True), (1_530_187_170, True), (1_530_187_171, False)],
)
def test_gemlink_resets_by_the_parents_time(time, resets):
    bits = tip_of("gemlink", 265_990, steady(28, 60, last=time)).next_bits(time + 60)
    assert (bits == 0x1F07FFFF) == resets


def test_a_sum_that_overflows_in_bitcoin_golds_testnet_is_the_least():
    past = [*steady(45, 600), Past(1_750_000_000, target_from_bits(0x1D00FFFF))]
    assert tip_of("btg-testnet", 20_000, past).next_bits(past[-1].time) == 0x1C19997F


@pytest.mark.parametrize(
    ("name", "height", "gap", "passes"),
    [
        ("ycash", 900_000, 10_300, True),  # the median is 500 seconds before the parent
        ("ycash", 900_000, 10_301, False),
        ("zclassic", 900_000, 99_999, True),
        ("zclassic", 900_000, -499, True),
        ("zclassic", 900_000, -500, False),
        ("horizen", 741_175, 4901, True),
        ("horizen", 741_176, 4901, False),
        ("gemlink", 1_544_999, 0, True),
        ("gemlink", 1_545_000, 19, False),
        ("gemlink", 1_545_000, 20, True),
        ("gemlink", 3_270_500, 7, False),
        ("gemlink", 3_270_500, 8, True),
    ],
)
def test_each_chain_has_its_rule_for_the_time(name, height, gap, passes):
    faults = tip_of(name, height, steady(11, 100)).faults(next_header(time=1_700_000_000 + gap))
    assert (faults["time"] is None) == passes


@pytest.mark.parametrize(("height", "right"), [(1_047_623, 4), (1_047_624, 3)])
def test_horizens_version_falls_to_3(height, right):
    tip = tip_of("horizen", height, [])
    assert [v for v in (3, 4) if not tip.faults(next_header(version=v))["version"]] == [right]


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("pirate", []),
        ("komodo", ["notaries"]),
        ("litecoinz", ["difficulty"]),
        ("safecoin", ["notaries", "limit", "difficulty"]),
    ],
)
def test_a_chain_names_the_rules_about_work_that_it_lacks(name, missing):
    assert Chain.named(name).missing_rules(10**6) == missing


def test_the_list_shows_the_rules_and_leaves_out_historic_chains(cli):
    rows = {line.split()[0]: line.strip() for line in cli("chains").out.splitlines()}
    assert (rows["ycash"][-4:], rows["komodo"][-29:]) == (" all", "all but who may skip the work")
    every = {line.split()[0] for line in cli("chains", "--all").out.splitlines()}
    assert {"horizen", "zelcash", "hush-early"} <= every - set(rows)


@pytest.mark.parametrize(
    ("name", "height", "status", "checked"),
    [
        ("bitcoinz", 870_775, 0, 1),
        ("bitcoin-gold-testnet", 15_319, 0, 5),  # four come after a long gap
        ("komodo-testnet", 0, 0, 130),
        ("ycash", 569_999, 2, 1),
    ],
)
def test_real_runs_hold(cli, cases, name, height, status, checked):
    path = cases / "runs" / f"{name}_{height}.hex"
    outcome = cli("verify", path, "--linked", "-q", f"--chain={name}", f"--height={height}")
    assert (outcome.status, outcome.out) == (status, "")
    assert f"difficulty: checked on {checked}" in outcome.err


def test_a_header_that_states_its_height_is_held_to_it():
    header = next_header(commitments=f"{600_000:064x}")
    assert "height" not in tip_of("btg", 600_000, []).faults(header)
    fault = tip_of("btg", 600_001, []).faults(header)["height"]
    assert fault == "the header states 600000, and should be at 600001"
    assert [tip_of(name, None, []).height_of(header) for name in ("btg", "zec")] == [600_000, None]


@pytest.fixture
def verify(cli):
    def invoke(headers, *options):
        return cli("verify", "a", "--linked", "--chain=mychain.toml", *options, a=lines(headers))

    return invoke


ONE_PUZZLE = FILE.replace("params = [32, 3]", "")


def test_headers_that_run_newest_first_get_one_hint(verify):
    headers = mined(loaded(ONE_PUZZLE), 5)
    assert verify(headers[::-1]).err.count("hint: the headers run newest first") == 1
    assert "hint" not in verify([headers[0], *headers[2:]]).err


def test_without_a_height_an_earlier_eras_header_neither_passes_nor_fails(verify):
    headers = mined(loaded(ONE_PUZZLE), 35)
    assert verify(headers[14:]).status == 0
    outcome = verify(headers[1:])
    assert (outcome.status, "failed" in outcome.out) == (2, False)
    assert "a:15: its difficulty cannot be checked without the first header's height" in outcome.err
    assert verify(headers[1:], "--height=1").status == 0
    loaded(ONE_PUZZLE.replace("spacing = 60", "spacing = 61"))
    assert verify(headers[14:]).status == 1  # it fits no era


def test_an_era_whose_rule_is_unknown_is_counted_apart(verify):
    headers = mined(loaded(ONE_PUZZLE), 22)
    loaded(ONE_PUZZLE + "[[era]]\nfrom = 21\ndifficulty = false")
    outcome = verify(headers)
    assert outcome.status == 0
    assert "difficulty: checked on 21; not known for the era of 1\n" in outcome.err


def test_a_file_may_accept_any_bits_and_a_missed_target(verify):
    text = FILE[: FILE.index("difficulty")] + 'difficulty = { rule = "any" }\n'
    with Solver(loaded(text).params_at(0), device="cpu") as solver:
        header = solver.search(Header(bits=0x1D00FFFF), target=2**256 - 1)
    assert verify([header]).status == 1
    assert loaded(text + 'missed_target = "passes"').missing_rules(0) == []
    outcome = verify([header])
    assert (outcome.status, "misses its target" in outcome.out) == (0, True)
    assert "total work 0 " in outcome.err
