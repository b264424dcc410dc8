"""The parameters of known chains, by height. Their sources are each chain's `chainparams`."""

from typing import NamedTuple

from .errors import InputError
from .params import ZCASH, Params


class Era(NamedTuple):
    params: Params
    first_height: int = 0
    last_height: int | None = None


_REGTEST = Params(48, 5)
_BITCOIN_GOLD = Params(144, 5, b"BgoldPoW")
_ZERO = Params(192, 7, b"ZERO_PoW")

CHAINS: dict[str, list[Era]] = {
    "zcash": [Era(ZCASH)],
    "zcash-testnet": [Era(ZCASH)],
    "zcash-regtest": [Era(_REGTEST)],
    "aion": [Era(Params(210, 9, b"AION0PoW"))],
    "bitcoin-gold": [Era(ZCASH, 491407, 536199), Era(_BITCOIN_GOLD, 536200)],
    "bitcoin-gold-testnet": [Era(ZCASH, 1, 14299), Era(_BITCOIN_GOLD, 14300)],
    "bitcoin-gold-regtest": [Era(_REGTEST, 2000, 2000), Era(Params(96, 5, b"BgoldPoW"), 2001)],
    "bitcoinz": [Era(ZCASH, 0, 160010), Era(Params(144, 5, b"BitcoinZ"), 160000)],
    "horizen": [Era(ZCASH)],
    "horizen-regtest": [Era(_REGTEST)],
    "komodo": [Era(ZCASH)],
    "minexcoin": [Era(Params(96, 5))],
    "minexcoin-testnet": [Era(Params(96, 5))],
    "ycash": [Era(ZCASH, 0, 569999), Era(Params(192, 7), 570000)],
    "zclassic": [Era(ZCASH, 0, 585317), Era(Params(192, 7), 585318)],
    "zclassic-regtest": [Era(_REGTEST)],
    "zero": [Era(_ZERO)],
    "zero-testnet": [Era(_ZERO)],
    "zero-regtest": [Era(Params(48, 5, b"ZERO_PoW"))],
    # Only early blocks of these are known, and their later rules may differ.
    "hush-early": [Era(ZCASH)],
    "snowgem-early": [Era(ZCASH)],
    "zclassic-testnet-early": [Era(ZCASH)],
    "zelcash-early": [Era(ZCASH)],
}


def params_for(name: str, height: int | None) -> Params:
    wanted = _plain(name).removesuffix("mainnet")
    eras = next((eras for known, eras in CHAINS.items() if _plain(known) == wanted), None)
    if eras is None:
        near = [known for known in CHAINS if _plain(known)[:4] == wanted[:4]]
        raise InputError(f"unknown chain {name!r:.40}: choose from {', '.join(near or CHAINS)}")
    for era in reversed(eras):  # where two overlap, the later one counts
        if height is None or height >= era.first_height:
            return era.params
    raise InputError(f"{name} uses Equihash from height {eras[0].first_height}, not at {height}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
