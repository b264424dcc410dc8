"""The parameters that a node's newest header shows."""

import pytest

from equihash import Chain, Header, InputError, Params
from equihash.chain.chain import unlisted
from equihash.mining.node_params import checked_params

from ..support import SMALL, mined, reply_of

ZCASH, YCASH = Params(), Params(192, 7)
ZERO_REGTEST, UNLISTED = Params(48, 5, b"ZERO_PoW"), Params(48, 5, b"Unlisted")


def chosen(header, height=9, named=None, **options):
    """The parameters of the next block."""
    newest = bytes(header).hex() if isinstance(header, Header) else header
    chain = unlisted(named) if isinstance(named, Params) else named
    return checked_params(newest, height, chain, **options)(height + 1)


@pytest.mark.parametrize("params", [SMALL, ZERO_REGTEST])
def test_with_no_option_the_header_chooses_among_the_listed(params):
    header = mined(params=params)
    assert chosen(header) == chosen(reply_of(header)) == params


def test_the_users_parameters_must_hold():
    assert chosen(mined(params=UNLISTED), named=UNLISTED) == UNLISTED
    with pytest.raises(InputError, match=r"height 9, is not .* \(200,9\) .* but under \(48,5\) Zc"):
        chosen(mined(), named=ZCASH)
    with pytest.raises(InputError, match=r"\(48,5\) ZcashPoW, but under \(48,5\) ZERO_PoW"):
        chosen(mined(params=ZERO_REGTEST), named=SMALL)
    with pytest.raises(InputError, match="nor under any listed"):
        chosen(mined(params=UNLISTED), named=SMALL)
    with pytest.raises(InputError, match="give --params and --personalization"):
        chosen(mined(params=UNLISTED))


def test_the_personalisation_may_be_left_to_the_header():
    header = mined(params=ZERO_REGTEST)
    assert chosen(header, named=SMALL, any_personalization=True) == ZERO_REGTEST
    with pytest.raises(InputError, match="not valid"):
        chosen(header, named=YCASH, any_personalization=True)


@pytest.mark.parametrize("size", [0, 36, 1344])
def test_a_solution_of_zeros_leaves_it_to_the_options(size):
    header = mined().replace(solution=bytes(size))
    assert (chosen(header), chosen(header, named=UNLISTED)) == (ZCASH, UNLISTED)


def test_a_genesis_block_refuses_nothing():
    genesis = mined().replace(previous_hash="00" * 32)
    assert (chosen(genesis, 0), chosen(genesis, 0, UNLISTED)) == (ZCASH, UNLISTED)


def test_the_next_block_may_begin_an_era(cases):
    last, first, _ = (cases / "runs" / "ycash_569999.hex").read_text().split()
    assert chosen(last, 569_999, Chain.named("ycash")) == YCASH
    assert chosen(last, 569_999, YCASH) == YCASH
    assert chosen(last, 569_999) == ZCASH  # it is Zcash's block too
    assert chosen(first, 570_000) == YCASH
    with pytest.raises(InputError, match="not valid"):
        chosen(last, 569_990, YCASH)


def test_a_chains_file_gives_each_height_its_parameters(tmp_path):
    (path := tmp_path / "own.toml").write_text(
        'format = 1\nname = "own"\n'
        '[[era]]\nfrom = 0\nparams = [48, 5]\npersonalization = "Unlisted"\n'
        "[[era]]\nfrom = 10\nparams = [96, 5]\n"
    )
    header, chain = mined(params=UNLISTED), Chain.load(path)
    assert chosen(header, 8, chain) == UNLISTED
    assert chosen(header, 9, chain) == Params(96, 5, b"Unlisted")
    with pytest.raises(InputError, match=r"not valid under \(96,5\)"):
        chosen(header, 10, chain)


def test_crosslinks_header_has_a_pointer_after_it():
    header = mined(version=6)
    assert chosen((bytes(header) + bytes(range(44)) + b"\1\0" + bytes(96)).hex()) == SMALL
    assert chosen(reply_of(header) | {"hash": "ab" * 32}) == SMALL


def test_a_reply_that_lacks_a_field_blames_no_parameters():
    reply = reply_of(mined())
    del reply["hash"], reply["blockcommitments"]
    with pytest.raises(InputError, match="cannot be rebuilt"):
        chosen(reply, named=SMALL)
