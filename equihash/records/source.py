"""Opens a file, a folder or bytes, compressed or not, and names the place of each entry."""

import errno
import gzip
import io
import logging
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from ..errors import InputError, WrongTypeError
from ..system import folders
from ..system.windows import has_input
from ..wire.blocks import Remark
from ..wire.lookahead import Lookahead
from . import forms
from .record import Content, Entry, Record
from .text import Text

log = logging.getLogger(__name__)

Placed = Iterator[tuple[str, Content]]

_CHUNK_SIZE = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b\x08"
# A writer that sends nothing for this long is assumed to be waiting for our answer.
_IDLE_SECONDS = 0.002
# After this long, it is assumed to have sent all of the record that it began.
_PAUSE_SECONDS = 1.0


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


def entries_of(file: str | os.PathLike[str] | bytes) -> Placed:
    if isinstance(file, bytes):
        return Reader().of_chunks(iter(partial(io.BytesIO(file).read, _CHUNK_SIZE), b""), "input")
    if not isinstance(file, str | os.PathLike):
        raise WrongTypeError(f"file must be a path or bytes, not {file!r:.40}")
    Path(file).stat()  # a missing file raises, as it does for `open`
    return Reader().of_path(os.fspath(file))


class _UnreadableError(Exception):
    """A read error, kept distinct from the `OSError` that `on_wait` may raise when it writes."""


@dataclass(frozen=True)
class Reader:
    """Yields each entry with its place, in words."""

    split: bool = True  # whether bytes are taken for headers
    answers_every_line: bool = False  # whether a pipe's pause ends an unfinished record
    on_wait: Callable[[], object] = lambda: None  # before waiting for a pipe
    on_read: Callable[[int], object] = lambda _: None  # with the size of each read
    on_remark: Callable[[str, str], object] = lambda *remark: log.warning("%s: %s", *remark)

    def of_path(self, top: str) -> Placed:
        is_empty = True
        for path, fault in folders.walk(top):
            if not fault and path != top and _is_description(Path(path)):
                self.on_remark(path, "passed over, as a description")
                continue
            is_empty = False
            yield from [(path, InputError(fault))] if fault else self.of_file(path, path)
        if is_empty:
            yield top, InputError("there is no file in this folder")

    def of_file(self, file: str | int, name: str) -> Placed:
        return self.of_chunks(self._chunks(file), name)

    def of_chunks(self, chunks: Iterator[bytes], name: str) -> Placed:
        fault: object = "there is no record in it"
        try:
            entries, place = _entries(chunks, self.split)
            for position, content in entries:
                if isinstance(content, Remark):
                    self.on_remark(f"{name}{place}{position}", content)
                else:
                    fault = None
                    yield f"{name}{place}{position}", content
        except _UnreadableError as error:
            fault = error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            fault = f"the gzip data is cut short or damaged: {error}"
        except MemoryError:
            entries, fault = iter(()), "there is too little memory to read the rest"
        if fault:
            yield name, InputError(str(fault))

    def _chunks(self, source: str | int) -> Iterator[bytes]:
        with _reading():
            file = io.FileIO(source, closefd=isinstance(source, str))
        with file:
            is_stream = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            while True:
                if is_stream and not has_input(file.fileno(), _IDLE_SECONDS):
                    self.on_wait()
                    if self.answers_every_line and not has_input(file.fileno(), _PAUSE_SECONDS):
                        yield b""
                        continue
                with _reading():
                    chunk = os.read(file.fileno(), _CHUNK_SIZE)
                if not chunk:
                    return
                self.on_read(len(chunk))
                yield chunk


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows calls a name with a wildcard in it invalid.
        is_pattern = error.errno == errno.EINVAL and re.search("[*?]", str(error.filename))
        raise _UnreadableError("no file matches" if is_pattern else error.strerror) from None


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
        head, chunks = _head(iter(partial(file.read1, _CHUNK_SIZE), b""))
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
