"""A miner's tallies, as Prometheus metrics."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .events import Progress, Tally

# By each one's field of a tally: its name and its help.
_COUNTERS = {
    "nonces": ("nonces", "Nonces solved"),
    "solutions": ("solutions", "Solutions found and verified"),
    "dropped": ("dropped_entries", "Table entries lost because their row was full"),
}
_GAUGES = {
    "sol_per_s": ("solutions_per_second", "Solutions a second over the last 10 s"),
    "paused": ("device_paused", "1 while the card is paused to cool"),
    "temperature": ("temperature_celsius", "The card's temperature"),
    "power": ("power_watts", "The power that the card draws"),
    "fan": ("fan_percent", "The fan's speed, in percent of its full speed"),
}


class _Tallies(Collector):
    def __init__(self, tallies: Mapping[str, Tally], progress: Progress) -> None:
        self._tallies = tallies
        self._progress = progress

    def collect(self) -> Iterator[Metric]:
        yield from _of_devices(dict(self._tallies))
        progress = self._progress
        yield _gauge("uptime_seconds", "Seconds since mining began", progress.uptime)
        if progress.source and progress.difficulty is not None:
            words = "The share target's difficulty, where 2**243 is 1"
            yield _gauge("share_difficulty", words, progress.difficulty)
            yield _gauge("source", "The source being mined to", 1, source=progress.source)


def _gauge(name: str, words: str, value: float, **labels: str) -> Metric:
    metric = GaugeMetricFamily(f"equihash_{name}", words, labels=list(labels))
    metric.add_metric(list(labels.values()), value)
    return metric


def _of_devices(tallies: Mapping[str, Tally]) -> Iterator[Metric]:
    for family, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for field, (name, words) in table.items():
            metric = family(f"equihash_{name}", words, labels=["device"])
            for device, tally in tallies.items():
                if (value := getattr(tally, field)) is not None:
                    metric.add_metric([device], value)
            yield metric
    working = GaugeMetricFamily(
        "equihash_device_up",
        "1 while the device works, and 0 while it has failed",
        labels=["device"],
    )
    cards = GaugeMetricFamily(
        "equihash_device", "Each device's name and bus id", labels=["device", "name", "bus_id"]
    )
    shares = CounterMetricFamily(
        "equihash_shares", "Shares or blocks found, by their outcome", labels=["device", "outcome"]
    )
    for device, tally in tallies.items():
        working.add_metric([device], not tally.failed)
        cards.add_metric([device, tally.name, tally.bus_id or ""], 1)
        for outcome in ("accepted", "rejected", "stale"):
            shares.add_metric([device, outcome], getattr(tally, outcome))
    yield from (working, cards, shares)


def registry_of(tallies: Mapping[str, Tally], progress: Progress) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Tallies(tallies, progress))
    return registry
