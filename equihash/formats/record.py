"""An input with its solutions, from whichever kind of entry."""

import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..errors import InputError
from ..header import DATA_SIZE, Header
from ..params import ZCASH, Params, personalization_bytes
from . import rpc, source
from .hex_text import from_hex


@dataclass(frozen=True)
class Record:
    data: bytes  # every byte hashed before the index
    solutions: tuple[bytes, ...] = ()
    stated_hash: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)  # of a vector record

    @classmethod
    def parse(cls, content: source.Content) -> Self:
        if isinstance(content, InputError):
            raise content
        if isinstance(content, bytes):
            if len(content) < DATA_SIZE:
                return cls(content)
            return cls._of_header(Header.from_block(content))
        if "input" in content:
            data, solutions = from_hex(content["input"], "input"), _solutions(content)
            is_header = len(data) == DATA_SIZE and len(solutions) == 1
            return cls(data, solutions, _stated_hash(content) if is_header else None, content)
        if rpc.is_reply(content):
            return cls._of_header(*rpc.parse_reply(content))
        for name in ("header", "block"):
            if content.get(name) is not None:
                header = Header.from_block(from_hex(content[name], name))
                return cls._of_header(header, _stated_hash(content), content)
        raise InputError("the object is neither a vector record, with `input`, nor a node's reply")

    @classmethod
    def _of_header(
        cls, header: Header, stated: str | None = None, fields: Mapping[str, Any] | None = None
    ) -> Self:
        solutions = () if header.solution is None else (header.solution,)
        return cls(header.data, solutions, stated, fields or {})

    def params(self, default: Params = ZCASH) -> Params:
        """The record's own parameters, with those of `default` where it states none."""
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
        return Header.from_bytes(self.data).replace(solution=solution)


def read_records(file: str | os.PathLike[str] | bytes) -> Iterator[Record | InputError]:
    """The records of a file, or of its content given as bytes, in any form that `verify` takes.

    A record that cannot be read is yielded as its error, so that it hides no other.
    """
    stream: io.BufferedReader
    if isinstance(file, bytes):
        stream, name = io.BufferedReader(io.BytesIO(file)), "input"
    else:
        stream, name = Path(file).open("rb"), os.fspath(file)  # noqa: SIM115
    with stream:
        for place, content in source.read(stream, name):
            try:
                yield Record.parse(content)
            except InputError as error:
                yield InputError(f"{place}: {error}")


def _solutions(fields: Mapping[str, Any]) -> tuple[bytes, ...]:
    listed = fields.get("solutions", [])
    if not isinstance(listed, list):
        raise InputError(f"solutions must be a list, not {listed!r:.40}")
    single = [fields["solution"]] if "solution" in fields else []
    return tuple(from_hex(text, "a solution") for text in single + listed)


def _stated_hash(fields: Mapping[str, Any]) -> str | None:
    return None if fields.get("block_hash") is None else rpc.sized_hex(fields, "block_hash", 32)
