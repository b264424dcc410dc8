"""Cuts a file or a folder into entries: text or binary, compressed or not."""

import gzip
import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from .._machine import folders
from ..errors import InputError, WrongTypeError
from ..wire import blocks
from ..wire.blocks import Remark
from ..wire.cursor import Cursor
from ..wire.hex_text import BLANK, QUOTES
from ..wire.lookahead import Lookahead
from . import frames, text, wrapping
from .entry import Entry
from .record import Content, Record

log = logging.getLogger(__name__)

CHUNK_SIZE = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b\x08"
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x19\ufffd]")


def read_records(file: str | os.PathLike[str] | bytes) -> Iterator[Record | InputError]:
    """The records of a file, a folder or a file's bytes, in any form that `verify` takes.

    A record that cannot be read, or that states a wrong hash, is yielded as its error, so that it
    hides no other.
    """
    for place, content in entries_of(file):
        try:
            record = Record.parse(content)
        except InputError as error:
            yield InputError(f"{place}: {error}")
        else:
            yield InputError(f"{place}: {fault}") if (fault := record.hash_mismatch) else record


def entries_of(file: str | os.PathLike[str] | bytes) -> Iterator[tuple[str, Content]]:
    """Each entry of a file, a folder or a file's bytes, with its place. Remarks are logged."""
    if not isinstance(file, bytes | str | os.PathLike):
        raise WrongTypeError(f"file must be a path or bytes, not {file!r:.40}")
    for place, content in read(iter([file]), "input") if isinstance(file, bytes) else _read(file):
        if isinstance(content, Remark):
            log.warning("%s: %s", place, content.text)
        else:
            yield place, content


def _read(path: str | os.PathLike[str]) -> Iterator[tuple[str, Content | Remark]]:
    for name, fault in files_in(os.fspath(path)):
        if fault:
            yield name, fault
        else:
            with Path(name).open("rb", buffering=0) as file:
                yield from read(iter(partial(file.read, CHUNK_SIZE), b""), name)


def read(
    chunks: Iterator[bytes], name: str, *, split: bool = True
) -> Iterator[tuple[str, Content | Remark]]:
    """Each entry with its place, in words. Without `split`, bytes are not taken for headers."""
    is_empty = True
    try:
        entries, place = _entries(chunks, split)
        for position, content in entries:
            is_empty = is_empty and isinstance(content, Remark)
            yield f"{name}{place}{position}", content
        fault = "there is no record in it" if is_empty else None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fault = f"the gzip data is cut short or damaged: {error}"
    except MemoryError:
        entries, fault = iter(()), "there is too little memory to read the rest"
    if fault:
        yield name, InputError(fault)


def files_in(top: str) -> Iterator[tuple[str, InputError | Remark | None]]:
    """A file itself, or those below a folder, each with any reason not to read it."""
    is_empty = True
    for path, fault in folders.walk(top):
        if not fault and path != top and _is_description(Path(path)):
            yield path, Remark("passed over, as a description")
        else:
            is_empty = False
            yield path, InputError(fault) if fault else None
    if is_empty:
        yield top, InputError("there is no file in this folder")


def _is_description(path: Path) -> bool:
    """A short page of Markdown in which no header could stand, even wrapped."""
    with suppress(OSError):  # reading it as data will say why
        is_page = path.suffix == ".md" and path.stat().st_size < 1 << 20
        return is_page and not re.search(rb"(?:[0-9a-fA-F]\W{0,3}){64}", path.read_bytes())
    return False


def _entries(chunks: Iterator[bytes], split: bool) -> tuple[Iterator[Entry | blocks.Part], str]:
    head, chunks = _head(chunks)
    if head.startswith(_GZIP_MAGIC):
        file = gzip.GzipFile(fileobj=Lookahead((None, chunk) for chunk in chunks))  # type: ignore[call-overload]
        head, chunks = _head(iter(partial(file.read1, CHUNK_SIZE), b""))
    encoding = json.detect_encoding(head)
    if not _is_binary(head, encoding):
        return wrapping.entries(
            text.tokens(Cursor(chunks, encoding), split=split), split=split
        ), ":"
    buffer = Lookahead((None, chunk) for chunk in chunks)
    if not split:
        return blocks.whole(buffer), ", byte "
    return frames.entries(buffer) if frames.is_framed(buffer) else blocks.entries(buffer), ", byte "


def _head(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell its kind, however a pipe delivers it; and all the chunks."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 32 or re.fullmatch(rb"[^\0-\x08]*\n" if chunk else rb".*\n", head):
            break
    return head[:4096], chain([head], chunks)


def _is_binary(head: bytes, encoding: str) -> bool:
    """A version such as 04 00 00 00 can pass for UTF-32, but not for printable text."""
    decoded = head.decode(encoding, "replace")
    if re.match(rf"[{BLANK}{QUOTES}]*(?:[\[{{][\s\"\[{{0-9]|[0-9a-fA-Fx]{{16}})", decoded):
        return False
    if re.search(rb"[0-9a-fA-F]{280}|\A.{0,30}\n\Z", head):  # after a first line of rubbish
        return False
    if re.fullmatch(rf"[{BLANK}{QUOTES} -~]*", decoded[:8]):  # as many binary formats start
        return len(_NOT_TEXT.findall(decoded)) > 4 + len(decoded) // 10
    return b"\0" in head[:32] or bool(_NOT_TEXT.search(decoded[:8]))
