"""Offers each block to each node until that node has a block at its height.

What a node answers to `submitblock` decides nothing: a busy node gives no verdict, one that is
behind rejects a good block, and one may accept a block and not add it. So each submission is
followed by a look at the block's height.

A block is counted, and its file deleted, when its fate is decided: one node has it, or one has a
rival and no other may still take it. That ends no offer to any other node.
"""

import math
from dataclasses import dataclass

from .. import messages as m
from ..blocks import new_block
from ..events import Outcome
from ..job import Block, Share
from .sources import Source, Sources
from .step import Step

_NO_VERDICTS = ("duplicate", "duplicate-inconclusive", "inconclusive")
# Decided blocks stay in memory, for a node that loses its latest blocks in a restart.
_MOST_DECIDED = 16


@dataclass
class _Offer:
    """One block's way to one node."""

    due: float  # of the next try. Never, once the node is done with the block
    is_busy: bool = False
    tries: int = 0
    may_take: bool = False  # the node's tip is the parent
    shown: str | None = None  # the node's block at that height
    rejected_at: float = math.inf  # by a node whose tip is the parent
    warning: str = ""  # the latest, which is not repeated


@dataclass(eq=False)
class _Kept:
    block: Block
    offers: dict[Source, _Offer]
    share: Share | None = None  # None, like `origin`, if an earlier run saved it
    origin: Source | None = None
    print_at: float = math.inf
    is_saved: bool = False
    rejection: str | None = None
    was_sent: bool = False
    is_decided: bool = False


