"""Serves a miner's state over HTTP: to Prometheus, and as JSON at `/status`."""

import errno
import io
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import make_wsgi_app

from .._version import __version__
from ..errors import InputError
from .events import Progress, Tally
from .metrics import registry_of
from .timings import Timings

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
    whole |= {"personalization": params and params.personalization.decode()}
    whole |= {"chain": progress.chain, "user": progress.user}
    whole |= {name: sum(device[name] for device in devices) for name in _TOTALS}
    whole |= {
        name: getattr(progress, name) for name in ("accepted_sol_per_s", "latency", "best_share")
    }
    return whole | {"devices": devices}


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    block_on_close = False
    # On Windows this would let two programs share the port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 64

    def __init__(self, host: str, port: int, patience: float) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self.address_family, self._patience = family, patience
        super().__init__(address, _QuietHandler)  # type: ignore[arg-type]

    def finish_request(self, request: Any, address: Any) -> None:
        """A socket's own timeout would let a client hold the thread with a byte now and then."""

        def hang_up() -> None:
            with suppress(OSError):
                request.shutdown(socket.SHUT_RDWR)

        deadline = threading.Timer(self._patience, hang_up)
        deadline.daemon = True
        deadline.start()
        with suppress(OSError):  # a client that hangs up is no news
            super().finish_request(request, address)
        deadline.cancel()


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def get_stderr(self) -> io.StringIO:
        return io.StringIO()


def _application(tallies: Mapping[str, Tally], progress: Progress) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app(registry_of(tallies, progress))

    def answer(environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environment["PATH_INFO"].rstrip("/") != "/status":
            return metrics(environment, start_response)
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(status(tallies, progress)).encode()]

    return answer


@contextmanager
def serving(
    tallies: Mapping[str, Tally],
    progress: Progress,
    host: str,
    port: int,
    say: Callable[[str], None],
    patience: float = Timings.request,
) -> Iterator[None]:
    """Raises `InputError` for an address that can never be served on, and waits for a busy one."""

    def bind() -> _Server:
        server = _Server(host, port, patience)
        server.set_app(_application(tallies, progress))
        say(f"Serving metrics on {host}, port {server.server_address[1]}.")
        return server

    def serve(server: _Server | None) -> None:
        while not (server or ending.wait(patience)):
            with suppress(OSError):
                server = bind()
        if server:
            with server:
                server.timeout = Timings.counts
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
        thread.join(Timings.ending)
