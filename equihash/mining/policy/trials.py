"""Tunes a model of card while it mines: one card times each setting, and all take the fastest."""

from collections.abc import Sequence

from ...params import Params
from ...solving.device import Device
from ...solving.gpu.tuned import Setting
from ..messages import Remember, Timed
from .step import Step

# A later setting must win by more than the clock's noise.
_LEAST_GAIN = 0.01


class Trials:
    """For one model and one n and k. As in an order, None stands for the default setting."""

    def __init__(self, step: Step, params: Params, settings: Sequence[Setting]) -> None:
        self.cards: set[str] = set()  # those that have found no record
        self._step, self._params, self._default = step, params, settings[0]
        self._untried: list[Setting | None] = [None, *settings[1:]]
        self._tester: Device | None = None
        self._best: Setting | None = None
        self._times: dict[Setting | None, float] = {}  # of a nonce
        self._spent = 0.0
        self._excused: set[str] = set()  # cards that have failed with the best setting

    def setting_for(self, card: Device) -> tuple[Setting | None, bool]:
        """What the card should mine with now, and whether that is a trial."""
        if card.id not in self.cards:
            return None, False
        if not self._untried:
            return None if card.id in self._excused else self._best, False
        self._tester = self._tester or card
        return (self._untried[0], True) if card is self._tester else (None, False)

    def on_timed(self, card: Device, timed: Timed) -> None:
        if card is self._tester and self._untried[:1] == [setting := timed.order.setting]:
            self._times[setting] = timed.seconds_a_nonce
            if timed.seconds_a_nonce < (1 - _LEAST_GAIN) * self._times[self._best]:
                self._best = setting
            self._end_trial(card, timed.took)

    def on_failure(self, card: Device, seconds_lost: float) -> None:
        if not self._untried:
            self._excused.add(card.id)
        elif card is self._tester and self._times:
            self._end_trial(card, seconds_lost)
        elif card is self._tester:  # the default has failed, so the card is at fault
            self._tester = None

    def _end_trial(self, card: Device, seconds: float) -> None:
        del self._untried[0]
        self._spent += seconds
        if self._untried and self._spent < self._step.timings.tuning:
            return
        gain = self._times[None] / self._times[self._best] - 1
        outcome = f"a setting is {gain:.0%} faster than" if self._best else "nothing beats"
        advice = " Time ran out, so `equihash tune` may find more." if self._untried else ""
        words = f"{card} is tuned for {self._params}: {outcome} the default.{advice}"
        self._untried = []
        self._step.say("message", words, device=card.id)
        self._step.do(Remember(card, self._params, self._best or self._default))
