"""Serves a miner's state over HTTP: to Prometheus, and as JSON at `/status`."""

import errno
import io
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app

from .._version import __version__
from ..errors import InputError
from .events import OUTCOMES, Progress, Tally
from .timings import Timings

# Each metric's help, and the field of a tally that holds its value, if one does.
_METRICS = {
    "nonces_total": ("Nonces solved", "nonces"),
    "solutions_total": ("Solutions found and verified", "solutions"),
    "dropped_entries_total": ("Table entries lost because their row was full", "dropped"),
    "solutions_per_second": ("Solutions a second over the last 10 s", "sol_per_s"),
    "device_paused": ("1 while the card is paused to cool", "paused"),
    "temperature_celsius": ("The card's temperature", "temperature"),
    "power_watts": ("The power that the card draws", "power"),
    "fan_percent": ("The fan's speed, in percent of its full speed", "fan"),
    "device_up": ("1 while the device works, and 0 while it has failed", None),
    "device": ("Each device's name and bus id", None),
    "shares_total": ("Shares or blocks found, by their outcome", None),
    "uptime_seconds": ("Seconds since mining began", None),
    "share_difficulty": ("The share target's difficulty, where 2**243 is 1", None),
    "source": ("The source being mined to", None),
}


class Report:
    """A WSGI application, and a collector for Prometheus's library."""

    def __init__(self, tallies: dict[str, Tally], progress: Progress) -> None:
        self._tallies, self._progress = tallies, progress
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def __call__(self, environment: Any, start_response: Any) -> Any:
        if environment["PATH_INFO"].rstrip("/") != "/status":
            return make_wsgi_app(self._registry)(environment, start_response)
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(self.status()).encode()]

    def status(self) -> dict[str, Any]:
        totals, progress, params = ("sol_per_s", *OUTCOMES), self._progress, self._progress.params
        own = ("name", "bus_id", "state", *totals, "temperature", "power", "fan", "detail")
        devices = [
            {"id": device, **{name: getattr(tally, name) for name in own}}
            for device, tally in dict(self._tallies).items()
        ]
        names = ("uptime", "source", "chain", "user", "accepted_sol_per_s", "latency", "best_share")
        whole = {"version": __version__} | {name: getattr(progress, name) for name in names}
        whole |= {"n": params and params.n, "k": params and params.k}
        whole |= {"personalization": params and params.personalization.decode()}
        whole |= {name: sum(device[name] for device in devices) for name in totals}
        return whole | {"devices": devices}

    def collect(self) -> Iterator[Metric]:
        samples = list(self._samples())
        for name, (words, _) in _METRICS.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(f"equihash_{name.removesuffix('_total')}", words, kind)
            for own_name, labels, value in samples:
                if own_name == name and value is not None:
                    metric.add_sample(f"equihash_{name}", labels, value)
            yield metric

    def _samples(self) -> Iterator[tuple[str, dict[str, str], float | None]]:
        for device, tally in dict(self._tallies).items():
            label = {"device": device}
            for name, (_, field) in _METRICS.items():
                yield name, label, getattr(tally, field) if field else None
            yield "device_up", label, not tally.failed
            yield "device", label | {"name": tally.name, "bus_id": tally.bus_id or ""}, 1
            for outcome in OUTCOMES:
                yield "shares_total", label | {"outcome": outcome}, getattr(tally, outcome)
        yield "uptime_seconds", {}, self._progress.uptime
        yield "share_difficulty", {}, self._progress.difficulty
        if self._progress.source:
            yield "source", {"source": self._progress.source}, 1


class _QuietHandler(WSGIRequestHandler):
    timeout = Timings.request

    def get_stderr(self) -> io.StringIO:
        return io.StringIO()

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads, block_on_close, request_queue_size, timeout = True, False, 64, Timings.counts
    allow_reuse_address = sys.platform != "win32"  # there it lets two programs share the port

    def __init__(self, host: str, port: int, report: Report) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self.address_family, self.application = family, report
        super().__init__(address, _QuietHandler)  # type: ignore[arg-type]

    def handle_error(self, *_: object) -> None:
        """A client that hangs up or stays silent is not worth a traceback."""


@contextmanager
def serving(report: Report, host: str, port: int, say: Callable[[str], None]) -> Iterator[None]:
    """Raises `InputError` for an address that can never be served on, and waits for a busy one."""

    def bind() -> _Server:
        server = _Server(host, port, report)
        say(f"Serving metrics on {host}, port {server.server_address[1]}.")
        return server

    def serve(server: _Server | None) -> None:
        while not (server or ending.wait(Timings.request)):
            with suppress(OSError):
                server = bind()
        if server:
            with server:
                while not ending.is_set():
                    server.handle_request()

    first, ending = None, threading.Event()
    try:
        first = bind()
    except (OSError, UnicodeError) as error:
        fault = f"cannot serve metrics on {host}:{port}: {error}"
        # These two pass: another program has the port, or the network is not up yet.
        if getattr(error, "errno", None) not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
            raise InputError(fault) from None
        say(f"warning: {fault}. Mining goes on, and the port is tried again.")
    (thread := threading.Thread(target=serve, args=[first], daemon=True)).start()
    try:
        yield
    finally:
        ending.set()
        thread.join(Timings.ending)
