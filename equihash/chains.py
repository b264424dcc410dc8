"""The parameters of known chains, by height. Their sources are each chain's `chainparams`."""

import re
from functools import lru_cache
from typing import NamedTuple

from . import difficulty
from .errors import InputError
from .params import ZCASH, Params


class Era(NamedTuple):
    params: Params
    first_height: int = 0
    last_height: int | None = None


class Rules(NamedTuple):
    """What is known of a chain's targets."""

    limit: int | None = None  # the easiest
    adjustment: difficulty.Adjustment | None = None
    has_notaries: bool = False  # who may mine at an easier target than their bits state


_REGTEST = Params(48, 5)
_BITCOIN_GOLD = Params(144, 5, b"BgoldPoW")
_BITCOINZ = Params(144, 5, b"BitcoinZ")
_ZERO = Params(192, 7, b"ZERO_PoW")

CHAINS: dict[str, list[Era]] = {
    "zcash": [Era(ZCASH)],
    "zcash-testnet": [Era(ZCASH)],
    "zcash-regtest": [Era(_REGTEST)],
    "aion": [Era(Params(210, 9, b"AION0PoW"))],
    "bitcoin-gold": [Era(ZCASH, 491407, 536199), Era(_BITCOIN_GOLD, 536200)],
    "bitcoin-gold-testnet": [Era(ZCASH, 1, 14299), Era(_BITCOIN_GOLD, 14300)],
    "bitcoin-gold-regtest": [Era(_REGTEST, 2000, 2000), Era(Params(96, 5, b"BgoldPoW"), 2001)],
    "bitcoinz": [Era(ZCASH, 0, 160010), Era(_BITCOINZ, 160000)],
    "bitcoinz-testnet": [Era(ZCASH, 0, 1210), Era(_BITCOINZ, 1200)],
    # It changed by the clock, between these heights.
    "gemlink": [Era(ZCASH, 0, 266000), Era(Params(144, 5, b"sngemPoW"), 265983)],
    "horizen": [Era(ZCASH)],
    "horizen-regtest": [Era(_REGTEST)],
    # Of its four algorithms, this is the one that it has to itself.
    "kerrigan": [Era(Params(192, 7, b"kerrigan"))],
    "komodo": [Era(ZCASH)],
    "minexcoin": [Era(Params(96, 5))],
    "minexcoin-testnet": [Era(Params(96, 5))],
    "pirate": [Era(ZCASH)],
    "ycash": [Era(ZCASH, 0, 569999), Era(Params(192, 7), 570000)],
    "ycash-testnet": [Era(ZCASH, 0, 510247), Era(Params(192, 7), 510248)],
    "zclassic": [Era(ZCASH, 0, 585317), Era(Params(192, 7), 585318)],
    "zclassic-testnet": [Era(ZCASH, 0, 6349), Era(Params(192, 7), 6350)],
    "zclassic-regtest": [Era(_REGTEST)],
    # Then it took up ZelHash, and later the name Flux.
    "zelcash": [Era(ZCASH, 0, 125110), Era(Params(144, 5, b"ZelProof"), 125100, 372510)],
    "zero": [Era(_ZERO)],
    "zero-testnet": [Era(_ZERO)],
    "zero-regtest": [Era(Params(48, 5, b"ZERO_PoW"))],
    # Only early blocks of these are known, and their later rules may differ.
    "hush-early": [Era(ZCASH)],
    "snowgem-early": [Era(ZCASH)],
    "zclassic-testnet-early": [Era(ZCASH)],
    "zelcash-early": [Era(ZCASH)],
}

_MAINNET_LIMIT, _TESTNET_LIMIT, _REGTEST_LIMIT = 2**243 - 1, 2**251 - 1, int("0f" * 32, 16)

RULES: dict[str, Rules] = {
    "zcash": Rules(_MAINNET_LIMIT, difficulty.MAINNET),
    "zcash-testnet": Rules(_TESTNET_LIMIT, difficulty.TESTNET),
    "bitcoin-gold-regtest": Rules(2**255 - 1),
    "komodo": Rules(has_notaries=True),
    **dict.fromkeys(("zcash-regtest", "zclassic-regtest", "pirate"), Rules(_REGTEST_LIMIT)),
    **dict.fromkeys(
        ("bitcoinz-testnet", "ycash-testnet", "zclassic-testnet"), Rules(_TESTNET_LIMIT)
    ),
    **dict.fromkeys(
        (
            "bitcoin-gold",
            "bitcoin-gold-testnet",
            "bitcoinz",
            "gemlink",
            "ycash",
            "zclassic",
            "zelcash",
        ),
        Rules(_MAINNET_LIMIT),
    ),
}

TICKERS = {
    "arrr": "pirate",
    "btcz": "bitcoinz",
    "btg": "bitcoin-gold",
    "glink": "gemlink",
    "kmd": "komodo",
    "yec": "ycash",
    "zcl": "zclassic",
    "zec": "zcash",
    "zen": "horizen",
    "zer": "zero",
}

# Their solutions can be verified and found, but a `Header` does not stand for their blocks.
_OTHER_HEADERS = {
    "aion": "Aion's header is not Zcash's",
    "kerrigan": "Kerrigan's blocks are named by X11, not by Zcash's hash",
}


@lru_cache(maxsize=64)
def known_name(name: str) -> str:
    """From any spelling, or from a ticker."""
    first, *others = re.split(r"[\W_]+", name.strip().lower())
    wanted = _plain("".join([TICKERS.get(first, first), *others])).removesuffix("mainnet")
    if known := next((known for known in CHAINS if _plain(known) == wanted), None):
        return known
    near = [known for known in CHAINS if _plain(known)[:4] == wanted[:4]]
    raise InputError(f"unknown chain {name!r:.40}: choose from {', '.join(near or CHAINS)}")


def params_for(name: str, height: int | None, solution_size: int | None = None) -> Params:
    """Where two eras overlap, the one with solutions of that size counts, or else the later."""
    eras = CHAINS[known_name(name)]
    first, last = eras[0].first_height, eras[-1].last_height
    if last is not None and (height is None or height > last):
        raise InputError(f"{name} used Equihash only up to height {last}; give a height")
    if height is None:
        return eras[-1].params
    if height < first:
        raise InputError(f"{name} uses Equihash from height {first}, not at {height}")
    current = [
        era.params for era in eras if era.first_height <= height <= (era.last_height or height)
    ]
    return next(
        (params for params in current if params.solution_size == solution_size), current[-1]
    )


def refuse_other_headers(name: str | None, action: str) -> None:
    if name is not None and (reason := _OTHER_HEADERS.get(known_name(name))):
        raise InputError(f"{reason}, so this package cannot {action}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
