"""Every branch that the sources offer, and which of them has the most work.

The best header depends only on which headers were given, and not on their order. A header waits
until its parent has passed, and no two branches have the same rank. Headers become final only when
the follower loads a settled `state`.

No header is added until the final header has all the history that later rules look back on. A state
keeps that history and every header after it, so any branch above it can be checked by every rule.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from ..chain.chain import Chain
from ..chain.difficulty import Past
from ..chain.era import RULES
from ..chain.tip import Tip, in_words, shown_work
from ..errors import InputError
from ..header import ZERO_HASH, Header
from ..records.record import PARAMS_FIELDS, Content, Record
from ..target import target_from_bits
from . import Kind, Problem
from .state import Checkpoint, State
from .store import Block, Offer, Store

_MOST_OLD_ENDS = 100
# For each rule that a chain may lack: why work cannot be checked, and the line that accepts less.
_MISSING = {
    "notaries": (
        "its notaries may mine a block without work, and a header does not show who mined it",
        'missed_target = "passes"',
    ),
    "limit": ("its easiest target is not known", 'limit = "207fffff"'),
    "difficulty": ("its difficulty rule is not known", 'difficulty = { rule = "any" }'),
}


class Tree:
    """`best` is None until a source has given the starting header and its history."""

    def __init__(
        self,
        chain: Chain,
        start: State | Checkpoint | None,
        report: Callable[[Problem], None],
        clock: Callable[[], float],
    ) -> None:
        """With no `start`, it starts at the genesis block."""
        self.chain, self.store, self._report, self._clock = chain, Store(), report, clock
        self.best: Block | None = None
        self.is_ready = False  # whether headers may be added after the final one
        self.ends: dict[str, int] = {}  # see `retry`
        self._is_lenient = False  # whether it may go on with too little history
        self.unchecked: set[str] = set()  # the rules that some header was not checked by
        self._last_tip = Tip(chain)
        if isinstance(start, State):
            self.load(start)
        elif first := start or (chain.genesis and Checkpoint(0, chain.genesis)):
            self.checkpoint, self.highest = start, first.height
            self.final = self._incumbent = Block(first.hash, first.height, work=0)
            self.store.put(self.final)
        else:
            raise InputError(f"the first block of {chain.name} is not known; give --checkpoint")

    def load(self, state: State) -> None:
        """Forgets every other branch. Headers that wait go on waiting."""
        rows, height, work = list(state.headers), state.height, state.work
        self.store.drop_blocks()
        while rows:
            (own, time, bits), parent = rows.pop(), rows[-1][0] if rows else None
            open_work = work if height >= state.final_height else None
            self.store.put(block := Block(own, height, parent, time, bits, open_work))
            if height == state.height:
                self.best = self._incumbent = block
            if height == state.final_height:
                self.final = block
            height, work = height - 1, work - shown_work(own, target_from_bits(bits))
        self.checkpoint, self.highest, self.ends = state.checkpoint, state.height, dict(state.ends)
        self.is_ready, self._is_lenient = not self._missing_history(), state.lenient

    def state(self, depth: int | None) -> State:
        """With a `depth` it is settled: all but that many of the latest headers are final in it."""
        best = self.best
        assert best
        final = self.final.height if depth is None else max(self.final.height, best.height - depth)
        rows = self.store.branch(best.hash, final - self.chain.longest_history + 1)
        return State(
            self.chain.name,
            self.checkpoint,
            final,
            best.height,
            best.work or 0,
            rows if depth is None else list(rows),  # only with a depth are they sure to be few
            self.chain.fingerprint(best.height),
            settled=depth is not None,
            lenient=self._is_lenient and bool(self._missing_history()),
            ends=list(self.ends.items()),
        )

    def offer(self, source: int, place: str, content: Content, is_file: bool = False) -> bool:
        """False if something is wrong with it, which is reported."""
        try:
            record = Record.parse(content)
            if len(record.solutions) != 1 or not (header := record.header()):
                raise InputError("this is not a whole header with one solution")
        except InputError as error:
            self._report(Problem(source, place, Kind.UNREADABLE, [str(error)]))
            return False
        stated = {key: record.fields[key] for key in PARAMS_FIELDS if key in record.fields}
        offer = Offer(source, is_file, place, header, replace(record, fields=stated))
        is_sound = self._place(offer)
        self._place_ready()
        return is_sound

    def retry(self) -> None:
        """Once no source has more to give, tries again the headers that wait.

        Only now does a state of version 1 go on without the history that it lacks.

        The same files must pass again after the state has forgotten their headers' parents. So it
        keeps `ends`, the last header that passed of each branch in a file. These vouch for the
        headers before them, but no branch may grow from them.
        """
        self.is_ready |= self._is_lenient
        self.store.wake_children()
        self._place_ready()
        if self.is_ready:
            for own, height in self.ends.items():
                if not self.store.get(own):
                    self.store.put(Block(own, height))
            self._place_ready()
            self.store.drop_workless(self.final.height)

    def end_round(self) -> None:
        """Reports the headers that still wait. Raises if the start is missing."""
        if not (self.best and self.is_ready):
            raise InputError(self._why_not_ready())
        deep = f"leaves the chain before height {self.final.height}, which is final"
        for offer, is_deep, count in self.store.unlinked(self.final.height):
            others = f", and neither are {count - 1:,} more from this source" * (count > 1)
            kind, reason = Kind.FAILED, f"depth: its branch {deep}"
            if not is_deep:
                kind = Kind.UNLINKED
                reason = (
                    "previous hash: its parent is not among the headers that are kept, so it is "
                    f"not taken{others}. Headers are missing"
                ) + (f", or their branch {deep}" if self.final.height else "")
            self._report(Problem(offer.source, offer.place, kind, [reason]))
        self.ends = self.store.ends() | dict(islice(self.ends.items(), _MOST_OLD_ENDS))

    def undone_since(self, earlier: Block) -> int:
        """How many headers up to that one the best branch replaces."""
        old: Block | None = earlier
        new = self.best
        while old and new and old.hash != new.hash:
            if old.height > new.height:
                old = self.store.get(old.parent)
            else:
                new = self.store.get(new.parent)
        assert old  # both descend from the final header
        return earlier.height - old.height

    def _place_ready(self) -> None:
        for offer in self.store.take_ready():
            self._place(offer)

    def _place(self, offer: Offer) -> bool:
        if known := self.store.get(offer.header.hash):
            if not known.parent:
                self._vouch(known, offer.header)
            return self._is_sound(offer, known, [])
        parent = self.store.get(offer.header.previous_hash)
        if self.is_ready and parent and parent.work is not None:
            return self._add(offer, self._tip_at(parent), parent.height + 1)
        self.store.hold(offer)
        return True

    def _add(self, offer: Offer, tip: Tip, height: int) -> bool:
        header = offer.header
        try:
            refuse_unchecked(self.chain, height)
            faults = tip.all_faults(header)
        except InputError as error:
            return self._refuse(offer, Kind.UNUSABLE, [str(error)])
        broken, most = in_words(faults), self.chain.era_at(height).most_ahead
        if not broken and header.time > self._clock() + most:
            reason = f"time: it is {header.time}, over {most:,} s ahead of the clock"
            return self._refuse(offer, Kind.PUT_OFF, [f"{reason}, so not taken yet"])
        block = Block(header.hash, height, tip.hash, header.time, header.bits)
        if not self._is_sound(offer, block, broken):
            return False
        self._last_tip = tip.after(header)
        self.store.put(block := block._replace(work=self._last_tip.work))
        self.best = max(self.best or block, block, key=self._rank)
        self.highest = max(self.highest, height)
        self.unchecked |= set(RULES) - set(faults)
        return True

    def _rank(self, block: Block) -> tuple[int, bool, int, int]:
        is_incumbent = block.hash == self._incumbent.hash
        return block.work or 0, is_incumbent, -block.height, -int(block.hash, 16)

    def _is_sound(self, offer: Offer, block: Block, broken: list[str]) -> bool:
        """Whether it broke no rule, and its record states nothing false."""
        try:
            broken = _contradictions(offer.record, self.chain, block.height) or broken
            if broken and offer.record.doubt:
                raise InputError(offer.record.doubt)
        except InputError as error:
            return self._refuse(offer, Kind.UNREADABLE, [str(error)])
        if broken:
            return self._refuse(offer, Kind.FAILED, broken)
        if offer.is_file:
            self.store.note_passed(offer, block)
        return True

    def _refuse(self, offer: Offer, kind: Kind, reasons: list[str]) -> bool:
        self.store.hold(offer, is_reported=True, has_failed=kind != Kind.PUT_OFF)
        self._report(Problem(offer.source, offer.place, kind, reasons))
        return False

    def _vouch(self, block: Block, header: Header) -> None:
        """A trusted header names its parent, and so vouches for it."""
        parent = header.previous_hash
        if (parent == ZERO_HASH) != (block.height == 0):
            height = self.checkpoint.height if self.checkpoint else 0
            raise InputError(f"the checkpoint's header cannot be at height {height}")
        if not (self.best or self.checkpoint):  # from the genesis block on, its own work counts too
            block = block._replace(work=shown_work(block.hash, header.target))
        self.store.put(block._replace(parent=parent, time=header.time, bits=header.bits))
        if block.height and not self.store.get(parent):
            self.store.put(Block(parent, block.height - 1))
        self._last_tip = Tip(self.chain)  # its history may have grown
        if not self.is_ready and not self._missing_history():
            self.is_ready, self.best = True, self.best or self.store.get(self.final.hash)
            self.store.wake_children()

    def _missing_history(self) -> int:
        """How many are missing of the headers up to the final one that later rules look back on."""
        needed = self.chain.history_after(self.final.height)
        return needed - len(list(islice(self.store.back_from(self.final.hash), needed)))

    def _why_not_ready(self) -> str:
        height, missing = self.final.height, self._missing_history()
        if missing < (needed := self.chain.history_after(height)):
            return (
                f"there is too little history, so nothing is taken: the rules need the {needed} "
                f"headers up to height {height}, and lack {missing}. Give a node, or the headers "
                f"of heights {height - needed + 1} to {height}"
            )
        if self.checkpoint:
            return f"the source does not hold the checkpoint's header, {self.checkpoint.hash}"
        return f"the source does not hold the genesis block of {self.chain.name}; give --checkpoint"

    def _tip_at(self, block: Block) -> Tip:
        if self._last_tip.hash == block.hash:
            return self._last_tip
        blocks = islice(self.store.back_from(block.hash), self.chain.longest_history)
        past = tuple(Past(each.time, target_from_bits(each.bits)) for each in blocks)
        return Tip(self.chain, block.height + 1, block.hash, past[::-1], work=block.work or 0)


def refuse_unchecked(chain: Chain, height: int) -> None:
    if missing := chain.missing_rules(height):
        causes, keys = zip(*(_MISSING[rule] for rule in missing), strict=True)
        raise InputError(
            f"work cannot be checked on {chain.name} at height {height}: {'; '.join(causes)}. To "
            "accept less, give --chain a copy of its file (`equihash chains NAME` prints one), "
            f"with this in that era: {' and '.join(keys)}"
        )


def _contradictions(record: Record, chain: Chain, height: int) -> list[str]:
    """Between a header and what its record states."""
    broken = [mismatch] if (mismatch := record.hash_mismatch) else []
    if record.height not in (None, height):
        broken.append(f"height: it states {record.height}, and should be at {height}")
    if record.fields:
        params = chain.params_at(height, len(record.solutions[0]))
        if record.params(params) != params:
            broken.append(f"parameters: the record states others than those of {chain.name}")
    return broken
