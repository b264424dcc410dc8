"""Ends a long-running command at a signal: in order if it can, and within seconds in any case."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._machine.windows import before_console_closes
from .output import Status

ORDERLY_SECONDS = 6.0


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """The first of these signals is a Ctrl-C. Later ones must not cut the handing over short."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        for number in earlier:
            if number != signal.SIGINT:
                signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    def enforce() -> None:
        """Python runs no handler while the main thread is in a driver, but it tells this socket."""
        with ours:
            while (received := ours.recv(1)) and received[0] not in earlier:
                pass
        if received and not has_ended.wait(ORDERLY_SECONDS):
            os._exit(Status.INTERRUPTED)

    def end_in_order() -> None:
        signal.raise_signal(signal.SIGTERM)
        has_ended.wait(ORDERLY_SECONDS)

    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    numbers = (getattr(signal, name) for name in names if hasattr(signal, name))
    # One that is ignored stays so, as under nohup.
    earlier = {n: handler for n in numbers if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    (ours, theirs), has_ended = socket.socketpair(), threading.Event()
    theirs.setblocking(False)
    earlier_socket = signal.set_wakeup_fd(theirs.fileno())
    threading.Thread(target=enforce, daemon=True).start()
    for number in earlier:
        signal.signal(number, interrupt)
    try:
        with before_console_closes(end_in_order):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_socket)
        has_ended.set()
        theirs.close()
