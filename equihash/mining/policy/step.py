"""One step of the policy: its time, the actions that it gives, and when the next step is due."""

import math
from random import Random
from typing import Any

from ..events import Kind
from ..messages import Action, remark
from ..timings import Timings


class Step:
    def __init__(self, timings: Timings, random: Random) -> None:
        self.timings, self.random = timings, random
        self.begin(0.0)

    def begin(self, now: float) -> None:
        self.now, self.wake_at = now, math.inf
        self.actions: list[Action] = []

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def say(self, kind: Kind, message: str, **fields: Any) -> None:
        self.do(remark(kind, message, **fields))

    def is_due(self, time: float) -> bool:
        """If it is not, the policy is woken at that time. So no timer can be forgotten."""
        if self.now < time < self.wake_at:
            self.wake_at = time
        return time <= self.now
