"""Replies to `getblock` and `getblockheader`, from zebrad, zcashd and its forks."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..arguments import integer
from ..errors import InputError
from . import block_hash, with_size
from .hex_text import from_hex

ZERO_HASH = "0" * 64
_REQUIRED = ("version", "merkleroot", "time", "bits", "nonce", "solution")
# What light clients, explorers and the nodes' own source call a reply's fields.
_SPELLINGS = {
    "hash": "blockhash headerhash blockid",
    "height": "blockheight",
    "version": "nversion blockversion",
    "previousblockhash": "prevblockhash previoushash prevhash parenthash hashprevblock prevblock "
    "previousblock prevblockid",
    "merkleroot": "hashmerkleroot merkleroothash mrklroot",
    "blockcommitments": "hashblockcommitments blockcommitmentshash commitments commitmentbytes "
    "hashreserved reserved lightclientroot",
    "finalsaplingroot": "hashfinalsaplingroot saplingroot",
    "time": "ntime timestamp blocktime",
    "bits": "nbits difficultythreshold",
    "nonce": "nnonce",
    "solution": "nsolution equihashsolution",
}
_NODES_NAMES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
_HEIGHT = re.compile(r"([0-9]{1,10}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(?:\.0)?")
_SUCCESS_CODES = (0, "0", 200, "200")


class Reply(NamedTuple):
    header: bytes  # a reply in hex may have a block's transactions after it
    stated_hash: str | None = None
    height: int | None = None
    doubt: str | None = None  # why the rebuilt header may be wrong, if no stated hash can check it


@lru_cache(maxsize=256)
def field_name(name: str) -> str:
    """A field's name as nodes spell it: explorers write merkleroot as merkleRoot or merkle_root."""
    plain = re.sub(r"[-_ ]", "", name.lower())
    return _NODES_NAMES.get(plain, plain)


def names_in(value: Mapping[str, Any]) -> dict[str, str]:
    """From the nodes' name of each field that is not null, to its name in `value`."""
    names: dict[str, str] = {}
    for name, inner in value.items():
        known = field_name(str(name))
        if inner is not None and (known not in names or known == name):  # theirs outranks others
            names[known] = name
    return names


def refuse_error(value: Mapping[str, Any]) -> None:
    """Many services send a code and a message with every reply, and 0 or 200 for success."""
    has_failed = "message" in value and value.get("code", 0) not in _SUCCESS_CODES
    if error := value.get("error") or (has_failed and value):
        raise InputError(f"the node answered with an error: {describe_error(error)}")


def has_fields(value: Mapping[str, Any]) -> bool:
    """Whether it gives a header field by field, though some be missing or misspelt."""
    names = set(map(field_name, value))
    return "merkleroot" in names or len(names.intersection(_REQUIRED)) >= 4


def parse_reply(reply: object) -> Reply:
    """Accepts a reply parsed or as JSON text, with or without its JSON-RPC envelope."""
    if isinstance(reply, str) and "{" in reply:
        reply = reply.encode(errors="replace")  # json accepts a byte-order mark only in bytes
    if isinstance(reply, bytes | bytearray):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the reply is not JSON: {error}") from None
    if isinstance(reply, Mapping):
        refuse_error(reply)
        reply = reply.get("result", reply)
    if isinstance(reply, str):
        return Reply(from_hex(reply, "the header"))
    if not isinstance(reply, Mapping):
        raise InputError(f"the reply holds no block or header, but {reply!r:.40}")
    return from_fields(reply)


def from_fields(reply: Mapping[str, Any]) -> Reply:
    names = names_in(reply)
    if missing := [name for name in _REQUIRED if name not in names]:
        raise InputError(f"the reply lacks {', '.join(missing)}")
    header, height = _header(reply, names), as_height(reply.get(names.get("height", "height")))
    stated = sized_hex(reply, names["hash"], 32) if "hash" in names else None
    if stated:
        for candidate in _candidates(header, reply, height):
            if block_hash(candidate) == stated:
                return Reply(candidate, stated, height)

    needed = ("blockcommitments",) if height == 0 else ("previousblockhash", "blockcommitments")
    if not (lacking := [name for name in needed if name not in names]):
        return Reply(header, stated, height)
    doubt = (
        f"the reply lacks {' and '.join(lacking)}, and the header cannot be rebuilt from its other "
        "fields. Give the reply to `getblock`, or the header as hex"
    )
    if stated:
        raise InputError(doubt)
    return Reply(header, None, height, doubt)


def as_height(height: object) -> int | None:
    """A node gives -1 for a block that is not in its chain, and a spreadsheet 1,000 or 1000.0."""
    if isinstance(height, str | float) and (written := _HEIGHT.fullmatch(str(height))):
        height = int(written[1].replace(",", ""))
    return height if type(height) is int and 0 <= height < 1 << 32 else None


def _header(reply: Mapping[str, Any], names: Mapping[str, str]) -> bytes:
    def backwards(name: str, size: int = 32) -> bytes:
        digits = sized_hex(reply, names[name], size) if name in names else ZERO_HASH
        return bytes.fromhex(digits)[::-1]

    def number(name: str, least: int = 0) -> bytes:
        if not least <= (value := integer(reply[names[name]], names[name])) < 1 << 32:
            raise InputError(f"{names[name]} must be an integer from 0 to 2**32 - 1")
        return (value % 2**32).to_bytes(4, "little")

    fourth = backwards("blockcommitments" if "blockcommitments" in names else "chainhistoryroot")
    if "blockcommitments" not in names and not any(fourth):  # the block is from before Heartwood
        fourth = backwards("finalsaplingroot")
    return (
        number("version", least=-(2**31))  # nodes print it signed
        + backwards("previousblockhash")
        + backwards("merkleroot")
        + fourth
        + number("time")
        + (backwards("bits", 4) if isinstance(reply[names["bits"]], str) else number("bits"))
        + backwards("nonce")
        + with_size(from_hex(reply[names["solution"]], names["solution"]))
    )


def _candidates(header: bytes, reply: Mapping[str, Any], height: int | None) -> Iterator[bytes]:
    """With each fourth field to try: forks rename it, and Bitcoin Gold has the height there."""
    yield header
    for value in (ZERO_HASH, f"{height or 0:064x}", *reply.values()):
        if isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{64}", value):
            yield header[:68] + bytes.fromhex(value)[::-1] + header[100:]


def sized_hex(fields: Mapping[str, Any], name: str, size: int) -> str:
    value = from_hex(fields.get(name), name)
    if len(value) != size:
        raise InputError(f"{name} must have {2 * size} hex digits, not {2 * len(value)}")
    return value.hex()


def describe_error(error: object) -> str:
    if isinstance(error, Mapping) and "message" in error:
        return f"{error['message']!s:.500} (code {error.get('code')!s:.20})"
    return f"{error!s:.500}"


def hash_mismatch(computed: str, stated: str | None) -> str | None:
    if stated in (None, computed):
        return None
    return f"the stated block hash {stated} differs from the computed one, {computed}"
