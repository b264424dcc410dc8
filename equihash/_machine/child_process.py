"""Calls functions in a child process, for work on a GPU that may hang or crash.

A thread would not do: one that hangs in a driver cannot be stopped, and after a kernel's fault CUDA
works again only in a new process.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from ..errors import DeviceError

T = TypeVar("T")

_HEARTBEAT_SECONDS = 0.5
_EXIT_WAIT_SECONDS = 5.0


class HangError(DeviceError):
    """The child gave no sign of progress in time."""


class ChildProcess:
    """Starts at the first call, and again at the next one after a failure or `stop`."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Gives `function(heartbeat, *arguments)`, or raises `DeviceError`.

        The function must return, or call `heartbeat()`, at least once in every `timeout` seconds.
        """
        process, pipe = self._running = self._running or _start()
        try:
            pipe.send((function, arguments))
            while pipe.poll(self._timeout):
                if (reply := pipe.recv()) is None:
                    continue
                if isinstance(reply, DeviceError):
                    raise reply
                result: T = reply[0]
                return result
            raise HangError(f"it hung, and was stopped after {self._timeout:.0f} s")
        except (EOFError, OSError):
            self.stop()
            raise DeviceError(f"its process died, with exit code {process.exitcode}") from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join(_EXIT_WAIT_SECONDS)
            pipe.close()


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")  # drivers do not survive a fork
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    with theirs:
        process.start()
    return process, ours


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and stops this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    latest = time.monotonic()

    def heartbeat() -> None:
        nonlocal latest
        if time.monotonic() - latest > _HEARTBEAT_SECONDS:
            pipe.send(None)
            latest = time.monotonic()

    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        reply: Any
        try:
            reply = (function(heartbeat, *arguments),)
        except DeviceError as error:
            reply = error
        pipe.send(reply)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
