"""Describes what the installed package offers, as JSON on standard output.

To record a release, run this file with that release installed, and keep the output beside it as
COMMIT.jsonl. It needs version 0.2.0 or later. Add to what it records, but change nothing that is
there: the tests compare the earlier records with what these functions give today.
"""

import base64
import dataclasses
import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import typer

import equihash
from equihash import grind, mining
from equihash.cli import app
from equihash.device import Limits
from equihash.gpu import layouts, tuned
from equihash.gpu.profile import Stage

SMALL = "--params=48,5"
SOLVING = [SMALL, "--device=cpu"]
GENESIS = ["genesis", "--text=A headline", "--time=1", "--bits=200f0f0f", *SOLVING]
# The timings and the hardware in these differ from run to run.
VARYING = {"bench", "devices"}

CARD = equihash.Device(
    "opencl:0",
    "Card",
    "gpu",
    "A driver",
    8,
    Limits(1024, 48 << 10, 16 << 30, 64 << 30, 227 << 10),
    vendor_id=0x10DE,
    bus_id="0000:01:00.0",
)
# Every key that `mine --config` takes. The file is only loaded, so the keys need not go together.
CONFIG = """\
urls = ["ssl://me.rig1@pool.example:3443", "http://node.example:8232"]
user = "me.rig2"
password = "not a secret"
cookie = "node.cookie"
shares = 5
blocks = 2
timeout = 30
ca_file = "authorities.pem"
allow-redirect = true
metrics = "127.0.0.1:9100"
max-temperature = 80.5
params = "192,7"
personalization = "ZcashPoW"
chain = "ycash"
height = 600000
device = "all"
threads = 2
memory = "3GiB"
json = true
"""


def signature(value):
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [each.name, each.kind.name, each.default is not each.empty]
        for each in parameters
        if not each.name.startswith("_")
    ]


def names():
    """Each public name, with its parameters if it can be called."""
    found = {}
    for module in (equihash, grind, mining):
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = signature(value)
            if inspect.isclass(value):
                found[f"{value.__module__}.{name}"] = None  # as pickles name it
            if inspect.isclass(value) or inspect.ismodule(value):
                for member in own_members(value):
                    path = f"{module.__name__}.{name}.{member}"
                    found[path] = signature(getattr(value, member, None))
    return found


def own_members(value):
    if inspect.ismodule(value):
        functions = inspect.getmembers(value, inspect.isfunction)
        members = [name for name, each in functions if each.__module__ == value.__name__]
    else:
        ours = [base for base in value.__mro__ if base.__module__.startswith("equihash")]
        members = [name for base in ours for name in vars(base)]
        if dataclasses.is_dataclass(value):
            members += [field.name for field in dataclasses.fields(value)]
    return [name for name in members if not name.startswith("_")]


def options():
    commands = typer.main.get_command(app).commands
    return {
        name: [flag for each in command.params for flag in each.opts if flag.startswith("-")]
        for name, command in commands.items()
    }


def following_header(number, previous_hash):
    """A header for Zcash's chain. It has no real work in it, but counts as history all the same."""
    return equihash.Header(
        previous_hash=previous_hash, time=60 * number, bits=0x1C01FFFF, solution=bytes(1344)
    )


def header_chain(chain):
    """A `HeaderChain` with enough history for the difficulty rule, and the header to come next."""
    headers, header = equihash.HeaderChain(chain, height=1_000_000), following_header(0, "12" * 32)
    for number in range(1, 31):
        headers.append(header)
        header = following_header(number, header.hash)
    return headers, header


def values():
    """One of each kind of value that a program may have pickled."""
    params = equihash.Params(48, 5)
    with equihash.Solver(params, device="cpu") as solver:
        header = solver.search(equihash.Header(time=7, bits=0x200F0F0F))
        (result,) = solver.solve_many([header.data])
    limits = Limits(256, 1 << 15, 1 << 28, 1 << 30)
    device = equihash.Device("opencl:0", "Card", "gpu", "A driver", 8, limits)
    errors = [getattr(equihash, name) for name in equihash.__all__ if name.endswith("Error")]
    vector = {"input": header.data.hex(), "solution": header.solution.hex(), "height": 9}
    return {
        "params": params,
        "header": header,
        "result": result,
        "solution": result.solutions[0],
        "valid": header.verify(params),
        "invalid": header.verify(equihash.Params()),
        "explanation": equihash.explain(b"", header.solution, params),
        "record": next(equihash.read_records(bytes(header))),
        "device": device,
        "plan": equihash.Plan(device, "portable", 2, 1 << 20),
        "hit": grind.Hit(5, "ab" * 32),
        "event": mining.Event("message", {"text": "hello"}, 1.0),
        "tally": mining.Tally("cpu", 1, 2, 3.0, 4, 5, 6, True),
        "job": mining.Job("1", header, 2**250, params, b"\1", 5, b"\0"),
        **{error.__name__: error("a message") for error in errors},
        "warning": equihash.DeviceWarning("a message"),
        "card": CARD,
        "vector record": next(equihash.read_records(json.dumps(vector).encode())),
        "zcash chain": header_chain("zcash")[0],
        "testnet chain": header_chain("zcash-testnet")[0],
        "unlisted chain": header_chain(equihash.Params())[0],
        "stage": Stage("hash", 0.001, 1 << 20, 0.5),  # as `Solver.profile` gives them
        "progress": mining.Progress("pool.example:3333", 2.5, 1.0),
        "full tally": mining.Tally(
            "opencl:0", dropped=7, paused=True, bus_id=CARD.bus_id, temperature=81, power=90, fan=55
        ),
        "blake2b": grind.Blake2b(),
        "blake2b table": grind.Blake2bTable(4),
        "ethash": grind.Ethash(30_000),
        "sha256d": grind.Sha256d(),
    }


