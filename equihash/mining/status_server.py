"""Private. Serves a miner's state over HTTP: to Prometheus, and as JSON at `/status`."""

import errno
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import MetricsHandler

from .._version import __version__
from ..errors import InputError
from .events import Progress, Tally
from .metrics import registry_of

REQUEST_SECONDS = 5.0
RETRY_SECONDS = 5.0
# Another program has the port, or the network is not up yet.
_PASSING_ERRORS = (errno.EADDRINUSE, errno.EADDRNOTAVAIL)
_TOTALS = ("sol_per_s", "accepted", "rejected", "stale")


def status(tallies: Mapping[str, Tally], progress: Progress) -> dict[str, Any]:
    names = ("name", "bus_id", "state", *_TOTALS, "temperature", "power", "fan", "detail")
    devices = [
        {"id": device, **{name: getattr(tally, name) for name in names}}
        for device, tally in dict(tallies).items()
    ]
    params = progress.params
    whole = {"version": __version__, "uptime": progress.uptime, "source": progress.source}
    whole |= {"n": params and params.n, "k": params and params.k}
    whole |= {name: sum(device[name] for device in devices) for name in _TOTALS}
    whole |= {
        name: getattr(progress, name) for name in ("accepted_sol_per_s", "latency", "best_share")
    }
    return whole | {"devices": devices}


class _Server(ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    # On Windows this would let two programs share the port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 64

    def __init__(
        self, tallies: Mapping[str, Tally], progress: Progress, host: str, port: int
    ) -> None:
        self.tallies, self.progress = tallies, progress
        self.address_family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[
            0
        ]
        handler = type("Handler", (_Handler,), {"registry": registry_of(tallies, progress)})
        super().__init__(address, handler)  # type: ignore[arg-type]

    def handle_error(self, *_: object) -> None:
        """A scraper that hangs up is no news."""


class _Handler(MetricsHandler):
    server: _Server

    def handle(self) -> None:
        """A socket's own timeout would let a client hold the thread with a byte now and then."""
        deadline = threading.Timer(REQUEST_SECONDS, self._hang_up)
        deadline.daemon = True
        deadline.start()
        try:
            super().handle()
        finally:
            deadline.cancel()

    def do_GET(self) -> None:
        if self.path.partition("?")[0].rstrip("/") != "/status":
            super().do_GET()
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(status(self.server.tallies, self.server.progress)).encode())

    def _hang_up(self) -> None:
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def serving(
    tallies: Mapping[str, Tally],
    progress: Progress,
    host: str,
    port: int,
    say: Callable[[str], None],
) -> Iterator[None]:
    """Raises `InputError` for an address that can never be served on, and waits for a busy one."""

    def bind() -> _Server:
        server = _Server(tallies, progress, host, port)
        say(f"Serving metrics on {host}, port {server.server_address[1]}.")
        return server

    def serve(server: _Server | None) -> None:
        while not (server or ending.wait(RETRY_SECONDS)):
            with suppress(OSError):
                server = bind()
        if server:
            with server:
                server.timeout = 0.1
                while not ending.is_set():
                    server.handle_request()

    first, ending = None, threading.Event()
    try:
        first = bind()
    except (OSError, UnicodeError) as error:
        fault = f"cannot serve metrics on {host}:{port}: {error}"
        if getattr(error, "errno", None) not in _PASSING_ERRORS:
            raise InputError(fault) from None
        say(f"warning: {fault}. Mining goes on, and the port is tried again.")
    (thread := threading.Thread(target=serve, args=[first], daemon=True)).start()
    try:
        yield
    finally:
        ending.set()
        thread.join(1)
