"""Pulls a node's best chain, from where it leaves the headers that have passed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..records.statements import as_hash
from ..remote.address import tls_context
from ..remote.login import Login
from ..remote.node_rpc import Client, NoAnswer, Refusal
from ..wire import DATA_SIZE, block_hash, read_solution, with_size
from ..wire.hex_text import from_hex
from . import Kind
from .tree import Tree

_BATCH = 100
_MOST_BYTES = 2 << 20  # a batch of Zcash's headers has 0.3 MB
# How often a node may change its branch in one turn, before that counts as its fault.
_ATTEMPTS = 3

# Takes the number of steps, and gives a function that advances a bar.
Progress = Callable[[int], AbstractContextManager[Callable[[int], object]]]


class NodeProblem(Exception):
    """A fault that ends the node's turn."""

    def __init__(self, kind: Kind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


class _ChangedBranch(Exception):
    """The node's answers do not fit together."""


class _Refused(Exception):
    """The tree did not take a header, and has reported why."""


class Node:
    def __init__(self, login: Login, timeout: float, ca_file: Path | None) -> None:
        self.name = str(login.address)
        self.has_answered = False
        self._timeout = timeout
        self._client = Client(login, tls_context(ca_file), _MOST_BYTES)
        self._last: str | None = None  # the hash that its next header must have as its parent

    async def close(self) -> None:
        await self._client.http.aclose()

    async def pull(self, tree: Tree, source: int, progress: Progress) -> None:
        """One turn. It goes on only while the node's headers pass, so no answers make it loop."""
        for _ in range(_ATTEMPTS):
            with suppress(_ChangedBranch):
                heights = await self._wanted(tree)
                with suppress(_Refused), progress(len(heights)) as advance:
                    for first in range(0, len(heights), _BATCH):
                        await self._take_batch(tree, source, some := heights[first:][:_BATCH])
                        advance(len(some))
                return
        raise NodeProblem(Kind.NO_ANSWER, "its answers keep contradicting each other")

    async def _wanted(self, tree: Tree) -> range:
        """The heights after the last header that it shares with the tree."""
        (tip,) = await self._calls("getblockcount", [[]], _count)
        self.has_answered, final = True, tree.final
        if tip < final.height:
            reason = f"it is at height {tip}, and height {final.height} is final here"
            raise NodeProblem(Kind.NO_ANSWER, reason)
        if not tree.is_ready:
            self._last = None
            return range(final.height - tree.chain.history_after(final.height) + 1, tip + 1)
        top = min(tip, tree.highest)
        steps = {max(top + 1 - 2**power, final.height) for power in range(34)}
        for height in sorted(steps, reverse=True):
            (self._last,) = await self._calls("getblockhash", [[height]], as_hash)
            block = tree.store.get(self._last)
            if block and block.height == height and block.work is not None:
                return range(height + 1, tip + 1)
        reason = f"depth: its chain does not hold height {final.height} of ours, which is final"
        raise NodeProblem(Kind.FAILED, reason)

    async def _take_batch(self, tree: Tree, source: int, heights: range) -> None:
        try:
            await self._take(tree, source, heights)
        except NodeProblem as problem:
            if len(heights) == 1 or problem.kind != Kind.NO_ANSWER:
                raise
            # It may take no batches. If it has another fault, the headers before that still count.
            for height in heights:
                await self._take(tree, source, range(height, height + 1))

    async def _take(self, tree: Tree, source: int, heights: range) -> None:
        hashes = await self._calls("getblockhash", [[height] for height in heights], as_hash)
        final = tree.final
        if final.height in heights and (found := hashes[heights.index(final.height)]) != final.hash:
            reason = f"its block at height {final.height} is {found}, and should be {final.hash}"
            raise NodeProblem(Kind.UNUSABLE, reason)
        raw = await self._calls("getblockheader", [[own, False] for own in hashes], _header)
        if list(map(block_hash, raw)) != hashes:
            raise NodeProblem(Kind.NO_ANSWER, "it gave another header than the one asked for")
        for height, own, header in zip(heights, hashes, raw, strict=True):
            if self._last not in (None, header[4:36][::-1].hex()):
                raise _ChangedBranch
            if not tree.offer(source, f"{self.name}, height {height}", header):
                raise _Refused
            self._last = own

    async def _calls(
        self, method: str, each: list[list[Any]], parse: Callable[[Any], Any]
    ) -> list[Any]:
        try:
            if len(each) > 1:
                answers = await self._client.fetch_batch(method, each, self._timeout)
            else:
                answers = [await self._client.fetch(method, one, self._timeout) for one in each]
        except (NoAnswer, Refusal) as error:
            raise NodeProblem(Kind.NO_ANSWER, str(error)) from None
        if None in (results := list(map(parse, answers))):
            raise NodeProblem(Kind.NO_ANSWER, f"its answer to {method} makes no sense")
        return results


def _count(answer: object) -> int | None:
    return answer if type(answer) is int and 0 <= answer < 1 << 32 else None


def _header(answer: object) -> bytes | None:
    """Nothing may follow the header, or the hash of these bytes would not be the header's."""
    with suppress(InputError):
        raw = from_hex(answer, "the header")
        return raw if raw[DATA_SIZE:] == with_size(read_solution(raw)) else None
    return None
