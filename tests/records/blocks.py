"""Chains of (48,5) blocks, with transactions in each layout. Their contents are random."""

import random
from functools import cache

from equihash import Header, Solver, genesis
from equihash.wire import compact_size, with_size

from ..support import SMALL

rng = random.Random(0)
some = rng.randbytes
COINBASE_INPUT = b"\1" + bytes(32) + b"\xff" * 4 + with_size(b"script") + some(4)


def items(count, size):
    return compact_size(count) + some(count * size)


def transparent(coinbase):
    inputs = COINBASE_INPUT if coinbase else b"\2" + 2 * (some(36) + items(300, 1) + some(4))
    return inputs + b"\1" + some(8) + items(25, 1)


def sprout(count, size):
    return items(count, size) + some(96 * bool(count))


def sapling(spends, outputs):
    rest = 8 + 32 * bool(spends) + 256 * spends + 192 * outputs + 64
    return items(spends, 96) + items(outputs, 756) + some(rest * bool(spends or outputs))


def orchard(actions):
    rest = some(41) + items(4992, 1) + some(64 * actions + 64)
    return items(actions, 820) + rest * bool(actions)


def transaction(layout, coinbase=False):
    middle, count = transparent(coinbase), 0 if coinbase else 2
    match layout:
        case "version 1":
            return b"\1\0\0\0" + middle + some(4)
        case "bitcoin":
            return b"\2\0\0\0" + middle + some(4)
        case "witnesses":
            witnesses = (b"\2" + items(71, 1) + items(33, 1)) * (1 if coinbase else 2)
            return b"\2\0\0\0\0\1" + middle + witnesses + some(4)
        case "sprout":
            return b"\2\0\0\0" + middle + some(4) + sprout(count, 1802)
        case "overwinter":
            return bytes.fromhex("030000807082c403") + middle + some(8) + sprout(count, 1802)
        case "sapling":
            shielded = items(count, 384) + items(1, 948) + sprout(count, 1698) + some(64)
            return bytes.fromhex("0400008085202f89") + middle + some(16) + shielded
        case "orchard":
            start = bytes.fromhex("050000800a27a726") + some(12)
            return start + middle + sapling(count, 1) + orchard(count)
        case "ironwood":
            start = bytes.fromhex("0600008098b684d8") + some(12)
            return start + middle + sapling(0, 0) + orchard(count) + orchard(1)
        case "horizen":  # a layout that the reader does not know, after a usual coinbase
            return transaction("version 1", True) if coinbase else b"\xfd\xff\xff\xff" + some(500)
        case "unknown":
            return b"\7\0\0\0" + some(200)


KNOWN = [
    "version 1",
    "bitcoin",
    "witnesses",
    "sprout",
    "overwinter",
    "sapling",
    "orchard",
    "ironwood",
]


def block(header, layout=None):
    if layout is None:
        return genesis.block(header, genesis.coinbase("text"))
    return bytes(header) + b"\3" + transaction(layout, True) + 2 * transaction(layout)


@cache
def chain(count, version=4, bits=0x207FFFFF):
    headers, previous = [], "0" * 64
    with Solver(SMALL, device="cpu", threads=1) as solver:
        for number in range(count):
            start = Header(
                version, previous, some(32).hex(), some(32).hex(), 1_700_000_000 + number, bits
            )
            headers.append(solver.search(start))
            previous = headers[-1].hash
    return headers


def framed(blocks, magic=b"\x24\xe9\x27\x64"):
    return b"".join(magic + len(each).to_bytes(4, "little") + each for each in blocks)
