"""Ends a long-running command at a signal: in order if it can, and within seconds in any case."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from ..system.child_process import signals_blocked
from ..system.windows import before_console_closes
from .output import Status


def interrupt() -> NoReturn:
    raise KeyboardInterrupt


@contextmanager
def ending_on_signals(on_signal: Callable[[], object], patience: float = 6.0) -> Iterator[None]:
    """The first signal to end calls `on_signal`, and the process is gone `patience` seconds later.

    Later ones are ignored for good, since they would only cut the cleaning up short.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    is_ending = False

    def handle(*_: object) -> None:
        nonlocal is_ending
        if not is_ending:
            is_ending = True
            on_signal()

    def enforce() -> None:
        """Python runs no handler while the main thread is in a driver, but it tells this socket."""
        with ours:  # it stays open for later signals, or Python would complain of each
            while (received := ours.recv(1)) and received[0] not in earlier:
                pass
            if received and not has_ended.wait(patience):
                os._exit(Status.INTERRUPTED)

    def end_in_order() -> None:
        signal.raise_signal(signal.SIGTERM)
        has_ended.wait(patience)

    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    numbers = (getattr(signal, name) for name in names if hasattr(signal, name))
    # One that is ignored stays so, as under nohup.
    earlier = {n: handler for n in numbers if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    (ours, theirs), has_ended = socket.socketpair(), threading.Event()
    theirs.setblocking(False)
    earlier_socket = signal.set_wakeup_fd(theirs.fileno())
    threading.Thread(target=enforce, daemon=True).start()
    for number in earlier:
        signal.signal(number, handle)
    try:
        with before_console_closes(end_in_order):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_IGN if is_ending else handler)
        signal.set_wakeup_fd(earlier_socket)
        has_ended.set()
        theirs.close()


@contextmanager
def starting_a_driver() -> Iterator[None]:
    """Here a signal ends the process at once, as there is nothing to lose yet.

    A driver would turn a `KeyboardInterrupt` into an error of its own. So it would the death of its
    linker, which a signal to the process group reaches unless the driver's threads block it.
    """
    sys.stdout.flush()
    with ending_on_signals(lambda: os._exit(Status.INTERRUPTED), patience=0), signals_blocked():
        yield
