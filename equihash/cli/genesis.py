"""`equihash genesis`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from ..chain import genesis as builder
from ..chain.chain import is_chain_file
from ..chain.tip import Tip
from ..errors import InputError
from ..header import Header
from ..params import params_fields
from ..wire.hex_text import from_hex
from . import options
from .output import Status, say_fields, say_json
from .solvers import opened, search


def genesis(
    time: Annotated[int, Option(metavar="N", help="The block's time, in seconds since 1970.")],
    bits: Annotated[
        str | None,
        Option(
            metavar="HEX",
            help="The compact target, such as 1f07ffff.  [default: from the chain's file]",
        ),
    ] = None,
    text: Annotated[str | None, Option(metavar="T", help="The coinbase's timestamp text.")] = None,
    merkle_root: Annotated[
        str | None, Option(metavar="H", help="In place of --text, for a coinbase of your own.")
    ] = None,
    nonce: Annotated[
        str, Option(metavar="N", help="The first nonce: decimal, 0x and hex, or 64 hex digits.")
    ] = "0",
    header_version: Annotated[int, Option(metavar="N", help="The header's version.")] = 4,
    output_script: Annotated[
        str | None, Option(metavar="HEX", help="Whom the coinbase pays.  [default: as in Zcash]")
    ] = None,
    reward: Annotated[
        int | None, Option(metavar="N", help="What it pays, in the smallest unit.  [default: 0]")
    ] = None,
    *,
    puzzle: options.Puzzle,
    hardware: options.Hardware,
    as_json: options.JsonOption = False,
) -> Status:
    """Mine a new chain's first block.

    The values are printed in the byte order of chainparams.cpp.

    \b
    Examples:
      equihash genesis --text "A headline of today" --time 1798156800 --bits 2007ffff
      equihash genesis --text regtest --time 1798156800 --bits 200f0f0f --params 48,5
    """
    if chain := puzzle.rules:
        chain.refuse_other_header("make its first block")
        # A listed chain only lends its parameters, but a file describes the chain being made.
        if is_chain_file(str(puzzle.chain)) and puzzle.height is None:
            puzzle, expected = replace(puzzle, height=0), Tip(chain, 0).next_bits(time)
            bits = bits or (f"{expected:08x}" if expected else None)
    if bits is None:
        raise InputError("give --bits, or a chain's file that has a difficulty rule")
    chosen = puzzle.chosen()
    root, coinbase = _contents(text, merkle_root, reward, output_script)
    start = Header(
        header_version,
        merkle_root=root,
        time=time,
        bits=options.parse_bits(bits),
        nonce=options.parse_nonce(nonce),
    )
    with opened(hardware) as solver_for:
        found = search(solver_for(chosen), start, start.target, nonces=None)
    assert found
    mined, _ = found
    assert mined.solution is not None
    values = {
        "nonce": f"{mined.nonce:064x}",
        "solution": mined.solution.hex(),
        "merkle_root": mined.merkle_root,
        "block_hash": mined.hash,
        "header": bytes(mined).hex(),
        "block": builder.block(mined, coinbase).hex() if coinbase else None,
    }
    if as_json:
        say_json(params_fields(chosen) | values)
        return Status.OK
    del values["header"]
    say_fields({name.replace("_", " "): text for name, text in values.items() if text}, 12)
    return Status.OK


def _contents(
    text: str | None, merkle_root: str | None, reward: int | None, output_script: str | None
) -> tuple[str, bytes | None]:
    """The Merkle root, and the coinbase unless the user made their own."""
    if text is not None and merkle_root is None:
        script = builder.ZCASH_OUTPUT_SCRIPT
        if output_script is not None:
            script = from_hex(output_script, "--output-script")
        coinbase = builder.coinbase(text, reward or 0, script)
        return builder.merkle_root(coinbase), coinbase
    if text is not None or merkle_root is None:
        raise InputError("give either --text or --merkle-root")
    if (reward, output_script) != (None, None):
        raise InputError("--reward and --output-script shape the coinbase, so they need --text")
    return from_hex(merkle_root, "--merkle-root").hex(), None
