"""An input with its solutions, from whichever kind of entry."""

import io
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .._encoding import replies
from .._encoding.hex_text import from_hex
from ..errors import InputError, WrongTypeError
from ..header import DATA_SIZE, Header, read_solution
from ..params import ZCASH, Params, personalization_bytes
from . import source
from .entry import Remark

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    data: bytes  # every byte hashed before the index
    solutions: tuple[bytes, ...] = ()
    stated_hash: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)  # of a vector record
    height: int | None = None  # where the record states one
    doubt: str | None = None  # why a reply may have been rebuilt wrongly, if nothing can show it

    @classmethod
    def parse(cls, content: source.Content) -> Self:
        if isinstance(content, bytes):
            if len(content) <= DATA_SIZE:
                return cls(content)
            return cls(content[:DATA_SIZE], (read_solution(content),))
        if isinstance(content, InputError):
            raise content
        height = replies.height_of(content)
        if "input" in content:
            data, solutions = from_hex(content["input"], "input"), _solutions(content)
            is_header = len(data) == DATA_SIZE and len(solutions) == 1
            stated = _stated_hash(content) if is_header else None
            return cls(data, solutions, stated, content, height)
        for name in ("header", "block"):
            if isinstance(content.get(name), str) and not replies.error_in(content):
                header = Header.from_block(from_hex(content[name], name))
                return cls(
                    header.data, _solution_of(header), _stated_hash(content), content, height
                )
        if replies.is_reply(content):
            raw, stated, height, doubt = replies.parse_reply(content)
            header = Header.from_block(raw)
            return cls(header.data, _solution_of(header), stated, {}, height, doubt)
        raise InputError(
            "the object is neither a vector record, with `input`, nor a node's reply, and holds no "
            "header in hex"
        )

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
        return Header.from_bytes(self.data).replace(solution=solution)


def read_records(file: str | os.PathLike[str] | bytes) -> Iterator[Record | InputError]:
    """The records of a file, a folder or a file's bytes, in any form that `verify` takes.

    A record that cannot be read is yielded as its error, so that it hides no other.
    """
    if isinstance(file, bytes):
        yield from _records(io.BufferedReader(io.BytesIO(file)), "input")
        return
    if not isinstance(file, str | os.PathLike):
        raise WrongTypeError(f"file must be a path or bytes, not {file!r:.40}")
    for path in source.files_in(Path(file)):
        with path.open("rb") as stream:
            yield from _records(stream, os.fspath(file if path == Path(file) else path))


def _records(stream: io.BufferedReader, name: str) -> Iterator[Record | InputError]:
    for place, content in source.read(stream, name):
        if isinstance(content, Remark):
            log.warning("%s: %s", place, content.text)
            continue
        try:
            yield Record.parse(content)
        except InputError as error:
            yield InputError(f"{place}: {error}")


def _solution_of(header: Header) -> tuple[bytes, ...]:
    return () if header.solution is None else (header.solution,)


def _solutions(fields: Mapping[str, Any]) -> tuple[bytes, ...]:
    listed = fields.get("solutions", [])
    if not isinstance(listed, list):
        raise InputError(f"solutions must be a list, not {listed!r:.40}")
    single = [fields["solution"]] if "solution" in fields else []
    return tuple(from_hex(text, "a solution") for text in single + listed)


def _stated_hash(fields: Mapping[str, Any]) -> str | None:
    return None if fields.get("block_hash") is None else replies.sized_hex(fields, "block_hash", 32)
