"""The messages of Stratum (ZIP 301), with the liberties that real pools take."""

import json
import re
from typing import Any

from ..errors import InputError
from ..header import NONCE_SIZE, Header
from ..params import Params, personalization_bytes
from ..wire import with_size
from ..wire.hex_text import from_hex, hex_digits
from .job import Share

# Pools give a share's difficulty as Zcash's easiest target over the share's.
DIFFICULTY_ONE = 2**243
STALE, UNAUTHORISED, NOT_SUBSCRIBED = 21, 24, 25
_NOTIFY_FIELDS = {"version": 4, "hash": 32, "root": 32, "reserved": 32, "time": 4, "bits": 4}
_VERUS_VERSION = 0x10004
_TIME = slice(100, 104)


def parse_line(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise InputError("it is not a JSON object")
    return message


def parse_error(reply: dict[str, Any]) -> tuple[object, object] | None:
    """The code and message, which come as a list, an object or bare text."""
    match reply.get("error"):
        case None | False | [] | "":
            return None
        case [code, message, *_] | {"code": code, "message": message}:
            return code, message
        case {"message": message} | message:
            return None, message


def parse_nonce1(text: object) -> bytes:
    nonce1 = from_hex(text, "nonce1")
    if len(nonce1) >= NONCE_SIZE:
        raise InputError(f"a nonce1 of {len(nonce1)} bytes leaves nothing to mine")
    return nonce1


def parse_target(text: object) -> int:
    """Some pools drop leading zeros."""
    digits = hex_digits(text) if isinstance(text, str) else ""
    if not 0 < len(digits) <= 64:
        raise InputError("a target has up to 64 hex digits")
    return int(digits, 16)


def parse_header(values: list[Any]) -> Header:
    """From the fields of `mining.notify` after the job's id, which are in header byte order."""
    sizes = [len(hex_digits(text)) // 2 if isinstance(text, str) else None for text in values]
    if sizes != list(_NOTIFY_FIELDS.values()):
        raise InputError("the job's fields are not a Zcash header's; its puzzle may be another")
    parts = [from_hex(text, name) for name, text in zip(_NOTIFY_FIELDS, values, strict=True)]
    header = Header.from_bytes(b"".join(parts) + bytes(NONCE_SIZE))
    if header.version == _VERUS_VERSION:
        raise InputError("the job is Verus's, whose puzzle is not Equihash")
    return header


def parse_params(extras: list[Any], default: Params) -> Params:
    """s-nomp ends `mining.notify` with such as "144_5", "BgoldPoW". Other extras mean nothing."""
    numbers = re.fullmatch(r"\[?(\d{1,3})[_, ]+(\d{1,2})\]?", str(extras[0])) if extras else None
    if not numbers:
        return default
    named = extras[1:] and extras[1]
    personalization = personalization_bytes(named) if named else default.personalization
    return Params(int(numbers[1]), int(numbers[2]), personalization)


def submission(share: Share) -> list[str]:
    """The time, `nonce2` and solution of `mining.submit`."""
    data = share.header.data
    nonce2 = data[len(share.job.fixed_bytes) :]
    return [data[_TIME].hex(), nonce2.hex(), with_size(share.header.solution or b"").hex()]
