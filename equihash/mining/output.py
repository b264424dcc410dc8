"""Output that never holds up its writer: a thread passes it on, or it is dropped.

`logging`'s `QueueHandler` will not do here. If its listener is blocked on a full pipe, the program
can never end, and the live table needs a file to write to.
"""

import io
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from .timings import Timings


class BackgroundWriter(io.TextIOBase):
    """Writes to a stream, or appends to a file. Only whole lines are dropped.

    `on_fault` is told when text starts to be lost, and not again until some has arrived.
    """

    def __init__(self, target: TextIO | Path, on_fault: Callable[[OSError], object]) -> None:
        self._target, self._on_fault, self._is_losing = target, on_fault, False
        # Asked now, since a terminal that has gone would say no.
        self._is_terminal = not isinstance(target, Path) and target.isatty()
        self._held, self._lock = "", threading.RLock()
        self._queue: queue.Queue[str] = queue.Queue(4096)
        threading.Thread(target=self._pass_on, daemon=True).start()

    def isatty(self) -> bool:
        return self._is_terminal

    def fileno(self) -> int:
        return super().fileno() if isinstance(self._target, Path) else self._target.fileno()

    def write(self, text: str) -> int:
        with self._lock:
            self._held += text
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        with self._lock:
            text, self._held = self._held, ""
        try:
            if text:
                self._queue.put_nowait(text)
        except queue.Full:
            self._lose(BlockingIOError(0, "nothing reads it"))

    def drain(self) -> None:
        self.flush()
        with (done := self._queue.all_tasks_done):
            done.wait_for(lambda: not self._queue.unfinished_tasks, Timings.ending)

    def __exit__(self, *_: object) -> None:
        """It stays open and drops later text, since another thread may still warn."""
        self.drain()
        with suppress(queue.Full):
            self._queue.put_nowait("")

    def _pass_on(self) -> None:
        while text := self._queue.get():
            try:
                _deliver(text, self._target)
                self._is_losing = False
            except OSError as error:
                self._lose(error)
            self._queue.task_done()

    def _lose(self, error: OSError) -> None:
        was_losing, self._is_losing = self._is_losing, True
        if not was_losing:
            self._on_fault(error)


def _deliver(text: str, target: TextIO | Path) -> None:
    if isinstance(target, Path):  # it is opened each time, so that it may be rotated
        with target.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(text)
        return
    try:
        descriptor = target.fileno()
    except io.UnsupportedOperation:  # a program that calls the command has replaced the stream
        target.write(text)
        return
    # Past the stream's buffer, whose lock a blocked thread would hold while Python exits.
    rest = text.replace("\n", os.linesep).encode(target.encoding, "backslashreplace")
    with open(descriptor, "wb", buffering=0, closefd=False) as file:
        while rest:
            if (size := file.write(rest)) is None:  # another program made it non-blocking
                time.sleep(Timings.counts)
            rest = rest[size or 0 :]
