"""numpy's integers are taken wherever an integer is, and a wrong type is a `TypeError`."""

import importlib.metadata
import pickle

import numpy as np
import pytest

import equihash
from equihash import Header, HeaderChain, Params, Solution, Solver, grind

from .support import EASY_BITS, SMALL, mined


def searched(**keywords):
    with Solver(SMALL, device="cpu") as solver:
        return solver.search(mined().replace(nonce=0), **keywords)


def planned(**keywords):
    with Solver(SMALL, device="cpu", **keywords) as solver:
        return solver.plans[0].in_flight


INDICES = Solution(mined().solution, SMALL).indices
# Each takes what makes its integers.
CALLS = {
    "Params": lambda n: Params(n(48), n(5)),
    "height": lambda n: Params.for_chain("ycash", height=n(5)),
    "Header": lambda n: Header(n(4), time=n(1), bits=n(EASY_BITS), nonce=n(2**40)),
    "inputs": lambda n: list(Header().inputs(n(2))),
    "meets": lambda n: mined().meets(n(1)),
    "indices": lambda n: Solution.from_indices([n(index) for index in INDICES], SMALL),
    "bits": lambda n: equihash.target_from_bits(n(0x1F07FFFF)),
    "target": lambda n: equihash.bits_from_target(n(2**62)),
    "nonces": lambda n: searched(nonces=n(2)),
    "search's target": lambda n: searched(nonces=2, target=n(1)),
    "threads": lambda n: planned(threads=n(2)),
    "memory": lambda n: planned(threads=1, memory=n(1 << 30)),
    "verify_many": lambda n: equihash.verify_many([(b"", b"")], threads=n(2)),
    "HeaderChain": lambda n: HeaderChain("zcash-regtest", height=n(3)).append(mined()),
    "reward": lambda n: equihash.genesis.coinbase("text", n(50)),
    "Ethash": lambda n: grind.Ethash(n(30_000)).epoch,
    "Blake2bTable": lambda n: grind.Blake2bTable(n(8)).compute(bytes(32), 1),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_numpy_integer_gives_what_an_int_gives(call):
    assert pickle.dumps(call(np.int64)) == pickle.dumps(call(int))


@pytest.mark.parametrize("wrong", [float, str])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_what_is_no_integer_is_a_type_error(call, wrong):
    with pytest.raises(TypeError, match="must be"):
        call(wrong)


@pytest.mark.parametrize(
    "call",
    [
        lambda: equihash.verify("text", b""),
        lambda: equihash.verify(b"", None),
        lambda: equihash.verify(b"", b"", (48, 5)),
        lambda: equihash.verify_many([], "zcash"),
        lambda: equihash.explain(b"", b"", 5),
        lambda: equihash.solve(5, SMALL),
        lambda: equihash.solve(b"", (48, 5)),
        lambda: equihash.reference.solve(b"", (48, 5)),
        lambda: Solver(SMALL, device=0),
        lambda: Solution(b"", "zcash"),
        lambda: Solution.from_hex(b"00", SMALL),
        lambda: Params(48, 5, 12345678),
        lambda: Params.for_chain(5),
        lambda: Header(merkle_root=bytes(32)),
        lambda: Header.from_bytes("00"),
        lambda: Header.from_hex(5),
        lambda: HeaderChain("zcash").append(b""),
        lambda: list(equihash.read_records(5)),
    ],
)
def test_a_wrong_type_is_named(call):
    with pytest.raises(TypeError, match="must be"):
        call()


def test_a_solution_brings_its_own_parameters():
    data, solution = mined().data, Solution(mined().solution, SMALL)
    assert equihash.verify(data, solution)
    assert equihash.reference.verify(data, solution)
    assert equihash.explain(data, solution).indices == solution.indices
    assert list(map(bool, equihash.verify_many([(data, solution), (data, bytes(solution))]))) == [
        True,
        False,
    ]
    assert equihash.verify(data, solution, Params()).reason == "wrong_length"


def test_the_version_is_the_distributions():
    assert equihash.__version__ == importlib.metadata.version("equihash-solver")
