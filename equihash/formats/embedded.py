"""Finds the records in a JSON object: itself, or the replies and the hex that it holds."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._encoding import replies
from .._encoding.hex_text import from_hex, hex_digits
from ..errors import InputError
from ..header import DATA_SIZE
from . import blocks, signs
from .entry import Content, Remark
from .window import Window

# Whatever stands under these names is meant as headers or blocks, however damaged it is.
_NAMES = {"result", "hex", "header", "headers", "block", "blocks", "rawblock", "rawheader", "raw"}


def records(value: dict[str, Any]) -> Iterator[Content | Remark]:
    """An object that holds nothing is given as it is, for the record's parser to refuse."""
    found = _within(value)
    yield next(found, value)
    yield from found


def _within(value: Mapping[str, Any]) -> Iterator[Content | Remark]:
    if "input" in value or replies.error_in(value):
        yield dict(value)
    elif isinstance(value.get("header") or value.get("block"), str) and "result" not in value:
        yield from _with_fields(value)
    elif replies.has_fields(value):
        yield dict(value)
    else:
        # An Electrum server gives a height beside one header.
        for name, inner in value.items():
            found = _under(name, inner)
            if isinstance(inner, str) and type(value.get("height")) is int:
                found = _annotated(list(found), value)
            yield from found


def _under(name: str, value: object) -> Iterator[Content | Remark]:
    items = value if isinstance(value, list) and not _is_bytes(value) else [value]
    is_wanted = replies.field_name(name) in _NAMES or any(map(_is_header, items))
    for item in items:
        if isinstance(item, Mapping):
            is_listed = is_wanted and isinstance(value, list)
            yield from records(dict(item)) if is_listed else _within(item)
        elif isinstance(item, list) and not _is_bytes(item):
            yield from _under(name, item)
        elif is_wanted and isinstance(item, str | list):
            yield from _split(name, item)


def _with_fields(value: Mapping[str, Any]) -> Iterator[Content | Remark]:
    """As `equihash genesis --json` writes it: a header, its block, or both."""
    parts = [list(_split(name, value[name])) for name in ("header", "block") if value.get(name)]
    if any(part != parts[0] for part in parts):
        yield InputError("the block does not start with the header beside it")
    yield from _annotated(parts[0], value)


def _annotated(
    found: list[Content | Remark], fields: Mapping[str, Any]
) -> Iterator[Content | Remark]:
    """Parameters hold for every header, but a hash or a height only for a single one."""
    names = ["n", "k", "personalization", "id"]
    kept = fields if len(found) == 1 else {name: fields[name] for name in names if name in fields}
    for content in found:
        yield {**kept, "header": content.hex()} if isinstance(content, bytes) else content


def _split(name: str, value: object) -> Iterator[Content | Remark]:
    try:
        raw = (
            bytes(value) if isinstance(value, list) and _is_bytes(value) else from_hex(value, name)
        )
        if not raw:
            raise InputError(f"{name} is empty")
    except InputError as error:
        yield error
        return
    for entry in blocks.entries(Window(iter([(0, raw)]))):
        yield entry.content


def _is_bytes(value: list[Any]) -> bool:
    return bool(value) and all(type(item) is int and 0 <= item < 256 for item in value)


def _is_header(value: object) -> bool:
    """Under any other name, only a header's own signs show it."""
    if not isinstance(value, str) or len(value) <= 2 * DATA_SIZE:
        return False
    try:
        return signs.count_in_hex(hex_digits(value[: 4 * DATA_SIZE])) >= 2
    except InputError:
        return False
