"""Describes what the installed package offers, as JSON on standard output.

To record a release, run this file with that release installed, and keep the output beside it.
It uses only names that every release has.
"""

import base64
import dataclasses
import inspect
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import equihash
from equihash import grind, mining
from equihash.cli import app
from equihash.device import Limits

SMALL = "--params=48,5"
SOLVING = [SMALL, "--device=cpu"]
GENESIS = ["genesis", "--text=A headline", "--time=1", "--bits=200f0f0f", *SOLVING]
# The timings and the hardware in these differ from run to run.
VARYING = {"bench", "devices"}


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


def values():
    """One of each kind of value that a program may have pickled."""
    params = equihash.Params(48, 5)
    with equihash.Solver(params, device="cpu") as solver:
        header = solver.search(equihash.Header(time=7, bits=0x200F0F0F))
        (result,) = solver.solve_many([header.data])
    limits = Limits(256, 1 << 15, 1 << 28, 1 << 30)
    device = equihash.Device("opencl:0", "Card", "gpu", "A driver", 8, limits)
    errors = [getattr(equihash, name) for name in equihash.__all__ if name.endswith("Error")]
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
    }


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
    return {"good.hex": header, "bad.hex": f"05{header[2:]}", "solved.jsonl": solved}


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
    ]
    varying = [["bench", "--nonces=3", *SOLVING], ["devices", "--check"]]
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
    }
    # One entry a line, so that the file can be read.
    print(json.dumps({"format": 1}))
    for part, entries in parts.items():
        for name, value in entries.items():
            print(json.dumps({"part": part, "name": name, "value": value}))
