"""Every branch that the sources offer, and which of them has the most work.

The best header depends on the set of headers alone, not on their order. A header waits until its
parent has passed, the branches are ranked in a total order, and no header becomes final here:
`state` only proposes that, and `load` takes it up.

No header is added until the final header has all the history that later rules look back on. A state
keeps that history and every header after it, so any branch above it can be checked by every rule.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from ..chain.chain import Chain
from ..chain.difficulty import Past
from ..chain.era import RULES, has_history
from ..chain.tip import Tip, in_words
from ..errors import InputError
from ..header import ZERO_HASH, Header
from ..records.record import Content, Record
from ..target import target_from_bits, work_of
from .events import Kind, Problem
from .state import Checkpoint, State
from .store import Block, Offer, Store

_PARAMS_FIELDS = ("n", "k", "personalization")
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
        store: Store,
        start: State | Checkpoint | None,
        report: Callable[[Problem], None],
        clock: Callable[[], float],
    ) -> None:
        """With no `start`, it starts at the genesis block."""
        self.chain, self.store, self._report, self._clock = chain, store, report, clock
        self.best: Block | None = None
        self.is_ready = False  # whether headers may be added after the final one
        self.ends: tuple[str, ...] = ()  # as in a state
        self._is_lenient = False
        self.has_put_off = False  # whether a header waits for its time
        self.unchecked: set[str] = set()  # the rules that some header was not checked by
        self._last_tip = Tip(chain)
        self._too_deep: dict[int, tuple[int, str]] = {}  # each source's most work, and its place
        if isinstance(start, State):
            self.load(start)
            return
        if not (first := start or (chain.genesis and Checkpoint(0, chain.genesis))):
            raise InputError(f"the first block of {chain.name} is not known; give --checkpoint")
        self.checkpoint, self.highest = start, first.height
        self.final = self._incumbent = Block(first.hash, None, first.height, 0, 0, 0, True)
        store.put(self.final)

    def load(self, state: State) -> None:
        """Forgets every other branch. Headers that wait go on waiting."""
        self.store.drop_blocks()
        stubs, height, work = tuple(state.stubs), state.height, state.work
        parents = [None, *(stub.hash for stub in stubs[:-1])]
        for (own, time, bits), parent in zip(reversed(stubs), reversed(parents), strict=True):
            block = Block(own, parent, height, work, time, bits, height >= state.final_height)
            self.store.put(block)
            if height == state.height:
                self.best = self._incumbent = block
            if height == state.final_height:
                self.final = block
            height, work = height - 1, work - _work(own, bits)
        self.checkpoint, self.highest, self.ends = state.checkpoint, state.height, state.ends
        self.is_ready, self._is_lenient = not self._lack_at(self.final), state.is_lenient

    def state(self, depth: int, is_settled: bool) -> State:
        """If it is settled, all but the latest `depth` headers are final in it."""
        assert self.best
        best, final = self.best, self.final
        if is_settled and best.height - depth > final.height:
            final = next(islice(self.store.back_from(best), depth, None))
        stubs = self.store.branch(best, final.height - self.chain.longest_history + 1)
        return State(
            self.chain.name,
            self.chain.fingerprint(best.height),
            self.checkpoint,
            final.height,
            is_settled,
            self._is_lenient and bool(self._lack_at(final)),
            self.ends,
            best.height,
            best.work,
            tuple(stubs) if is_settled else stubs,  # only then are they sure to be few
        )

    def renew_ends(self, has_failure: bool) -> None:
        """Makes the same files give the same status again, though their parents are forgotten.

        If all passed, each header leads to one of these ends, which vouches for it. After a failure
        no end is kept, so the header at fault either fails again or does not link.
        """
        old = set(self.ends)
        new = [own for own in self.store.ends() if own in old or self.store.get(own)]
        ends = dict.fromkeys([*new, *self.ends[:_MOST_OLD_ENDS]])
        self.ends = () if has_failure else tuple(ends)

    def offer(self, source: int, place: str, content: Content, is_file: bool = False) -> bool:
        """False if something is wrong with it, which is reported."""
        try:
            record = Record.parse(content)
            if len(record.solutions) != 1 or not (header := record.header()):
                raise InputError("this is not a whole header with one solution")
        except InputError as error:
            self._report(Problem(source, place, Kind.UNREADABLE, [str(error)]))
            return False
        if is_file:
            self.store.note_given(source, header)
        stated = {key: record.fields[key] for key in _PARAMS_FIELDS if key in record.fields}
        return self._place(Offer(source, place, header, replace(record, fields=stated)))

    def join(self, is_last_chance: bool) -> Iterator[bool]:
        """Offers again, one at each step, the headers whose parent or time may have come.

        A state of version 1 goes without its history only after the last chance of getting it.
        """
        self.has_put_off = False
        self.is_ready |= self._is_lenient and is_last_chance
        if self.is_ready:
            yield from map(self._place, self.store.release())

    def report_the_rest(self) -> None:
        """Once every source has had its turn: what could not be taken. Raises without a start."""
        if not (self.best and self.is_ready):
            raise InputError(self._why_not_ready())
        too_deep = f"leaves the chain before height {self.final.height}, which is final"
        for offer, count in self.store.unlinked(self.ends):
            others = f", and neither are {count - 1:,} more from this source" * (count > 1)
            reason = (
                "previous hash: its parent or its history is not among the headers that are kept, "
                f"so it is not taken{others}. Headers are missing, or their branch {too_deep}"
            )
            self._report(Problem(offer.source, offer.place, Kind.UNLINKED, [reason]))
        for source, (work, place) in self._too_deep.items():
            if work > self.best.work:
                reason = f"depth: its branch has the most work, but {too_deep}"
                self._report(Problem(source, place, Kind.FAILED, [reason]))
        self._too_deep.clear()

    def undone_since(self, earlier: Block) -> int:
        """How many headers up to that one the best branch replaces."""
        assert self.best
        height = min(earlier.height, self.best.height)
        olds, news = (
            islice(self.store.back_from(last), last.height - height, None)
            for last in (earlier, self.best)
        )
        shared = next(old for old, new in zip(olds, news, strict=False) if old.hash == new.hash)
        return earlier.height - shared.height

    def _place(self, offer: Offer) -> bool:
        header = offer.header
        if known := self.store.get(header.hash):
            if not known.parent:
                self._vouch(known, header)
            return self._is_sound(offer, known, [])
        parent = self.store.get(header.previous_hash)
        if self.is_ready and parent and (parent.is_open or self._has_history(parent)):
            return self._add(offer, parent)
        self.store.hold(offer)
        return True

    def _add(self, offer: Offer, parent: Block) -> bool:
        header, height, tip = offer.header, parent.height + 1, self._tip_at(parent)
        try:
            refuse_unchecked(self.chain, height)
            faults = tip.all_faults(header)
        except InputError as error:
            return self._refuse(offer, Kind.UNUSABLE, [str(error)])
        work = parent.work + _work(header.hash, header.bits)
        block = Block(
            header.hash, parent.hash, height, work, header.time, header.bits, parent.is_open
        )
        if not self._is_sound(offer, block, in_words(faults)):
            return False
        if header.time > self._clock() + (most := self.chain.most_ahead(height)):
            reason = (
                f"time: it is {header.time}, over {most:,} s ahead of the clock, so not taken yet"
            )
            self.has_put_off = True
            return self._refuse(offer, Kind.PUT_OFF, [reason])
        self.store.put(block)
        self._last_tip = tip.after(header)
        if block.is_open:
            self.best = max(self.best or block, block, key=self._rank)
            self.highest = max(self.highest, height)
            self.unchecked |= set(RULES) - set(faults)
        return True

    def _rank(self, block: Block) -> tuple[int, bool, int, int]:
        return block.work, block.hash == self._incumbent.hash, -block.height, -int(block.hash, 16)

    def _is_sound(self, offer: Offer, block: Block, broken: list[str]) -> bool:
        """Whether it broke no rule, and its record states nothing false."""
        record = offer.record
        try:
            broken = _contradictions(record, self.chain, block.height) or broken
            if broken and record.doubt:
                raise InputError(record.doubt)
        except InputError as error:
            return self._refuse(offer, Kind.UNREADABLE, [str(error)])
        if broken:
            return self._refuse(offer, Kind.FAILED, broken)
        if not block.is_open:
            this = block.work, offer.place
            self._too_deep[offer.source] = max(self._too_deep.get(offer.source, this), this)
        return True

    def _refuse(self, offer: Offer, kind: Kind, reasons: list[str]) -> bool:
        self.store.hold(offer, is_judged=True, has_failed=kind != Kind.PUT_OFF)
        self._report(Problem(offer.source, offer.place, kind, reasons))
        return False

    def _vouch(self, block: Block, header: Header | None) -> None:
        """A trusted header names its parent, and so vouches for it, and for all before it."""
        while header:
            parent = header.previous_hash
            if (parent == ZERO_HASH) != (block.height == 0):
                height = self.checkpoint.height if self.checkpoint else 0
                raise InputError(f"the checkpoint's header cannot be at height {height}")
            self.store.put(block._replace(parent=parent, time=header.time, bits=header.bits))
            if block.height == 0 or self.store.get(parent):
                break
            height, work = block.height - 1, block.work - _work(block.hash, header.bits)
            block = Block(parent, None, height, work, 0, 0, height >= self.final.height)
            self.store.put(block)
            header = self.store.held(parent)
        self._last_tip = Tip(self.chain)  # its history may have grown
        if not self.is_ready and not self._lack_at(self.final):
            self.is_ready = True
            if not self.best and (start := self.store.get(self.final.hash)):
                work = 0 if self.checkpoint else _work(start.hash, start.bits)
                self.best = self.final = start._replace(work=work)
                self.store.put(self.best)

    def _lack_at(self, block: Block) -> int:
        """How many headers are missing of those up to it that later rules look back on."""
        needed = self.chain.history_after(block.height)
        kept = self.store.back_from(self.store.get(block.hash) or block)  # its parent may be new
        return needed - len(list(islice(kept, needed)))

    def _has_history(self, parent: Block) -> bool:
        height = parent.height + 1
        return has_history(self._tip_at(parent).past, height, self.chain.era_at(height).history)

    def _why_not_ready(self) -> str:
        if (start := self.store.get(self.final.hash)) and start.bits:
            needed = self.chain.history_after(start.height)
            return (
                f"there is too little history, so nothing is taken: the rules need the {needed} "
                f"headers up to height {start.height}, and lack {self._lack_at(start)}. Give a "
                f"node, or the headers of heights {start.height - needed + 1} to {start.height}"
            )
        if self.checkpoint:
            return f"the source does not hold the checkpoint's header, {self.checkpoint.hash}"
        return f"the source does not hold the genesis block of {self.chain.name}; give --checkpoint"

    def _tip_at(self, block: Block) -> Tip:
        if self._last_tip.hash != block.hash:
            blocks = islice(self.store.back_from(block), self.chain.longest_history)
            past = tuple(Past(each.time, target_from_bits(each.bits)) for each in blocks)
            self._last_tip = Tip(self.chain, block.height + 1, block.hash, past[::-1])
        return self._last_tip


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


def _work(block_hash: str, bits: int) -> int:
    """None is counted for a header that misses its target, even where the chain lets it pass."""
    try:
        target = target_from_bits(bits)
    except InputError:
        return 0
    return work_of(target) if int(block_hash, 16) <= target else 0
