"""Finds the records in a JSON value, or in a table's row.

    value  = hex | bytes | array | object      hex and bytes are read as in binary.py
    array  = value*, each of which holds a header; or a row: one such, with numbers and hashes
    object = a node's reply | a vector record | headers by height or by hash | any other fields

An object's fields that are about one block are one record, and statements.py holds it to them.
Whatever may be a header becomes a record or an error, except a block's or a vector's other fields.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from ..errors import InputError, WrongTypeError
from ..header import DATA_SIZE, NONCE_OFFSET
from ..wire import header_start, replies
from ..wire.blocks import Remark
from ..wire.hex_text import from_hex
from ..wire.lookahead import Lookahead
from . import binary, statements
from .record import Content, Entry, Record
from .statements import Statement

Found = list[Content | Remark]

_FORM = re.compile(r"header|block|hex|raw|decoded|serialized|verbose|json|bytes")
_MEANS_HEADERS = re.compile(r"(?:header|block|hex|raw)+s?(?:hex|raw)?|result")
_MEANS_A_PART = re.compile(
    r"(?:raw|v|coinbase)?(?:txn?|transaction)s?(?:hex)?|coinbase|input|indices|solutions?"
)
_POSTGRESQL_PREFIX = re.compile(r"\\{1,2}x")
_ITEM = "the item"  # what an error calls a value that has no name
_SHARED_FIELDS = ("n", "k", "personalization")


class _Name(NamedTuple):
    """What a field's name says."""

    block: str  # which block it is about: "tip" in tip_header and tip_hash, and "" in raw_block
    is_meant: bool  # as headers, however damaged they are
    is_part: bool  # of a block or a vector, and long hex that is no header
    field: str  # of that block, which it states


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


def as_bytes(value: object) -> bytes | None:
    """Of a list of bytes in decimal, which Java writes with signs."""
    is_bytes = isinstance(value, list) and value and all(map(_is_byte, value))
    return bytes(byte % 256 for byte in value) if is_bytes and isinstance(value, list) else None


def entries(line: int, value: object, split: bool) -> list[Entry]:
    """Without `split`, hex or a list of bytes is just its bytes."""
    if not split:
        with suppress(InputError, WrongTypeError):
            return [Entry(line, as_bytes(value) or from_hex(value, _ITEM))]
    return [Entry(line, content) for content in records(value)]


def records(value: object) -> Found:
    """Of an item in a list of headers, which must hold one."""
    return _within(value, _ITEM, is_meant=True) or [_no_header(value)]


def in_list(items: list[Any], *, is_meant: bool) -> list[Found]:
    """What each item holds. It is a list of headers, or a row: one of them with its numbers."""
    found = [_within(item, _ITEM, is_meant=is_meant and not _is_cell(item)) for item in items]
    holders = [number for number, each in enumerate(found) if each]
    if not holders:
        return [[_no_header(item)] * is_meant for item in items]
    held = [each for number in holders for each in found[number] if isinstance(each, Record)]
    hashes = [text for text in map(statements.as_hash, items) if text]
    wrong = statements.strangers(held, hashes) if hashes and held else []
    if wrong and len(held) == 1 and found[holders[0]] == held:
        found[holders[0]], wrong = [statements.held_to(held[0], ("hash", wrong[0]))], []
    for number, item in enumerate(items):
        stated = statements.as_hash(item)
        belongs = stated not in wrong if stated else len(holders) == 1 and _is_cell(item)
        if not (found[number] or belongs):
            found[number] = [_no_header(item)]
    return found


def _within(value: object, name: str, *, is_meant: bool) -> Found:
    try:
        if isinstance(value, dict):
            return _in_object(value)
        if isinstance(value, InputError):
            raise value
        if isinstance(value, str) and (is_meant or may_be_header(value)):
            prefix = _POSTGRESQL_PREFIX.match(value)
            return _split(from_hex(value[prefix.end() :] if prefix else value, name), name)
        if not isinstance(value, list):
            return []
        if may_be_header(value) or (is_meant and as_bytes(value)):
            if not (raw := as_bytes(value)):
                raise InputError(f"{name} has an item that is no byte")
            return _split(raw, name)
        each = in_list(value, is_meant=is_meant)
        return [content for found in each for content in found]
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
    if error := replies.error_in(value):
        raise error
    if value and all(name.isdecimal() or statements.as_hash(name) for name in value):
        rows = [[int(name) if len(name) < 20 else name, inner] for name, inner in value.items()]
        return _within(rows, "", is_meant=False)

    forms, stated, found = _sorted_fields(value)
    by_block = {block: reduce(statements.merged, each) for block, each in forms.items()}
    listed = [each for each in found if isinstance(each, Record)]
    if len({(each.data, each.solutions) for each in by_block.values()}) == 1 and not listed:
        # There is one block, so what is stated of no block in particular is stated of it.
        stated[""] += [each for block in by_block if block for each in stated[block]]
        by_block = {"": reduce(statements.merged, by_block.values())}
    elif "" not in by_block and (held := [*listed, *by_block.values()]):
        hashes = (statements.as_hash(inner) for name, inner in stated[""] if name == "hash")
        if statements.strangers(held, list(filter(None, hashes))):
            found.append(InputError("the stated hash is that of none of the headers beside it"))
    found[:0] = (statements.held_to(each, *stated[block]) for block, each in by_block.items())
    if {"hex", "max"} <= value.keys() and value.get("count", len(found)) != len(found):  # Electrum
        found.append(InputError(f"the reply counts {value['count']!r:.20} headers"))
    if not found and any(inner is None and _name(name).is_meant for name, inner in value.items()):
        return [value]
    return [_with_fields(each, value, is_alone=len(found) == 1) for each in found]


