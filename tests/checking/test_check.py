"""Passing means one thing: in the status, the text, the JSON and Python."""

import json
import random

import pytest

from equihash import Header, HeaderChain, InputError, Params, check, read_records

from ..records.blocks import chain
from ..support import SMALL, mined


def headers_in(path):
    return [Header.from_hex(line) for line in path.read_text().split()]


def edited(rng, headers, stranger):
    """Lines of a file, after up to two edits of the kinds that people and forgers make."""
    lines = [bytes(header).hex() for header in headers]
    for _ in range(rng.randrange(3)):
        at = rng.choice([0, len(lines) - 1, rng.randrange(len(lines))])
        line, digit = lines[at], rng.choice([rng.randrange(280), rng.randrange(290, 350)])
        other = "1" if line[digit : digit + 1] == "0" else "0"
        lines[at : at + 1] = rng.choice(
            [
                [line[:digit] + other + line[digit + 1 :]],
                [line, line],
                [] if len(lines) > 1 else [line],
                ["not hex"],
                [bytes(stranger).hex()],
                [bytes(stranger).hex(), line],
                [json.dumps({"header": line, "hash": "1" * 64})],
                [json.dumps({"header": line, "n": 32, "k": 3})],
            ]
        )
    return lines[rng.choice([0, 0, rng.randrange(len(lines))]) :]


def appended(content, name, params):
    """Each record's verdict, by the calls that a program makes on its own."""
    followed = HeaderChain(name)
    verdicts = [
        not isinstance(record, InputError)
        and record.params(params) == params
        and followed.append(record.header()) == []
        for record in read_records(content)
    ]
    if all(verdicts) and followed.lacked_history:
        return [*verdicts[:-1], False], followed.work - [*read_records(content)][-1].header().work
    return verdicts, followed.work


@pytest.fixture(params=["zcash", "zcash-regtest"])
def run(request):
    if request.param == "zcash-regtest":
        return request.param, chain(12, bits=0x200F0F0F), mined()
    cases = request.getfixturevalue("cases")
    return "zcash", headers_in(cases / "mainnet_run.hex"), *headers_in(cases / "forged_2940852.hex")


def test_every_way_of_asking_agrees_after_random_edits(cli, run):
    (name, headers, stranger), rng, statuses = run, random.Random(31), set()
    sound = {header.hash for header in headers}
    for _ in range(40):
        content = "\n".join(edited(rng, headers, stranger)).encode()
        linked = rng.random() < 0.7
        command = ("verify", "dump", f"--chain={name}", *["--linked"] * linked)
        text, full = cli(*command, dump=content), cli(*command, "--full-json")
        *lines, last = full.lines
        report = check(content, name, linked=linked)
        verdicts = [line["valid"] for line in lines]

        assert text.status == full.status == cli(*command, "--quiet").status
        assert (text.status == 0) == all(verdicts) == last["summary"]["valid"] == bool(report)
        assert verdicts == [finding.valid for finding in report.findings]
        said = [line.split()[0] for line in text.out.splitlines() if " valid," in line]
        assert said == [f"{line['source']}:" for line in lines if line["valid"]]
        assert {line["block_hash"] for line in lines if line["valid"]} <= sound | {stranger.hash}
        if linked:
            by_hand, work = appended(content, name, Params.for_chain(name))
            assert (verdicts, last["summary"]["work"]) == (by_hand, work)
        statuses.add(text.status)
    assert statuses == {0, 1, 2}


@pytest.mark.parametrize(
    ("count", "options", "status"),
    [(32, "", 1), (29, "", 1), (28, "", 2), (18, "--chain=zcash --height=2940835", 2)],
)
def test_a_forged_last_header_never_gives_status_0(cli, cases, count, options, status):
    lines = (cases / "mainnet_run.hex").read_text().split()[:31]
    lines.append((cases / "forged_2940852.hex").read_text())
    dump = "\n".join(lines[-count:])
    outcome = cli("verify", "dump", "--linked", "--json", *options.split(), dump=dump)
    assert outcome.status == status
    assert [line["valid"] for line in outcome.lines] == [True] * (count - 1) + [False]


def test_a_lone_header_is_a_chain_only_if_it_has_no_parent():
    first, second = chain(2)
    assert check(first, params=SMALL, linked=True)
    report = check(second, params=SMALL, linked=True)
    assert (bool(report), "previous hash" in report.findings[-1].error) == (False, True)


def test_a_failed_header_and_its_descendants_add_no_work(cli):
    first, second, third = (bytes(header).hex() for header in chain(3))
    wrong = json.dumps({"header": second, "hash": "1" * 64})
    outcome = cli("verify", "--params=48,5", "--linked", "--full-json", first, wrong, third)
    *lines, last = outcome.lines
    assert ([line["valid"] for line in lines], last["summary"]["work"]) == ([True, False, False], 2)


def test_heights_count_on_past_a_first_header_that_fails():
    first, *others = chain(4)[1:]
    report = check([first.replace(time=0), *others], params=SMALL, height=7, linked=True)
    assert [(each.valid, each.height) for each in report.findings] == [
        (False, 7),
        (True, 8),
        (True, 9),
    ]


def test_nothing_is_no_pass():
    assert not check([])
    assert not check(Header(), params=SMALL)
    with pytest.raises(TypeError, match="expected a path"):
        check([(b"", b"")])
