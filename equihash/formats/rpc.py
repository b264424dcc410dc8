"""Replies to `getblock` and `getblockheader`, from zebrad, zcashd and its forks."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import InputError
from ..header import NONCE_SIZE, ZERO_HASH, Header
from .hex_text import from_hex

# Names of a header's fourth field, best first. Only the first is sure to be that field.
_FOURTH_FIELD = ("blockcommitments", "chainhistoryroot", "finalsaplingroot")
_REQUIRED = ("version", "merkleroot", "time", "bits", "nonce", "solution")


class Reply(NamedTuple):
    header: Header
    stated_hash: str | None = None
    height: int | None = None
    doubt: str | None = None  # why the header may not be the block's, where no hash shows it


def plain(name: str) -> str:
    """Explorers write merkleroot as merkleRoot or merkle_root."""
    return name.lower().replace("_", "")


def is_reply(value: Mapping[str, Any]) -> bool:
    return bool({"result", "error", "code"} & value.keys()) or has_fields(value)


def is_error(value: Mapping[str, Any]) -> bool:
    return bool(value.get("error")) or ("code" in value and "message" in value)


def has_fields(value: Mapping[str, Any]) -> bool:
    return "merkleroot" in map(plain, value)


def header_of(reply: object) -> Header:
    if isinstance(reply, str) and "{" in reply:
        reply = reply.encode(errors="replace")  # from bytes, json takes a byte-order mark
    if isinstance(reply, bytes | bytearray):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the reply is not JSON: {error}") from None
    header, stated, *_ = parse_reply(reply)
    if mismatch := hash_mismatch(header, stated):
        raise InputError(mismatch)
    return header


def parse_reply(reply: object) -> Reply:
    """The envelope is optional."""
    if isinstance(reply, Mapping):
        if error := reply.get("error") or ("code" in reply and reply):
            raise InputError(f"the node answered with an error: {describe_error(error)}")
        reply = reply.get("result", reply)
    if isinstance(reply, str):
        return Reply(Header.from_hex(reply))
    if not isinstance(reply, Mapping):
        raise InputError(f"the reply holds no block or header, but {reply!r:.40}")

    fields = {plain(str(name)): value for name, value in reply.items() if value is not None}
    if missing := [name for name in _REQUIRED if name not in fields]:
        raise InputError(f"the reply lacks {', '.join(missing)}")
    header, height = _header(fields), height_of(fields)
    stated = sized_hex(fields, "hash", 32) if "hash" in fields else None
    if stated and stated != header.hash:
        for value in _other_fourth_fields(fields, height):
            if header.replace(commitments=value).hash == stated:
                return Reply(header.replace(commitments=value), stated, height)

    lacking = [name for name in ("previousblockhash", _FOURTH_FIELD[0]) if name not in fields]
    if height == 0 and "previousblockhash" in lacking:
        lacking.remove("previousblockhash")
    if not lacking or stated == header.hash:
        return Reply(header, stated, height)
    doubt = (
        f"the reply lacks {' and '.join(lacking)}, and the header cannot be rebuilt from its other "
        "fields. Give the reply to `getblock`, or the header as hex"
    )
    if stated:
        raise InputError(doubt)
    return Reply(header, None, height, doubt)


def height_of(fields: Mapping[str, Any]) -> int | None:
    """A node gives -1 for a block that is not in its chain."""
    height = fields.get("height")
    if isinstance(height, str) and re.fullmatch(r"[0-9]{1,10}", height):
        return int(height)
    return height if type(height) is int and 0 <= height < 1 << 32 else None


def _header(fields: Mapping[str, Any]) -> Header:
    fields = {"previousblockhash": ZERO_HASH, **fields}
    # From Heartwood on, finalsaplingroot is not in the header. Before, chainhistoryroot is zeros.
    names = [name for name in _FOURTH_FIELD if name in fields]
    if "chainhistoryroot" in names and fields["chainhistoryroot"] == ZERO_HASH:
        names.remove("chainhistoryroot")
    version, bits = fields["version"], fields["bits"]
    return Header(
        # Nodes print it signed.
        version=version % 2**32 if type(version) is int and -(2**31) <= version < 0 else version,
        previous_hash=sized_hex(fields, "previousblockhash", 32),
        merkle_root=sized_hex(fields, "merkleroot", 32),
        commitments=sized_hex(fields, names[0], 32) if names else ZERO_HASH,
        time=fields["time"],
        bits=int(sized_hex(fields, "bits", 4), 16) if isinstance(bits, str) else bits,
        nonce=int(sized_hex(fields, "nonce", NONCE_SIZE), 16),
        solution=from_hex(fields["solution"], "solution"),
    )


def _other_fourth_fields(fields: Mapping[str, Any], height: int | None) -> list[str]:
    """Forks have their own names for it. Bitcoin Gold has the height there."""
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


def hash_mismatch(header: Header, stated: str | None) -> str | None:
    if stated is None or stated == header.hash:
        return None
    return f"the stated block hash {stated} differs from the computed one, {header.hash}"
