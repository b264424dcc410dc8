"""Results to standard output, notes to standard error, and errors to exit statuses."""

import functools
import json
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import TextIO

import typer

from ..errors import EquihashError, InputError
from ..system.windows import is_closed_pipe
from ..wire.printable import printable as printable


class Status(IntEnum):
    """A command with several results exits with the highest of their statuses."""

    OK = 0
    INVALID = 1
    BAD_INPUT = 2
    FAULT = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141  # as a shell shows for any program that SIGPIPE ends


def say(text: str) -> None:
    print(printable(text))


def say_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record))


def note(text: str) -> None:
    sys.stdout.flush()  # keeps the order where both streams go to one place
    try:
        print(printable(text), file=sys.stderr)
    except OSError:  # a note that cannot be shown changes no result
        _discard(sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}")


class _NoteHandler(logging.Handler):
    """Shows each of the library's messages once."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage().splitlines()[0]) not in self._shown:
            self._shown.add(message)
            note(message)


@contextmanager
def _library_notes() -> Iterator[None]:
    logger, handler = logging.getLogger("equihash"), _NoteHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def complain(place: str, error: Exception) -> Status:
    note(f"error: {place}: {error}")
    return Status.BAD_INPUT


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 1000  # a pipe gets each row on one line
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def screen_width() -> int | None:
    """None where the output goes to a pipe or a file."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


@contextmanager
def progress(
    description: str,
    total: int | None,
    *,
    in_bytes: bool = False,
    remark: Callable[[float], str] | None = None,
) -> Iterator[Callable[[float], None]]:
    """Gives a function that advances a bar, which only a terminal shows.

    `remark` turns the rate, in steps a second, into text that is shown in place of the bar.
    """
    if not sys.stderr.isatty() or (total is not None and total <= (1 << 20 if in_bytes else 1)):
        yield lambda _steps: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    count = DownloadColumn(binary_units=True) if in_bytes else MofNCompleteColumn()
    usual = Progress.get_default_columns()
    with Progress(
        *((count, "{task.description}", TimeElapsedColumn()) if remark else (*usual, count)),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(description, total=total)

        def advance(steps: float) -> None:
            bar.advance(task, steps)
            if remark and (elapsed := bar.tasks[0].elapsed):
                speed = bar.tasks[0].completed / elapsed
                bar.update(task, description=f"{description}, {remark(speed)}")

        yield advance


def say_fields(fields: Mapping[str, str], label_width: int) -> None:
    """On a terminal, long fields come first, so that the short ones stay on the screen."""
    width, names = screen_width(), list(fields)
    if width:
        names.sort(key=lambda name: len(fields[name]) <= 2 * width)
    for name in names:
        say(f"{name:<{label_width}} {fields[name]}")


def replace_closed_streams() -> None:
    """Python sets a closed stream to None, and would then print our notes among the results.

    A closed stdin is reopened write-only and a closed stdout read-only, so that using them raises
    an ordinary `OSError`.
    """
    for number, name, flags in (
        (0, "stdin", os.O_WRONLY),
        (1, "stdout", os.O_RDONLY),
        (2, "stderr", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, flags), number)
            setattr(sys, name, open(number, "w" if number else "r", closefd=False))  # noqa: SIM115


def fail_on_output(error: OSError) -> Status:
    _discard(sys.stdout)
    if is_closed_pipe(error):
        return Status.CLOSED_PIPE
    return complain(error.filename or "cannot write the output", Exception(error.strerror))


def _discard(stream: TextIO) -> None:
    """Redirects a failed stream to the null device, so that the flush at exit does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def guarded(command: Callable[..., Status]) -> Callable[..., None]:
    """Ends the process with the command's status, or with its error's."""

    @functools.wraps(command)
    def run(**options: object) -> None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            status = _run(functools.partial(command, **options))
            sys.stdout.flush()
        except OSError as error:
            status = fail_on_output(error)
        raise typer.Exit(status)

    return run


def _run(command: Callable[[], Status]) -> Status:
    try:
        with _library_notes():
            return command()
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except EquihashError as error:
        return report_error(error)
    except MemoryError:
        pass  # the traceback holds the memory until this block ends
    note("error: there is too little memory")
    return Status.FAULT


def report_error(error: EquihashError) -> Status:
    first, *details = str(error).splitlines()  # a compiler's log has many
    for line in (f"error: {first}", *details):
        note(line)
    return Status.BAD_INPUT if isinstance(error, InputError) else Status.FAULT
