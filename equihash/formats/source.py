"""Cuts a file or a folder into entries: text or binary, compressed or not."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from .._encoding.hex_text import BLANK, QUOTES
from ..errors import InputError
from . import blocks, frames, text
from .entry import Content, Entry, Remark
from .window import Window

__all__ = ["Content", "files_in", "read"]

_CHUNK_SIZE = 1 << 16
_HEAD_SIZE = 4096
_GZIP_MAGIC = b"\x1f\x8b\x08"
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x19\ufffd]")


def read(
    stream: io.BufferedReader, name: str, *, split: bool = True
) -> Iterator[tuple[str, Content | Remark]]:
    """Each entry with its place, in words. Without `split`, bytes are not taken for headers."""
    empty = True
    try:
        if stream.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
            stream = gzip.open(stream)  # type: ignore[assignment]  # noqa: SIM115
        entries, place = _entries(stream, split)
        for position, content in entries:
            empty = empty and isinstance(content, Remark)
            yield f"{name}{place}{position}", content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        yield name, InputError(f"the gzip data is cut short or damaged: {error}")
        return
    if empty:
        yield name, InputError("there is no record in it")


def files_in(path: Path) -> Iterator[Path]:
    """A file itself, or all below a folder that are not hidden. 2.hex comes before 10.hex."""
    if not path.is_dir():
        yield path
        return
    for inner in sorted(path.iterdir(), key=_natural_order):
        if not inner.name.startswith("."):
            # A link to a folder may lead in a circle, so it is given as a file, which is an error.
            yield from [inner] if inner.is_symlink() else files_in(inner)


def _natural_order(path: Path) -> list[tuple[int, str]]:
    parts = re.split(r"([0-9]+)", os.fsdecode(path.name))
    return [(int(part), "") if number % 2 else (0, part) for number, part in enumerate(parts)]


def _entries(stream: io.BufferedReader, split: bool) -> tuple[Iterator[Entry], str]:
    head = stream.peek(_HEAD_SIZE)[:_HEAD_SIZE]
    encoding = json.detect_encoding(head)
    if _is_binary(head, encoding):
        window = Window((None, chunk) for chunk in iter(lambda: stream.read1(_CHUNK_SIZE), b""))
        if not split:
            return blocks.whole(window), ", byte "
        return (frames if frames.is_framed(window) else blocks).entries(window), ", byte "
    return text.entries(io.TextIOWrapper(stream, encoding, errors="replace"), split=split), ":"


def _is_binary(head: bytes, encoding: str) -> bool:
    """A version such as 04 00 00 00 can pass for UTF-32, but not for printable text."""
    decoded = head.decode(encoding, "replace")
    if re.match(rf"[{BLANK}{QUOTES}]*(?:[\[{{][\s\"\[{{0-9]|[0-9a-fA-Fx]{{16}})", decoded):
        return False
    if re.fullmatch(
        rf"[{BLANK}{QUOTES} -~]*", decoded[:8]
    ):  # many binary formats start with a name
        return len(_NOT_TEXT.findall(decoded)) > 4 + len(decoded) // 10
    return b"\0" in head[:32] or bool(_NOT_TEXT.search(decoded[:8]))
