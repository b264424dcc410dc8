"""The end of a chain of headers, and the rules that a next header must keep to."""

from typing import NamedTuple, Protocol

from ..errors import InputError
from ..target import bits_from_target, target_from_bits, work_of
from . import genesis
from .difficulty import LATEST_AFTER_MEDIAN, MEDIAN_SPAN, Adjustment, Past, median_time
from .rules import LEAST_VERSION, era_at, eras_around, rules_of

RULES = ("previous hash", "target", "limit", "difficulty", "time", "version")
_NO_PARENT = "0" * 64

# For each rule that could be checked: how the header breaks it, or None.
Faults = dict[str, str | None]


class Fields(Protocol):
    """What the rules read of a header."""

    @property
    def version(self) -> int: ...
    @property
    def previous_hash(self) -> str: ...
    @property
    def time(self) -> int: ...
    @property
    def bits(self) -> int: ...
    @property
    def hash(self) -> str: ...


def in_words(faults: Faults) -> list[str]:
    return [f"{rule}: {fault}" for rule, fault in faults.items() if fault]


def known_rules(chain: str | None) -> list[str]:
    rules = rules_of(chain)
    known = {"limit": rules.limit, "version": LEAST_VERSION.get(chain)}
    known |= dict.fromkeys(("difficulty", "time"), rules.adjustment is not None)
    return [rule for rule in RULES if known.get(rule, True)]


def work_faults(chain: str | None, header: Fields) -> Faults:
    """A block must meet its own `bits`, and those must be within its chain's limit."""
    try:
        target = target_from_bits(header.bits)
    except InputError as error:
        return {"target": str(error)}
    rules = rules_of(chain)
    faults: Faults = {"target": missed_target(header.hash, target)}
    if faults["target"] and rules.has_notaries:
        faults["target"] += ". A notary may have mined it, but a header alone does not show that"
    if rules.limit is not None:
        faults["limit"] = None
        if target > rules.limit:
            easiest = bits_from_target(rules.limit)
            faults["limit"] = f"bits {header.bits:08x} are easier than {easiest:08x}"
    return faults


def missed_target(block_hash: str, target: int) -> str | None:
    if int(block_hash, 16) <= target:
        return None
    return f"the block hash should be at most {target:064x}"


class Tip(NamedTuple):
    """It is immutable, so a header that fails cannot change it, and branches can share it."""

    chain: str | None  # a listed one
    next_height: int | None = None
    hash: str | None = None  # None before the first header
    past: tuple[Past, ...] = ()  # as far back as the rules look
    length: int = 0
    work: int = 0

    def height_of(self, header: Fields, stated: int | None = None) -> int | None:
        """The height that a next header has, if anything tells it."""
        if self.next_height is not None:
            return self.next_height
        if stated is not None and not self._contradiction(header, stated):
            return stated
        return 0 if header.previous_hash == _NO_PARENT and self.hash is None else None

    def faults(self, header: Fields, stated_height: int | None = None) -> Faults:
        """By every rule but the solution's."""
        faults = self._version(header) | work_faults(self.chain, header)
        if self.hash not in (None, header.previous_hash):
            # The other rules would hold it against headers that are not its ancestors.
            fault = f"it is {header.previous_hash}, and should be {self.hash}"
            return {"previous hash": fault} | faults
        if self.hash is not None or header.previous_hash == _NO_PARENT:
            faults["previous hash"] = None
        height = self.height_of(header, stated_height)
        if stated_height is not None:
            contradiction = self._contradiction(header, stated_height)
            if height not in (None, stated_height):
                contradiction = f"should be at {height}"
            if contradiction:
                faults["height"] = f"it states {stated_height}, and {contradiction}"
        if genesis.is_known(self.chain, header.hash):  # nodes know it by its hash alone
            return faults | dict.fromkeys(known_rules(self.chain))
        if adjustment := rules_of(self.chain).adjustment:
            faults |= self._difficulty(header, height) | self._time(adjustment, header, height)
        return faults

    def after(self, header: Fields, stated_height: int | None = None) -> "Tip":
        """With a header that has no faults as the last."""
        height, target = self.height_of(header, stated_height), target_from_bits(header.bits)
        adjustment = rules_of(self.chain).adjustment
        past = (*self.past, Past(header.time, target))
        return Tip(
            self.chain,
            None if height is None else height + 1,
            header.hash,
            past[-adjustment.longest_history :] if adjustment else (),
            self.length + 1,
            self.work + (0 if missed_target(header.hash, target) else work_of(target)),
        )

    def next_bits(self, time: int) -> int | None:
        by_era = self._allowed_bits(self.next_height, time)
        expected = {allowed[0] if allowed else None for allowed in by_era}
        return expected.pop() if len(expected) == 1 else None

    def _contradiction(self, header: Fields, stated: int) -> str | None:
        """Why a header cannot be at the height that its record states."""
        if (header.previous_hash == _NO_PARENT) != (stated == 0):
            return "has a parent" if stated == 0 else "has no parent"
        if genesis.is_known(self.chain, header.previous_hash) and stated != 1:
            return "its parent is the genesis block"
        if stated < self.length:
            return f"{self.length} headers come before it"
        if self.next_height is None:
            # A private chain may have low heights at a late time, but none has it the other way.
            era, eras = era_at(self.chain, stated), self._heights(None, header.time)
            if era > max(eras) or (self.past and era not in eras):
                return "the times are those of another era"
        return None

    def _version(self, header: Fields) -> Faults:
        if (least := LEAST_VERSION.get(self.chain)) is None:
            return {}
        if least <= header.version < 1 << 31:  # nodes read it as a signed number
            return {"version": None}
        return {"version": f"it is {header.version}, and should be from {least} to 2**31 - 1"}

    def _heights(self, height: int | None, time: int) -> list[int]:
        """The height, or else one for each era that the headers' times may lie in."""
        if height is not None:
            return [height]
        return eras_around(self.chain, median_time(self.past) if self.past else time)

    def _allowed_bits(self, height: int | None, time: int) -> list[list[int] | None]:
        if not (adjustment := rules_of(self.chain).adjustment):
            return []
        heights = self._heights(height, time)
        return [adjustment.allowed_bits(each, time, self.past) for each in heights]

    def _difficulty(self, header: Fields, height: int | None) -> Faults:
        by_era = self._allowed_bits(height, header.time)
        if None in by_era:
            return {}
        allowed = [bits for era in by_era for bits in era or []]
        if header.bits in allowed:
            return {"difficulty": None}
        return {"difficulty": f"bits are {header.bits:08x}, and should be {allowed[0]:08x}"}

    def _time(self, adjustment: Adjustment, header: Fields, height: int | None) -> Faults:
        lowest = min(self._heights(height, header.time))
        if len(self.past) < min(lowest, MEDIAN_SPAN):
            return {}
        median = median_time(self.past) if self.past else -1
        latest = median + LATEST_AFTER_MEDIAN
        if header.time <= median:
            return {"time": f"it is {header.time}, and should be later than {median}"}
        if header.time > latest and lowest >= adjustment.latest_time_from:
            return {"time": f"it is {header.time}, and should be at most {latest}"}
        return {"time": None}
