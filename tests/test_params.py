import pickle

import pytest

import equihash
from equihash import Header, InputError, Params, Reason, Solution, Verdict
from equihash.system.native import ffi, lib


def test_zcash_sizes():
    params = Params()
    assert (params.n, params.k, params.personalization) == (200, 9, b"ZcashPoW")
    assert (params.digit_bits, params.index_count, params.solution_size) == (20, 512, 1344)


@pytest.mark.parametrize(
    ("n", "k", "cause"),
    [
        (200, 2, "3 to 16"),
        (144, 17, "3 to 16"),
        (200, 8, "must divide"),
        (56, 7, "7 bits"),
        (192, 5, "32 bits"),
        (90, 9, "multiple of 8"),
        (150, 5, "Beam"),
        (125, 4, "Flux"),
    ],
)
def test_invalid_parameters_are_quoted_with_their_cause(n, k, cause):
    with pytest.raises(InputError, match=rf"\({n},{k}\).*{cause}"):
        Params(n, k)


@pytest.mark.parametrize(
    "fields", [(200.0, 9), (200, True), (200, 9, b"short"), (200, 9, "\xe9" * 4)]
)
def test_values_of_the_wrong_kind_are_refused(fields):
    with pytest.raises(InputError):
        Params(*fields)


def test_the_personalization_may_be_text():
    assert Params(144, 5, "BgoldPoW") == Params(144, 5, b"BgoldPoW")
    assert Params(personalization="BgoldPoW").personalization == b"BgoldPoW"


def test_c_accepts_the_same_parameters():
    struct = ffi.new("equihash_params *")
    for n in range(600):
        for k in range(20):
            try:
                size = Params(n, k).solution_size
            except InputError:
                size = None
            accepted = lib.equihash_params_init(struct, n, k, b"ZcashPoW")
            assert (lib.equihash_solution_size(struct) if accepted else None) == size


@pytest.mark.parametrize(
    "value", [Params(48, 5), Solution(bytes(1344)), Verdict(Reason.OUT_OF_ORDER), Header(nonce=7)]
)
def test_values_are_immutable_hashable_and_pickle(value):
    assert {pickle.loads(pickle.dumps(value))} == {value}
    with pytest.raises(AttributeError):
        setattr(value, value.__slots__[0], None)


@pytest.mark.parametrize("name", [name for name in equihash.__all__ if name.endswith("Error")])
def test_errors_pickle_and_share_a_base(name):
    error = pickle.loads(pickle.dumps(getattr(equihash, name)("why")))
    assert isinstance(error, equihash.EquihashError)
    assert str(error) == "why"
