"""The latest headers that passed, on every branch, and which of them has the most work."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..chain.chain import Chain
from ..chain.difficulty import Past
from ..chain.tip import Tip, in_words
from ..header import Header
from ..target import target_from_bits, work_of

# As many as Zebra undoes.
DEFAULT_DEPTH = 1000


class Stub(NamedTuple):
    """What is kept of a header."""

    hash: str
    time: int
    bits: int


class Block(NamedTuple):
    stub: Stub
    height: int
    parent: str | None  # None for the oldest that is kept
    work: int  # of its branch up to it
    past: Past


class Branches:
    """`floor` is the height of the latest header that can no longer be undone."""

    def __init__(
        self, chain: Chain, stubs: Sequence[Stub], height: int, work: int, floor: int
    ) -> None:
        """`stubs` are linked headers, and `height` and `work` those of the last."""
        self.chain, self.floor = chain, floor
        self._history = chain.longest_history
        self._blocks: dict[str, Block] = {}
        for age, stub in enumerate(reversed(stubs)):
            parent = stubs[-age - 2].hash if age + 1 < len(stubs) else None
            target = target_from_bits(stub.bits)
            self._blocks[stub.hash] = Block(
                stub, height - age, parent, work, Past(stub.time, target)
            )
            work -= work_of(target) if int(stub.hash, 16) <= target else 0
        self.best = self._blocks[stubs[-1].hash]
        self._lowest_fork = height  # since `undone_since` was last asked

    def height_of(self, block_hash: str) -> int | None:
        return block.height if (block := self._blocks.get(block_hash)) else None

    def add(self, header: Header, depth: int) -> list[str]:
        """Takes a header whose parent is here, or else gives the rules that it breaks."""
        parent = self._blocks[header.previous_hash]
        past = [block.past for block in islice(self._back_from(parent), self._history)][::-1]
        is_best = parent is self.best
        if (fork := self._fork_height(parent)) < self.floor:
            where = "before the headers that are kept" if fork < 0 else f"after height {fork}"
            return [f"depth: its branch leaves the chain {where}, and height {self.floor} is final"]
        tip = Tip(self.chain, parent.height + 1, parent.stub.hash, tuple(past), work=parent.work)
        if broken := in_words(tip.all_faults(header)):
            return broken
        stub, work = Stub(header.hash, header.time, header.bits), tip.after(header).work
        block = Block(
            stub, parent.height + 1, parent.stub.hash, work, Past(stub.time, header.target)
        )
        self._blocks[stub.hash] = block
        if work > self.best.work:
            self.best, self._lowest_fork = block, min(fork, self._lowest_fork)
            self.limit_depth(depth)
        if len(self._blocks) > 2 * (depth + self._history) and is_best:
            oldest = self.floor - self._history
            self._blocks = {key: each for key, each in self._blocks.items() if each.height > oldest}
        return []

    def limit_depth(self, depth: int) -> None:
        self.floor = max(self.floor, self.best.height - depth)

    def undone_since(self, earlier: Block) -> int:
        """How many headers were replaced up to the one that was best when this was last asked."""
        fork, lowest = self._fork_height(earlier), self._lowest_fork
        self._lowest_fork = self.best.height
        return max(0, earlier.height - (lowest if fork < 0 else fork))

    def _fork_height(self, block: Block) -> int:
        """Of the last header that its branch shares with the best one, or -1 if none is kept."""
        mine, best = self._blocks.get(block.stub.hash), self._blocks.get(self.best.stub.hash)
        while mine and best and mine is not best:
            if mine.height > best.height:
                mine = self._blocks.get(mine.parent or "")
            else:
                best = self._blocks.get(best.parent or "")
        return mine.height if mine and best else -1

    def kept(self) -> list[Stub]:
        """The best branch, as far back as a header that may yet come looks."""
        count = self.best.height - self.floor + self._history
        return [block.stub for block in islice(self._back_from(self.best), count)][::-1]

    def _back_from(self, last: Block) -> Iterator[Block]:
        block: Block | None = last
        while block:
            yield block
            block = self._blocks.get(block.parent or "")
