"""Checks that headers form a chain with real work in it."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Self

from ._chains import genesis
from ._chains.difficulty import LATEST_AFTER_MEDIAN, MEDIAN_SPAN, Adjustment, Past, median_time
from ._chains.eras import known_name
from ._chains.rules import LEAST_VERSION, Rules, era_at, eras_around, refuse_other_headers
from ._chains.rules import RULES as CHAIN_RULES
from ._checks import instance, integer, optional_integer
from .errors import InputError
from .header import ZERO_HASH, Header
from .params import ZCASH, Params, params_for
from .target import bits_from_target

RULES = ("previous hash", "target", "limit", "difficulty", "time", "version")

# A `HeaderChain` that version 0.2.0 pickled names these two modules by their old paths.
sys.modules["equihash.chains"] = sys.modules[Rules.__module__]
sys.modules["equihash.difficulty"] = sys.modules[Adjustment.__module__]


class HeaderChain:
    """Takes a chain's headers in order. It keeps only as many as the rules look back on.

    `chain` is a known chain's name, or the `Params` of any other. `height` is the first header's.
    `checked` counts, for each rule, the headers on which it could be checked.
    """

    def __init__(self, chain: str | Params = ZCASH, height: int | None = None) -> None:
        if (height := optional_integer(height, "height")) is not None and height < 0:
            raise InputError(f"the height must not be negative, and is {height}")
        self._chain = chain if isinstance(chain, Params) else known_name(chain)
        self.rules = Rules()
        if isinstance(self._chain, str):
            refuse_other_headers(self._chain, "follow its chain")
            self.rules = CHAIN_RULES.get(self._chain, self.rules)
        self.height: int | None = None  # of the last header
        self.work = 0
        self.count = 0
        self.checked: Counter[str] = Counter()
        self._first_height = height
        self._latest_hash: str | None = None
        self._past: list[Past] = []

    @property
    def unknown_rules(self) -> list[str]:
        """Those of `RULES` that are not known for this chain, and so are never checked."""
        rules = self.rules
        known = {"limit": rules.limit, "version": LEAST_VERSION.get(self._chain)}
        known |= dict.fromkeys(("difficulty", "time"), rules.adjustment is not None)
        return [rule for rule in RULES if not known.get(rule, True)]

    def append(self, header: Header) -> list[str]:
        """The rules that `header` breaks, in words. It becomes the last header either way."""
        instance(header, Header, "header")
        if header.solution is None:
            raise InputError("a header without a solution has no hash, and cannot be in a chain")
        params = self._chain
        if isinstance(params, str):
            params = params_for(params, self.next_height(header), len(header.solution))
        verdict = header.verify(params)
        if verdict or genesis.is_exempt(self._chain, header.hash):
            return self.link(header)
        return [f"solution: it is {verdict} under {params}", *self.link(header)]

    def check(self, header: Header) -> list[str]:
        """The rules that `header` would break as the next one. It changes nothing."""
        return self.copy().append(header)

    def copy(self) -> Self:
        """A chain that goes on by itself from the same headers, as for another branch."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), checked=self.checked.copy(), _past=self._past.copy())
        return other

    __copy__ = copy

    def next_bits(self, time: int) -> int | None:
        """The `bits` of a next header with that time, or None without the rule or the history."""
        height = self._first_height if self.height is None else self.height + 1
        by_era = self._allowed_bits(height, integer(time, "time"))
        expected = {allowed[0] if allowed else None for allowed in by_era}
        return expected.pop() if len(expected) == 1 else None

    def next_height(self, header: Header, stated: int | None = None) -> int | None:
        """The height that `header` would have, if anything tells it."""
        if self.height is not None:
            return self.height + 1
        if self._first_height is not None:
            return self._first_height
        if stated is not None and not self._contradiction(header, stated):
            return stated
        return 0 if header.previous_hash == ZERO_HASH and not self.count else None

    def link(self, header: Header, stated_height: int | None = None) -> list[str]:
        """As `append`, for a caller that verifies the solution itself."""
        broken, block_hash = [], header.hash
        height = self.next_height(header, stated_height)
        if stated_height is not None:
            fault = self._contradiction(header, stated_height)
            if height not in (None, stated_height):
                fault = f"should be at {height}"
            broken += [f"height: it states {stated_height}, and {fault}"] if fault else []
        self.height = height
        self.count += 1
        if self._latest_hash is not None:
            self.checked["previous hash"] += 1
            if header.previous_hash != self._latest_hash:
                stated, right = header.previous_hash, self._latest_hash
                broken.append(f"previous hash: it is {stated}, and should be {right}")
                self._past.clear()  # those are not this header's ancestors
        self._latest_hash = block_hash
        broken += self._version(header, block_hash)
        try:
            target = header.target
        except InputError as error:
            self.checked["target"] += 1
            self._past.clear()
            return [*broken, f"target: {error}"]
        broken += self._work(header, block_hash, target)
        if adjustment := self.rules.adjustment:
            broken += self._difficulty(header, height) + self._time(adjustment, header, height)
            self._past.append(Past(header.time, target))
            del self._past[: -adjustment.longest_history]
        return broken

    def _contradiction(self, header: Header, stated: int) -> str | None:
        """Why a header cannot be at the height that its record states."""
        if (header.previous_hash == ZERO_HASH) != (stated == 0):
            return "has a parent" if stated == 0 else "has no parent"
        if header.previous_hash == genesis.HASHES.get(self._chain) and stated != 1:
            return "its parent is the genesis block"
        if stated < self.count:
            return f"{self.count} headers come before it"
        if self.height is None and self._first_height is None:
            # A private chain may have low heights at a late time, but none has it the other way.
            era, eras = era_at(self._chain, stated), self._heights(None, header.time)
            if era > max(eras) or (self._past and era not in eras):
                return "the times are those of another era"
        return None

    def _version(self, header: Header, block_hash: str) -> list[str]:
        if (least := LEAST_VERSION.get(self._chain)) is None:
            return []
        self.checked["version"] += 1
        # Nodes read it as a signed number.
        if least <= header.version < 1 << 31 or block_hash == genesis.HASHES.get(self._chain):
            return []
        return [f"version: it is {header.version}, and should be from {least} to 2**31 - 1"]

    def _work(self, header: Header, block_hash: str, target: int) -> list[str]:
        broken, meets = [], int(block_hash, 16) <= target
        if meets:
            self.work += header.work
        if meets or not (self.rules.has_notaries or genesis.is_exempt(self._chain, block_hash)):
            self.checked["target"] += 1
            if not meets:
                broken.append(f"target: the block hash should be at most {target:064x}")
        if (limit := self.rules.limit) is not None:
            self.checked["limit"] += 1
            if target > limit:
                easiest = bits_from_target(limit)
                broken.append(f"limit: bits {header.bits:08x} are easier than {easiest:08x}")
        return broken

    def _heights(self, height: int | None, time: int) -> list[int]:
        """The height, or else one for each era that the headers' times may lie in."""
        if height is not None:
            return [height]
        return eras_around(self._chain, median_time(self._past) if self._past else time)

    def _allowed_bits(self, height: int | None, time: int) -> list[list[int] | None]:
        if not (adjustment := self.rules.adjustment):
            return []
        heights = self._heights(height, time)
        return [adjustment.allowed_bits(each, time, self._past) for each in heights]

    def _difficulty(self, header: Header, height: int | None) -> list[str]:
        by_era = self._allowed_bits(height, header.time)
        if None in by_era:
            return []
        self.checked["difficulty"] += 1
        allowed = [bits for era in by_era for bits in era or []]
        if header.bits in allowed:
            return []
        return [f"difficulty: bits are {header.bits:08x}, and should be {allowed[0]:08x}"]

    def _time(self, adjustment: Adjustment, header: Header, height: int | None) -> list[str]:
        lowest = min(self._heights(height, header.time))
        if len(self._past) < min(lowest, MEDIAN_SPAN):
            return []
        self.checked["time"] += 1
        median = median_time(self._past) if self._past else -1
        latest = median + LATEST_AFTER_MEDIAN
        if header.time <= median:
            return [f"time: it is {header.time}, and should be later than {median}"]
        if header.time > latest and lowest >= adjustment.latest_time_from:
            return [f"time: it is {header.time}, and should be at most {latest}"]
        return []


def resumed(chain: str, height: int, latest_hash: str, past: Iterable[Past]) -> HeaderChain:
    """Private. A chain whose last header is known already, as are those in `past` up to it."""
    headers = HeaderChain(chain)
    headers.height, headers._latest_hash, headers._past = height, latest_hash, list(past)
    return headers
