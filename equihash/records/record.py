"""An input with its solutions, from whichever form it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, cast

from ..errors import InputError
from ..header import DATA_SIZE, Header
from ..params import ZCASH, Params
from ..solution import as_bytes
from ..wire import block_hash, read_solution, replies, with_size
from ..wire.blocks import Remark
from ..wire.hex_text import from_hex

PARAMS_FIELDS = ("n", "k", "personalization")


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
        if isinstance(content, Record):
            return cast(Self, content)
        if isinstance(content, InputError):
            raise content
        if not isinstance(content, bytes):
            raise InputError(
                "the object is neither a vector record, with `input`, nor a node's reply, and "
                "holds no header in hex"
            )
        if len(content) <= DATA_SIZE:
            return cls(content)
        solution = read_solution(content)
        is_longer = len(content) > DATA_SIZE + len(with_size(solution))
        is_block = is_longer or isinstance(content, BlockStart)
        return cls(content[:DATA_SIZE], (solution,), has_transactions=is_block)

    @classmethod
    def of_vector(cls, fields: Mapping[str, Any]) -> Self:
        return cls(from_hex(fields["input"], "input"), solutions_in(fields), fields=fields)

    @classmethod
    def of_reply(cls, fields: Mapping[str, Any]) -> Self:
        raw, stated, height, doubt = replies.from_fields(fields)
        return cls(
            raw[:DATA_SIZE], (read_solution(raw),), stated, {}, height, doubt, "tx" in fields
        )

    @property
    def own_hash(self) -> str:
        return block_hash(self.data + b"".join(map(with_size, self.solutions[:1])))

    @property
    def hash_mismatch(self) -> str | None:
        """In words, if the record states a hash that is not its header's."""
        return self.stated_hash and replies.hash_mismatch(self.own_hash, self.stated_hash)

    def params(self, default: Params = ZCASH) -> Params:
        """The record's own parameters, with those of `default` where it states none."""
        if not self.fields:
            return default
        if ("n" in self.fields) != ("k" in self.fields):
            raise InputError("the record must state both n and k, or neither")
        return Params(*(self.fields.get(name, getattr(default, name)) for name in PARAMS_FIELDS))

    def header(self, solution: bytes | None = None) -> Header | None:
        """With `solution`, or the record's first. None unless the data has a header's size."""
        if len(self.data) != DATA_SIZE:
            return None
        solution = next(iter(self.solutions), None) if solution is None else solution
        sized = b"" if solution is None else with_size(as_bytes(solution, "solution"))
        return Header.from_bytes(self.data + sized)


# A record, its bytes, a JSON object that holds none, or the error that stands in its place.
Content = Record | bytes | dict[str, Any] | InputError
# What a reader yields. The number is a line of text, or an offset into a binary file.
Entry = tuple[int, Content | Remark]


def solutions_in(fields: Mapping[str, Any]) -> tuple[bytes, ...]:
    listed = fields.get("solutions", [])
    if not isinstance(listed, list):
        raise InputError(f"solutions must be a list, not {listed!r:.40}")
    single = [fields["solution"]] if "solution" in fields else []
    return tuple(from_hex(text, "a solution") for text in single + listed)
