"""Finds the records in a JSON value, or in a table's row.

    value  = hex | bytes | array | object      hex and bytes are read as in binary.py
    array  = value*, each of which holds a header; or a row: one such value, with numbers and hashes
    object = a node's reply | a vector record | headers by height or by hash | any other fields

An object's fields that are about one block make one record, which statements.py checks against
them. Whatever may be a header becomes a record or an error, except the other fields of a reply or
a vector record.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from ..errors import InputError
from ..wire import DATA_SIZE, NONCE_OFFSET, header_start, replies
from ..wire.blocks import Remark
from ..wire.hex_text import from_hex
from ..wire.lookahead import Lookahead
from . import binary
from .record import PARAMS_FIELDS, Content, Record
from .statements import NAMES, Statement, as_hash, held_to, merged, stated_in, strangers

Found = list[Content | Remark]

_FORM = re.compile(r"header|block|hex|raw|decoded|serialized|verbose|json|bytes")
_MEANS_HEADERS = re.compile(r"(?:header|block|hex|raw)+s?(?:hex|raw)?|result")
_MEANS_A_PART = re.compile(
    r"(?:raw|v|coinbase)?(?:txn?|transaction)s?(?:hex)?|coinbase|input|indices|solutions?"
)
_POSTGRESQL_PREFIX = re.compile(r"^\\{1,2}x")
_ITEM = "the item"  # what an error calls a value that has no name


class _Name(NamedTuple):
    """What a field's name says of its value."""

    block: str  # which block it is about: "tip" in tip_header, and "" in raw_block
    is_meant: bool  # it holds headers, however damaged they are
    is_part: bool  # it is a part of a block, which may be long hex and yet no header
    field: str  # the field of that block which it states: "hash" in tip_hash


def records(value: object) -> Found:
    """The records in a value that must hold at least one."""
    return _within(value, _ITEM, is_meant=True) or [_no_header(value)]


def may_be_header(value: object) -> bool:
    """Mostly hex or bytes, and long enough for a header; or the start of one, cut short."""
    if isinstance(value, list):
        return len(value) >= DATA_SIZE and 2 * sum(map(_is_byte, value)) >= len(value)
    if not isinstance(value, str):
        return False
    if len(value) < 2 * DATA_SIZE:
        return header_start.is_common(value) and len(value) not in (8, 64)
    others = value.encode(errors="replace").translate(None, b"0123456789abcdefABCDEFx")
    return 2 * len(others) <= len(value)


def as_bytes(value: object, name: str = _ITEM) -> bytes:
    """From hex, or from a list of bytes in decimal, which Java writes with signs."""
    if not isinstance(value, list):
        return from_hex(_POSTGRESQL_PREFIX.sub("", value) if type(value) is str else value, name)
    if not all(map(_is_byte, value)):
        raise InputError(f"{name} has an item that is no byte")
    return bytes(byte % 256 for byte in value)


def in_list(items: list[Any], *, is_meant: bool = False) -> Found:
    """The records in a list of headers, or in a row: one header with its numbers and hashes."""
    held = [_within(item, _ITEM, is_meant=is_meant and not _is_cell(item)) for item in items]
    if not (holders := sum(map(bool, held))):
        return list(map(_no_header, items)) if is_meant else []
    found: Found = []
    for item, own in zip(items, held, strict=True):
        may_be_beside = _is_cell(item) if holders == 1 else as_hash(item)
        found += own if own or may_be_beside else [_no_header(item)]
    return _with_hashes(found, items)


def _within(value: object, name: str, *, is_meant: bool) -> Found:
    try:
        if isinstance(value, dict):
            return _in_object(value)
        if (is_meant and isinstance(value, str)) or may_be_header(value):
            return _split(as_bytes(value, name), name)
        if isinstance(value, list):
            return in_list(value, is_meant=is_meant)
        return [value] if isinstance(value, InputError) else []
    except InputError as error:
        return [error]


def _split(raw: bytes, name: str) -> Found:
    if header_start.announced_end(raw) == len(raw) and raw[0]:  # the usual case, worth a short cut
        return [Record.parse(raw)]
    if len(raw) < DATA_SIZE and len(raw) != NONCE_OFFSET:
        raise InputError(f"{name} has {len(raw)} bytes, and a header has at least {DATA_SIZE}")
    found: Found = []
    for _, content in binary.entries(Lookahead.of(raw)):
        try:
            found.append(Record.parse(content) if isinstance(content, bytes) else content)
        except InputError as error:
            found.append(error)
    return found


