import pytest

from equihash import Chain, InputError, Params
from equihash.chain.chain import listed

from ..support import params_of

EARLY = ("hush-mainnet", "snowgem-mainnet", "zelcash-mainnet", "zclassic-testnet")


def test_public_blocks_have_their_chains_parameters(public):
    for record in public("zcash_blocks", "other_chains"):
        name, height = record["chain"], record.get("height")
        if name in EARLY:
            name = name.removesuffix("-mainnet") + "-early"
        if (name, record["n"]) == ("bitcoingold-regtest", 48):
            height = 2000  # it was mined before that chain's regtest had a second era
        assert Params.for_chain(name, height) == params_of(record), record["id"]


@pytest.mark.parametrize(
    ("name", "height", "n"),
    [
        ("bitcoin-gold", None, 144),
        ("Bitcoin Gold", 536199, 200),
        ("bitcoin-gold", 536200, 144),
        ("bitcoinz", 159999, 200),
        ("bitcoinz", 160000, 144),
        ("ycash", 569999, 200),
        ("ycash", 570000, 192),
        ("zclassic", 585317, 200),
        ("zclassic", 585318, 192),
        ("ZEC", None, 200),
        ("btg-testnet", 14300, 144),
        ("btcz-testnet", 1199, 200),
        ("yec testnet", 510248, 192),
        ("zcl-testnet", 6350, 192),
        ("gemlink", None, 144),
        ("zelcash", 125100, 144),
        ("kerrigan", None, 192),
        ("bitcoin-gold", 491407, 200),
        ("btg-testnet", 1, 200),
        ("btg-regtest", 2000, 48),
        ("btg-regtest", 2001, 96),
        ("zcl-testnet", 6349, 200),
        ("zelcash", 372510, 144),
        ("ltz", 94999, 200),
        ("ltz", 95000, 144),
        ("btcp", 617999, 200),
        ("btcp", 618000, 192),
        ("vdl", 99999, 200),
        ("vdl", 100000, 192),
        ("safe", 175343, 200),
        ("safe", 175344, 144),
        ("safe", 523230, 144),
        ("safe", 523231, 192),
    ],
)
def test_eras_change_at_their_heights(name, height, n):
    assert Params.for_chain(name, height).n == n


@pytest.mark.parametrize(
    ("name", "n", "k", "personalization"),
    [
        (" zec mainnet ", 200, 9, b"ZcashPoW"),
        ("zen", 200, 9, b"ZcashPoW"),
        ("zer", 192, 7, b"ZERO_PoW"),
        ("btg", 144, 5, b"BgoldPoW"),
        ("btcz", 144, 5, b"BitcoinZ"),
        ("glink", 144, 5, b"sngemPoW"),
        ("xsg", 144, 5, b"sngemPoW"),
        ("ltz", 144, 5, b"ZcashPoW"),
        ("btcp", 192, 7, b"BTCP_PoW"),
        ("vdl", 192, 7, b"EquivPoW"),
        ("safe", 192, 7, b"Safecoin"),
        ("hush", 200, 9, b"ZcashPoW"),
        ("kmd-regtest", 48, 5, b"ZcashPoW"),
        ("aion", 210, 9, b"AION0PoW"),
        ("minexcoin", 96, 5, b"ZcashPoW"),
    ],
)
def test_names_and_tickers_give_the_latest_parameters(name, n, k, personalization):
    assert Params.for_chain(name) == Params(n, k, personalization)


@pytest.mark.parametrize(
    ("name", "height", "cause"),
    [
        ("snowgem", None, "choose from (?!.*early)"),
        ("hori", None, "choose from (?!.*horizen)"),
        ("ycsh", None, "choose from ycash"),
        ("mine.toml", None, "read a file with Chain.load"),
        ("Flux", None, "ZelHash, is not supported"),
        ("beam", None, "BeamHash, is not supported"),
        ("?", None, "zcash, "),
        ("bitcoin-gold", 5, "491407"),
        ("btg-testnet", 0, "from height 1,"),
        ("zelcash", None, "up to height 372510"),
        ("zelcash", 372511, "up to height 372510"),
    ],
)
def test_unknown_chains_and_heights_say_what_is_known(name, height, cause):
    with pytest.raises(InputError, match=cause):
        Params.for_chain(name, height)


@pytest.mark.parametrize(
    "command", ["genesis --text=a --time=1 --bits=2007ffff", "mine http://127.0.0.1:1"]
)
def test_aions_blocks_are_not_made(cli, command):
    outcome = cli(*command.split(), "--chain=aion")
    assert (outcome.status, "Aion's header is not Zcash's" in outcome.err) == (2, True)


def test_other_headers_are_refused_under_any_spelling():
    with pytest.raises(InputError, match="so this package cannot mine it"):
        Chain.named("Aion mainnet").refuse_other_header("mine it")


def test_the_command_lists_every_chain(cli):
    assert {line["chain"] for line in cli("chains", "--json").lines} == {
        each.name for each in listed()
    }
    assert "491407 to 536199" in cli("chains").out
