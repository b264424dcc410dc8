"""Keeps each device's process running and at work, unless the device is too hot or too small."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ...errors import DeviceError
from ...params import Params
from ...solving.device import Device
from ...solving.gpu.tuned import Setting
from ..events import Tally
from ..job import Job, Share
from ..messages import (
    DeviceEvent,
    Exited,
    Failed,
    Finished,
    Found,
    Measured,
    Mine,
    Opened,
    Rest,
    Solved,
    Start,
    Timed,
    TooSmall,
)
from .nonces import Nonces
from .sources import Work
from .step import Step
from .trials import Trials

_COOLING_DEGREES = 10
# A process that reads nothing must not be sent so much that the sender blocks.
_MOST_ORDERS = 4


@dataclass(eq=False)
class _Card:
    device: Device
    rank: int
    tally: Tally
    # Its process
    is_running: bool = False
    start_at: float = -math.inf  # infinite from a start until that process has exited
    started_at: float = 0.0
    delay: float = 0.0  # before the next start
    failures: int = 0  # in a row
    fault: str | None = None  # its latest, until it gives a result again
    # Its work
    orders: dict[int, Work] = field(default_factory=dict)  # the unfinished ones, by number
    order: Mine | None = None  # the latest, unless it is finished or replaced by a rest
    params: Params | None = None  # of the last order that it ever had
    opened: tuple[Params, Setting | None] | None = None
    waiting_since: float = math.inf  # for an identical card to compile
    too_small: TooSmall | None = None
    retry_at: float = -math.inf  # for room
    has_sensor: bool = True

    @property
    def is_opening(self) -> bool:
        return self.order is not None and (self.order.params, self.order.setting) != self.opened

    def is_too_small_for(self, params: Params) -> bool:
        return self.too_small is not None and self.too_small.params == params

    def kernels(self, params: Params) -> Hashable:
        """Equal for cards that compile the same, and that share a tuning record."""
        card = self.device
        return card.runtime, card.name, card.driver, card.compute_units, params.n, params.k


class Devices:
    def __init__(
        self,
        step: Step,
        tallies: dict[str, Tally],
        ranks: Sequence[Sequence[Device]],
        hottest: float | None,
    ) -> None:
        self._step, self._tallies, self._hottest = step, tallies, hottest
        self._cards = {
            each.id: _Card(each, rank, tallies.get(each.id) or Tally(each.name, bus_id=each.bus_id))
            for rank, devices in enumerate(ranks)
            for each in devices
        }
        self._last_rank = 0  # of the devices that are needed
        self._nonces, self._last_order = Nonces(len(ranks[0]), step.random), 0
        self._exhausted: Job | None = None  # the last job whose nonces ran out
        self._built: set[Hashable] = set()
        self._trials: dict[Hashable, Trials] = {}
        self._failing_since = math.inf

    def share_of(self, found: Found) -> tuple[int, Share]:
        source, job = self._cards[found.device].orders[found.order]
        return source, Share(job, found.header, found.device)

    def are_mining(self) -> bool:
        return any(card.orders and card.opened for card in self._cards.values())

    def too_large(self) -> dict[Params, str]:
        """The parameters that no device has room for, and why."""
        first, *others = self._cards.values()
        if (refusal := first.too_small) and all(c.is_too_small_for(refusal.params) for c in others):
            return {refusal.params: refusal.reason}
        return {}

    def is_stalled(self, params: Params) -> bool:
        """Whether the devices that work are too small, and those that may have room are failing."""
        is_failing = self._failing_since < math.inf
        return is_failing and any(card.is_too_small_for(params) for card in self._cards.values())

    def error(self) -> DeviceError | None:
        """Why the miner must end."""
        seconds = self._step.timings.give_up
        if not self._step.is_due(self._failing_since + seconds):
            return None
        fault = next(card.fault for card in self._cards.values() if card.fault)
        return DeviceError(f"no device has worked for {seconds:g} s. {fault}")

    def handle(self, event: DeviceEvent) -> None:
        card, step = self._cards[event.device], self._step
        match event:
            case Solved(_, nonces, solutions, dropped):
                card.tally.nonces += nonces
                card.tally.solutions += solutions
                card.tally.dropped += dropped
                card.fault = None
                if solutions and step.now > card.started_at + step.timings.steady:
                    card.failures = 0
            case Finished(order=number):
                card.orders = {later: work for later, work in card.orders.items() if later > number}
                card.order = card.order if card.orders else None
            case Opened():
                self._on_opened(card, event)
            case TooSmall():
                self._on_too_small(card, event)
            case Timed(params=params):
                self._trials[card.kernels(params)].on_timed(card.device, event)
            case Failed():
                self._on_failure(card, event)
            case Exited():  # not sooner, since a new process would get stuck beside a stuck one
                card.start_at = step.now + card.delay
            case Measured() if event.device in self._tallies:
                self._on_reading(card, event)

    def update(self, work: Work | None) -> None:
        step, cards = self._step, self._cards.values()
        if work:
            fitting = (c.rank for c in cards if not c.is_too_small_for(work.job.params))
            self._last_rank = next(fitting, len(cards))
        has_fault, is_working = False, False
        for card in cards:
            is_needed = card.rank <= self._last_rank
            if is_needed and step.is_due(card.start_at):
                self._start(card)
            if card.is_running:
                self._employ(card, work if is_needed and not card.tally.paused else None, is_needed)
            if is_needed and work and not card.is_too_small_for(work.job.params):
                has_fault |= card.fault is not None
                is_working |= card.fault is None or card.tally.paused
        is_failing = has_fault and not is_working
        self._failing_since = min(self._failing_since, step.now) if is_failing else math.inf

    def _start(self, card: _Card) -> None:
        self._tallies.setdefault(card.device.id, card.tally)
        card.is_running, card.tally.failed = True, False
        card.start_at, card.started_at = math.inf, self._step.now
        self._step.do(Start(card.device.id, is_retry=card.failures > 0))

    def _employ(self, card: _Card, work: Work | None, is_needed: bool) -> None:
        """Gives the card an order for the work, if it should have one and has not."""
        is_waiting = work is not None and self._must_wait(card, work.job.params)
        card.waiting_since = card.waiting_since if is_waiting else math.inf
        if work and card.is_too_small_for(work.job.params) and not self._step.is_due(card.retry_at):
            work = None
        if (not work or is_waiting or not self._order(card, work)) and (
            card.order or (card.opened and not is_needed)
        ):
            self._last_order += 1
            card.order, card.opened = None, card.opened if is_needed else None
            self._step.do(Rest(card.device.id, self._last_order, frees_memory=not is_needed))
        is_starting = (is_waiting or card.is_opening) and not card.too_small
        is_mining = card.order and not card.is_opening
        card.tally.activity = "starting" if is_starting else "mining" if is_mining else "idle"

    def _must_wait(self, card: _Card, params: Params) -> bool:
        """Of identical cards one compiles, and the others then find its kernels in the cache."""
        kernels = card.kernels(params)
        if kernels in self._built or (card.order and card.order.params == params):
            return False
        orders = ((other, other.order) for other in self._cards.values() if other is not card)
        builders = sum(1 for c, order in orders if order and c.kernels(order.params) == kernels)
        card.waiting_since = min(card.waiting_since, self._step.now)
        return not self._step.is_due(card.waiting_since + builders * self._step.timings.compiling)

    def _order(self, card: _Card, work: Work) -> bool:
        """False if the job's nonces have run out."""
        job, order, trials = work.job, card.order, self._trials.get(card.kernels(work.job.params))
        setting, is_trial = trials.setting_for(card.device) if trials else (None, False)
        in_hand = order and (card.orders[order.order], order.setting, order.is_trial)
        if in_hand == (work, setting, is_trial) or len(card.orders) >= _MOST_ORDERS:
            return True
        if not (counts := self._nonces.take(prefix := job.fixed_bytes)):
            if self._exhausted is not job:
                self._exhausted = job
                self._step.say(
                    "warning",
                    f"The nonces of job {job.id} have run out, so the devices rest until the next. "
                    f"The pool takes {len(job.nonce_start)} of the nonce's 32 bytes for itself.",
                )
            return False
        number = self._last_order = self._last_order + 1
        card.orders[number], card.params = work, job.params
        card.order = Mine(
            card.device.id, number, job.params, prefix, counts, job.target, setting, is_trial
        )
        self._step.do(card.order)
        return True

    def _on_opened(self, card: _Card, opened: Opened) -> None:
        params, kernels = opened.params, card.kernels(opened.params)
        if card.is_too_small_for(params):
            words = f"{card.device} has room for {params}, and mines again."
            self._step.say("warning", words, device=card.device.id)
        elif card.rank and not card.opened:
            words = f"{card.device} mines in place of a device that cannot hold {params}."
            self._step.say("warning", words, device=card.device.id)
        card.opened, card.too_small, card.tally.detail = (params, opened.setting), None, None
        self._built.add(kernels)
        if settings := opened.settings_to_try:
            trials = self._trials.setdefault(kernels, Trials(self._step, params, settings))
            trials.cards.add(card.device.id)

    def _on_too_small(self, card: _Card, refusal: TooSmall) -> None:
        card.opened, params = None, refusal.params
        if refusal.setting:
            trials = self._trials[card.kernels(params)]
            if trials.setting_for(card.device)[0] == refusal.setting:  # not an earlier order's
                trials.on_failure(card.device, 0)
            return
        if not card.is_too_small_for(params):
            self._step.say("error", f"{refusal.reason}.", device=card.device.id)
        card.too_small, card.retry_at = refusal, self._step.now + self._step.timings.room
        card.fault, card.tally.detail = None, f"too small for {params}"

    def _on_failure(self, card: _Card, failure: Failed) -> None:
        timings, name = self._step.timings, str(card.device)
        reason = failure.reason if name in failure.reason else f"{name}: {failure.reason}"
        card.failures += 1
        card.fault = f"{reason.rstrip('.')}."
        card.delay = timings.delay(timings.first_restart, card.failures)
        trial = " That was while it tried a setting." if card.order and card.order.setting else ""
        words = f"{card.fault}{trial} Opening it again in {card.delay:g} s."
        self._step.say("error", words, device=card.device.id)
        if card.params and (trials := self._trials.get(card.kernels(card.params))):
            trials.on_failure(card.device, timings.hang if failure.has_hung else timings.trial)
        card.is_running, card.tally.failed, card.waiting_since = False, True, math.inf
        card.orders, card.order, card.opened = {}, None, None

    def _on_reading(self, card: _Card, reading: Measured) -> None:
        tally, name, words = card.tally, card.device, None
        _, tally.temperature, tally.power, tally.fan = reading
        if self._hottest is None:
            return
        degrees, cool = reading.temperature, self._hottest - _COOLING_DEGREES
        if degrees is None:
            effect = "it stays paused" if tally.paused else "it cannot be paused when hot"
            words = f"{name} gives no temperature, so {effect}." if card.has_sensor else None
        elif degrees > self._hottest and not tally.paused:
            tally.paused = True
            words = f"{name} is at {degrees:g} C, and pauses until it is at {cool:g} C."
        elif degrees <= cool and tally.paused:
            tally.paused = False
            words = f"{name} has cooled to {degrees:g} C, and goes on."
        card.has_sensor = degrees is not None
        if words:
            self._step.say("warning", words, device=name.id)
