"""Output that never holds up its writer: a thread passes it on, or drops it if it cannot."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import (
    ExitStack,
    closing,
    contextmanager,
    redirect_stderr,
    redirect_stdout,
)
from pathlib import Path
from typing import TextIO

_MOST_WAITING = 1 << 20  # characters
_DRAIN_SECONDS = 1.0


class BackgroundWriter(io.StringIO):
    """Holds text until its line ends or it is flushed, so that only whole lines are dropped."""

    def __init__(
        self, deliver: Callable[[str], object], on_fault: Callable[[OSError], object]
    ) -> None:
        """`on_fault` is told when text starts to be lost, and not again until some has arrived."""
        super().__init__()
        self._deliver, self._on_fault = deliver, on_fault
        self._changed = threading.Condition()
        self._waiting = ""  # with what the thread is delivering at its start
        self._is_losing = self._is_ending = False
        threading.Thread(target=self._run, daemon=True).start()

    def write(self, text: str) -> int:
        with self._changed:
            super().write(text)
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        with self._changed:
            text, has_room = self.getvalue(), len(self._waiting) < _MOST_WAITING
            self.seek(self.truncate(0))
            self._waiting += text * has_room
            self._changed.notify_all()
        if text and not has_room:
            self._lose(BlockingIOError(0, "nothing reads it"))

    def drain(self) -> None:
        self.flush()
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _DRAIN_SECONDS)

    def close(self) -> None:
        """Later text is accepted and dropped, since another thread may still warn."""
        if not self._is_ending:
            self.drain()
        with self._changed:
            self._is_ending = True
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_ending)
                if self._is_ending:
                    return
                text = self._waiting
            try:
                self._deliver(text)
                self._is_losing = False
            except OSError as error:
                self._lose(error)
            with self._changed:
                self._waiting = self._waiting[len(text) :]
                self._changed.notify_all()

    def _lose(self, error: OSError) -> None:
        was_losing, self._is_losing = self._is_losing, True
        if not was_losing:
            self._on_fault(error)


class _StandardStream(BackgroundWriter):
    def __init__(self, stream: TextIO, on_fault: Callable[[OSError], object]) -> None:
        self._stream, self._is_terminal = stream, stream.isatty()  # a dead one would say no
        super().__init__(self._write_raw, on_fault)

    def isatty(self) -> bool:
        return self._is_terminal

    def fileno(self) -> int:
        return self._stream.fileno()

    def _write_raw(self, text: str) -> None:
        """Past the stream's buffer, whose lock a blocked thread would hold while Python exits."""
        try:
            descriptor = self.fileno()
        except io.UnsupportedOperation:  # a program that calls the command has replaced it
            self._stream.write(text)
            return
        rest = text.replace("\n", os.linesep).encode(self._stream.encoding, "backslashreplace")
        with open(descriptor, "wb", buffering=0, closefd=False) as file:
            while rest:
                if (size := file.write(rest)) is None:  # another program made it non-blocking
                    time.sleep(0.05)
                rest = rest[size or 0 :]


@contextmanager
def standard_streams(on_fault: Callable[[OSError], object]) -> Iterator[BackgroundWriter]:
    """Replaces both, and gives standard output, whose faults alone can be told of."""
    with ExitStack() as stack:
        errors = stack.enter_context(closing(_StandardStream(sys.stderr, lambda _: None)))
        stack.enter_context(redirect_stderr(errors))
        output = stack.enter_context(closing(_StandardStream(sys.stdout, on_fault)))
        stack.enter_context(redirect_stdout(output))
        yield output


def appending_to(path: Path, on_fault: Callable[[OSError], object]) -> BackgroundWriter:
    """Opens the file for each write, so that it may be rotated or removed."""

    def append(text: str) -> None:
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)

    return BackgroundWriter(append, on_fault)
