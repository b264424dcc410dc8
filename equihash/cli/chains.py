"""`equihash chains`."""

from typing import Annotated

from typer import Argument, Option

from ..chain.chain import Chain, Span, listed
from ..chain.era import RULES
from ..params import params_fields
from . import options
from .output import Status, say, say_json, say_table


def chains(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Print this chain as a file for --chain.")
    ] = None,
    every: Annotated[
        bool, Option("--all", help="Also list ended chains, and past eras such as hush-early.")
    ] = False,
    as_json: options.JsonOption = False,
) -> Status:
    """List the chains that --chain knows, with parameters and rules.

    A ticker such as zec, btg, btcz, yec, zcl or kmd may stand for its chain's name.

    On Komodo and Safecoin, notaries may skip the work, and a header does not show who mined it. To
    follow such a chain, print its file and set missed_target = "passes" in it.

    \b
    Examples:
      equihash chains
      equihash chains ycash > mychain.toml
      equihash verify block.hex --chain bitcoin-gold --height 500000
    """
    shown = listed() if name is None else [options.parse_chain(name)]
    if as_json:
        for chain in shown:
            for span in chain.spans:
                heights = {"first_height": span.first_height, "last_height": span.last_height}
                rest = {"unknown_rules": _unknown_rules(chain, span), "historic": chain.historic}
                say_json({"chain": chain.name} | params_fields(span.params) | heights | rest)
    elif name is not None:
        for line in shown[0].text.splitlines():
            say(line)
    else:
        shown = [chain for chain in shown if every or not chain.historic]
        rows = (_row(chain, span) for chain in shown for span in chain.spans)
        say_table(("chain", "n,k", "personalization", "heights", "known rules"), rows)
    return Status.OK


def _unknown_rules(chain: Chain, span: Span) -> list[str]:
    """The rules that are not known in some era of the span."""
    _, first, last = span
    starts = (era.first_height for era in chain.eras)
    heights = [start for start in starts if first <= start and (last is None or start <= last)]
    unknown = {rule for height in heights for rule in chain.missing_rules(height)}
    unknown |= {rule for height in heights for rule in chain.era_at(height).unknown_rules}
    return [rule for rule in (*RULES, "notaries") if rule in unknown]


def _row(chain: Chain, span: Span) -> list[str]:
    params, first, last = span
    heights = f"from {first}" if last is None else f"{first} to {last}"
    unknown = _unknown_rules(chain, span)
    words = ["who may skip the work" if rule == "notaries" else rule for rule in unknown]
    rules = f"all but {', '.join(words)}" if unknown else "all"
    return [chain.name, f"{params.n},{params.k}", params.personalization.decode(), heights, rules]
