import random
import threading
from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

from equihash import InputError, Params, Reason, reference, verify, verify_many
from equihash.solution import pack
from equihash.system import native

from .support import SMALL, mined, packaged, params_of, run_python, slow, solutions_of

PUBLIC = (
    "zcash_blocks",
    "genesis_blocks",
    "other_chains",
    "solver_sets",
    "validator_cases",
    "silentarmy_nonces",
    "single_fault",
)
OWN = ("complete_sets", "single_faults", "zcash")


def check(records, verifier):
    for record in records:
        for solution in solutions_of(record):
            verdict = verifier(bytes.fromhex(record["input"]), solution, params_of(record))
            assert (bool(verdict), verdict.reason) == (record["valid"], record.get("reason")), (
                record
            )


@pytest.mark.usefixtures("lanes")
def test_agrees_with_the_public_records(public):
    check(public(*PUBLIC), verify)


@pytest.mark.usefixtures("lanes")
@pytest.mark.parametrize("name", OWN)
def test_agrees_with_our_own_records(name):
    check(packaged(name), verify)


def test_the_reference_agrees_with_the_public_records(public):
    check(public(*PUBLIC), reference.verify)
    for record in public("validator_cases", "single_fault"):
        data, solution = bytes.fromhex(record["input"]), bytes.fromhex(record["solution"])
        broken = reference.broken_rules(data, solution, params_of(record))
        assert broken == record.get("all_reasons", [])


@pytest.mark.parametrize("record", [packaged("zcash")[0], packaged("complete_sets")[-1]])
def test_every_single_bit_change_is_rejected(record):
    data, solution = bytes.fromhex(record["input"]), solutions_of(record)[0]

    def flips(value):
        number = int.from_bytes(value)
        return [(number ^ 1 << bit).to_bytes(len(value)) for bit in range(8 * len(value))]

    pairs = [(data, s) for s in flips(solution)] + [(d, solution) for d in flips(data)]
    assert verify(data, solution, params_of(record))
    assert not any(verify_many(pairs, params_of(record)))


@pytest.mark.parametrize("n_k", [(32, 3), (120, 3), (210, 9), (248, 7), slow((136, 16)), (496, 15)])
def test_extreme_parameters_get_the_references_verdicts(n_k):
    params, rng = Params(*n_k), random.Random(1)
    count = params.index_count
    for indices in (
        [rng.randrange(params.string_count) for _ in range(count)],
        sorted(rng.choices(range(params.string_count), k=count)),
        [index % params.string_count for index in range(-count, 0)],
    ):
        solution = pack(indices, params.index_bits)
        assert verify(b"x", solution, params) == reference.verify(b"x", solution, params)


@given(st.binary(max_size=300), st.binary(max_size=40) | st.binary(min_size=36, max_size=36))
def test_any_bytes_get_the_references_verdict(data, solution):
    assert verify(data, solution, SMALL) == reference.verify(data, solution, SMALL)


def test_the_personalization_counts_on_every_path():
    header, other = mined(), Params(48, 5, b"Another!")
    verdicts = [
        verify(header.data, header.solution, other),
        *verify_many([(header.data, header.solution)], other),
        header.verify(other),
        reference.verify(header.data, header.solution, other),
    ]
    assert {verdict.reason for verdict in verdicts} == {Reason.NO_COLLISION}


def test_takes_any_bytes_like_object():
    header = mined()
    strided = memoryview(bytes(byte for byte in header.data for _ in range(2)))[::2]
    for data in (bytearray(header.data), array("I", header.data), strided):
        assert verify(data, memoryview(header.solution), SMALL)


@pytest.mark.parametrize(("solution", "hint"), [("00", "bytes.fromhex"), (36, "not int")])
def test_other_types_are_type_errors(solution, hint):
    with pytest.raises(TypeError, match=hint):
        verify(b"", solution, SMALL)


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_many_verdicts_keep_their_order_and_leave_no_thread(threads):
    header, before = mined(), set(threading.enumerate())
    solutions = [header.solution if i % 7 else header.solution[: i % 36] for i in range(9000)]
    verdicts = verify_many(((header.data, s) for s in solutions), SMALL, threads=threads)
    assert list(map(bool, verdicts)) == [i % 7 != 0 for i in range(9000)]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("item", [mined(), bytes(mined()), bytes(mined()).hex()], ids=type)
def test_headers_are_told_to_be_no_pairs(item):
    with pytest.raises(TypeError, match=r"pair \(data, solution\).*use equihash.check"):
        verify_many([item], SMALL)


def test_no_pairs_and_no_threads():
    assert verify_many([]) == []
    with pytest.raises(InputError, match="at least 1"):
        verify_many([], threads=0)


def test_verifying_loads_no_driver():
    source = "import equihash.cli, sys; equihash.verify(b'', b''); print(*sys.modules)"
    assert not {"pyopencl", "numpy", "Metal"} & set(run_python(source).stdout.split())


def test_unsupported_lanes_are_an_error(monkeypatch):
    monkeypatch.setenv("EQUIHASH_LANES", "mmx")
    with pytest.raises(InputError, match=r"mmx.*portable"):
        native.chosen_lanes.__wrapped__()