def _in_object(value: dict[str, Any]) -> Found:
    replies.refuse_error(value)
    if value and all(name.isdecimal() or as_hash(name) for name in value):
        rows = [[int(name) if len(name) < 20 else name, inner] for name, inner in value.items()]
        return in_list(rows)

    blocks, stated, found = _in_fields(value)
    is_one = len({(each.data, each.solutions) for each in blocks.values()}) == 1
    if is_one and not any(isinstance(each, Record) for each in found):
        # There is one block, so whatever is stated is stated of it.
        stated[""] += [each for block in blocks if block for each in stated[block]]
        blocks = {"": reduce(merged, blocks.values())}
    found[:0] = (held_to(record, stated[block]) for block, record in blocks.items())
    if "" not in blocks:
        found = _with_hashes(found, [inner for name, inner in stated[""] if name == "hash"])
    if "max" in value and "hex" in value and value.get("count", len(found)) != len(found):
        found.append(InputError(f"the reply counts {value['count']!r:.20} headers"))  # Electrum's
    if not found and any(inner is None and _name(name).is_meant for name, inner in value.items()):
        return [_no_header(None)]
    return [_with_fields(each, value, is_alone=len(found) == 1) for each in found]


def _in_fields(
    value: dict[str, Any],
) -> tuple[dict[str, Record], dict[str, list[Statement]], Found]:
    """For each block its record and what is stated of it; and whatever else the fields hold."""
    names = {name: _name(name) for name in value}
    in_hex = {n.block for name, n in names.items() if not n.is_part and may_be_header(value[name])}
    is_vector, is_reply = "input" in value, "input" not in value and replies.has_fields(value)
    blocks = {"": Record.of_vector(value)} if is_vector else {}
    if is_reply and "" not in in_hex:  # beside its hex, a reply only describes the block
        blocks[""] = Record.of_reply(value)
    stated = defaultdict(list, {"": stated_in(value, is_reply, is_source=bool(blocks))})
    found: Found = []
    for name in sorted(names, key=lambda name: names[name].is_part):
        inner, (block, is_meant, is_part, field) = value[name], names[name]
        found += _within(name, "a field's name", is_meant=False) if len(name) > 64 else []
        is_header = block in ("", "s") or (is_reply and (is_meant or "header" in name.lower()))
        is_other = (is_vector or is_reply) and not is_header
        if is_other or (is_part and (blocks or "indices" in value)):
            continue  # a block's or a vector's other fields
        if field and not may_be_header(inner) and not isinstance(inner, dict | list):
            stated[block] += [(field, inner)] if block else []
            continue
        held = _within(inner, name, is_meant=is_meant)
        is_one = len(held) == 1 and (not isinstance(inner, list) or may_be_header(inner))
        if isinstance(inner, dict) and block in in_hex and (replies.has_fields(inner) or not held):
            stated[block] += stated_in(inner, replies.has_fields(inner))  # it may lack a field
        elif is_one and isinstance(held[0], Record):
            blocks[block] = merged(blocks[block], held[0]) if block in blocks else held[0]
        else:
            found += held
    return blocks, stated, found


def _with_hashes(found: Found, beside: list[Any]) -> Found:
    """Each hash among the values `beside` the records must belong to one of them."""
    held = [each for each in found if isinstance(each, Record)]
    hashes = list(filter(None, map(as_hash, beside)))
    if not (held and hashes and (wrong := strangers(held, hashes))):
        return found
    if len(found) == 1:
        return [held_to(held[0], [("hash", wrong[0])])]
    return [*found, InputError(f"the hash {wrong[0]} belongs to none of the headers beside it")]


def _with_fields(content: Content | Remark, value: dict[str, Any], *, is_alone: bool) -> Any:
    """An object's parameters apply to every header in it. A lone header gets all its fields."""
    if not isinstance(content, Record):
        return content
    if is_alone and not content.fields and type(value.get("header", value.get("block"))) is str:
        return replace(content, fields=value)
    names = PARAMS_FIELDS if "n" in value and "k" in value else PARAMS_FIELDS[2:]
    shared = {name: value[name] for name in names if name in value}
    return replace(content, fields=shared | dict(content.fields)) if shared else content


@lru_cache(maxsize=256)
def _name(name: str) -> _Name:
    plain = replies.field_name(name)
    is_meant, is_part = (bool(each.fullmatch(plain)) for each in (_MEANS_HEADERS, _MEANS_A_PART))
    field = plain if plain in NAMES else next(filter(plain.endswith, ("hash", "height")), "")
    return _Name(_FORM.sub("", plain.removesuffix(field)), is_meant, is_part, field)


def _is_byte(item: object) -> bool:
    return type(item) is int and -128 <= item < 256


def _is_cell(item: object) -> bool:
    return type(item) in (int, float) or as_hash(item) is not None


def _no_header(item: object) -> Content:
    """An object is passed on as it is, since `equihash vectors` reads some that hold no header."""
    if isinstance(item, dict):
        return item
    return InputError(f"{'null' if item is None else f'{item!r:.40}'} stands in place of a header")