def configured(text):
    """The options that `mine --config` takes from a file of that text. Nothing is mined."""
    mine = typer.main.get_command(app).commands["mine"]
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
        os.environ.pop("EQUIHASH_PASSWORD", None)
        path = Path(folder, "rig.toml")
        path.write_text(text)
        loaded = mine.make_context("mine", ["--config", str(path)]).params

    def portable(value):
        if isinstance(value, str | Path):
            return str(value).replace(folder + os.sep, "FOLDER/")
        return list(value) if isinstance(value, tuple) else value

    return {max(each.opts, key=len): portable(loaded[each.name]) for each in mine.params}


def tuning_record(layout):
    """The file in which `tune` remembers that layout for CARD: its relative path and its text."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("platformdirs.user_state_path", return_value=Path(folder)),
    ):
        tuned.remember(CARD, equihash.Params(), tuned.Setting(layout, 512, 3), CARD)
        (path,) = Path(folder).rglob("*.json")
        return {"path": path.relative_to(folder).as_posix(), "text": path.read_text()}


def command(arguments, files):
    """Its status and standard output, in a folder that has those files."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (Path(folder) / name).write_text(text)
        done = subprocess.run(
            [sys.executable, "-m", "equihash", *arguments],
            capture_output=True,
            text=True,
            cwd=folder,
            timeout=300,
        )
    return {"arguments": arguments, "status": done.returncode, "output": done.stdout}


def files():
    header = bytes(values()["header"]).hex()
    solved = command(["solve", header, "--nonces=3", "--json", *SOLVING], {})["output"]
    with equihash.Solver(equihash.Params(48, 5), device="cpu") as solver:
        first = equihash.Header.from_hex(header)
        second = solver.search(equihash.Header(previous_hash=first.hash, time=8, bits=first.bits))
    return {
        "good.hex": header,
        "bad.hex": f"05{header[2:]}",
        "solved.jsonl": solved,
        "chain.hex": f"{header}\n{bytes(second).hex()}\n",
    }


def commands(files):
    plain = [
        ["solve", "good.hex", "--nonces=3", *SOLVING],
        ["solve", "bad.hex", "--nonce=0x10", "--target=bits", *SOLVING],
        ["solve", "00ff", "--raw", *SOLVING],
        ["verify", "good.hex", "solved.jsonl", SMALL],
        ["verify", "good.hex", "--check-target", "--chain=zcash-regtest"],
        ["verify", "bad.hex", "--explain", SMALL],
        ["vectors", "solved.jsonl", "--solve", "--device=cpu"],
        GENESIS,
        [*GENESIS, "--header-version=5", "--memory=100MiB"],
        ["solve", "good.hex", "--memory=100MiB", *SOLVING],
        ["verify", "good.hex", "--target=bits:1f07ffff", SMALL],
        ["verify", "good.hex", "bad.hex", "--quiet", "--threads=1", SMALL],
        ["verify", "chain.hex", "--linked", "--chain=zcash-regtest"],
        ["verify", "chain.hex", "good.hex", "--linked", "--chain=zcash-regtest", "--height=5"],
    ]
    varying = [
        ["bench", "--nonces=3", *SOLVING],
        ["bench", "--nonces=3", "--seed=1", "--memory=100MiB", *SOLVING],
        ["devices", "--check"],
    ]
    every = plain + [[*arguments, "--json"] for arguments in plain + varying]
    return [command(arguments, files) for arguments in every]


if __name__ == "__main__":
    pickles = {name: base64.b64encode(pickle.dumps(v)).decode() for name, v in values().items()}
    inputs = files()
    parts = {
        "names": names(),
        "options": options(),
        "pickles": pickles,
        "files": inputs,
        "commands": dict(enumerate(commands(inputs))),
        "configs": {"rig": {"text": CONFIG, "options": configured(CONFIG)}},
        "tuning": {layout: tuning_record(layout) for layout in layouts.LAYOUTS},
    }
    # One entry a line, so that the file can be read.
    print(json.dumps({"format": 1}))
    for part, entries in parts.items():
        for name, value in entries.items():
            print(json.dumps({"part": part, "name": name, "value": value}))