class Blocks:
    def __init__(self, step: Step, sources: Sources) -> None:
        self._step, self._sources = step, sources
        self._nodes = [source for source in sources.all if source.server.is_node]
        self._tips: dict[Source, str | None] = {}  # by each connected node's template
        self._kept: dict[str, _Kept] = {}  # by id

    def solved(self) -> list[Source]:
        """The nodes whose job is on a parent for which we already have a block."""
        parents = ((node, node.job.header.previous_hash) for node in self._nodes if node.job)
        return [node for node, parent in parents if self._is_solved(node, parent)]

    def undecided(self) -> list[_Kept]:
        """Of the blocks that this run has found."""
        return [kept for kept in self._kept.values() if kept.share and not kept.is_decided]

    def add(self, origin: Source, share: Share) -> None:
        step, block, offers = self._step, new_block(share), {}
        if self._is_solved(origin, block.parent):
            return
        for node in self._nodes:
            # A node of another chain refuses the block, so only the user's word rules one out.
            chains = {origin.server.chain, node.server.chain} - {None}
            if node is origin or (
                len(chains) < 2 and node.server.params in (None, share.job.params)
            ):
                offers[node] = _Offer(step.now + step.timings.saving)
        self._kept[block.id] = _Kept(block, offers, share, origin, step.now + step.timings.disk)
        step.do(m.Save(block))

    def handle(self, event: m.BlockEvent) -> None:
        block = event.offer.block if isinstance(event, m.Looked) else event.block
        kept, now = self._kept.get(block.id), self._step.now
        if isinstance(event, m.Restored) and not kept:
            self._kept[block.id] = _Kept(block, {node: _Offer(now) for node in self._nodes})
        elif isinstance(event, m.Looked) and kept:
            self._on_looked(kept, self._sources.all[event.offer.source], event)
        elif isinstance(event, m.Saved) and kept and kept.origin and not kept.is_decided:
            kept.is_saved, kept.print_at = not event.fault, now + kept.origin.server.timeout
            for offer in kept.offers.values():
                offer.due = offer.due if offer.tries or offer.is_busy else now
            if event.fault:
                self._print(kept, f"cannot be saved: {event.fault}. It is sent all the same")

    def update(self) -> None:
        for node in self._nodes:
            tip = node.job.header.previous_hash if node.job and node.is_up else None
            if tip and tip != self._tips.get(node):
                self._on_tip(node, tip)
            self._tips[node] = tip
        for kept in list(self._kept.values()):
            if not kept.is_decided:
                self._judge(kept)
        for kept in self._kept.values():
            for node, offer in kept.offers.items():
                if not offer.is_busy and self._step.is_due(offer.due):
                    # The folder holds every chain's blocks, so a saved one waits for a look.
                    is_new = bool(kept.share and not kept.is_decided)
                    submits = not offer.shown and (is_new or offer.may_take)
                    offer.is_busy, offer.due = True, math.inf
                    kept.was_sent |= submits
                    self._step.do(m.Offer(node.number, kept.block, submits))

    def close(self) -> None:
        """The undecided blocks stay on the disk, for the next run to send and to count."""
        for kept in self.undecided():
            if kept.rejection:
                self._print(kept, f"was rejected: {kept.rejection}")
            else:
                self._print(kept, "was not yet in any node's chain when the miner stopped")

    def _is_solved(self, node: Source, parent: str) -> bool:
        """One block a parent, or a GPU would flood the node and race its own block.

        The parent is mined again only after this node has rejected each of our blocks on it.
        """
        offers = (
            kept.offers.get(node) for kept in self._kept.values() if kept.block.parent == parent
        )
        pause = self._step.timings.first_retry
        return any(offer and not self._step.is_due(offer.rejected_at + pause) for offer in offers)

    def _on_tip(self, node: Source, tip: str) -> None:
        """A template names the node's newest block, which is as good as a look."""
        for kept in self._kept.values():
            if not (offer := kept.offers.get(node)):
                continue
            is_above = node.job and node.job.height == kept.block.height + 1
            if tip == kept.block.parent:  # it has caught up, or it has lost blocks
                offer.due, offer.tries, offer.may_take = self._step.now, 0, True
            elif tip == kept.block.id or (is_above and node is kept.origin):
                offer.shown, offer.may_take, offer.rejected_at = tip, False, math.inf
                offer.due = math.inf if kept.is_decided else offer.due
            elif offer.due < math.inf:  # it may have moved on
                offer.due = self._step.now

    def _on_looked(self, kept: _Kept, node: Source, looked: m.Looked) -> None:
        step, block, offer, seen = self._step, kept.block, kept.offers[node], looked.at_height
        is_next = self._tips.get(node) == block.parent
        has_parent = is_next or looked.below == block.parent
        offer.is_busy, offer.tries, offer.may_take = False, offer.tries + 1, has_parent and not seen
        wait = step.timings.delay(step.timings.first_retry, offer.tries)
        if looked.latency is not None:
            step.note_latency(looked.latency)
        if seen and (kept.is_decided or seen == block.id):
            # While its template is on the parent, none would tell us that it has lost the block.
            wait = step.timings.recheck if is_next else math.inf
        # The block at that height may be another chain's, unless the node has our parent too.
        if seen and (seen == block.id or has_parent or node is kept.origin):
            if is_next and offer.shown and not looked.offer.submits:
                self._warn(offer, node, f"has no template yet on top of {seen}")
            offer.shown, offer.rejected_at = seen, math.inf
        elif looked.offer.submits and not seen:
            self._on_absent(kept, node, looked)
        elif offer.may_take:
            if offer.shown == block.id:
                self._warn(offer, node, f"has lost block {block.id}")
            offer.shown, wait = None, 0
        offer.due = min(offer.due, step.now + wait)  # a template may have come meanwhile

    def _on_absent(self, kept: _Kept, node: Source, looked: m.Looked) -> None:
        """The node has been sent the block, and does not show it."""
        answer, offer, own_id = looked.answer, kept.offers[node], kept.block.id
        if answer is None:
            if offer.tries > 1:  # a sound node may need a moment
                self._warn(offer, node, f"says it took block {own_id}, but does not show it")
        elif looked.latency is None or answer in _NO_VERDICTS or not offer.may_take:
            self._warn(offer, node, f"has not taken block {own_id}: {answer}")
        elif offer.rejected_at == math.inf:
            offer.rejected_at, kept.rejection = self._step.now, answer
            words = f"{node.server.name} rejects block {own_id}: {answer}"
            self._step.say("error", f"{words}. It is kept until the chain has one at its height")
            if kept.share and node is kept.origin:
                self._sources.note_verdict(node, kept.share.job, "rejected", answer)

    def _judge(self, kept: _Kept) -> None:
        shown = {offer.shown: node for node, offer in kept.offers.items() if offer.shown}
        is_open = (each.may_take or not (each.tries or each.shown) for each in kept.offers.values())
        if node := shown.get(kept.block.id):
            # No other block of ours on that parent may race it.
            rivals = [
                each for each in self._kept.values() if each.block.parent == kept.block.parent
            ]
            self._decide(kept, node, is_ours=True)
            for other in (each for each in rivals if each is not kept):
                if not other.is_decided:
                    self._decide(other, node, is_ours=False)
                self._kept.pop(other.block.id, None)
        elif shown and not any(is_open):
            self._decide(kept, next(iter(shown.values())), is_ours=False)
        elif self._step.is_due(kept.print_at):
            self._print(kept, "has not been seen in any node's chain yet")

    def _decide(self, kept: _Kept, node: Source, *, is_ours: bool) -> None:
        if is_ours:
            if kept.was_sent:  # or else an earlier run delivered it
                self._count(kept, node, "accepted", None)
        elif kept.rejection:
            self._count(kept, node, "rejected", kept.rejection)
        else:
            self._count(kept, node, "stale", "the chain has another block at its height")
        self._step.do(m.Delete(kept.block.path))
        kept.is_decided = True
        self._kept[kept.block.id] = self._kept.pop(kept.block.id)  # it is now the latest
        for old in [each for each in self._kept.values() if each.is_decided][:-_MOST_DECIDED]:
            del self._kept[old.block.id]

    def _count(self, kept: _Kept, node: Source, outcome: Outcome, message: str | None) -> None:
        self._step.count(node.server.name, kept.share, outcome, message, kept.block)
        if kept.share and kept.origin and outcome != "rejected":
            self._sources.note_verdict(kept.origin, kept.share.job, outcome, message)

    def _warn(self, offer: _Offer, node: Source, words: str) -> None:
        if words != offer.warning:
            offer.warning = words
            self._step.say("warning", f"{node.server.name} {words}. We will keep trying")

    def _print(self, kept: _Kept, state: str) -> None:
        """Gives the user the block itself, for `submitblock`."""
        block, kept.print_at = kept.block, math.inf
        words = f"block {block.id} {state}" + f". It is saved as {block.path}" * kept.is_saved
        self._step.say("error", words, block=block.data.hex(), height=block.height)
