"""Private. A node's answer to `getblocktemplate`, as Zebra, zcashd and its forks give it."""

from collections.abc import Callable, Mapping
from typing import Any

from .._encoding.hex_text import from_hex
from .._encoding.replies import sized_hex
from .._encoding.wire import compact_size, sha256d
from ..errors import InputError
from ..header import Header
from ..params import Params
from .job import Job

NOT_BITCOIN_GOLD = "Bitcoin Gold's node gives no coinbase transaction, so mine it through a pool"
NOT_HORIZEN = "Horizen's blocks carry sidechain certificates, so mine it through a pool"
_VERSION_4 = bytes.fromhex("04000080")


def parse_template(template: Any, name: str, params_at: Callable[[int], Params]) -> Job:
    """Hashes and `bits` come in display order."""
    try:
        entries = [template["coinbasetxn"], *template["transactions"]]
        transactions = [from_hex(entry["data"], "a transaction") for entry in entries]
        roots = template.get("defaultroots") or template
        header = Header(
            version=template["version"],
            previous_hash=sized_hex(template, "previousblockhash", 32),
            merkle_root=_merkle_root(roots, entries, transactions),
            commitments=_fourth_field(template, transactions[0]),
            time=template["curtime"],
            bits=int(sized_hex(template, "bits", 4), 16),
        )
        height = int(template["height"])
    except KeyError as error:
        raise InputError(f"it lacks {error}") from None
    except (TypeError, AttributeError, OverflowError, ValueError) as error:
        raise InputError(str(error)) from None
    body = compact_size(len(transactions)) + b"".join(transactions)
    return Job(name, header, header.target, params_at(height), height=height, transactions=body)


def refusal(template: object) -> str | None:
    """Why no block can be made from this kind of node's templates."""
    names = template if isinstance(template, dict) else {}
    return (
        NOT_BITCOIN_GOLD
        if "equihashn" in names
        else NOT_HORIZEN
        if "certificates" in names
        else None
    )


def _fourth_field(template: Mapping[str, Any], coinbase: bytes) -> str:
    """zcashd and its forks have it at the top, at every height.

    Zebra, which alone gives `maxtime`, has NU5's commitments there even before NU5, and only the
    coinbase's version tells that the history root counts.
    """
    names = ["blockcommitmentshash", "lightclientroothash", "finalsaplingroothash"]
    if "maxtime" not in template and (name := next(filter(template.__contains__, names), None)):
        return sized_hex(template, name, 32)
    roots = template.get("defaultroots") or template
    is_before_nu5 = coinbase.startswith(_VERSION_4) and "chainhistoryroot" in roots
    for name in ["chainhistoryroot"] * is_before_nu5 + names + ["chainhistoryroot"]:
        if name in roots:
            return sized_hex(roots, name, 32)
    raise KeyError("defaultroots")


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
