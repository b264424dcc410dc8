import threading

import pytest

from equihash.mining import Miner
from equihash.mining.timings import Timings

from ..support import STATE_VARIABLE
from .cards import rig_of

# Only waits are shortened. The limits are longer, so that no test depends on the machine's load.
FAST = Timings(
    **dict.fromkeys(["first_retry", "first_restart", "poll", "room", "counts"], 0.01),
    **dict.fromkeys(["reply", "fallback", "bad_jobs", "saving", "disk", "sensor"], 60),
    longest_delay=0.1,
)


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path):
    monkeypatch.setenv(STATE_VARIABLE, str(tmp_path / "state"))  # for the saved blocks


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
def mine():
    """Mines until that many are accepted, or `until` holds of an event. Gives the events."""

    def run(source, accepted=None, until=lambda _: False, patience=120, rate_interval=10, **more):
        def on_event(event):
            events.append(event)
            if until(event):
                stop.set()

        events, stop = Events(), threading.Event()
        watchdog = threading.Timer(patience, stop.set)
        watchdog.start()
        try:
            miner = Miner(source, **{"device": rig_of(1), "threads": 1, "timings": FAST} | more)
            miner.run(on_event, accepted=accepted, stop=stop, rate_interval=rate_interval)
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
