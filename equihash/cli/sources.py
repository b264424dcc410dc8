"""Command-line arguments that name or hold input."""

import errno
import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..records import source
from ..records.record import Content
from ..system.windows import has_input
from ..wire.blocks import Remark
from ..wire.hex_text import BLANK, QUOTES
from .output import note

_LITERAL = re.compile(rf"[{BLANK}]*[\[{{].*|[0-9a-fA-FxX,{QUOTES}{BLANK}]+|.{{255,}}", re.DOTALL)
# A writer that sends nothing for this long is assumed to be waiting for our answer.
_IDLE_SECONDS = 0.002
# After this long, it is assumed to have no more to say of the record that it began.
_PAUSE_SECONDS = 1.0


class _UnreadableError(Exception):
    """A read error, kept distinct from the `OSError` that `on_wait` may raise when it writes."""


@dataclass(frozen=True)
class Reader:
    split: bool = True  # whether bytes are taken for headers
    answers_every_line: bool = False  # whether a pipe's pause ends an unfinished record
    on_wait: Callable[[], object] = lambda: None  # before waiting for a pipe
    on_read: Callable[[int], object] = lambda _: None  # with the size of each read
    on_remark: Callable[[str, str], object] = lambda place, text: note(f"{place}: {text}")

    def entries(self, arguments: Sequence[str]) -> Iterator[tuple[str, Content]]:
        """Every entry of each argument, which is `-`, a file, a folder, or the text itself."""
        for number, argument in enumerate(arguments, start=1):
            for place, content in self._of(argument, number):
                if isinstance(content, Remark):
                    self.on_remark(place, content)
                else:
                    yield place, content

    def _of(self, argument: str, number: int) -> Iterator[tuple[str, Content | Remark]]:
        # Unlike pathlib, os.path does not raise for a name that is too long to be a file's.
        if not os.path.exists(argument) and _LITERAL.fullmatch(argument):  # noqa: PTH110
            text = iter([os.fsencode(argument)])
            yield from source.read(text, f"argument {number}", split=self.split)
            return
        for path, fault in [("-", None)] if argument == "-" else source.files_in(argument):
            name = "stdin" if path == "-" else path
            try:
                if fault:
                    yield name, fault
                else:
                    yield from source.read(self._chunks(path), name, split=self.split)
            except _UnreadableError as error:
                yield name, InputError(str(error))

    def _chunks(self, path: str) -> Iterator[bytes]:
        with _reading():
            file = io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)
        with file:
            is_stream = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            while True:
                if is_stream and not has_input(file.fileno(), _IDLE_SECONDS):
                    self.on_wait()
                    if self.answers_every_line and not has_input(file.fileno(), _PAUSE_SECONDS):
                        yield b""
                        continue
                with _reading():
                    chunk = os.read(file.fileno(), source.CHUNK_SIZE)
                if not chunk:
                    return
                self.on_read(len(chunk))
                yield chunk


def total_size(arguments: Sequence[str]) -> int | None:
    """The size of the files that the arguments name, or None if some input is a stream."""
    size = 0
    for argument in arguments:
        if argument == "-":
            return None
        with suppress(OSError, ValueError):  # it is the text itself, or reading it will say why
            files = source.files_in(argument)
            size += sum(Path(name).stat().st_size for name, fault in files if not fault)
    return size


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows calls a name with a wildcard in it invalid.
        is_pattern = error.errno == errno.EINVAL and re.search("[*?]", str(error.filename))
        raise _UnreadableError("no file matches" if is_pattern else error.strerror) from None
