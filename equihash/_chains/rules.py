"""What is known of each chain's targets and headers."""

from typing import NamedTuple

from ..errors import InputError
from . import difficulty
from .eras import known_name


class Rules(NamedTuple):
    """What is known of a chain's targets."""

    limit: int | None = None  # the easiest target allowed
    adjustment: difficulty.Adjustment | None = None
    has_notaries: bool = False  # notaries may mine at an easier target than their bits state


_MAINNET_LIMIT, _TESTNET_LIMIT, _REGTEST_LIMIT = 2**243 - 1, 2**251 - 1, int("0f" * 32, 16)

RULES: dict[str, Rules] = {
    "zcash": Rules(_MAINNET_LIMIT, difficulty.MAINNET),
    "zcash-testnet": Rules(_TESTNET_LIMIT, difficulty.TESTNET),
    "bitcoin-gold-regtest": Rules(2**255 - 1),
    "komodo": Rules(has_notaries=True),
    "safecoin": Rules(has_notaries=True),
    **dict.fromkeys(("zcash-regtest", "zclassic-regtest", "pirate", "hush"), Rules(_REGTEST_LIMIT)),
    **dict.fromkeys(
        ("bitcoin-private", "bitcoinz-testnet", "ycash-testnet", "zclassic-testnet"),
        Rules(_TESTNET_LIMIT),
    ),
    **dict.fromkeys(
        (
            "bitcoin-gold",
            "bitcoin-gold-testnet",
            "bitcoinz",
            "gemlink",
            "litecoinz",
            "tent",
            "vidulum",
            "ycash",
            "zclassic",
            "zelcash",
        ),
        Rules(_MAINNET_LIMIT),
    ),
}

# These chains' solutions can be verified and found, but `Header` cannot represent their blocks.
_OTHER_HEADERS = {
    "aion": "Aion's header is not Zcash's",
    "kerrigan": "Kerrigan's blocks are named by X11, not by Zcash's hash",
}


def refuse_other_headers(name: str | None, action: str) -> None:
    if name is not None and (reason := _OTHER_HEADERS.get(known_name(name))):
        raise InputError(f"{reason}, so this package cannot {action}")
