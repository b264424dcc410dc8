import pytest
from hypothesis import given
from hypothesis import strategies as st

from equihash import InputError, Params, Solution
from equihash.solution import pack, unpack

from .support import SMALL


def test_public_encodings_pack_and_unpack(public):
    for record in public("encoding"):
        encoding = bytes.fromhex(record["solution"])
        assert pack(record["indices"], record["index_bits"]) == encoding
        assert list(unpack(encoding, record["index_bits"])) == record["indices"]


@given(st.sampled_from([Params(32, 3), SMALL, Params(144, 5), Params(248, 7)]), st.data())
def test_every_form_survives_a_round_trip(params, data):
    encoding = data.draw(st.binary(min_size=params.solution_size, max_size=params.solution_size))
    solution = Solution(encoding, params)
    prefixed = size_prefix(params) + encoding
    assert Solution.from_indices(solution.indices, params) == solution
    assert Solution.from_prefixed(prefixed, params) == solution
    assert Solution.from_hex(prefixed.hex().upper(), params) == solution
    assert Solution.from_hex(f'"0x{encoding.hex(" ")}"\r\n', params) == solution


def size_prefix(params):
    return {9: b"\x09", 36: b"\x24", 100: b"\x64", 512: b"\xfd\x00\x02"}[params.solution_size]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Solution(bytes(35), SMALL), "36 bytes, not 35"),
        (lambda: Solution.from_indices(range(31), SMALL), "32 indices, not 31"),
        (lambda: Solution.from_indices([512] * 32, SMALL), "512 does not fit in 9 bits"),
        (lambda: Solution.from_indices([-1] * 32, SMALL), "-1 does not fit"),
        (lambda: Solution.from_prefixed(b"\xfd\x24\0" + bytes(36), SMALL), "compact size is 24"),
        (lambda: Solution.from_hex("abc", SMALL), "odd number"),
    ],
)
def test_bad_forms_say_why(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
