"""Replies to `getblock` and `getblockheader`, from zebrad and zcashd."""

import json
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..header import NONCE_SIZE, ZERO_HASH, Header
from .hex_text import from_hex


def is_reply(value: Mapping[str, Any]) -> bool:
    return bool({"result", "error", "code", "merkleroot"} & value.keys())


def header_of(reply: object) -> Header:
    if isinstance(reply, str) and "{" in reply:
        reply = reply.encode(errors="replace")  # from bytes, json takes a byte-order mark
    if isinstance(reply, bytes | bytearray):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the reply is not JSON: {error}") from None
    header, stated = parse_reply(reply)
    if mismatch := hash_mismatch(header, stated):
        raise InputError(mismatch)
    return header


def parse_reply(reply: object) -> tuple[Header, str | None]:
    """The header, and the block hash that the reply states. The envelope is optional."""
    if isinstance(reply, Mapping):
        if error := reply.get("error") or ("code" in reply and reply):
            raise InputError(f"the node answered with an error: {describe_error(error)}")
        reply = reply.get("result", reply)
    if isinstance(reply, str):
        return Header.from_hex(reply), None
    if not isinstance(reply, Mapping):
        raise InputError(f"the reply holds no block or header, but {reply!r:.40}")

    required = ("version", "merkleroot", "time", "bits", "nonce", "solution")
    if missing := [name for name in required if name not in reply]:
        raise InputError(f"the reply lacks {', '.join(missing)}")
    fields = {"previousblockhash": ZERO_HASH, "finalsaplingroot": ZERO_HASH}
    fields |= {name: value for name, value in reply.items() if value is not None}
    # From Heartwood on the two differ, and only the first is in the header.
    commitments = "blockcommitments" if "blockcommitments" in fields else "finalsaplingroot"
    version = reply["version"]
    header = Header(
        # Nodes print it signed.
        version=version % 2**32 if type(version) is int and -(2**31) <= version < 0 else version,
        previous_hash=sized_hex(fields, "previousblockhash", 32),
        merkle_root=sized_hex(fields, "merkleroot", 32),
        commitments=sized_hex(fields, commitments, 32),
        time=reply["time"],
        bits=int(sized_hex(fields, "bits", 4), 16),
        nonce=int(sized_hex(fields, "nonce", NONCE_SIZE), 16),
        solution=from_hex(reply["solution"], "solution"),
    )
    return header, sized_hex(fields, "hash", 32) if "hash" in fields else None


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
