"""Output that never holds up its writer: a thread passes it on, or it is dropped."""

import io
import logging
import os
import queue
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
    suppress,
)
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import TextIO

from .timings import Timings

OnFault = Callable[[OSError], object]


class _Listener(QueueListener):
    """It has no `Handler`, since Python waits for each handler's lock when it exits."""

    def __init__(
        self, records: queue.Queue[logging.LogRecord], take: Callable[[str], None]
    ) -> None:
        super().__init__(records)
        self._take = take

    def handle(self, record: logging.LogRecord) -> None:
        self._take(record.getMessage())


class BackgroundWriter(io.StringIO):
    """Holds text until its line ends or it is flushed, so that only whole lines are dropped.

    `on_fault` is told when text starts to be lost, and not again until some has arrived.
    """

    def __init__(
        self, deliver: Callable[[str], object], on_fault: OnFault, most_lines: int = 4096
    ) -> None:
        super().__init__()
        self._deliver, self._on_fault, self._is_losing = deliver, on_fault, False
        self._lock = threading.RLock()
        self._queue: queue.Queue[logging.LogRecord] = queue.Queue(most_lines)
        self._handler = QueueHandler(self._queue)
        self._listener = _Listener(self._queue, self._pass_on)
        self._listener.start()

    def write(self, text: str) -> int:
        with self._lock:
            super().write(text)
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        with self._lock:
            text = self.getvalue()
            self.seek(self.truncate(0))
        try:
            if text:
                self._handler.enqueue(logging.makeLogRecord({"msg": text}))
        except queue.Full:
            self._lose(BlockingIOError(0, "nothing reads it"))

    def drain(self) -> None:
        self.flush()
        with (done := self._queue.all_tasks_done):
            done.wait_for(lambda: not self._queue.unfinished_tasks, Timings.ending)

    def close(self) -> None:
        """Later text is accepted and dropped, since another thread may still warn."""
        self.drain()
        with suppress(queue.Full):
            self._listener.enqueue_sentinel()  # `stop` would wait for a thread that is blocked

    def __del__(self) -> None:
        """A file would close itself here, and so wait once more."""

    def _pass_on(self, text: str) -> None:
        try:
            self._deliver(text)
            self._is_losing = False
        except OSError as error:
            self._lose(error)

    def _lose(self, error: OSError) -> None:
        was_losing, self._is_losing = self._is_losing, True
        if not was_losing:
            self._on_fault(error)


class _StandardStream(BackgroundWriter):
    def __init__(self, stream: TextIO, on_fault: OnFault) -> None:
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
                    time.sleep(Timings.counts)
                rest = rest[size or 0 :]


@contextmanager
def standard_streams(on_fault: OnFault) -> Iterator[BackgroundWriter]:
    """Replaces both, and gives standard output, whose faults alone can be told of."""
    with ExitStack() as stack:
        errors = stack.enter_context(closing(_StandardStream(sys.stderr, lambda _: None)))
        stack.enter_context(redirect_stderr(errors))
        output = stack.enter_context(closing(_StandardStream(sys.stdout, on_fault)))
        stack.enter_context(redirect_stdout(output))
        yield output


def appending_to(path: Path, on_fault: OnFault) -> BackgroundWriter:
    """Opens the file for each write, so that it may be rotated or removed."""

    def append(text: str) -> None:
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)

    return BackgroundWriter(append, on_fault)
