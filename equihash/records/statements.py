"""Holds a record to what is stated beside it: its hash, its height and its fields."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..errors import InputError
from ..header import DATA_SIZE
from ..wire import block_hash, replies, with_size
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
# An envelope may have these for its own use, so they count only among a header's other fields.
AMBIGUOUS = {"version", "blockcommitments", "time", "nonce"}
_HASH = re.compile(r"(?:0[xX]|\\{1,2}x)?([0-9a-fA-F]{64})")


def as_hash(value: object) -> str | None:
    found = _HASH.fullmatch(value) if isinstance(value, str) else None
    return found[1].lower() if found else None


def held_to(record: Record, *stated: Statement) -> Record:
    """Raises at a contradiction. A wrong hash is kept instead, and fails the record's check."""
    for name, value in stated:
        record = _held_to(record, name, value)
    return record


def _held_to(record: Record, name: str, value: object) -> Record:
    if value in (None, "") or (name == "height" and value in (-1, "-1")):  # off the node's chain
        return record
    if name == "height":
        if (height := replies.height_of({name: value})) is None:
            raise InputError(f"height must be a whole number below 2**32, not {value!r:.40}")
        if record.height not in (None, height):
            raise InputError(f"the height is stated as {record.height} and as {height}")
        return replace(record, height=height)
    if len(record.data) != DATA_SIZE:
        return record
    if name == "hash":
        if not (stated := as_hash(value)):
            raise InputError(f"a block hash must have 64 hex digits, not {value!r:.70}")
        own = _hash(record)
        if record.stated_hash not in (None, own):  # one wrong statement is enough
            return record
        return replace(record, stated_hash=own if stated in _both_orders(own) else stated)
    if name in _PARTS:
        part = record.data[_PARTS[name]]
        text = as_hash(value) or str(value).lower().removeprefix("0x")
        is_date = name == "time" and not text.isdigit()
        agrees = is_date or text in (*_both_orders(part.hex()), str(int.from_bytes(part, "little")))
    else:
        solutions = solutions_in({name: value})
        record = record if record.solutions else replace(record, solutions=solutions)
        agrees = set(solutions) <= {*record.solutions, *map(with_size, record.solutions)}
    if not agrees:
        raise InputError(f"the header's {name} is not the {value!r:.70} stated beside it")
    return record


def merged(first: Record, second: Record) -> Record:
    """Two forms of one block as one record."""
    if first.data != second.data or not set(second.solutions) <= set(first.solutions):
        raise InputError("two forms of one block have different headers")
    first = replace(first, has_transactions=True) if second.has_transactions else first
    return held_to(first, ("height", second.height), ("hash", second.stated_hash))


def strangers(records: Sequence[Record], hashes: Sequence[str]) -> list[str]:
    """Of hashes that have no name, those that are no hash and no field of any of the records."""
    own = {text for record in records for text in _both_orders(_hash(record))}
    if len(records) == 1 and own.intersection(hashes):  # the others may be anything
        return []
    own.update(*(_both_orders(r.data[part].hex()) for r in records for part in _PARTS.values()))
    return [text for text in hashes if text not in own]


def _hash(record: Record) -> str:
    return block_hash(record.data + b"".join(map(with_size, record.solutions[:1])))


def _both_orders(digits: str) -> tuple[str, str]:
    """Nodes show a hash backwards, and databases often keep it as it is."""
    return digits, bytes.fromhex(digits)[::-1].hex()
