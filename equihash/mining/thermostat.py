"""Private. Keeps the tallies' readings fresh, and pauses a card that is too hot."""

import threading
from collections.abc import Callable, Mapping, Sequence

from ..device import Device
from . import sensors
from .events import Tally

READING_SECONDS = 1.0
COOLING_DEGREES = 10


class Thermostat:
    def __init__(
        self,
        cards: Sequence[Device],
        tallies: Mapping[str, Tally],
        most: float | None,
        warn: Callable[[str, str], None],
    ) -> None:
        self._cards, self._tallies, self._most, self._warn = cards, tallies, most, warn
        self._unread: set[str] = set()

    def run(self, ending: threading.Event) -> None:
        """On a thread of its own, since a failing card can keep its driver from answering."""
        while not ending.is_set():
            for card in self._cards:
                tally = self._tallies[card.id]
                tally.temperature, tally.power, tally.fan = sensors.read(card)
                if self._most is not None:
                    self._regulate(card, tally, self._most)
            ending.wait(READING_SECONDS)

    def _regulate(self, card: Device, tally: Tally, most: float) -> None:
        degrees, cool = tally.temperature, most - COOLING_DEGREES
        if degrees is None:
            if card.id not in self._unread:
                effect = "it stays paused" if tally.paused else "it cannot be paused when hot"
                self._warn(f"{card} gives no temperature, so {effect}.", card.id)
            self._unread.add(card.id)
        elif degrees > most and not tally.paused:
            tally.paused = True
            self._warn(
                f"{card} is at {degrees:g} C, and pauses until it is at {cool:g} C.", card.id
            )
        elif degrees <= cool and tally.paused:
            tally.paused = False
            self._warn(f"{card} has cooled to {degrees:g} C, and goes on.", card.id)
