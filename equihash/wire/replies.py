"""Replies to `getblock` and `getblockheader`, from zebrad, zcashd and its forks."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..arguments import integer
from ..errors import InputError
from . import HEADER_LAYOUT, block_hash, with_size
from .hex_text import from_hex

ZERO_HASH = "0" * 64
_FOURTH = slice(68, 100)

# Names of a header's fourth field, best first. Only the first is sure to be that field.
_FOURTH_FIELD = ("blockcommitments", "chainhistoryroot", "finalsaplingroot")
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


def fields_of(value: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are not null, by the nodes' names. Their own spelling outranks others."""
    fields: dict[str, Any] = {}
    for name, inner in value.items():
        known = field_name(str(name))
        if inner is not None and (known not in fields or known == name):
            fields[known] = inner
    return fields


def is_reply(value: Mapping[str, Any]) -> bool:
    return bool({"result", "error", "code"} & value.keys()) or has_fields(value)


def error_in(value: Mapping[str, Any]) -> InputError | None:
    """Many services send a code and a message with every reply, and 0 or 200 for success."""
    has_failed = "message" in value and value.get("code", 0) not in _SUCCESS_CODES
    if error := value.get("error") or (has_failed and value):
        return InputError(f"the node answered with an error: {describe_error(error)}")
    return None


def has_fields(value: Mapping[str, Any]) -> bool:
    """Whether it gives a header field by field, though some be missing or misspelt."""
    names = set(map(field_name, value))
    return "merkleroot" in names or len(names.intersection(_REQUIRED)) >= 4


def decoded(reply: object) -> object:
    """Parses `reply` if it is JSON text, and otherwise returns it as it is."""
    if isinstance(reply, str) and "{" in reply:
        reply = reply.encode(errors="replace")  # json accepts a byte-order mark only in bytes
    if isinstance(reply, bytes | bytearray):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the reply is not JSON: {error}") from None
    return reply


def parse_reply(reply: object) -> Reply:
    """Accepts a reply with or without its JSON-RPC envelope."""
    if isinstance(reply, Mapping):
        if error := error_in(reply):
            raise error
        reply = reply.get("result", reply)
    if isinstance(reply, str):
        return Reply(from_hex(reply, "the header"))
    if not isinstance(reply, Mapping):
        raise InputError(f"the reply holds no block or header, but {reply!r:.40}")

    fields = fields_of(reply)
    if missing := [name for name in _REQUIRED if name not in fields]:
        raise InputError(f"the reply lacks {', '.join(missing)}")
    spelled = {field_name(str(name)): str(name) for name in reply}
    header, height = _header(fields, spelled), height_of(fields)
    stated = sized_hex(fields, "hash", 32) if "hash" in fields else None
    if stated and stated != block_hash(header):
        for value in _other_fourth_fields(fields, height):
            other = header[: _FOURTH.start] + bytes.fromhex(value)[::-1] + header[_FOURTH.stop :]
            if block_hash(other) == stated:
                return Reply(other, stated, height)

    lacking = [name for name in ("previousblockhash", _FOURTH_FIELD[0]) if name not in fields]
    if height == 0 and "previousblockhash" in lacking:
        lacking.remove("previousblockhash")
    if not lacking or stated == block_hash(header):
        return Reply(header, stated, height)
    doubt = (
        f"the reply lacks {' and '.join(lacking)}, and the header cannot be rebuilt from its other "
        "fields. Give the reply to `getblock`, or the header as hex"
    )
    if stated:
        raise InputError(doubt)
    return Reply(header, None, height, doubt)


def height_of(fields: Mapping[str, Any]) -> int | None:
    """A node gives -1 for a block that is not in its chain, and a spreadsheet 1,000 or 1000.0."""
    height = fields.get("height")
    if isinstance(height, str | float) and (written := _HEIGHT.fullmatch(str(height))):
        height = int(written[1].replace(",", ""))
    return height if type(height) is int and 0 <= height < 1 << 32 else None


def _header(fields: Mapping[str, Any], spelled: Mapping[str, str]) -> bytes:
    """An error names a field as the reply has `spelled` it."""
    fields = {"previousblockhash": ZERO_HASH, **fields}
    # From Heartwood on, finalsaplingroot is not in the header. Before, chainhistoryroot is zeros.
    names = [name for name in _FOURTH_FIELD if name in fields]
    if "chainhistoryroot" in names and fields["chainhistoryroot"] == ZERO_HASH:
        names.remove("chainhistoryroot")

    def digits(name: str, size: int) -> str:
        own = spelled.get(name, name)
        return sized_hex({own: fields[name]}, own, size)

    def little_endian(name: str) -> bytes:
        return bytes.fromhex(digits(name, 32))[::-1]

    def number(name: str, least: int = 0) -> int:
        if not least <= (value := integer(fields[name], spelled[name])) < 1 << 32:
            raise InputError(f"{spelled[name]} must be an integer from 0 to 2**32 - 1")
        return value % 2**32

    is_hex = isinstance(fields["bits"], str)
    data = HEADER_LAYOUT.pack(
        number("version", least=-(2**31)),  # nodes print it signed
        little_endian("previousblockhash"),
        little_endian("merkleroot"),
        little_endian(names[0]) if names else bytes(32),
        number("time"),
        int(digits("bits", 4), 16) if is_hex else number("bits"),
        little_endian("nonce"),
    )
    return data + with_size(from_hex(fields["solution"], spelled["solution"]))


def _other_fourth_fields(fields: Mapping[str, Any], height: int | None) -> list[str]:
    """Other values to try: forks rename the fourth field, and Bitcoin Gold has the height there."""
    hashes = (value for value in fields.values() if isinstance(value, str))
    hashes = (value for value in hashes if re.fullmatch(r"[0-9a-fA-F]{64}", value))
    return [ZERO_HASH, f"{height or 0:064x}", *hashes]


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
