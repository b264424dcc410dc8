"""What is known of each chain's targets and headers."""

from typing import NamedTuple

from ..errors import InputError
from . import difficulty
from .eras import SPANS, known_name


class Rules(NamedTuple):
    """What is known of a chain's targets."""

    limit: int | None = None  # the easiest target allowed
    adjustment: difficulty.Adjustment | None = None
    has_notaries: bool = False  # notaries may mine at an easier target than their bits state


_UNKNOWN = Rules()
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

# Zcash's rule, which these forks keep. Horizen, Bitcoin Gold and MinexCoin have others.
LEAST_VERSION: dict[object, int] = {
    name: 4
    for name in SPANS
    if not name.startswith(("aion", "bitcoin-gold", "horizen", "kerrigan", "minexcoin"))
}

_DAY = 24 * 60 * 60
# The heights at which a rule for the difficulty or the time changes, with times between which each
# came. They are the block's own where that is known, and else those of checkpoints around it.
_CHANGES: dict[object, list[tuple[int, int, int]]] = {
    "zcash": [(653_600, 1_576_101_005, 1_576_101_005), (3_543_405, 1_793_932_442, 1_793_932_442)],
    "zcash-testnet": [
        (299_188, 1_538_657_752, 1_538_657_752),
        (584_000, 1_566_832_871, 1_566_832_871),
        (653_606, 1_571_572_184, 1_572_270_988),
        (4_465_026, 1_791_126_330, 1_791_300_532),
    ],
}
_AFTER_THE_START = 1000  # the first blocks have rules of their own

# These chains' solutions can be verified and found, but `Header` cannot represent their blocks.
_OTHER_HEADERS = {
    "aion": "Aion's header is not Zcash's",
    "kerrigan": "Kerrigan's blocks are named by X11, not by Zcash's hash",
}


def rules_of(chain: str | None) -> Rules:
    return RULES.get(chain or "", _UNKNOWN)


def era_at(chain: object, height: int) -> int:
    """A height at which the chain's rules are as they are at `height`, once it has got going."""
    firsts = (first for first, _, _ in _CHANGES.get(chain, []) if first <= height)
    return max(firsts, default=_AFTER_THE_START)


def eras_around(chain: object, time: int) -> list[int]:
    """As `era_at`, for each era within a day of that time."""
    changes = _CHANGES.get(chain, [])
    surely_past = (first for first, _, latest in changes if latest + _DAY < time)
    near = (
        first for first, earliest, latest in changes if earliest - _DAY <= time <= latest + _DAY
    )
    return [max(surely_past, default=_AFTER_THE_START), *near]


def refuse_other_headers(name: str | None, action: str) -> None:
    if name is not None and (reason := _OTHER_HEADERS.get(known_name(name))):
        raise InputError(f"{reason}, so this package cannot {action}")
