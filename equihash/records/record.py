"""An input with its solutions, from whichever form it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

from ..errors import InputError
from ..header import DATA_SIZE, Header
from ..params import ZCASH, Params, personalization_bytes
from ..solution import as_bytes
from ..wire import block_hash, read_solution, replies, with_size
from ..wire.blocks import Remark
from ..wire.hex_text import from_hex


class BlockStart(bytes):
    """A header that its transactions follow."""


@dataclass(frozen=True)
class Record:
    data: bytes  # every byte hashed before the index
    solutions: tuple[bytes, ...] = ()
    stated_hash: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)  # of a vector record
    height: int | None = None  # where the record states one
    doubt: str | None = None  # why a reply may have been rebuilt wrongly, if nothing can show it
    has_transactions: bool = field(default=False, compare=False)  # they are never checked

    @classmethod
    def parse(cls, content: "Content") -> Self:
        if isinstance(content, bytes):
            if len(content) <= DATA_SIZE:
                return cls(content)
            solution = read_solution(content)
            is_longer = len(content) > DATA_SIZE + len(with_size(solution))
            is_block = is_longer or isinstance(content, BlockStart)
            return cls(content[:DATA_SIZE], (solution,), has_transactions=is_block)
        if isinstance(content, Record):
            return cast(Self, content)
        if isinstance(content, InputError):
            raise content
        if "input" in content:
            record = cls(from_hex(content["input"], "input"), solutions_in(content))
        elif isinstance(raw := content.get("header", content.get("block")), str):
            record = cls.parse(from_hex(raw, "header"))
        elif replies.is_reply(content):
            header, stated, height, doubt = replies.parse_reply(content)
            record = replace(cls.parse(header), stated_hash=stated, height=height, doubt=doubt)
            return replace(record, has_transactions=True) if "tx" in content else record
        else:
            raise InputError(
                "the object is neither a vector record, with `input`, nor a node's reply, and "
                "holds no header in hex"
            )
        is_stated = len(record.solutions) == 1 and content.get("block_hash") is not None
        is_header = len(record.data) == DATA_SIZE
        stated = replies.sized_hex(content, "block_hash", 32) if is_stated and is_header else None
        height = replies.height_of(content)
        return replace(record, stated_hash=stated, fields=content, height=height)

    @property
    def hash_mismatch(self) -> str | None:
        """In words, if the record states a hash that is not its header's."""
        if self.stated_hash is None:
            return None
        own = block_hash(self.data + b"".join(map(with_size, self.solutions[:1])))
        return replies.hash_mismatch(own, self.stated_hash)

    def params(self, default: Params = ZCASH) -> Params:
        """The record's own parameters, with those of `default` where it states none."""
        if not self.fields:
            return default
        if ("n" in self.fields) != ("k" in self.fields):
            raise InputError("the record must state both n and k, or neither")
        personalization = default.personalization
        if "personalization" in self.fields:
            personalization = personalization_bytes(self.fields["personalization"])
        n, k = self.fields.get("n", default.n), self.fields.get("k", default.k)
        return Params(n, k, personalization)

    def header(self, solution: bytes | None = None) -> Header | None:
        """With `solution`, or the record's first. None unless the data has a header's size."""
        if len(self.data) != DATA_SIZE:
            return None
        solution = next(iter(self.solutions), None) if solution is None else solution
        if solution is None:
            return Header.from_bytes(self.data)
        return Header.from_bytes(self.data + with_size(as_bytes(solution, "solution")))


# A record, the bytes or the JSON object that may be one, or the error that stands in its place.
Content = Record | bytes | dict[str, Any] | InputError


class Entry(NamedTuple):
    """What a reader yields."""

    position: int  # a line of text, or an offset into a binary file
    content: Content | Remark


def solutions_in(fields: Mapping[str, Any]) -> tuple[bytes, ...]:
    listed = fields.get("solutions", [])
    if not isinstance(listed, list):
        raise InputError(f"solutions must be a list, not {listed!r:.40}")
    single = [fields["solution"]] if "solution" in fields else []
    return tuple(from_hex(text, "a solution") for text in single + listed)
