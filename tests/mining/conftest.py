import threading

import pytest

from equihash.mining import Miner, delivery, node, pool, retry, source_health, thermostat, worker


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # for the saved blocks
    for module in (delivery, node, pool, retry, worker):
        monkeypatch.setattr(module, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(node, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(thermostat, "READING_SECONDS", 0.02)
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
