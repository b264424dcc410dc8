"""What users stored with each release opens whole. Each file here is named for its release."""

import base64
import dataclasses
import hashlib
import importlib
import pickle
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

from equihash import Header, moved
from equihash.cli import app
from equihash.cli.logins import tables_of
from equihash.mining import blocks

from ..support import ROOT, json_lines, run_python
from . import record

HERE = Path(__file__).parent


def each(part):
    """Runs a test on every release's entries of that part."""
    cases = [
        pytest.param(entry["name"], entry["value"], id=f"{path.stem}-{entry['name']}")
        for path in sorted(HERE.glob("*.jsonl"))
        for entry in json_lines(path.read_text())[1:]
        if entry["part"] == part
    ]
    assert cases
    return pytest.mark.parametrize(("name", "stored"), cases)


def unpickled(text):
    return pickle.loads(base64.b64decode(text))


@pytest.fixture(scope="module")
def today():
    return record.values()


@each("pickles")
def test_a_pickle_opens_whole(today, name, stored):
    def whole(value):
        if isinstance(value, Exception):
            return type(value), value.args
        if dataclasses.is_dataclass(value):
            return type(value), dataclasses.astuple(value)
        return type(value), getattr(value, "__dict__", value)

    assert whole(unpickled(stored)) == whole(today[name])


@pytest.mark.parametrize("former", ["solver", "gpu.profile", "_chains.rules", "mining.desk"])
def test_plain_pickle_finds_a_former_module_in_a_new_process(former):
    home = importlib.import_module(f"equihash.{moved.MOVED[former]}")
    name = next(name for name, each in vars(home).items() if isinstance(each, type))
    stored = f"cequihash.{former}\n{name}\n.".encode()
    done = run_python(f"import pickle; print(pickle.loads({stored!r}))")
    assert done.stdout == f"{getattr(home, name)}\n"


@each("chains")
def test_a_pickled_chain_takes_its_next_header(name, stored):
    chain, header = unpickled(stored["pickle"]), Header.from_hex(stored["next"])
    assert (chain.height, chain.work) == (stored["height"], stored["work"])
    assert dict(chain.checked) == stored["checked"]
    assert chain.append(header) == []
    assert (chain.height, chain.work) == (stored["height"] + 1, stored["work"] + header.work)
    assert stored["then checked"].items() <= chain.checked.items()
    assert "difficulty" not in chain.lacked_history + tuple(chain.unknown_rules)


@each("unmined chains")
def test_a_pickled_chain_of_unmined_headers_keeps_its_history(name, stored):
    """Release 0.2.0 was given 30 headers a minute apart, and counted the work of each."""
    chain, header = unpickled(stored), Header(previous_hash="12" * 32, bits=0x1C01FFFF)
    for number in range(30):
        header = header.replace(time=60 * number, solution=bytes(1344))
        header = header.replace(previous_hash=header.hash)
    assert (chain.height, chain.work) == (1_000_029, 30 * header.work)
    assert chain.next_bits(1800) == (None if name == "unlisted chain" else 0x1C01E6B2)
    assert not any(fault.startswith("previous hash") for fault in chain.check(header))


@each("files")
def test_the_records_that_solve_wrote_agree(cli, name, stored):
    complete = stored.replace("{", '{"complete": true, ')  # some of the inputs have no solution
    outcome = cli("vectors", name, "--solve", "--device=cpu", **{name: complete})
    assert (outcome.status, outcome.out) == (0, "3 records: 3 agree\n")


@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        ("cases_48_5", "7201bbdea3811208"),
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


@pytest.mark.parametrize("release", ["4a4ae43", "8c6185c"])
def test_a_configuration_gives_every_option_that_it_states(release, monkeypatch):
    """The files are only loaded, so their keys need not go together."""

    def as_loaded(table):
        loaded = {key.replace("_", "-"): value for key, value in table.items()}
        paths = loaded.keys() & {"cookie", "ca-file", "log-file"}
        return loaded | {key: str(HERE / loaded[key]) for key in paths}

    monkeypatch.delenv("EQUIHASH_PASSWORD", raising=False)
    path, mine = HERE / f"{release}.toml", typer.main.get_command(app).commands["mine"]
    stated = as_loaded(tomllib.loads(path.read_text()))
    tables = [as_loaded({"url": url} if type(url) is str else url) for url in stated.pop("urls")]
    if type(stated["device"]) is list:
        stated["device"] = ",".join(map(str, stated["device"]))

    context = mine.make_context("mine", ["--config", str(path)])
    names = {flag: option.name for option in mine.params for flag in option.opts}
    given = {key: context.params[names[f"--{key}"]] for key in stated}
    assert {key: type(stated[key])(value) for key, value in given.items()} == stated
    assert tables_of(context) == tables


def test_a_saved_block_opens_whole(home):
    (path,) = shutil.copytree(HERE / "8c6185c_blocks", home / "blocks").iterdir()
    ((block,),) = blocks.load()
    assert (f"{block.height}-{block.id}.hex", block.data.hex()) == (
        path.name,
        path.read_text().strip(),
    )
