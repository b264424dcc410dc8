"""Offers each block to each node until that node has a block at its height.

What a node answers to `submitblock` decides nothing: a busy node gives no verdict, one that is
behind rejects a good block, and one may accept a block and not add it. So each submission is
followed by a look at the block's height.

A block is counted, and its file deleted, when its fate is decided: one node has it, or one has a
rival and no other may still take it. That ends no offer to any other node.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..block_ids import block_id
from ..events import Outcome
from ..job import Job, Share
from ..messages import (
    Block,
    BlockEvent,
    Delete,
    Look,
    Looked,
    Restored,
    Save,
    Saved,
    Submit,
    Submitted,
)
from .ledger import Ledger, Verdict
from .sources import Server
from .step import Step

_NO_VERDICTS = ("duplicate", "duplicate-inconclusive", "inconclusive")
# Decided blocks stay in memory, for a node that loses its latest blocks in a restart.
_MOST_DECIDED = 16


@dataclass
class _Offer:
    """One block's way to one node."""

    due: float  # of the next try. Never, once the node is done with a decided block
    looks_first: bool  # it is not known that this node lacks the block, and has its parent
    is_busy: bool = False  # a submission, or the look after it, is under way
    tries: int = 0
    submitted: Submitted | None = None  # the latest
    rejected_at: float = math.inf  # by a node that has the parent, and nothing on top of it
    may_take: bool = True  # the node's tip is the parent, or it has yet to be heard
    shown: str | None = None  # the node's block at that height
    has_warned: bool = False

    def note_shown(self, block: str) -> None:
        self.shown, self.may_take = block, False
        self.looks_first, self.rejected_at = True, math.inf


@dataclass(eq=False)
class _Kept:
    block: Block
    offers: dict[int, _Offer]  # by node
    share: Share | None = None  # None, like `origin`, if an earlier run saved it
    origin: int | None = None
    path: Path | None = None
    found_at: float = math.inf
    print_at: float = math.inf
    rejection: str | None = None
    was_sent: bool = False
    is_decided: bool = False

    @property
    def is_done(self) -> bool:
        offers = self.offers.values()
        return self.is_decided and all(each.due == math.inf and not each.is_busy for each in offers)


