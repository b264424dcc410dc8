"""Private. Keeps the tallies' readings fresh, and pauses a card that is too hot."""

import asyncio
import threading
from contextlib import suppress
from typing import NoReturn

from ..device import Device
from . import sensors
from .ledger import Ledger
from .sensors import Reading

READING_SECONDS = 1.0
COOLING_DEGREES = 10
# A reading is dropped once this many later ones have failed to come.
_MOST_MISSED = 5


class _Sensor:
    """Each has a thread of its own, since a failing card can keep its driver from answering."""

    def __init__(self, card: Device, ending: threading.Event) -> None:
        self.card = card
        self.is_unread = False  # as the user has been told
        self._missed = 0
        self._reading: Reading | None = None
        threading.Thread(target=self._run, args=[ending], daemon=True).start()

    def take(self) -> Reading | None:
        """None while the last one still stands."""
        reading, self._reading = self._reading, None
        self._missed = 0 if reading else self._missed + 1
        return Reading() if self._missed > _MOST_MISSED else reading

    def _run(self, ending: threading.Event) -> None:
        while not ending.is_set():
            with suppress(Exception):  # a driver's library may raise anything
                self._reading = sensors.read(self.card)
            ending.wait(READING_SECONDS)


class Thermostat:
    def __init__(self, ledger: Ledger, hottest: float | None) -> None:
        self._ledger, self._hottest = ledger, hottest
        self._sensors: dict[str, _Sensor] = {}
        self._ending = threading.Event()

    def watch(self, device: Device) -> None:
        if device.kind == "gpu" and device.id not in self._sensors:
            self._sensors[device.id] = _Sensor(device, self._ending)

    async def run(self) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(READING_SECONDS)
                for sensor in self._sensors.values():
                    if reading := sensor.take():
                        self._regulate(sensor, reading)
        finally:
            self._ending.set()

    def _regulate(self, sensor: _Sensor, reading: Reading) -> None:
        card, tally = sensor.card, self._ledger.tallies[sensor.card.id]
        tally.temperature, tally.power, tally.fan = degrees, _, _ = reading
        if self._hottest is None:
            return
        cool, message = self._hottest - COOLING_DEGREES, None
        if degrees is None:
            effect = "it stays paused" if tally.paused else "it cannot be paused when hot"
            message = None if sensor.is_unread else f"{card} gives no temperature, so {effect}."
        elif degrees > self._hottest and not tally.paused:
            tally.paused = True
            message = f"{card} is at {degrees:g} C, and pauses until it is at {cool:g} C."
        elif degrees <= cool and tally.paused:
            tally.paused = False
            message = f"{card} has cooled to {degrees:g} C, and goes on."
        sensor.is_unread = degrees is None
        if message:
            self._ledger.emit("warning", message=message, device=card.id)
