"""Opens a file, a folder or bytes, compressed or not, and names the place of each entry."""

import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from ..errors import InputError, WrongTypeError
from ..system import folders
from ..wire.blocks import Remark
from ..wire.lookahead import Lookahead
from . import forms
from .record import Content, Entry, Record
from .text import Text

log = logging.getLogger(__name__)

CHUNK_SIZE = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b\x08"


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
    for place, content in _read(file):
        if isinstance(content, Remark):
            log.warning("%s: %s", place, content)
        else:
            yield place, content


def _read(source: str | os.PathLike[str] | bytes) -> Iterator[tuple[str, Content | Remark]]:
    if isinstance(source, bytes):
        yield from read(iter(partial(io.BytesIO(source).read, CHUNK_SIZE), b""), "input")
        return
    for name, fault in files_in(os.fspath(source)):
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


def _entries(chunks: Iterator[bytes], split: bool) -> tuple[Iterator[Entry], str]:
    """The entries, and what stands before a position in the words for its place."""
    head, chunks = _head(chunks)
    if head.startswith(_GZIP_MAGIC):
        file = gzip.GzipFile(fileobj=Lookahead((None, chunk) for chunk in chunks))  # type: ignore[call-overload]
        head, chunks = _head(iter(partial(file.read1, CHUNK_SIZE), b""))
    if encoding := forms.encoding_of(head):
        return forms.text_entries(Text(chunks, encoding), split), ":"
    return forms.binary_entries(Lookahead((None, chunk) for chunk in chunks), split), ", byte "


def _head(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell its kind, however a pipe delivers it; and all the chunks."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 32 or re.fullmatch(rb"[^\0-\x08]*\n" if chunk else rb".*\n", head):
            break
    return head[:4096], chain([head], chunks)
