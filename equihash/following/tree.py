"""Every branch that the sources offer, and which of them has the most work.

The best header depends on the set of headers alone, not on their order. A header waits until its
parent has passed, the branches are ranked in a total order, and no header becomes final here:
`state` only proposes that, and `load` takes it up.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from ..chain.chain import Chain
from ..chain.difficulty import Past
from ..chain.era import RULES
from ..chain.tip import Tip, in_words
from ..errors import InputError
from ..header import ZERO_HASH, Header
from ..records.record import Content, Record
from ..target import target_from_bits, work_of
from .events import Kind, Problem
from .state import Checkpoint, Run, State, Stub
from .store import Block, Offer, Store

_PARAMS_FIELDS = ("n", "k", "personalization")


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
        for run in filter(None, (state.latest, state.final)):
            for block in _blocks_of(run, state.final_height):
                self.store.put(block)
                if block.height == state.final_height:
                    self.final = block
        self.best = self._incumbent = next(_blocks_of(state.latest, state.final_height))
        self.checkpoint, self.highest = state.checkpoint, self.best.height

    def state(self, depth: int, is_settled: bool) -> State:
        """If it is settled, all but the latest `depth` headers are final in it."""
        assert self.best
        history, final = self.chain.longest_history, self.final
        latest = list(islice(self.store.back_from(self.best), depth + history))
        if is_settled and len(latest) > depth and self.can_extend(latest[depth]):
            final = latest[depth]
        latest = [block for block in latest if block.height > final.height - history]
        earlier = list(islice(self.store.back_from(final), history))
        return State(
            self.chain.name,
            self.chain.fingerprint(self.best.height),
            self.checkpoint,
            final.height,
            is_settled,
            _run_of(latest),
            _run_of(earlier) if earlier[-1].height < latest[-1].height else None,
        )

    def offer(self, source: int, place: str, content: Content) -> bool:
        """False if something is wrong with it, which is reported."""
        try:
            record = Record.parse(content)
            if len(record.solutions) != 1 or not (header := record.header()):
                raise InputError("this is not a whole header with one solution")
        except InputError as error:
            self._report(Problem(source, place, Kind.UNREADABLE, [str(error)]))
            return False
        stated = {key: record.fields[key] for key in _PARAMS_FIELDS if key in record.fields}
        return self._place(Offer(source, place, header, replace(record, fields=stated)))

    def join(self) -> Iterator[bool]:
        """Offers again, one at each step, the headers whose parent or time may have come."""
        self.has_put_off = False
        if self.best:
            for offer in self.store.release():
                yield self._place(offer, is_last_chance=True)

    def report_the_rest(self) -> None:
        """Once every source has had its turn: what could not be taken. Raises without a start."""
        if not self.best:
            raise InputError(self._why_not_begun())
        too_deep = f"leaves the chain before height {self.final.height}, which is final"
        for offer, count in self.store.loose_ends():
            others = f", and neither are {count - 1:,} more from this source" * (count > 1)
            reason = (
                "previous hash: its parent is not among the headers that are kept, so it is not "
                f"taken{others}. Headers are missing, or their branch {too_deep}"
            )
            self._report(Problem(offer.source, offer.place, Kind.FAILED, [reason]))
        for source, (work, place) in self._too_deep.items():
            if work > self.best.work:
                reason = f"depth: its branch has the most work, but {too_deep}"
                self._report(Problem(source, place, Kind.FAILED, [reason]))
        self._too_deep.clear()

    def can_extend(self, block: Block) -> bool:
        """Whether a child can be checked, and may become the best.

        The history that the final header has is enough, though a state of version 1 may keep less
        than the rules look back on. A later header needs all of it, which it lacks only just after
        the headers that an unsettled state leaves out.
        """
        if not (self.best and block.is_open):
            return False
        needed = min(self.chain.history_after(block.height), block.height - self.final.height + 1)
        return len(self._tip_at(block).past) >= needed

    def undone_since(self, earlier: Block) -> int:
        """How many headers up to that one the best branch replaces. At most, if some are unkept."""
        old: Block | None = earlier
        new = self.best
        while old and new and old.hash != new.hash:
            if old.height > new.height:
                old = self.store.get(old.parent) if old.parent else None
            else:
                new = self.store.get(new.parent) if new.parent else None
        return earlier.height - (old if old and new else self.final).height

    def _place(self, offer: Offer, is_last_chance: bool = False) -> bool:
        header = offer.header
        if known := self.store.get(header.hash):
            if not known.parent:
                self._vouch(known, header)
            return self._is_sound(offer, known, [])
        parent = self.store.get(header.previous_hash)
        # A branch that cannot win is checked last, with all the history that the sources hold.
        if parent and (self.can_extend(parent) if parent.is_open else is_last_chance):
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
        if not self.best and len(run := self._start()) >= self._start_needs():
            work = 0 if self.checkpoint else _work(run[0].hash, run[0].bits)
            self.best = self.final = run[0]._replace(work=work)
            self.store.put(self.best)

    def _start(self) -> list[Block]:
        """The starting header and its history, as far as the sources have given them."""
        start = self.store.get(self.final.hash) or self.final
        return list(islice(self.store.back_from(start), self._start_needs()))

    def _start_needs(self) -> int:
        return self.chain.history_after(self.final.height)

    def _why_not_begun(self) -> str:
        if count := len(self._start()):
            return (
                f"there is too little history: the rules need the {self._start_needs()} headers up "
                f"to the checkpoint, and the source has {count} linked ones"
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
        raise InputError(
            f"work cannot be checked on {chain.name} at height {height}, for lack of its rule for: "
            f"{', '.join(missing)}. To accept less, say so in a chain file of your own"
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


def _blocks_of(run: Run, final_height: int) -> Iterator[Block]:
    """Newest first."""
    height, work = run.height, run.work
    parents = [None, *(stub.hash for stub in run.stubs[:-1])]
    for stub, parent in zip(reversed(run.stubs), reversed(parents), strict=True):
        yield Block(stub.hash, parent, height, work, stub.time, stub.bits, height >= final_height)
        height, work = height - 1, work - _work(stub.hash, stub.bits)


def _run_of(newest_first: list[Block]) -> Run:
    stubs = (Stub(block.hash, block.time, block.bits) for block in reversed(newest_first))
    return Run(newest_first[0].height, newest_first[0].work, tuple(stubs))
