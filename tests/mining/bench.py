"""Drives the policy by hand, with a clock that the test moves."""

import itertools
import math
from random import Random

from equihash import Header
from equihash.mining import Job, Progress, Tally
from equihash.mining import messages as m
from equihash.mining.job import Server
from equihash.mining.policy import Policy
from equihash.mining.policy.step import Step
from equihash.mining.timings import Timings

from ..support import SMALL, card

POOL, SPARE = Server("pool", False, user="me"), Server("spare", False)
NODE, OTHER_NODE = Server("node", True), Server("other node", True)
PARENT, RIVAL = "ab" * 32, "cd" * 32
CARD, TWIN = "opencl:0", "opencl:1"


class Bench:
    """Its cards open and drop their orders at once, unless `obeys` is false."""

    def __init__(self, *servers, ranks=([CARD],), wanted=None, obeys=True, seed=0, rates=math.inf):
        self.now, self.actions, self.obeys = 0.0, [], obeys
        self.orders, self._opened, self._numbers = {}, {}, itertools.count()
        self.tallies, self.progress = {name: Tally("Card") for name in ranks[0]}, Progress(began=0)
        self.step = Step(Timings(), Random(seed), self.tallies, self.progress, wanted)
        cards = [[card(name) for name in rank] for rank in ranks]
        self.policy = Policy(self.step, servers, cards, hottest=90, rate_interval=rates)
        self.post(None)

    def post(self, *events):
        for event in events:
            self.actions += (actions := self.policy.handle(event, self.now))
            if isinstance(event, m.Failed | m.TooSmall):
                self.orders[event.device] = self._opened[event.device] = None
            for order in (each for each in actions if isinstance(each, m.Mine | m.Rest)):
                self.orders[order.device] = order if isinstance(order, m.Mine) else None
                if self.obeys and not self.has_ended:
                    self._obey(order)

    def _obey(self, order):
        is_rest = isinstance(order, m.Rest)
        self.post(m.Finished(order.device, order.order - (not is_rest)))
        if not is_rest and self._opened.get(order.device) != (order.params, order.setting):
            self._opened[order.device] = order.params, order.setting
            self.post(m.Opened(order.device, order.params, order.setting))

    def wait(self, seconds):
        end = self.now + seconds
        while self.step.wake_at <= end and not self.has_ended:
            self.now = self.step.wake_at
            self.post(None)
        self.now = end

    def wait_for(self, kind):
        """The seconds until the next such action, which it takes."""
        began = self.now
        while not self.take(kind):
            assert self.step.wake_at < began + 10_000
            assert not self.has_ended
            self.wait(self.step.wake_at - self.now)
        return self.now - began

    @property
    def has_ended(self):
        return any(isinstance(each, m.End) for each in self.actions[-1:])

    def take(self, kind):
        """The actions of that kind since they were last taken."""
        taken = [each for each in self.actions if isinstance(each, kind)]
        self.actions = [each for each in self.actions if not isinstance(each, kind)]
        return taken

    def told(self, kind, field="message"):
        tells = (each for each in self.actions if isinstance(each, m.Tell) and each.kind == kind)
        return [each.fields[field] for each in tells if field in each.fields]

    def job(self, source=0, params=SMALL, nonce_start=b"", header=None, height=None):
        header = header or Header(previous_hash=PARENT, time=next(self._numbers))
        job = Job("job", header, 2**253 - 1, params, nonce_start, height)
        self.post(m.NewJob(source, job))
        return job

    def template(self, source=0, parent=PARENT, height=10):
        header = Header(previous_hash=parent, time=next(self._numbers))
        return self.job(source, header=header, height=height)

    def is_mining(self, job, device=CARD):
        return bool(self.orders.get(device)) and self.orders[device].prefix == job.fixed_bytes

    def find(self, order=None):
        order = order or self.orders[CARD]
        data = order.prefix + next(self._numbers).to_bytes(140 - len(order.prefix), "little")
        self.post(m.Found(order.device, order.order, Header.from_bytes(data + b"\x24" + bytes(36))))

    def answer(self, outcome, message=None):
        """Finds a share, and has its pool answer."""
        self.find()
        (sent,) = self.take(m.Send)
        self.post(m.Answered(sent.source, sent.share, outcome, message, 0.1))
