"""Keeps each device's process running and at work, unless the device is too hot or too small."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ...errors import DeviceError
from ...params import Params
from ...solving.device import Device
from ...solving.gpu.tuned import Setting
from .. import messages as m
from ..events import Tally
from ..job import Job, Share
from .nonces import Nonces
from .sources import Source, Work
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
    marks: deque[tuple[float, int]]  # the time and its solutions, at the last two measurements
    has_sensor: bool = True
    # Its process
    start_at: float = -math.inf  # infinite from a start until that process has exited
    started_at: float = 0.0
    failures: int = 0  # in a row
    fault: str | None = None  # its latest, until it gives a result again
    # Its work
    orders: dict[int, Work] = field(default_factory=dict)  # the unfinished ones, by number
    order: m.Mine | None = None  # the latest, unless it is finished or replaced by a rest
    trials: Trials | None = None  # that chose the setting of the last order that it ever had
    opened: tuple[Params, Setting | None] | None = None
    waiting_since: float = math.inf  # for an identical card to compile
    too_small: m.TooSmall | None = None
    retry_at: float = -math.inf  # for room

    def is_too_small_for(self, params: Params) -> bool:
        return self.too_small is not None and self.too_small.params == params

    def kernels(self, params: Params) -> Hashable:
        """Equal for cards that compile the same, and that share a tuning record."""
        card = self.device
        return card.runtime, card.name, card.driver, card.compute_units, params.n, params.k


class Devices:
    def __init__(
        self, step: Step, ranks: Sequence[Sequence[Device]], hottest: float | None
    ) -> None:
        self._step, self._hottest, self.measured_at = step, hottest, step.progress.began
        self._cards: dict[str, _Card] = {}
        for rank, devices in enumerate(ranks):
            for each in devices:
                tally = step.tallies.get(each.id) or Tally(each.name, bus_id=each.bus_id)
                tally.failed, tally.paused, tally.activity = False, False, "idle"
                marks = deque([(self.measured_at, tally.solutions)], maxlen=2)
                self._cards[each.id] = _Card(each, rank, tally, marks)
        self._last_rank = 0  # of the devices that are needed
        self._nonces, self._last_order = Nonces(step, len(ranks[0])), 0
        self._built: set[Hashable] = set()
        self._trials: dict[Hashable, Trials] = {}
        self._failing_since = math.inf

    def share_of(self, found: m.Found) -> tuple[Source, Share]:
        source, job = self._cards[found.device].orders[found.order]
        return source, Share(job, found.header, found.device)

    def are_mining(self) -> bool:
        return any(card.orders and card.opened for card in self._cards.values())

    def have_finished(self, job: Job) -> bool:
        """Whether each of the job's nonces has been given out, and none is still being mined."""
        works = (work for card in self._cards.values() for work in card.orders.values())
        return self._nonces.have_run_out(job) and all(work.job is not job for work in works)

    def too_large(self) -> m.TooSmall | None:
        """One device's refusal of parameters that no device has room for."""
        first, *others = self._cards.values()
        refusal = first.too_small
        return (
            refusal if refusal and all(c.is_too_small_for(refusal.params) for c in others) else None
        )

    def is_stalled(self, params: Params) -> bool:
        """Whether the devices that work are too small, and those that may have room are failing."""
        is_failing = self._failing_since < math.inf
        return is_failing and any(card.is_too_small_for(params) for card in self._cards.values())

    def error(self) -> DeviceError | None:
        """Why the miner must end."""
        if not self._step.is_due(self._failing_since + (seconds := self._step.timings.give_up)):
            return None
        fault = next(card.fault for card in self._cards.values() if card.fault)
        return DeviceError(f"no device has worked for {seconds:g} s. {fault}")

    def give_rates(self, *, is_last: bool = False) -> None:
        """The last may come just after another, so it covers that one's interval too."""
        now = self.measured_at = self._step.now
        progress = self._step.progress
        names = ("sol_per_s", "nonces", "solutions", "dropped", "paused", "state", "bus_id")
        whole = {"source": progress.source, "difficulty": progress.difficulty}
        for device, tally in self._step.tallies.items():
            marks = self._cards[device].marks
            since, earlier = marks[0 if is_last else -1]
            tally.sol_per_s = (tally.solutions - earlier) / max(now - since, 1e-3)
            marks.append((now, tally.solutions))
            own = {name: getattr(tally, name) for name in (*names, "temperature", "power", "fan")}
            fields = {"device": device, **own, **whole, "uptime": now - progress.began}
            self._step.do(m.Tell("rate", fields))

    def handle(self, event: m.DeviceEvent) -> None:
        card, step = self._cards[event.device], self._step
        match event:
            case m.Solved(_, nonces, solutions, dropped):
                card.tally.nonces += nonces
                card.tally.solutions += solutions
                card.tally.dropped += dropped
                card.fault = None
                if solutions and step.now > card.started_at + step.timings.steady:
                    card.failures = 0
            case m.Finished(order=number):
                card.orders = {later: work for later, work in card.orders.items() if later > number}
                card.order = card.order if card.orders else None
            case m.Opened():
                self._on_opened(card, event)
            case m.TooSmall(_, params, reason):
                if not card.is_too_small_for(params):
                    step.say("error", f"{reason}.", device=event.device)
                card.too_small, card.retry_at = event, step.now + step.timings.room
                card.opened, card.fault, card.tally.detail = None, None, f"too small for {params}"
            case m.Timed(order=order):
                self._trials[card.kernels(order.params)].on_timed(card.device, event)
            case m.Failed():
                self._on_failure(card, event)
            case m.Exited():  # not sooner, since a new process would get stuck beside a stuck one
                delay = step.timings.delay(step.timings.first_restart, card.failures)
                card.start_at = step.now + delay
            case m.Measured() if event.device in step.tallies:
                self._on_reading(card, event)

    def update(self, work: Work | None) -> None:
        step, cards = self._step, self._cards.values()
        fitting = [card for card in cards if work and not card.is_too_small_for(work.job.params)]
        if work:
            self._last_rank = fitting[0].rank if fitting else len(cards)
        for card in cards:
            is_needed = card.rank <= self._last_rank
            if is_needed and step.is_due(card.start_at):
                step.tallies.setdefault(card.device.id, card.tally)
                card.tally.failed, card.start_at, card.started_at = False, math.inf, step.now
                step.do(m.Start(card.device.id))
            if card.start_at == math.inf and not card.tally.failed:
                self._employ(card, work if is_needed and not card.tally.paused else None, is_needed)
        needed = (card for card in fitting if card.rank <= self._last_rank)
        is_failing = fitting and all(card.fault and not card.tally.paused for card in needed)
        self._failing_since = min(self._failing_since, step.now) if is_failing else math.inf

    def _employ(self, card: _Card, work: Work | None, is_needed: bool) -> None:
        """Gives the card an order for the work, if it should have one and has not."""
        is_waiting = work is not None and self._must_wait(card, work.job.params)
        card.waiting_since = card.waiting_since if is_waiting else math.inf
        if work and card.is_too_small_for(work.job.params) and not self._step.is_due(card.retry_at):
            work = None
        has_work = work and not is_waiting and self._order(card, work)
        if not has_work and (card.order or (card.opened and not is_needed)):
            self._last_order += 1
            card.order, card.opened = None, card.opened if is_needed else None
            self._step.do(m.Rest(card.device.id, self._last_order, frees_memory=not is_needed))
        is_mining = card.order and (card.order.params, card.order.setting) == card.opened
        is_starting = (is_waiting or card.order) and not card.too_small
        card.tally.activity = "mining" if is_mining else "starting" if is_starting else "idle"

    def _must_wait(self, card: _Card, params: Params) -> bool:
        """Of identical cards one compiles, and the others then find its kernels in the cache."""
        kernels, cards = card.kernels(params), self._cards.values()
        if kernels in self._built or (card.order and card.order.params == params):
            return False
        building = [c.kernels(c.order.params) for c in cards if c.order and c is not card]
        card.waiting_since = min(card.waiting_since, self._step.now)
        seconds = building.count(kernels) * self._step.timings.compiling
        return not self._step.is_due(card.waiting_since + seconds)

    def _order(self, card: _Card, work: Work) -> bool:
        """False if the job's nonces have run out."""
        job, order, trials = work.job, card.order, self._trials.get(card.kernels(work.job.params))
        setting, is_trial = trials.setting_for(card.device) if trials else (None, False)
        in_hand = order and (card.orders[order.order], order.setting, order.is_trial)
        if in_hand == (work, setting, is_trial) or len(card.orders) >= _MOST_ORDERS:
            return True
        if counts := self._nonces.take(job):
            number = self._last_order = self._last_order + 1
            card.orders[number], card.trials = work, trials
            task = job.params, job.fixed_bytes, counts, job.target
            card.order = m.Mine(card.device.id, number, *task, setting, is_trial)
            self._step.do(card.order)
        return bool(counts)

    def _on_opened(self, card: _Card, opened: m.Opened) -> None:
        params, kernels = opened.params, card.kernels(opened.params)
        if card.is_too_small_for(params):
            self._warn(card, f"has room for {params}, and mines again")
        elif card.rank and not card.opened:
            self._warn(card, f"mines in place of a device that cannot hold {params}")
        card.opened, card.too_small, card.tally.detail = (params, opened.setting), None, None
        self._built.add(kernels)
        if settings := opened.settings_to_try:
            trials = self._trials.setdefault(kernels, Trials(self._step, params, settings))
            trials.cards.add(card.device.id)

    def _on_failure(self, card: _Card, failure: m.Failed) -> None:
        timings, name = self._step.timings, str(card.device)
        reason = failure.reason if name in failure.reason else f"{name}: {failure.reason}"
        card.fault, card.failures = f"{reason.rstrip('.')}.", card.failures + 1
        delay = timings.delay(timings.first_restart, card.failures)
        trial = " That was while it tried a setting." if card.order and card.order.setting else ""
        words = f"{card.fault}{trial} Opening it again in {delay:g} s."
        self._step.say("error", words, device=card.device.id)
        if card.trials:
            card.trials.on_failure(card.device, timings.hang if failure.has_hung else timings.trial)
        card.tally.failed, card.waiting_since = True, math.inf
        card.orders, card.order, card.opened = {}, None, None

    def _on_reading(self, card: _Card, reading: m.Measured) -> None:
        tally = card.tally
        _, tally.temperature, tally.power, tally.fan = reading
        if self._hottest is None:
            return
        degrees, cool = reading.temperature, self._hottest - _COOLING_DEGREES
        if degrees is None:
            if card.has_sensor:
                effect = "it stays paused" if tally.paused else "it cannot be paused when hot"
                self._warn(card, f"gives no temperature, so {effect}")
        elif degrees > self._hottest and not tally.paused:
            tally.paused = True
            self._warn(card, f"is at {degrees:g} C, and pauses until it is at {cool:g} C")
        elif degrees <= cool and tally.paused:
            tally.paused = False
            self._warn(card, f"has cooled to {degrees:g} C, and goes on")
        card.has_sensor = degrees is not None

    def _warn(self, card: _Card, words: str) -> None:
        self._step.say("warning", f"{card.device} {words}.", device=card.device.id)
