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
            commitments=_fourth_field(roots, transactions[0]),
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


def _fourth_field(roots: Mapping[str, Any], coinbase: bytes) -> str:
    """Zebra names both roots before NU5 too, and only the coinbase's version tells which counts."""
    names = [
        "blockcommitmentshash",
        "chainhistoryroot",
        "lightclientroothash",
        "finalsaplingroothash",
    ]
    if coinbase.startswith(_VERSION_4) and "chainhistoryroot" in roots:
        del names[0]
    for name in names:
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
