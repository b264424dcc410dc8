"""A child process, for work on a device that may hang or crash. `tune` and the miner use it.

A thread would not do: one that hangs in a driver cannot be stopped, and after a kernel's fault CUDA
works again only in a new process. `multiprocessing.Process` would run the program's main script
again, which breaks one that has no `__main__` guard.
"""

import ctypes
import multiprocessing.connection
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..errors import DeviceError
from . import windows

T = TypeVar("T")

# A download has no Python command, so its own program runs `serve` when given this argument.
ARGUMENT = "--device-process"
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"
_PR_SET_PDEATHSIG = 1
_TICK_SECONDS = 0.25
_EXIT_SECONDS = 1.0
_LAST_OUTPUT_BYTES = 2000


class HangError(DeviceError):
    """The child gave no sign of progress in time."""


class _Heartbeat(NamedTuple):
    timeout: float


class Parent:
    """The child's end of the connection. The child ends when the connection does."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._sending = threading.Lock()
        self._timeout = self._last_heartbeat = 0.0
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def has_message(self) -> bool:
        return not self._inbox.empty()

    def receive(self, timeout: float | None = None) -> Any:
        """Raises `queue.Empty` after `timeout`."""
        return pickle.loads(self._inbox.get(timeout=timeout))

    def heartbeat(self, timeout: float) -> None:
        """Shows progress, and promises the next heartbeat within `timeout` seconds."""
        now = time.monotonic()
        if timeout != self._timeout or now > self._last_heartbeat + _TICK_SECONDS:
            self._timeout, self._last_heartbeat = timeout, now
            self.send(_Heartbeat(timeout))

    def _listen(self) -> NoReturn:
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put(self._connection.recv_bytes())
        os._exit(0)


class ChildProcess:
    """Starts at the first `start` or `call`, and again at the next one after `stop`.

    It ends with this process, and on Linux also with the thread that started it. It gets no
    Ctrl-C or SIGTERM, so the parent decides when it stops.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = self._promised = self._time_left = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, function: Callable[..., object], *arguments: object) -> None:
        """Runs `function(parent, *arguments)`. Its first heartbeat is due within `timeout`."""
        if not self._process:
            self._launch()
        self._promised = self._time_left = self._timeout
        self.send((function, arguments))

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Gives `function(heartbeat, *arguments)`, or stops the process and raises `DeviceError`.

        The function must return, or call `heartbeat()`, at least once in every `timeout` seconds.
        """
        try:
            self.start(_answer, self._timeout, function, arguments)
            result: T = self.receive()
        except BaseException:
            self.stop()
            raise
        return result

    def send(self, message: object) -> None:
        if self._process:
            with suppress(OSError):  # `receive` tells why it has ended
                self._connection.send(message)

    def receive(self) -> Any:
        """The next message. Raises `DeviceError` if the child fails, hangs or dies."""
        while self._time_left > 0:
            began = time.monotonic()
            try:
                has_message = self._connection.poll(_TICK_SECONDS)
                message = self._connection.recv() if has_message else None
            except (EOFError, OSError):
                raise DeviceError(self._cause_of_death()) from None
            # The clock runs on while the whole program is suspended, and that is no hang.
            self._time_left -= min(time.monotonic() - began, _TICK_SECONDS)
            if isinstance(message, _Heartbeat):
                self._promised = self._time_left = message.timeout
            elif isinstance(message, DeviceError):
                raise message
            elif has_message:
                return message
        raise HangError(f"it hung, and was stopped after {self._promised:.0f} s")

    def kill(self) -> None:
        """Any thread may call this. A `receive` that waits then raises."""
        if process := self._process:
            process.kill()

    def stop(self, patience: float | None = _EXIT_SECONDS) -> None:
        """Kills it, and waits up to `patience` seconds. A process stuck in a driver may live on."""
        if process := self._process:
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            self._process = None
            self._connection.close()

    def _launch(self) -> None:
        try:
            self._connection, theirs = multiprocessing.connection.Pipe()
            with theirs, signals_blocked():
                self._process = subprocess.Popen(
                    _command(theirs.fileno()),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    **_handing_down(theirs.fileno()),
                )
        except OSError as error:
            raise DeviceError(f"no process can be started for it: {error}") from None
        windows.end_with_this_process(self._process.pid)  # on Linux, `serve` arranges that
        self._last_output = b""
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def _read(self, output: Any) -> None:
        """Keeps the end of what the child prints. Our own output could block it."""
        with output:
            while part := output.read1():
                self._last_output = (self._last_output + part)[-_LAST_OUTPUT_BYTES:]

    def _cause_of_death(self) -> str:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._reader.join(_EXIT_SECONDS)
        lines = self._last_output.decode(errors="replace").strip().splitlines()
        words = f", after writing {lines[-1]!r:.200}" if lines else ""
        return f"its process died, with exit code {self._process.returncode}{words}"


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Threads and processes started inside this block never get SIGINT, SIGTERM or SIGHUP."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _command(handle: int) -> list[str]:
    if getattr(sys, "frozen", False):
        return [sys.executable, ARGUMENT, str(handle)]
    paths = (path for path in sys.path if isinstance(path, str))
    return [sys.executable, "-P", "-c", _PROGRAM, str(handle), *paths]


def _handing_down(handle: int) -> dict[str, Any]:
    if sys.platform != "win32":
        return {"pass_fds": [handle]}
    os.set_handle_inheritable(handle, True)
    return {
        "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
        "creationflags": subprocess.CREATE_NO_WINDOW,  # so that our console's Ctrl-C misses it
    }


def serve(handle: str) -> NoReturn:
    """The child's program."""
    if sys.platform == "linux":  # this also ends a child that is stopped, or hangs in a driver
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform == "win32":
        parent = Parent(multiprocessing.connection.PipeConnection(int(handle)))
    else:
        os.set_inheritable(int(handle), False)
        parent = Parent(multiprocessing.connection.Connection(int(handle)))
    try:
        while True:
            function, arguments = parent.receive()
            function(parent, *arguments)
    except DeviceError as error:
        parent.send(error)
    except Exception as error:  # such as a MemoryError
        parent.send(DeviceError(f"it failed with {error!r}"))
    finally:
        os._exit(1)  # a driver that has failed may hang while it is unloaded


def _answer(
    parent: Parent, timeout: float, function: Callable[..., object], arguments: tuple[object, ...]
) -> None:
    parent.send(function(lambda: parent.heartbeat(timeout), *arguments))
