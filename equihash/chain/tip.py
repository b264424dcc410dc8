"""The end of a chain of headers, and the rules that a next header must keep to."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from ..errors import InputError
from ..header import ZERO_HASH, Header
from ..target import bits_from_target, target_from_bits, work_of
from ..wire import block_hash, with_size
from .chain import Chain
from .difficulty import Difficulty, Past, median_time
from .era import RULES, Era, has_history

_FIELDS = struct.Struct("<I32s32x32sII32x")
_DAY = 24 * 60 * 60
_REPORTED = ("version", "target", "limit", "previous hash", "height", "difficulty", "time")

# For each rule that could be checked: how the header breaks it, or None.
Faults = dict[str, str | None]


class HeaderFields(NamedTuple):
    """What the rules read. Making a whole `Header` would take longer than verifying it."""

    version: int
    previous_hash: str
    commitments: str
    time: int
    bits: int
    hash: str

    @staticmethod
    def of(data: bytes, solution: bytes) -> "HeaderFields":
        version, parent, commitments, time, bits = _FIELDS.unpack(data)
        own_hash = block_hash(data + with_size(solution))
        parent, commitments = parent[::-1].hex(), commitments[::-1].hex()
        return HeaderFields(version, parent, commitments, time, bits, own_hash)


Fields = Header | HeaderFields


def in_words(faults: Faults) -> list[str]:
    return [f"{rule}: {fault}" for rule, fault in faults.items() if fault]


def known_rules(chain: Chain, height: int | None) -> list[str]:
    unknown = chain.era_at(height).unknown_rules
    return [rule for rule in RULES if rule not in unknown]


def missed_target(own_hash: str, target: int) -> str | None:
    if int(own_hash, 16) <= target:
        return None
    return f"the block hash should be at most {target:064x}"


def shown_work(own_hash: str, target: int) -> int:
    """A header that misses its target shows no work, even where the chain lets it pass."""
    return 0 if missed_target(own_hash, target) else work_of(target)


class Tip(NamedTuple):
    """It is immutable, so a header that fails cannot change it, and branches can share it."""

    chain: Chain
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
        if header.previous_hash == ZERO_HASH and self.hash is None:
            return 0
        own = _own_height(header)
        if self.chain.era_at(own).states_height and not self._contradiction(header, own):
            return own
        return None

    def faults(self, header: Fields, stated_height: int | None = None) -> Faults:
        """Checks every rule but two: the solution, and how far the time is ahead of the clock."""
        if self.hash not in (None, header.previous_hash):
            # The other rules would hold it against headers that are not its ancestors.
            fault = f"it is {header.previous_hash}, and should be {self.hash}"
            alone = Tip(self.chain)._judged(
                None, header, lambda era: _version(era, header) | _work(era, header)
            )
            return {"previous hash": fault} | alone
        height = self.height_of(header, stated_height)
        faults = self._judged(height, header, lambda era: self._faults_in(era, header, height))
        if self.hash is not None or header.previous_hash == ZERO_HASH:
            faults["previous hash"] = None
        if stated_height is not None:
            contradiction = self._contradiction(header, stated_height)
            if height not in (None, stated_height):
                contradiction = f"should be at {height}"
            if contradiction:
                faults["height"] = f"it states {stated_height}, and {contradiction}"
        if header.hash == self.chain.genesis:
            # Nodes know it by its hash alone. Some have no solution, or miss their target.
            return faults | dict.fromkeys(known_rules(self.chain, 0))
        return {rule: faults[rule] for rule in _REPORTED if rule in faults}

    def all_faults(self, header: Header) -> Faults:
        """As `faults`, and it checks the solution too."""
        params = self.chain.params_at(self.height_of(header), len(header.solution or b""))
        verdict = header.verify(params)
        if verdict or header.hash == self.chain.genesis:
            return self.faults(header)
        return {"solution": f"it is {verdict} under {params}"} | self.faults(header)

    def work_faults(self, header: Fields) -> Faults:
        """A block must meet its own `bits`, and those must be within its chain's limit."""
        return self._judged(self.next_height, header, lambda era: _work(era, header))

    def after(self, header: Fields, stated_height: int | None = None) -> "Tip":
        """The tip after a header, which must have no faults."""
        height, target = self.height_of(header, stated_height), target_from_bits(header.bits)
        return Tip(
            self.chain,
            None if height is None else height + 1,
            header.hash,
            (*self.past, Past(header.time, target))[-self.chain.longest_history :],
            self.length + 1,
            self.work + shown_work(header.hash, target),
        )

    def next_bits(self, time: int) -> int | None:
        likely, _ = self._eras(self.next_height, time)
        by_era = (era.allowed_bits(self.next_height, time, self.past) for era in likely)
        expected = {allowed[0] if allowed else None for allowed in by_era}
        return expected.pop() if len(expected) == 1 else None

    def _eras(self, height: int | None, time: int) -> tuple[list[Era], list[Era]]:
        """The eras that a next header is likely to be in, and all that are possible.

        Without a height, an era is possible if the headers' time lies in it or within a day of it.
        If the chain's file gives those eras no dates, the latest is the likely one.
        """
        if height is not None:
            return ([self.chain.era_at(height)],) * 2
        time, possible = median_time(self.past) if self.past else time, []
        for era in self.chain.eras:
            if era.began and era.began[1] + _DAY < time:
                possible = [era]
            elif not (era.began and possible) or era.began[0] - _DAY <= time:
                possible.append(era)
        return possible if all(era.began for era in possible[1:]) else possible[-1:], possible

    def _judged(self, height: int | None, header: Fields, judge: Callable[[Era], Faults]) -> Faults:
        """A header breaks a rule if it does so in every possible era. It keeps the rule if it does
        so in some likely era. Otherwise the rule is left out, as not checked."""
        likely, possible = self._eras(height, header.time)
        by_era = [judge(era) for era in possible]
        if len(by_era) == 1:
            return by_era[0]
        faults: Faults = {}
        by_likely = by_era[-len(likely) :]
        for rule, fault in by_likely[0].items():
            is_checked = all(rule in each for each in by_likely)
            if all(each.get(rule) for each in by_era):
                faults[rule] = fault
            elif is_checked and any(each[rule] is None for each in by_likely):
                faults[rule] = None
        return faults

    def _faults_in(self, era: Era, header: Fields, height: int | None) -> Faults:
        faults = _version(era, header) | _work(era, header)
        if era.states_height and height not in (None, own := _own_height(header)):
            faults["height"] = f"the header states {own}, and should be at {height}"
        return faults | self._difficulty(era, header, height) | self._time(era, header, height)

    def _contradiction(self, header: Fields, stated: int) -> str | None:
        """Why a header cannot be at the height that its record states."""
        if (header.previous_hash == ZERO_HASH) != (stated == 0):
            return "has a parent" if stated == 0 else "has no parent"
        if header.previous_hash == self.chain.genesis and stated != 1:
            return "its parent is the genesis block"
        if stated < self.length:
            return f"{self.length} headers come before it"
        if self.next_height is None:
            # A private chain may have a low height at a late time, but never a high one early.
            era, (_, eras) = self.chain.era_at(stated), self._eras(None, header.time)
            if era.first_height > eras[-1].first_height or (self.past and era not in eras):
                return "the times are those of another era"
        return None

    def _difficulty(self, era: Era, header: Fields, height: int | None) -> Faults:
        if type(era.difficulty) is Difficulty:  # the rule `any`
            return {"difficulty": None}
        if (allowed := era.allowed_bits(height, header.time, self.past)) is None:
            return {}
        if header.bits in allowed:
            return {"difficulty": None}
        return {"difficulty": f"bits are {header.bits:08x}, and should be {allowed[0]:08x}"}

    def _time(self, era: Era, header: Fields, height: int | None) -> Faults:
        time, past = header.time, self.past
        if era.least_gap and past and time < (earliest := past[-1].time + era.least_gap):
            return {"time": f"it is {time}, and should be at least {earliest}"}
        if "time" in era.unknown_rules or not has_history(past, height, era.median_of or 1):
            return {}
        if era.median_of and past:
            median = median_time(past, era.median_of)
            if time <= median:
                return {"time": f"it is {time}, and should be later than {median}"}
            if era.most_after_median and time > (latest := median + era.most_after_median):
                return {"time": f"it is {time}, and should be at most {latest}"}
        return {"time": None}


def _own_height(header: Fields) -> int:
    """The first 4 bytes of the fourth field, for a chain that puts the height there."""
    return int(header.commitments[-8:], 16)


def _version(era: Era, header: Fields) -> Faults:
    if era.versions is None:
        return {}
    least, most = era.versions
    if least <= header.version <= most:
        return {"version": None}
    right = least if least == most else f"from {least} to {most}"
    return {"version": f"it is {header.version}, and should be {right}"}


def _work(era: Era, header: Fields) -> Faults:
    try:
        target = target_from_bits(header.bits)
    except InputError as error:
        return {"target": str(error)}
    missed = None if era.missed_target == "passes" else missed_target(header.hash, target)
    if missed and era.missed_target == "notaries":
        missed += ". A notary may have mined it, but a header alone does not show that"
    faults: Faults = {"target": missed}
    if era.limit is not None:
        faults["limit"] = None
        if target > era.limit:
            easiest = bits_from_target(era.limit)
            faults["limit"] = f"bits {header.bits:08x} are easier than {easiest:08x}"
    return faults
