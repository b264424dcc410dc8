"""What a release offered still works. `record.py` wrote ac4c063.jsonl, run on that commit."""

import base64
import dataclasses
import hashlib
import pickle
from pathlib import Path

import pytest

from ..support import ROOT, json_lines
from . import record

ENTRIES = json_lines(Path(__file__).with_name("ac4c063.jsonl").read_text())[1:]


def released(part):
    entries = {entry["name"]: entry["value"] for entry in ENTRIES if entry["part"] == part}
    assert entries
    return entries


def test_every_name_takes_the_same_arguments():
    today = record.names()
    assert set(released("names")) <= set(today)
    for name, old in released("names").items():
        if old is None:
            continue
        new = today[name]
        by_position = [each[0] for each in old if each[1].startswith("POSITIONAL")]
        assert [each[0] for each in new if each[1].startswith("POSITIONAL")][
            : len(by_position)
        ] == by_position, name
        assert {each[0] for each in old} <= {each[0] for each in new}, name
        assert {each[0] for each in new if not each[2]} <= {e[0] for e in old if not e[2]}, name


def test_every_option_is_there():
    today = record.options()
    for command, flags in released("options").items():
        assert set(flags) <= set(today[command]), command


def test_every_pickle_opens_whole():
    def whole(value):
        if isinstance(value, Exception):
            return type(value), value.args
        return type(value), dataclasses.astuple(value) if dataclasses.is_dataclass(value) else value

    today = record.values()
    for name, text in released("pickles").items():
        assert whole(pickle.loads(base64.b64decode(text))) == whole(today[name]), name


@pytest.mark.parametrize(
    "old", released("commands").values(), ids=lambda old: " ".join(old["arguments"])
)
def test_a_command_writes_what_it_wrote(cli, old):
    arguments = old["arguments"]
    # The self-tests of full size are not what is being tested here.
    new = cli(*arguments, *["--params=48,5"] * (arguments[0] == "devices"), **released("files"))
    assert new.status == old["status"]
    if "--json" not in arguments:
        assert new.out == old["output"]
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
