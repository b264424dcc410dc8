"""Prints what a user of the installed release may have stored, one JSON line for each thing.

Run it at a release, and keep the output beside it as COMMIT.jsonl. It mines for a few minutes.
Add to `values`, but change none: the tests compare earlier releases' pickles with them.
"""

import base64
import json
import pickle
import subprocess
import sys
from itertools import pairwise

import equihash
from equihash import grind, mining
from equihash.mining.events import TooLargeError
from equihash.solving.device import Limits
from equihash.solving.gpu.profile import Stage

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
    raw = bytes(header).hex()
    notify = ["7", *(raw[a:b] for a, b in pairwise((0, 8, 72, 136, 200, 208, 216))), True]
    submit = ["me", "7", raw[200:208], raw[224:280], raw[280:]]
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
        "too large": TooLargeError("a message"),
        "warning": equihash.DeviceWarning("a message"),
        "card": CARD,
        "vector record": next(equihash.read_records(json.dumps(vector).encode())),
        "stage": Stage("hash", 0.001, 1 << 20, 0.5),  # as `Solver.profile` gives them
        "progress": mining.Progress("pool.example:3333", 2.5, 1.0),
        "full tally": mining.Tally(
            "opencl:0", dropped=7, paused=True, bus_id=CARD.bus_id, temperature=81, power=90, fan=55
        ),
        "blake2b": grind.Blake2b(),
        "blake2b table": grind.Blake2bTable(4),
        "ethash": grind.Ethash(30_000),
        "sha256d": grind.Sha256d(),
        "share": mining.check_share(notify, raw[216:224], submit, 2**256 - 1, params),
    }


def pickled(value):
    return base64.b64encode(pickle.dumps(value)).decode()


def mined_chain(name, length):
    """A pickled `HeaderChain` of that many mined headers, and the header that comes next."""
    chain, previous = equihash.HeaderChain(name, height=0), "00" * 32
    with equihash.Solver(equihash.Params.for_chain(name), device="cpu") as solver:
        for time in range(1_700_000_000, 1_700_000_001 + 150 * length, 150):
            stored = {"pickle": pickled(chain), "height": chain.height, "work": chain.work}
            stored["checked"] = dict(chain.checked)
            bits = chain.next_bits(time) or 0x200F0F0F
            header = solver.search(equihash.Header(previous_hash=previous, time=time, bits=bits))
            assert chain.append(header) == []
            previous = header.hash
    return stored | {"next": bytes(header).hex(), "then checked": dict(chain.checked)}


def solved():
    command = [sys.executable, "-m", "equihash", "solve", "--params=48,5", "--nonces=3", "--json"]
    return subprocess.check_output([*command, "--device=cpu"], text=True)


if __name__ == "__main__":
    parts = {
        "pickles": {name: pickled(value) for name, value in values().items()},
        # The testnet's difficulty rule looks back on 28 headers.
        "chains": {
            "zcash-regtest": mined_chain("zcash-regtest", 12),
            "zcash-testnet": mined_chain("zcash-testnet", 29),
        },
        "files": {"solved.jsonl": solved()},
    }
    print(json.dumps({"format": 1}))
    for part, entries in parts.items():
        for name, value in entries.items():
            print(json.dumps({"part": part, "name": name, "value": value}))
