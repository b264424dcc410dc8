"""What each release offered still works. `record.py`, run on a release, wrote its COMMIT.jsonl."""

import base64
import dataclasses
import hashlib
import importlib
import json
import pickle
import re
from collections import Counter
from pathlib import Path

import pytest

import equihash
from equihash.device import Choice
from equihash.gpu import tuned

from ..support import ROOT, json_lines
from . import record

RECORDS = {
    path.stem: json_lines(path.read_text())[1:]
    for path in sorted(Path(__file__).parent.glob("*.jsonl"))
}
each_release = pytest.mark.parametrize("release", RECORDS)


def released(release, part):
    entries = {entry["name"]: entry["value"] for entry in RECORDS[release] if entry["part"] == part}
    assert entries
    return entries


def each_entry(part, wanted=lambda name: True):
    """Runs a test on every release's entries of that part. Early releases lack some parts."""
    cases = [
        pytest.param(release, entry["name"], entry["value"], id=f"{release}-{entry['name']}")
        for release, entries in RECORDS.items()
        for entry in entries
        if entry["part"] == part and wanted(entry["name"])
    ]
    assert cases
    return pytest.mark.parametrize(("release", "name", "old"), cases)


def unpickled(text):
    return pickle.loads(base64.b64decode(text))


@each_release
def test_every_name_takes_the_same_arguments(release):
    today = record.names()
    assert set(released(release, "names")) <= set(today)
    for name, old in released(release, "names").items():
        if old is None:
            continue
        new = today[name]
        by_position = [each[0] for each in old if each[1].startswith("POSITIONAL")]
        assert [each[0] for each in new if each[1].startswith("POSITIONAL")][
            : len(by_position)
        ] == by_position, name
        assert {each[0] for each in old} <= {each[0] for each in new}, name
        assert {each[0] for each in new if not each[2]} <= {e[0] for e in old if not e[2]}, name


@each_release
def test_every_option_is_there(release):
    today = record.options()
    for command, flags in released(release, "options").items():
        assert set(flags) <= set(today[command]), command


@each_release
def test_every_pickle_opens_whole(release):
    def whole(value):
        if isinstance(value, Exception):
            return type(value), value.args
        if dataclasses.is_dataclass(value):
            return type(value), dataclasses.astuple(value)
        if isinstance(value, equihash.HeaderChain):
            # Its headers miss their targets, and so have since lost their work. A rule is new.
            return vars(value) | {"work": 0, "checked": value.checked | Counter(version=30)}
        return type(value), getattr(value, "__dict__", value)

    today = record.values()
    for name, text in released(release, "pickles").items():
        assert whole(unpickled(text)) == whole(today[name]), name


@each_entry("pickles", lambda name: name == "zcash chain")
def test_a_pickled_chain_goes_on_from_its_history(release, name, old):
    chain, (today, header) = unpickled(old), record.header_chain("zcash")
    checked = chain.checked["difficulty"]
    assert chain.append(header) == today.append(header)
    assert (chain.height, chain.checked["difficulty"]) == (1_000_030, checked + 1)


@each_entry("configs")
def test_a_config_file_gives_the_same_options(release, name, old):
    today = record.configured(old["text"])
    assert {flag: today[flag] for flag in old["options"]} == old["options"]


def restore(tuning_record, home, **changes):
    """Puts the record where its release wrote it, and gives its path and its fields."""
    path, fields = home / tuning_record["path"], json.loads(tuning_record["text"]) | changes
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(fields))
    return path, fields


def tuned_geometry():
    return tuned.geometry_for(record.CARD, equihash.Params(), memory=8 << 30)


@each_entry("tuning")
def test_a_tuning_record_lapses_with_its_version(home, release, name, old):
    _, fields = restore(old, home)
    assert (tuned_geometry() is None) == (fields["version"] != equihash.__version__)


@each_entry("tuning")
def test_a_tuning_record_would_hold_with_todays_version(home, release, name, old):
    _, fields = restore(old, home, version=equihash.__version__)
    expected = tuned.Setting(name, fields["group_size"], fields["in_flight"])
    assert tuned.Setting.of(tuned_geometry().layout) == expected


@each_entry("tuning", lambda name: name == "portable")
def test_tune_forgets_a_lapsed_record(cli, home, monkeypatch, release, name, old):
    path, _ = restore(old, home)
    command = importlib.import_module("equihash.cli.tune")
    monkeypatch.setattr(command, "choices_for", lambda _: [Choice(record.CARD, False, False, True)])
    outcome = cli("tune", "--forget", "--json")
    assert (outcome.status, outcome.lines[0]["forgotten"], path.exists()) == (0, True, False)


@each_entry("commands")
def test_a_command_writes_what_it_wrote(cli, release, name, old):
    arguments = old["arguments"]
    # The self-tests of full size are not what is being tested here.
    small = ["--params=48,5"] * (arguments[0] == "devices")
    new = cli(*arguments, *small, **released(release, "files"))
    assert new.status == old["status"], arguments
    if "--json" not in arguments:
        # A header that broke a chain's rule was called valid.
        corrected = re.sub(r"valid(.*), meets its target(?=\n  failed)", r"failed\1", old["output"])
        assert new.out == corrected
    elif arguments[0] in record.VARYING:
        assert json_lines(old["output"])[-1].keys() <= new.lines[-1].keys()
    else:
        for before, now in zip(json_lines(old["output"]), new.lines, strict=True):
            assert before == {name: now[name] for name in before}


@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        ("complete_sets", "e41080336bf4944c"),
        ("single_faults", "a33ace580a5bf60a"),
        ("zcash", "494fd32f4706b5e9"),
    ],
)
def test_a_released_vector_file_is_unchanged_and_agrees(cli, name, sha256):
    path = ROOT / "vectors" / f"{name}.jsonl"
    assert hashlib.sha256(path.read_text().encode()).hexdigest()[:16] == sha256
    outcome, count = cli("vectors", path), len(json_lines(path.read_text()))
    assert (outcome.status, outcome.out.startswith(f"{count} record")) == (0, True)