def _sorted_fields(
    value: dict[str, Any],
) -> tuple[dict[str, list[Record]], dict[str, list[Statement]], Found]:
    """For each block its forms and what is stated of it; and whatever else the fields hold."""
    forms: dict[str, list[Record]] = defaultdict(list)
    stated: dict[str, list[Statement]] = defaultdict(list, {"": _stated(value)})
    found: Found = []
    names = {name: _name(name) for name in value}
    in_hex = {n.block for name, n in names.items() if not n.is_part and may_be_header(value[name])}
    is_record = "input" in value or replies.has_fields(value)
    if "input" in value or (is_record and "" not in in_hex):
        forms[""].append(Record.parse(value))
        checked = ("hash", "height", *["previousblockhash", "merkleroot"] * ("input" not in value))
        stated[""] = [each for each in stated[""] if each[0] in checked]
    for name in sorted(names, key=lambda name: names[name].is_part):
        inner, (block, is_meant, is_part, field) = value[name], names[name]
        found += _within(name, "a field's name", is_meant=False) if len(name) > 64 else []
        is_header = block in ("", "s") or ("header" in name.lower() and "input" not in value)
        is_other = is_record and not is_header
        if is_other or (is_part and (forms or "indices" in value)):
            continue  # a block's or a vector's other fields
        if field and not may_be_header(inner) and not isinstance(inner, dict | list):
            stated[block] += [(field, inner)] if block else []
            continue
        held = _within(inner, name, is_meant=is_meant)
        is_one = len(held) == 1 and (not isinstance(inner, list) or may_be_header(inner))
        if isinstance(inner, dict) and block in in_hex and (not held or replies.has_fields(inner)):
            stated[block] += _stated(inner)  # it only describes the hex, and may lack a field
        elif is_one and isinstance(held[0], Record):
            forms[block].append(held[0])
        else:
            found += held
    return forms, stated, found


def _stated(value: dict[str, Any]) -> list[Statement]:
    names = statements.NAMES - (set() if replies.has_fields(value) else statements.AMBIGUOUS)
    fields = ((replies.field_name(name), inner) for name, inner in value.items())
    return [each for each in fields if each[0] in names and not isinstance(each[1], dict)]


def _with_fields(content: Content | Remark, value: dict[str, Any], *, is_alone: bool) -> Any:
    """Parameters hold for every header within, and a vector's other fields for its own."""
    if not isinstance(content, Record):
        return content
    is_named = isinstance(value.get("header", value.get("block")), str)
    is_vector = is_named or ("height" in value and not replies.has_fields(value))
    if is_vector and is_alone and not content.fields and "result" not in value:
        return replace(content, fields=value)
    names = _SHARED_FIELDS if "n" in value and "k" in value else _SHARED_FIELDS[2:]
    shared = {name: value[name] for name in names if name in value}
    return replace(content, fields=shared | dict(content.fields)) if shared else content


@lru_cache(maxsize=256)
def _name(name: str) -> _Name:
    plain = replies.field_name(name)
    is_meant, is_part = (bool(each.fullmatch(plain)) for each in (_MEANS_HEADERS, _MEANS_A_PART))
    if plain in statements.NAMES:
        return _Name("", is_meant, is_part, plain)
    field = next(filter(plain.endswith, ("hash", "height")), "")
    return _Name(_FORM.sub("", plain.removesuffix(field)), is_meant, is_part, field)


def _is_byte(item: object) -> bool:
    return type(item) is int and -128 <= item < 256


def _is_cell(item: object) -> bool:
    return type(item) in (int, float) or statements.as_hash(item) is not None


def _no_header(item: object) -> Content:
    """An object is given as it is, for the record's parser to say what it lacks."""
    if isinstance(item, dict):
        return item
    return InputError(f"{'null' if item is None else f'{item!r:.40}'} stands in place of a header")
