"""What a program must do for itself on Windows, and gets from the shell or kernel elsewhere."""

import ctypes
import errno
import glob
import os
import select
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from .folders import natural_order

_CTRL_CLOSE_EVENT = 2  # the later ones are for logging off and shutting down
_PEEK_SECONDS = 0.002
_PROCESS_SET_QUOTA_AND_TERMINATE = 0x101
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = struct.pack("16xI124x", 0x2000)  # that structure, with only this flag set


def with_wildcards(arguments: list[str]) -> list[str]:
    """Replaces `*`, `?` and `~` in each argument that then names files."""
    if sys.platform != "win32":
        return arguments
    # Brackets are no wildcard on Windows, and an argument may be a JSON array.
    patterns = (os.path.expanduser(each).replace("[", "[[]") for each in arguments)  # noqa: PTH111
    found = (glob.glob(pattern, recursive=True) for pattern in patterns)  # noqa: PTH207
    matches = (sorted(names, key=natural_order) for names in found)
    return [name for own, names in zip(arguments, matches, strict=True) for name in names or [own]]


def is_closed_pipe(error: OSError) -> bool:
    is_nameless = error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_nameless)


def has_input(descriptor: int, seconds: float) -> bool:
    """Whether a read would return within that time. Always true for a console on Windows."""
    if sys.platform != "win32":
        return bool(select.select([descriptor], [], [], seconds)[0])
    import _winapi
    import msvcrt

    deadline, handle = time.monotonic() + seconds, msvcrt.get_osfhandle(descriptor)
    try:
        while stat.S_ISFIFO(os.fstat(descriptor).st_mode) and not _winapi.PeekNamedPipe(handle)[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(_PEEK_SECONDS)
    except OSError:  # the pipe has ended, or the read will say what is wrong
        pass
    return True


@contextmanager
def before_console_closes(action: Callable[[], object]) -> Iterator[None]:
    """Runs `action` on another thread. Windows ends the process when it returns, or after 5 s."""
    if sys.platform != "win32":
        yield
        return

    def handle(event: int) -> bool:
        if event >= _CTRL_CLOSE_EVENT:
            action()
        return event >= _CTRL_CLOSE_EVENT

    handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(handle)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)


def end_with_this_process(child: int) -> None:
    """Has Windows kill the process with that id when this one ends, however it ends."""
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        handle = kernel.OpenProcess(_PROCESS_SET_QUOTA_AND_TERMINATE, False, child)
        kernel.AssignProcessToJobObject(_job(), handle)
        kernel.CloseHandle(handle)


if sys.platform == "win32":

    @cache
    def _job() -> int:
        kernel, limits = ctypes.windll.kernel32, _KILL_ON_JOB_CLOSE
        job: int = kernel.CreateJobObjectW(None, None)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, limits, len(limits))
        return job
