"""The known chains' names and eras as plain values, from each one's `chainparams`."""

import re
from functools import lru_cache

from .._checks import instance, optional_integer
from ..errors import InputError

RawParams = tuple[int, int, bytes]  # n, k and the personalisation
Span = tuple[RawParams, int, int | None]  # with its first height, and its last if it has ended

_ZCASH, _REGTEST = (200, 9, b"ZcashPoW"), (48, 5, b"ZcashPoW")
_LARGE, _MINEXCOIN = (192, 7, b"ZcashPoW"), (96, 5, b"ZcashPoW")
_BITCOIN_GOLD, _BITCOINZ = (144, 5, b"BgoldPoW"), (144, 5, b"BitcoinZ")
_ZERO = (192, 7, b"ZERO_PoW")
# Gemlink went on from TENT's chain, which switched by block time. These heights are approximate.
_SNOWGEM: list[Span] = [(_ZCASH, 0, 266000), ((144, 5, b"sngemPoW"), 265983, None)]

SPANS: dict[str, list[Span]] = {
    "zcash": [(_ZCASH, 0, None)],
    "zcash-testnet": [(_ZCASH, 0, None)],
    "zcash-regtest": [(_REGTEST, 0, None)],
    "aion": [((210, 9, b"AION0PoW"), 0, None)],
    "bitcoin-gold": [(_ZCASH, 491407, 536199), (_BITCOIN_GOLD, 536200, None)],
    "bitcoin-gold-testnet": [(_ZCASH, 1, 14299), (_BITCOIN_GOLD, 14300, None)],
    "bitcoin-gold-regtest": [(_REGTEST, 2000, 2000), ((96, 5, b"BgoldPoW"), 2001, None)],
    "bitcoin-private": [(_ZCASH, 0, 617999), ((192, 7, b"BTCP_PoW"), 618000, None)],
    "bitcoinz": [(_ZCASH, 0, 160010), (_BITCOINZ, 160000, None)],
    "bitcoinz-testnet": [(_ZCASH, 0, 1210), (_BITCOINZ, 1200, None)],
    "gemlink": _SNOWGEM,
    "horizen": [(_ZCASH, 0, None)],
    "horizen-regtest": [(_REGTEST, 0, None)],
    "hush": [(_ZCASH, 0, None)],
    # Kerrigan has four algorithms. This is the one that no other chain uses.
    "kerrigan": [((192, 7, b"kerrigan"), 0, None)],
    "komodo": [(_ZCASH, 0, None)],
    "komodo-regtest": [(_REGTEST, 0, None)],
    "litecoinz": [(_ZCASH, 0, 94999), ((144, 5, b"ZcashPoW"), 95000, None)],
    "minexcoin": [(_MINEXCOIN, 0, None)],
    "minexcoin-testnet": [(_MINEXCOIN, 0, None)],
    "pirate": [(_ZCASH, 0, None)],
    "safecoin": [
        (_ZCASH, 0, 175374),
        ((144, 5, b"Safecoin"), 175344, 523230),
        ((192, 7, b"Safecoin"), 523231, None),
    ],
    "tent": _SNOWGEM,
    "vidulum": [(_ZCASH, 0, 100020), ((192, 7, b"EquivPoW"), 100000, None)],
    "ycash": [(_ZCASH, 0, 569999), (_LARGE, 570000, None)],
    "ycash-testnet": [(_ZCASH, 0, 510247), (_LARGE, 510248, None)],
    "zclassic": [(_ZCASH, 0, 585317), (_LARGE, 585318, None)],
    "zclassic-testnet": [(_ZCASH, 0, 6349), (_LARGE, 6350, None)],
    "zclassic-regtest": [(_REGTEST, 0, None)],
    # After these eras Zelcash switched to ZelHash, and was later renamed Flux.
    "zelcash": [(_ZCASH, 0, 125110), ((144, 5, b"ZelProof"), 125100, 372510)],
    "zero": [(_ZERO, 0, None)],
    "zero-testnet": [(_ZERO, 0, None)],
    "zero-regtest": [((48, 5, b"ZERO_PoW"), 0, None)],
    # These names cover only a chain's early blocks.
    "hush-early": [(_ZCASH, 0, None)],
    "snowgem-early": [(_ZCASH, 0, None)],
    "zclassic-testnet-early": [(_ZCASH, 0, None)],
    "zelcash-early": [(_ZCASH, 0, None)],
}

_TICKERS = {
    "arrr": "pirate",
    "btcp": "bitcoin-private",
    "btcz": "bitcoinz",
    "btg": "bitcoin-gold",
    "glink": "gemlink",
    "kmd": "komodo",
    "ltz": "litecoinz",
    "safe": "safecoin",
    "vdl": "vidulum",
    "xsg": "tent",
    "yec": "ycash",
    "zcl": "zclassic",
    "zec": "zcash",
    "zen": "horizen",
    "zer": "zero",
}


def known_name(name: str) -> str:
    """A chain's key in `SPANS`, from any spelling of its name or from its ticker."""
    return _known_name(instance(name, str, "a chain's name"))


@lru_cache(maxsize=64)
def _known_name(name: str) -> str:
    first, *others = re.split(r"[\W_]+", name.strip().lower())
    wanted = _plain("".join([_TICKERS.get(first, first), *others])).removesuffix("mainnet")
    if known := next((known for known in SPANS if _plain(known) == wanted), None):
        return known
    near = [known for known in SPANS if _plain(known)[:4] == wanted[:4]]
    raise InputError(f"unknown chain {name!r:.40}: choose from {', '.join(near or SPANS)}")


def puzzles_at(name: str, height: int | None) -> list[RawParams]:
    """The latest parameters, or those at `height`. Where two eras overlap, the later comes last."""
    spans = SPANS[known_name(name)]
    (_, first, _), (latest, _, last) = spans[0], spans[-1]
    height = optional_integer(height, "height")
    if last is not None and (height is None or height > last):
        raise InputError(f"{name} used Equihash only up to height {last}; give a height")
    if height is None:
        return [latest]
    if height < first:
        raise InputError(f"{name} uses Equihash from height {first}, not at {height}")
    return [puzzle for puzzle, start, end in spans if start <= height <= (end or height)]


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
