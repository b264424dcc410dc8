"""Command-line arguments that name or hold input."""

import io
import os
import re
import select
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._encoding.hex_text import BLANK, QUOTES
from ..errors import InputError
from ..formats import source
from ..formats.entry import Remark
from .output import note

_LITERAL = re.compile(rf"[{BLANK}]*[\[{{].*|[0-9a-fA-FxX,{QUOTES}{BLANK}]+|.{{255,}}", re.DOTALL)
_BUFFER_SIZE = 1 << 20
# A writer that sends nothing for this long is assumed to be waiting for our answer.
_IDLE_SECONDS = 0.002


class _UnreadableError(Exception):
    """A read error, kept distinct from the `OSError` that `on_wait` may raise when it writes."""


class _ReportingFile(io.FileIO):
    on_wait: Callable[[], object] | None = None  # only a pipe or a terminal can keep us waiting
    on_read: Callable[[int], object]

    def readinto(self, buffer: Any) -> int:
        if self.on_wait and (
            sys.platform == "win32" or not select.select([self], [], [], _IDLE_SECONDS)[0]
        ):
            self.on_wait()
        try:
            size = super().readinto(buffer)
        except OSError as error:
            raise _UnreadableError(error.strerror) from None
        self.on_read(size)
        return size


def entries(
    arguments: Sequence[str],
    *,
    split: bool = True,
    on_wait: Callable[[], object] = lambda: None,
    on_read: Callable[[int], object] = lambda _: None,
) -> Iterator[tuple[str, source.Content]]:
    """Every entry of each argument, which is `-`, a file, a folder, or the text itself.

    `on_wait` is called before waiting for a pipe, and `on_read` with the size of each read.
    """
    for number, argument in enumerate(arguments, start=1):
        for name, opened in _open(argument, number):
            if isinstance(opened, InputError):
                yield name, opened
                continue
            if isinstance(opened, _ReportingFile):
                is_file = stat.S_ISREG(os.fstat(opened.fileno()).st_mode)
                opened.on_wait, opened.on_read = None if is_file else on_wait, on_read
            try:
                stream: io.BufferedReader = io.BufferedReader(opened, _BUFFER_SIZE)
                with stream:
                    for place, content in source.read(stream, name, split=split):
                        if isinstance(content, Remark):
                            on_wait()
                            note(f"{place}: {content.text}")
                        else:
                            yield place, content
            except _UnreadableError as error:
                yield name, InputError(str(error))


def total_size(arguments: Sequence[str]) -> int | None:
    """The size of the files that the arguments name, or None if some input is a stream."""
    size = 0
    for argument in arguments:
        if argument == "-":
            return None
        with suppress(OSError, ValueError):  # it is the text itself, or reading it will say why
            size += sum(path.stat().st_size for path in source.files_in(Path(argument)))
    return size


def _open(
    argument: str, number: int
) -> Iterator[tuple[str, _ReportingFile | io.BytesIO | InputError]]:
    # Unlike pathlib, os.path does not raise for a name that is too long to be a file's.
    if not os.path.exists(argument) and _LITERAL.fullmatch(argument):  # noqa: PTH110
        yield f"argument {number}", io.BytesIO(os.fsencode(argument))
        return
    try:
        is_folder = argument != "-" and os.path.isdir(argument)  # noqa: PTH112
        names = list(map(str, source.files_in(Path(argument)))) if is_folder else [argument]
    except OSError as error:
        yield str(error.filename), InputError(error.strerror)
        return
    if not names:
        yield argument, InputError("there is no file in this folder")
    for name in names:
        try:
            opened = _ReportingFile(0, closefd=False) if name == "-" else _ReportingFile(name)
        except OSError as error:
            yield name, InputError(error.strerror)
        else:
            yield "stdin" if name == "-" else name, opened