class Blocks:
    def __init__(self, step: Step, ledger: Ledger, servers: Sequence[Server]) -> None:
        self._step, self._ledger, self._servers = step, ledger, servers
        self._nodes = [number for number, server in enumerate(servers) if server.is_node]
        self._by_parent: dict[str, dict[str, _Kept]] = {}  # and then by id
        self._offered: list[_Kept] = []  # undecided, or still on its way to some node
        self._decided: deque[_Kept] = deque()
        self._templates: Mapping[int, Job] = {}
        self._verdicts: list[Verdict] = []
        self._saves = 0  # that the disk has not answered

    def is_solved(self, node: int, job: Job) -> bool:
        """One block a parent, or a GPU would flood the node and race its own block.

        The parent is mined again only after this node has rejected each of our blocks on it.
        """
        pause = self._step.timings.first_retry
        return any(
            node in kept.offers and not self._step.is_due(kept.offers[node].rejected_at + pause)
            for kept in self._by_parent.get(job.header.previous_hash, {}).values()
        )

    def are_on_their_way(self) -> bool:
        return self._saves > 0 or any(kept.share and not kept.is_decided for kept in self._offered)

    def add(self, origin: int, share: Share) -> None:
        step, job = self._step, share.job
        if self.is_solved(origin, job):
            return
        assert job.height is not None
        data = bytes(share.header) + job.transactions
        block = Block(block_id(data), job.header.previous_hash, job.height, data)
        nodes = (node for node in self._nodes if self._may_share_a_chain(node, origin, job))
        offers = {node: _Offer(step.now + step.timings.saving, False) for node in nodes}
        self._keep(
            _Kept(block, offers, share, origin, None, step.now, step.now + step.timings.disk)
        )
        self._saves += 1
        step.do(Save(block))

    def handle(self, event: BlockEvent) -> None:
        kept = self._by_parent.get(event.block.parent, {}).get(event.block.id)
        self._saves -= isinstance(event, Saved)
        match event:
            case Restored(block, path) if not kept:
                # The folder holds every chain's blocks, so no node is sent one without a look.
                offers = {node: _Offer(self._step.now, True) for node in self._nodes}
                self._keep(_Kept(block, offers, path=path))
            case Saved(path=path) if not kept or kept.is_decided:
                if path:
                    self._step.do(Delete(path))
            case Saved() if kept:
                self._on_saved(kept, event)
            case Submitted() if kept:
                self._on_submitted(kept, event)
            case Looked() if kept:
                self._on_looked(kept, event)

    def update(self, templates: Mapping[int, Job]) -> list[Verdict]:
        """Gives what each node has said, since the last call, of the blocks mined for it."""
        earlier, self._templates = self._templates, templates
        for node, job in templates.items():
            if job is not earlier.get(node):
                self._on_template(node, job, earlier.get(node))
        for kept in self._offered.copy():
            if not kept.is_decided:
                self._judge(kept)
        while len(self._decided) > _MOST_DECIDED:
            self._forget(self._decided[0])
        for kept in self._offered:
            for node in kept.offers:
                self._offer(kept, node)
        self._offered = [kept for kept in self._offered if not kept.is_done]
        verdicts, self._verdicts = self._verdicts, []
        return verdicts

    def close(self) -> None:
        """The undecided blocks stay on the disk, for the next run."""
        for kept in self._offered:
            if kept.origin is None or kept.is_decided:
                continue
            if kept.rejection:
                self._hand_over(kept, f"was rejected: {kept.rejection}")
                self._count(kept, kept.origin, "rejected", kept.rejection)
            else:
                self._hand_over(kept, "had not been seen in any node's chain at the stop")

    def _may_share_a_chain(self, node: int, origin: int, job: Job) -> bool:
        """A node of another chain refuses the block, so only the user's word rules one out."""
        ours, other = self._servers[origin], self._servers[node]
        is_named_alike = None in (ours.chain, other.chain) or ours.chain == other.chain
        return node == origin or (is_named_alike and other.params in (None, job.params))

    def _keep(self, kept: _Kept) -> None:
        self._by_parent.setdefault(kept.block.parent, {})[kept.block.id] = kept
        self._offered.append(kept)

    def _forget(self, kept: _Kept) -> None:
        kept.offers = {}
        self._decided.remove(kept)
        del self._by_parent[kept.block.parent][kept.block.id]
        if not self._by_parent[kept.block.parent]:
            del self._by_parent[kept.block.parent]

    def _is_next(self, kept: _Kept, node: int) -> bool:
        template = self._templates.get(node)
        return bool(template and template.header.previous_hash == kept.block.parent)

    def _wait_once_shown(self, kept: _Kept, node: int) -> float:
        """While its template is on the parent, none would tell us that it has lost the block."""
        return self._step.timings.recheck if self._is_next(kept, node) else math.inf

    def _offer(self, kept: _Kept, node: int) -> None:
        offer = kept.offers[node]
        if not offer.is_busy and self._step.is_due(offer.due):
            looks = offer.looks_first and (kept.is_decided or not self._is_next(kept, node))
            offer.is_busy, offer.submitted, offer.due = True, None, math.inf
            kept.was_sent |= not looks
            self._step.do((Look if looks else Submit)(node, kept.block))

    def _on_template(self, node: int, job: Job, earlier: Job | None) -> None:
        """A template names the node's newest block, which is as good as a look."""
        tip = job.header.previous_hash
        if earlier and earlier.header.previous_hash == tip:
            return
        for kept in self._offered:
            if not (offer := kept.offers.get(node)):
                continue
            is_rival = node == kept.origin and job.height == kept.block.height + 1
            if tip == kept.block.id or is_rival:
                offer.note_shown(tip)
                offer.due = math.inf if kept.is_decided else offer.due
            elif offer.due < math.inf:
                offer.due = self._step.now  # it may have moved on
        # It has caught up, or it has lost blocks.
        for kept in self._by_parent.get(tip, {}).values():
            if offer := kept.offers.get(node):
                offer.due, offer.tries, offer.may_take = self._step.now, 0, True
                if kept not in self._offered:
                    self._offered.append(kept)

    def _on_saved(self, kept: _Kept, saved: Saved) -> None:
        assert kept.origin is not None
        kept.path, kept.print_at = saved.path, kept.found_at + self._servers[kept.origin].timeout
        for offer in kept.offers.values():
            offer.due = offer.due if offer.tries or offer.is_busy else self._step.now
        if saved.fault:
            words = f"cannot be saved: {saved.fault}. It is sent all the same, and printed here"
            self._hand_over(kept, words)

    def _on_submitted(self, kept: _Kept, submitted: Submitted) -> None:
        node = submitted.source
        kept.offers[node].submitted, kept.offers[node].looks_first = submitted, kept.is_decided
        if submitted.latency is not None:
            self._ledger.note_latency(submitted.latency)
        self._step.do(Look(node, kept.block))

    def _on_looked(self, kept: _Kept, looked: Looked) -> None:
        node, block, timings = looked.source, kept.block, self._step.timings
        offer, is_next = kept.offers[node], self._is_next(kept, node)
        has_parent = is_next or looked.below == block.parent
        wait = timings.delay(timings.first_retry, offer.tries + 1)
        if looked.at_height:
            offer.may_take = False
            # The block at that height may be another chain's, unless the node has our parent too.
            if looked.at_height == block.id or has_parent or node == kept.origin:
                if is_next and offer.shown and not offer.submitted:
                    self._warn(kept, node, f"has no template yet on top of {looked.at_height}")
                offer.has_warned &= bool(offer.shown)
                offer.note_shown(looked.at_height)
            if kept.is_decided or looked.at_height == block.id:
                wait = self._wait_once_shown(kept, node)
        else:
            offer.may_take = has_parent
            if has_parent:
                if offer.shown == block.id:
                    words = f"has lost block {block.id}, and is sent it again"
                    self._step.say("warning", f"{self._servers[node].name} {words}")
                offer.shown = None
            if offer.submitted:
                self._on_absent(kept, offer.submitted, has_parent)
            elif has_parent:
                kept.was_sent = True
                self._step.do(Submit(node, block))
                return
        offer.is_busy, offer.tries = False, offer.tries + 1
        offer.due = min(offer.due, self._step.now + wait)  # a template may have come meanwhile

    def _on_absent(self, kept: _Kept, submitted: Submitted, has_parent: bool) -> None:
        """The node has been sent the block, and does not show it."""
        node, answer, offer = submitted.source, submitted.answer, kept.offers[submitted.source]
        if answer is None:
            if offer.tries:  # a sound node may need a moment
                self._warn(kept, node, f"says it took block {kept.block.id}, but does not show it")
        elif submitted.latency is None or answer in _NO_VERDICTS or not has_parent:
            self._warn(kept, node, f"has not taken block {kept.block.id}: {answer}")
        elif offer.rejected_at == math.inf:
            offer.rejected_at, kept.rejection = self._step.now, answer
            words = f"{self._servers[node].name} rejects block {kept.block.id}: {answer}"
            self._step.say("error", f"{words}. It is kept until the chain has one at its height")
            if kept.share and node == kept.origin:
                self._verdicts.append(Verdict(node, kept.share.job, "rejected", answer))

    def _judge(self, kept: _Kept) -> None:
        shown = {offer.shown: node for node, offer in kept.offers.items() if offer.shown}
        if (node := shown.get(kept.block.id)) is not None:
            self._decide(kept, node, is_ours=True)
            # No other block of ours on that parent may race it.
            for other in list(self._by_parent[kept.block.parent].values()):
                if other is not kept:
                    if not other.is_decided:
                        self._decide(other, node, is_ours=False)
                    self._forget(other)
        elif shown and not any(offer.may_take for offer in kept.offers.values()):
            self._decide(kept, min(shown.values()), is_ours=False)
        elif self._step.is_due(kept.print_at):
            self._hand_over(kept, "has not been seen in any node's chain yet")

    def _decide(self, kept: _Kept, node: int, *, is_ours: bool) -> None:
        if is_ours:
            if kept.was_sent:  # or else an earlier run delivered it
                self._count(kept, node, "accepted", None)
        elif kept.rejection:
            self._count(kept, node, "rejected", kept.rejection)
        else:
            self._count(kept, node, "stale", "the chain has another block at its height")
        if kept.path:
            self._step.do(Delete(kept.path))
        kept.is_decided = True
        for each, offer in kept.offers.items():
            offer.looks_first = True
            if offer.shown and not offer.may_take:
                offer.due = self._step.now + self._wait_once_shown(kept, each)
        self._decided.append(kept)

    def _count(self, kept: _Kept, node: int, outcome: Outcome, message: str | None) -> None:
        self._ledger.count(self._servers[node].name, kept.share, outcome, message, kept.block)
        if kept.share and kept.origin is not None and outcome != "rejected":
            self._verdicts.append(Verdict(kept.origin, kept.share.job, outcome, message))

    def _warn(self, kept: _Kept, node: int, words: str) -> None:
        if not kept.offers[node].has_warned:
            kept.offers[node].has_warned = True
            self._step.say("warning", f"{self._servers[node].name} {words}. We will keep trying")

    def _hand_over(self, kept: _Kept, state: str) -> None:
        """Gives the user the block itself, for `submitblock`."""
        block, kept.print_at = kept.block, math.inf
        place = f". It is saved as {kept.path}" if kept.path else ""
        words = f"block {block.id} {state}{place}"
        self._step.say("error", words, block=block.data.hex(), height=block.height)
