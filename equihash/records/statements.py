"""Checks a record against what is stated beside it: its hash, its height and its fields."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..wire import DATA_SIZE, replies, with_size
from .record import Record, solutions_in

Statement = tuple[str, object]  # a field's name as nodes spell it, and its value

_PARTS = {
    "version": slice(0, 4),
    "previousblockhash": slice(4, 36),
    "merkleroot": slice(36, 68),
    "blockcommitments": slice(68, 100),
    "time": slice(100, 104),
    "bits": slice(104, 108),
    "nonce": slice(108, 140),
}
NAMES = {"hash", "height", "solution", "solutions", *_PARTS}
# An envelope may have a version, a time or a nonce of its own, so only a reply's are checked.
_OUTSIDE_A_REPLY = NAMES - {"version", "blockcommitments", "time", "nonce"}
_HASH = re.compile(r"(?:0[xX]|\\{1,2}x)?([0-9a-fA-F]{64})")


def as_hash(value: object) -> str | None:
    found = _HASH.fullmatch(value) if isinstance(value, str) else None
    return found[1].lower() if found else None


def stated_in(value: dict[str, Any], is_reply: bool, *, is_source: bool = False) -> list[Statement]:
    """What an object states of a block. Fields that the header was built from need no check."""
    names = NAMES if is_reply else _OUTSIDE_A_REPLY
    if is_source:  # a reply may give a hash under two spellings
        names = {"hash", "height", *["previousblockhash", "merkleroot"] * is_reply}
    fields = ((replies.field_name(name), inner) for name, inner in value.items())
    return [each for each in fields if each[0] in names and not isinstance(each[1], dict)]


def held_to(record: Record, stated: Iterable[Statement]) -> Record:
    """Raises at a contradiction. A wrong hash is kept instead, and fails the record's check."""
    for name, value in stated:
        if value in (None, "") or (name != "height" and len(record.data) != DATA_SIZE):
            continue
        if name == "height":
            record = _with_height(record, value)
        elif name == "hash":
            record = _with_hash(record, value)
        elif name not in _PARTS and not record.solutions:
            record = replace(record, solutions=solutions_in({name: value}))
        elif not _agrees(record, name, value):
            raise InputError(f"the header's {name} is not the {value!r:.70} stated beside it")
    return record


def merged(first: Record, second: Record) -> Record:
    """Two forms of one block as one record."""
    if first.data != second.data or not set(second.solutions) <= set(first.solutions):
        raise InputError("two forms of one block have different headers")
    first = replace(first, has_transactions=True) if second.has_transactions else first
    return held_to(first, [("height", second.height), ("hash", second.stated_hash)])


def strangers(records: Sequence[Record], hashes: Sequence[str]) -> list[str]:
    """Those of the `hashes` that are neither the hash nor a field of any of the records."""
    own = {text for record in records for text in _both_orders(record.own_hash)}
    if len(records) == 1 and own.intersection(hashes):  # the others may be anything
        return []
    own.update(*(_both_orders(r.data[part].hex()) for r in records for part in _PARTS.values()))
    return [text for text in hashes if text not in own]


def _with_height(record: Record, value: object) -> Record:
    if value in (-1, "-1"):  # the block is not in the node's chain
        return record
    if (height := replies.as_height(value)) is None:
        raise InputError(f"height must be a whole number below 2**32, not {value!r:.40}")
    if record.height not in (None, height):
        raise InputError(f"the height is stated as {record.height} and as {height}")
    return record if record.height == height else replace(record, height=height)


def _with_hash(record: Record, value: object) -> Record:
    if not (stated := as_hash(value)):
        raise InputError(f"a block hash must have 64 hex digits, not {value!r:.70}")
    own = record.own_hash
    stated = own if stated in _both_orders(own) else stated
    is_settled = record.stated_hash == stated or record.stated_hash not in (None, own)
    return record if is_settled else replace(record, stated_hash=stated)  # a wrong one stays


def _agrees(record: Record, name: str, value: object) -> bool:
    if name not in _PARTS:
        own = {*record.solutions, *map(with_size, record.solutions)}
        return own.issuperset(solutions_in({name: value}))
    part = record.data[_PARTS[name]]
    text = as_hash(value) or str(value).lower().removeprefix("0x")
    is_date = name == "time" and not text.isdigit()
    return is_date or text in (*_both_orders(part.hex()), str(int.from_bytes(part, "little")))


def _both_orders(digits: str) -> tuple[str, str]:
    """Nodes show a hash backwards, and databases often keep it as it is."""
    return digits, bytes.fromhex(digits)[::-1].hex()
