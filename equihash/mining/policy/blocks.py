"""Offers each block to the nodes until the chain decides its fate.

What a node answers to `submitblock` decides nothing: a busy node gives no verdict, and one that is
behind rejects a good block. So each submission is followed by a look at the block's height.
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

    due: float
    looks_first: bool  # it is not known that this node lacks the block, and has its parent
    is_busy: bool = False  # a submission, or the look after it, is under way
    tries: int = 0
    submitted: Submitted | None = None  # the latest
    rejected_at: float = math.inf  # by a node that has the parent, and nothing on top of it


@dataclass(eq=False)
class _Kept:
    block: Block
    offers: dict[int, _Offer]  # by node
    share: Share | None = None  # None, like `origin`, if an earlier run saved it
    origin: int | None = None
    path: Path | None = None
    found_at: float = math.inf
    print_at: float = math.inf
    outrun_at: int | None = None  # a node that has another block at its height
    rejection: str | None = None
    was_sent: bool = False
    is_counted: bool = False
    is_decided: bool = False
    has_warned: bool = False


class Blocks:
    def __init__(self, step: Step, ledger: Ledger, servers: Sequence[Server]) -> None:
        self._step, self._ledger, self._servers = step, ledger, servers
        self._nodes = [number for number, server in enumerate(servers) if server.is_node]
        self._by_parent: dict[str, dict[str, _Kept]] = {}  # and then by id
        self._undecided: list[_Kept] = []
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
        return self._saves > 0 or any(kept.share for kept in self._undecided)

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
        for kept in self._undecided.copy():
            if self._step.is_due(kept.print_at):
                self._hand_over(kept, "no node shows it yet")
            if kept.outrun_at is None:
                for node in kept.offers:
                    self._offer(kept, node)
            elif not any(offer.is_busy for offer in kept.offers.values()):  # one may yet take it
                self._decide(kept, kept.outrun_at, is_ours=False)
        for node, job in templates.items():
            for kept in self._by_parent.get(job.header.previous_hash, {}).values():
                if kept.is_decided and node in kept.offers:
                    self._offer(kept, node)
        while len(self._decided) > _MOST_DECIDED:
            block = self._decided.popleft().block
            del self._by_parent[block.parent][block.id]
            if not self._by_parent[block.parent]:
                del self._by_parent[block.parent]
        verdicts, self._verdicts = self._verdicts, []
        return verdicts

    def close(self) -> None:
        """The undecided blocks stay on the disk, for the next run."""
        for kept in self._undecided:
            if kept.origin is not None and not (kept.is_counted and kept.path):
                self._hand_over(kept, "mining was stopped")
                if kept.rejection:
                    self._count(kept, kept.origin, "rejected", kept.rejection)

    def _may_share_a_chain(self, node: int, origin: int, job: Job) -> bool:
        """A node of another chain refuses the block, so only the user's word rules one out."""
        ours, other = self._servers[origin], self._servers[node]
        is_named_alike = None in (ours.chain, other.chain) or ours.chain == other.chain
        return node == origin or (is_named_alike and other.params in (None, job.params))

    def _keep(self, kept: _Kept) -> None:
        self._by_parent.setdefault(kept.block.parent, {})[kept.block.id] = kept
        self._undecided.append(kept)

    def _offer(self, kept: _Kept, node: int) -> None:
        offer, template = kept.offers[node], self._templates.get(node)
        if not offer.is_busy and self._step.is_due(offer.due):
            is_next = template and template.header.previous_hash == kept.block.parent
            looks = offer.looks_first and (kept.is_decided or not is_next)
            offer.is_busy, offer.submitted = True, None
            kept.was_sent |= not looks
            self._step.do((Look if looks else Submit)(node, kept.block))

    def _on_template(self, node: int, job: Job, earlier: Job | None) -> None:
        """A template names the node's newest block, which is as good as a look."""
        tip = job.header.previous_hash
        for kept in self._undecided.copy():
            if tip == kept.block.id:
                self._decide(kept, node, is_ours=True)
            elif node == kept.origin and job.height == kept.block.height + 1:
                kept.outrun_at = node
            elif node in kept.offers and not (earlier and earlier.header.previous_hash == tip):
                kept.offers[node].due = self._step.now  # it may have caught up, or moved on

    def _on_saved(self, kept: _Kept, saved: Saved) -> None:
        assert kept.origin is not None
        kept.path, kept.print_at = saved.path, kept.found_at + self._servers[kept.origin].timeout
        for offer in kept.offers.values():
            offer.due = offer.due if offer.tries else self._step.now
        if saved.fault:
            self._hand_over(kept, f"it cannot be saved: {saved.fault}")

    def _on_submitted(self, kept: _Kept, submitted: Submitted) -> None:
        node = submitted.source
        kept.offers[node].submitted, kept.offers[node].looks_first = submitted, kept.is_decided
        if submitted.latency is not None:
            self._ledger.note_latency(submitted.latency)
        self._step.do(Look(node, kept.block))

    def _on_looked(self, kept: _Kept, looked: Looked) -> None:
        node, block = looked.source, kept.block
        offer, template = kept.offers[node], self._templates.get(node)
        is_next = bool(template and template.header.previous_hash == block.parent)
        has_parent = is_next or looked.below == block.parent
        # The block at that height may be another chain's, unless the node has our parent too.
        if looked.at_height == block.id or (
            looked.at_height and (has_parent or node == kept.origin)
        ):
            if kept.is_decided:
                if is_next and not offer.submitted:
                    self._warn(kept, node, f"has no template yet on top of {looked.at_height}")
            elif looked.at_height == block.id:
                self._decide(kept, node, is_ours=True)
            else:
                kept.outrun_at = node
        elif offer.submitted:
            self._on_absent(kept, offer.submitted, has_parent)
        elif has_parent:
            kept.was_sent = True
            self._step.do(Submit(node, block))
            return
        self._end_try(kept, offer)

    def _on_absent(self, kept: _Kept, submitted: Submitted, has_parent: bool) -> None:
        """The node has been sent the block, and does not show it."""
        node, answer, offer = submitted.source, submitted.answer, kept.offers[submitted.source]
        if answer is None:
            self._count(kept, node, "accepted", None)  # it is kept until the chain shows it
        elif submitted.latency is None or answer in _NO_VERDICTS or not has_parent:
            self._warn(kept, node, f"has not taken block {kept.block.id}: {answer}")
        elif offer.rejected_at == math.inf:
            offer.rejected_at, kept.rejection = self._step.now, answer
            words = f"{self._servers[node].name} rejects block {kept.block.id}: {answer}"
            self._step.say("error", f"{words}. It is kept until the chain has one at its height")
            if kept.share and node == kept.origin:
                self._verdicts.append(Verdict(node, kept.share.job, "rejected", answer))

    def _end_try(self, kept: _Kept, offer: _Offer) -> None:
        timings = self._step.timings
        offer.is_busy, offer.tries = False, offer.tries + 1
        is_taken = kept.is_decided or (offer.submitted and offer.submitted.answer is None)
        wait = timings.recheck if is_taken else timings.delay(timings.first_retry, offer.tries)
        offer.due = self._step.now + wait

    def _decide(self, kept: _Kept, node: int, *, is_ours: bool) -> None:
        step, block = self._step, kept.block
        if is_ours:
            if kept.was_sent:  # or else an earlier run delivered it
                self._count(kept, node, "accepted", None)
        elif kept.rejection:
            self._count(kept, node, "rejected", kept.rejection)
        else:
            self._count(kept, node, "stale", "the chain has another block at its height")
        if kept.path:
            step.do(Delete(kept.path))
        kept.is_decided, kept.is_counted, kept.has_warned = True, True, False
        for offer in kept.offers.values():
            offer.due = step.now + step.timings.recheck
            offer.looks_first, offer.rejected_at = True, math.inf
        self._undecided.remove(kept)
        self._decided.append(kept)
        for rival in self._by_parent[block.parent].values():
            if is_ours and not rival.is_decided:
                rival.outrun_at = node

    def _count(self, kept: _Kept, node: int, outcome: Outcome, message: str | None) -> None:
        if kept.is_counted:
            return
        kept.is_counted = True
        self._ledger.count(self._servers[node].name, kept.share, outcome, message, kept.block)
        if kept.share and kept.origin is not None and outcome != "rejected":
            self._verdicts.append(Verdict(kept.origin, kept.share.job, outcome, message))

    def _warn(self, kept: _Kept, node: int, words: str) -> None:
        if not kept.has_warned:
            kept.has_warned = True
            self._step.say("warning", f"{self._servers[node].name} {words}. We will keep trying")

    def _hand_over(self, kept: _Kept, reason: str) -> None:
        """Gives the user the block itself, for `submitblock`."""
        block, kept.print_at = kept.block, math.inf
        place = f". It is saved as {kept.path}" if kept.path else ""
        words = f"block {block.id} may not have reached a node, as {reason}{place}"
        self._step.say("error", words, block=block.data.hex(), height=block.height)
