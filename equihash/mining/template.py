"""A node's answer to `getblocktemplate`, as Zebra, Crosslink, zcashd and its forks give it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import InputError
from ..header import Header
from ..params import Params
from ..wire import compact_size, sha256d
from ..wire.hex_text import from_hex
from ..wire.replies import ZERO_HASH, sized_hex
from . import crosslink
from .job import Job

# The two nodes' templates are alike, and so is their error that asks for the "segwit rule".
NOT_BITCOIN_GOLD = (
    "it gives no coinbase transaction, like the nodes of Bitcoin Gold and LitecoinZ, "
    "so mine its chain through a pool"
)
NOT_HORIZEN = "Horizen's blocks carry sidechain certificates, so mine it through a pool"
_VERSION_4 = bytes.fromhex("04000080")
_TOP_LEVEL_ROOTS = ("blockcommitmentshash", "lightclientroothash", "finalsaplingroothash")


def parse_template(
    template: Any, name: str, params_at: Callable[[int], Params], chain_info: object = None
) -> Job:
    """Raises `InputError`, whose words follow "its template is unusable:".

    Call `refusal` first. `chain_info` is the result of `getblockchaininfo`, or None if the node
    refuses that call. Only its upgrades' heights are read, so ask once for each connection.

    A block is a solved header and then the job's `transactions`, which start with the pointer on
    Crosslink. So take its id from `blocks.block_id`, never from `Header.hash`.
    """
    try:
        height, upgrades = int(template["height"]), _upgrade_heights(chain_info)
        pointer = _pointer(template, height, upgrades)
        entries = [template["coinbasetxn"], *template["transactions"]]
        transactions = [from_hex(entry["data"], "a transaction") for entry in entries]
        roots = template.get("defaultroots") or template
        header = Header(  # hashes and `bits` come in display order
            version=template["version"],
            previous_hash=_hex_field(template, "previousblockhash", 32),
            merkle_root=_merkle_root(roots, entries, transactions),
            commitments=_fourth_field(template, transactions[0], height, upgrades),
            time=template["curtime"],
            bits=int(_hex_field(template, "bits", 4), 16),
        )
    except KeyError as error:
        raise InputError(f"it lacks the field {error}, so no block can be built from it") from None
    except (TypeError, AttributeError, OverflowError, ValueError) as error:
        raise InputError(str(error)) from None
    body = pointer + compact_size(len(transactions)) + b"".join(transactions)
    return Job(name, header, header.target, params_at(height), height=height, transactions=body)


def refusal(template: object) -> str | None:
    """Why no block can be made from this kind of node's templates."""
    names = template if isinstance(template, dict) else {}
    if "equihashn" in names and "coinbasetxn" not in names:
        return NOT_BITCOIN_GOLD
    return NOT_HORIZEN if "certificates" in names else None


def _upgrade_heights(chain_info: Any) -> dict[str, int] | None:
    """By their names. None if the node does not list them."""
    try:
        upgrades = chain_info["upgrades"].values()
        return {each["name"]: int(each["activationheight"]) for each in upgrades}
    except (KeyError, TypeError, AttributeError, OverflowError, ValueError):
        return None


def _pointer(template: Mapping[str, Any], height: int, upgrades: dict[str, int] | None) -> bytes:
    """What the header's version puts between the solution and the transactions."""
    version = template["version"]
    if version == crosslink.VERSION:
        pointer = template[crosslink.POINTER]
        if upgrades is not None and height < upgrades.get(crosslink.UPGRADE, math.inf):
            raise InputError(
                f"it is for Crosslink before {crosslink.UPGRADE}, where the target applies to "
                "another hash; use a node of v17 or later, on a network past that upgrade"
            )
        return crosslink.pointer_bytes(pointer)
    has_version_bits = isinstance(version, int) and version >> 29 == 1  # as in BIP 9
    if version == 4 or (has_version_bits and crosslink.POINTER not in template):
        return b""
    raise InputError(f"it has version {version!r:.20}, so no block can be built from it")


def _fourth_field(
    template: Mapping[str, Any], coinbase: bytes, height: int, upgrades: dict[str, int] | None
) -> str:
    """zcashd and its forks have it at the top, at every height, unless they drop deprecated keys.

    Zebra, which alone gives `maxtime`, has NU5's commitments there even before NU5, when the
    history root counts.
    """
    at_top = [name for name in _TOP_LEVEL_ROOTS if name in template]
    if at_top and "maxtime" not in template:
        return sized_hex(template, at_top[0], 32)
    roots, upgrades = template.get("defaultroots") or template, upgrades or {}
    is_before_nu5 = coinbase.startswith(_VERSION_4) and height < upgrades.get("NU5", math.inf)
    if "blockcommitmentshash" in roots:
        is_history = is_before_nu5 and "chainhistoryroot" in roots
        return sized_hex(roots, "chainhistoryroot" if is_history else "blockcommitmentshash", 32)
    if "chainhistoryroot" not in roots:
        raise KeyError("finalsaplingroothash" if is_before_nu5 else "blockcommitmentshash")
    # It is zeros up to Heartwood's own height. Below that, a header holds the Sapling root.
    root = sized_hex(roots, "chainhistoryroot", 32)
    if root == ZERO_HASH and height != upgrades.get("Heartwood"):
        raise InputError(
            "it lacks the field 'finalsaplingroothash' or 'blockcommitmentshash', so no block can "
            "be built from it: a 'chainhistoryroot' of zeros is right only at Heartwood's height"
        )
    return root


def _hex_field(template: Mapping[str, Any], name: str, size: int) -> str:
    """Raises `KeyError` if it is missing."""
    return sized_hex({name: template[name]}, name, size)


def _merkle_root(
    roots: Mapping[str, Any], entries: list[Mapping[str, Any]], transactions: list[bytes]
) -> str:
    if "merkleroot" in roots:
        return sized_hex(roots, "merkleroot", 32)
    # From version 5 on, a transaction's id is not the hash of its bytes.
    level = [
        bytes.fromhex(sized_hex(entry, "hash", 32))[::-1] if "hash" in entry else sha256d(data)
        for entry, data in zip(entries, transactions, strict=True)
    ]
    while len(level) > 1:
        level += level[-1:] * (len(level) % 2)
        level = [sha256d(left + right) for left, right in zip(level[::2], level[1::2], strict=True)]
    return level[0][::-1].hex()
