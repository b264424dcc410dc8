"""`equihash chains`."""

from ..params import CHAINS, Era
from . import options
from .output import Status, say_json, say_table


def chains(as_json: options.JsonOption = False) -> Status:
    """List the chains that --chain knows, and their eras.

    A ticker such as zec, btg, btcz, yec, zcl or kmd may stand for its chain's name.

    \b
    Examples:
      equihash chains
      equihash verify block.hex --chain bitcoin-gold --height 500000
    """
    eras = [(name, era) for name, eras in CHAINS.items() for era in eras]
    if as_json:
        for name, era in eras:
            heights = {"first_height": era.first_height, "last_height": era.last_height}
            say_json({"chain": name, **options.params_fields(era.params), **heights})
    else:
        say_table(("chain", "n,k", "personalization", "heights"), (_row(*pair) for pair in eras))
    return Status.OK


def _row(name: str, era: Era) -> list[str]:
    first, last = era.first_height, era.last_height
    heights = f"from {first}" if last is None else f"{first} to {last}"
    return [name, f"{era.params.n},{era.params.k}", era.params.personalization.decode(), heights]
