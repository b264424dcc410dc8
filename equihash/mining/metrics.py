"""A miner's tallies, served to Prometheus."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .events import Tally


class _Tallies(Collector):
    def __init__(self, tallies: Mapping[str, Tally]) -> None:
        self._tallies = tallies

    def collect(self) -> Iterator[Metric]:
        by_device = ["device"]
        nonces = CounterMetricFamily("equihash_nonces", "Nonces solved", labels=by_device)
        solutions = CounterMetricFamily("equihash_solutions", "Verified", labels=by_device)
        rate = GaugeMetricFamily("equihash_solutions_per_second", "Of late", labels=by_device)
        working = GaugeMetricFamily("equihash_device_up", "0 once it has failed", labels=by_device)
        shares = CounterMetricFamily("equihash_shares", "Or blocks", labels=["device", "outcome"])
        for device, tally in dict(self._tallies).items():
            nonces.add_metric([device], tally.nonces)
            solutions.add_metric([device], tally.solutions)
            rate.add_metric([device], tally.sol_per_s)
            working.add_metric([device], not tally.failed)
            for outcome in ("accepted", "rejected", "stale"):
                shares.add_metric([device, outcome], getattr(tally, outcome))
        yield from (nonces, solutions, rate, working, shares)


@contextmanager
def serving(tallies: Mapping[str, Tally], host: str, port: int) -> Iterator[int]:
    """Gives the port, which the system chooses if it is 0."""
    registry = CollectorRegistry()
    registry.register(_Tallies(tallies))
    server, thread = start_http_server(port, host, registry)
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
