import os
import textwrap
import threading

import pytest

from equihash import device
from equihash.mining import Miner, delivery, node, pool, retry, source_health, thermostat, worker

from ..support import ROOT, STATE_VARIABLE, card


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch, tmp_path):
    monkeypatch.setenv(STATE_VARIABLE, str(tmp_path / "state"))  # for the saved blocks
    for module in (delivery, node, pool, retry, worker):
        monkeypatch.setattr(module, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(node, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(thermostat, "READING_SECONDS", 0.02)
    monkeypatch.setattr(thermostat, "_MOST_MISSED", 250)
    monkeypatch.setattr(source_health, "BAD_JOB_SECONDS", 1.0)
    monkeypatch.setattr(source_health, "_BURST_SECONDS", 0.2)


@pytest.fixture
def serve():
    """Runs a server until the test ends."""
    servers = []

    def start(server):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def in_workers(tmp_path, monkeypatch):
    """Has each device's process run some source first.

    There, `flag(name)` is a file in the test's folder, and `real` holds the original of each
    function that `patch` replaces.
    """

    def run_first(source):
        (folder := tmp_path / "site").mkdir(exist_ok=True)
        text = _PRELUDE.format(folder=str(tmp_path)) + textwrap.dedent(source)
        program = f"import sys\nif 'launch.py' in str(sys.orig_argv):\n{textwrap.indent(text, ' ')}"
        (folder / "sitecustomize.py").write_text(program)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (folder, ROOT))))

    return run_first


_PRELUDE = """
import os, pathlib, time
from equihash import DeviceError, DeviceMemoryError
from equihash._engine import cpu
from equihash._engine.cpu import CpuRunner
from equihash._worker import main
from equihash.backend import Found
flag, real = pathlib.Path({folder!r}).joinpath, {{}}
def patch(owner):
    def replace(function):
        real[function.__name__] = getattr(owner, function.__name__)
        setattr(owner, function.__name__, function)
    return replace
"""

# Cards that the native solver stands in for. `before_opening` may raise, or take its time.
_CARDS = """
from equihash import device, solver
def before_opening(card, params): pass
@patch(solver)
def open_backend(card, params, layout, memory):
    before_opening(card, params)
    return cpu.CpuBackend(card, params, 1, cap=memory)
@patch(device)
def survey(*_):
    return device.Survey({cards!r})
"""


@pytest.fixture
def cards(in_workers, monkeypatch):
    """Gives the machine that many identical cards, and runs `source` in their processes."""

    def install(count, source=""):
        found = tuple(card(f"opencl:{n}", bus_id=f"0000:{n:02}:00.0") for n in range(count))
        monkeypatch.setattr(device, "survey", lambda *_: device.Survey(found))
        start = "from equihash.device import Device, Limits" + _CARDS.format(cards=found)
        in_workers(start + textwrap.dedent(source))

    return install


@pytest.fixture
def mine():
    """Mines until that many are accepted, or `until` holds of an event. Gives the events."""

    def run(
        source,
        accepted=None,
        until=lambda _: False,
        device="cpu",
        patience=120,
        max_temperature=None,
        **options,
    ):
        def on_event(event):
            events.append(event)
            if until(event):
                stop.set()

        events, stop = Events(), threading.Event()
        watchdog = threading.Timer(patience, stop.set)
        watchdog.start()
        try:
            miner = Miner(source, device=device, threads=1, max_temperature=max_temperature)
            miner.run(on_event, accepted=accepted, stop=stop, **options)
            assert watchdog.is_alive(), events[-5:]
        finally:
            watchdog.cancel()
        return events

    return run


class Events(list):
    def of(self, kind, field=None):
        return [e.fields[field] if field else e.fields for e in self if e.kind == kind]

    @property
    def errors(self):
        return "\n".join(self.of("error", "message"))
