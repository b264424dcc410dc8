"""Checks that headers form a chain with real work in it."""

import sys
from collections import Counter

from ._chains.difficulty import LATEST_AFTER_MEDIAN, MEDIAN_SPAN, Adjustment, Past, median_time
from ._chains.eras import known_name
from ._chains.rules import RULES as CHAIN_RULES
from ._chains.rules import Rules, refuse_other_headers
from ._checks import instance, optional_integer
from .errors import InputError
from .header import ZERO_HASH, Header
from .params import ZCASH, Params, params_for
from .target import bits_from_target

RULES = ("previous hash", "target", "limit", "difficulty", "time")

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

    def append(self, header: Header) -> list[str]:
        """The rules that `header` breaks, in words. It becomes the last header either way."""
        instance(header, Header, "header")
        if header.solution is None:
            raise InputError("a header without a solution has no hash, and cannot be in a chain")
        params = self._chain
        if isinstance(params, str):
            params = params_for(params, self.next_height(header), len(header.solution))
        verdict = header.verify(params)
        solution = [] if verdict else [f"solution: it is {verdict} under {params}"]
        return solution + self.link(header)

    def next_height(self, header: Header, stated: int | None = None) -> int | None:
        """The height that `header` would have, if anything tells it."""
        if self.height is not None:
            return self.height + 1
        if self._first_height is not None or stated is not None:
            return stated if self._first_height is None else self._first_height
        return 0 if header.previous_hash == ZERO_HASH and not self.count else None

    def link(self, header: Header, stated_height: int | None = None) -> list[str]:
        """As `append`, for a caller that verifies the solution itself."""
        broken, block_hash = [], header.hash
        self.height = height = self.next_height(header, stated_height)
        self.count += 1
        if stated_height not in (None, height):
            broken.append(f"height: it states {stated_height}, and should be at {height}")
        if self._latest_hash is not None:
            self.checked["previous hash"] += 1
            if header.previous_hash != self._latest_hash:
                stated, right = header.previous_hash, self._latest_hash
                broken.append(f"previous hash: it is {stated}, and should be {right}")
                self._past.clear()  # those are not this header's ancestors
        self._latest_hash = block_hash
        try:
            target = header.target
        except InputError as error:
            self.checked["target"] += 1
            self._past.clear()
            return [*broken, f"target: {error}"]
        broken += self._work(header, block_hash, target)
        if (adjustment := self.rules.adjustment) and height is not None:
            broken += self._adjustment(adjustment, header, height)
            self._past.append(Past(header.time, target))
            del self._past[: -adjustment.longest_history]
        return broken

    def _work(self, header: Header, block_hash: str, target: int) -> list[str]:
        broken, meets = [], int(block_hash, 16) <= target
        if meets or not self.rules.has_notaries:
            self.checked["target"] += 1
            self.work += header.work
            if not meets:
                broken.append(f"target: the block hash should be at most {target:064x}")
        if (limit := self.rules.limit) is not None:
            self.checked["limit"] += 1
            if target > limit:
                easiest = bits_from_target(limit)
                broken.append(f"limit: bits {header.bits:08x} are easier than {easiest:08x}")
        return broken

    def _adjustment(self, adjustment: Adjustment, header: Header, height: int) -> list[str]:
        broken, past = [], self._past
        if allowed := adjustment.allowed_bits(height, header.time, past):
            self.checked["difficulty"] += 1
            if header.bits not in allowed:
                broken.append(
                    f"difficulty: bits are {header.bits:08x}, and should be {allowed[0]:08x}"
                )
        if len(past) >= min(height, MEDIAN_SPAN):
            self.checked["time"] += 1
            median = median_time(past) if past else -1
            latest = median + LATEST_AFTER_MEDIAN
            if header.time <= median:
                broken.append(f"time: it is {header.time}, and should be later than {median}")
            elif header.time > latest and height >= adjustment.latest_time_from:
                broken.append(f"time: it is {header.time}, and should be at most {latest}")
        return broken
