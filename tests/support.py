"""What several test files share."""

import json
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from equihash import Device, Header, Params, reference
from equihash.solving.device import Limits, choices_for

ROOT = Path(__file__).parent.parent
SMALL = Params(48, 5)
EASY_BITS = 0x200F0F0F
COMMAND = [sys.executable, "-m", "equihash"]
STATE_VARIABLE = "WIN_PD_OVERRIDE_LOCAL_APPDATA" if sys.platform == "win32" else "XDG_STATE_HOME"
# The one reason for a skip that EQUIHASH_NO_SKIPS allows, and only on another system.
NEEDS_LINUX = "it needs Linux, or a tool that is tested only there"
linux = pytest.mark.skipif(sys.platform != "linux", reason=NEEDS_LINUX)
posix = pytest.mark.skipif(sys.platform == "win32", reason=NEEDS_LINUX)

expected = cache(reference.solve)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return json_lines(self.out)


def slow(*values):
    """A case of a parametrised test that only the slow suite runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


slow_on_opencl = pytest.mark.parametrize("device", ["cpu", slow("opencl")], indirect=True)


def card(id="opencl:0", group=256, local=32 << 10, memory=16 << 30, buffer=0, unreported=0, **more):
    limits = Limits(group, local, buffer or memory // 4, memory, unreported)
    return Device(id, "Card", "gpu", "Some driver", 32, limits, **more)


def random_inputs(count, length=140, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(length) for _ in range(count)]


def packaged(name):
    return json_lines((ROOT / "vectors" / f"{name}.jsonl").read_text())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def params_of(record):
    return Params(record["n"], record["k"], record["personalization"].encode())


def solutions_of(record):
    hexes = record["solutions"] if "solutions" in record else [record["solution"]]
    return [bytes.fromhex(text) for text in hexes]


def header_of(record):
    header = Header.from_bytes(bytes.fromhex(record["input"]))
    return header.replace(solution=solutions_of(record)[0])


@cache
def mined(time=0, params=SMALL, version=4):
    """A header that the reference mined."""
    start = Header(version, "00" + "12" * 31, merkle_root="ab" * 32, time=time, bits=EASY_BITS)
    for data in start.inputs():
        for solution in reference.solve(data, params):
            if (header := Header.from_bytes(data).replace(solution=solution)).meets():
                return header
    raise AssertionError


def reply_of(header):
    """As `getblockheader` gives it."""
    return {
        "hash": header.hash,
        "version": header.version,
        "merkleroot": header.merkle_root,
        "blockcommitments": header.commitments,
        "finalsaplingroot": "ee" * 32,
        "tx": ["ab" * 32],
        "time": header.time,
        "nonce": f"{header.nonce:064x}",
        "solution": header.solution.hex(),
        "bits": f"{header.bits:08x}",
        "previousblockhash": header.previous_hash,
    }


def run(*command, env=None, check=True, **options):
    """A program's outcome, with its output as text."""
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        timeout=options.pop("timeout", 900),
        env=os.environ | (env or {}),
        **options,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def run_python(source, **options):
    return run(sys.executable, "-c", source, **options)


def choose(request):
    """The devices that a `device` argument names."""
    return [choice.device for choice in choices_for(request)]
