"""Pulls a node's best chain, from where it leaves ours."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._following.follower import Follower
from ..errors import InputError, SourceError
from ..records.record import Record
from ..records.statements import as_hash
from ..remote.address import tls_context
from ..remote.login import Login
from ..remote.node_rpc import Client, NoAnswer, Refusal
from ..wire.hex_text import from_hex

# zcashd has 4 threads for calls, and refuses more than 16 that wait.
_CALLS_AT_ONCE = 4


class DeepBranchError(Exception):
    """The node's chain leaves ours before its final header."""


class NodeSource:
    def __init__(self, login: Login, timeout: float, ca_file: Path | None) -> None:
        self.address = login.address
        self.has_answered = False
        self._timeout = timeout
        self._shared_hash: str | None = None  # the parent of the first of `heights`, if we have it
        self._client = Client(login, tls_context(ca_file))
        self._runner = asyncio.Runner()

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._client.http.aclose())

    def heights(self, follower: Follower) -> range:
        """Those of the node's headers that `follower` needs."""
        (tip,) = self._calls("getblockcount", [[]], _count)
        self.has_answered = True
        branches = follower.state and follower.state.branches
        floor = branches.floor if branches else follower.start.height
        if tip < floor:
            raise SourceError(
                f"{self.address}: it is at height {tip}, and height {floor} is final here"
            )
        if not branches:
            if (found := self._hashes([floor])[0]) != follower.start.hash:
                wanted = follower.start.hash
                raise InputError(f"its block at height {floor} is {found}, and should be {wanted}")
            return range(floor - follower.history + 1, tip + 1)
        for height in range(min(tip, branches.best.height), floor - 1, -1):
            (self._shared_hash,) = self._hashes([height])
            if branches.height_of(self._shared_hash) == height:
                return range(height + 1, tip + 1)
        raise DeepBranchError(
            f"depth: its chain does not hold height {floor} of ours, which is final"
        )

    def records(self, heights: range) -> Iterator[tuple[str, Record]]:
        """Ends early if the node changes its branch meanwhile."""
        parent = self._shared_hash
        for first in heights[::_CALLS_AT_ONCE]:
            some = range(first, min(first + _CALLS_AT_ONCE, heights.stop))
            hashes = self._hashes(some)
            found = self._calls("getblockheader", [[each, False] for each in hashes], _header)
            for height, stated, record in zip(some, hashes, found, strict=True):
                is_linked = parent in (None, record.data[4:36][::-1].hex())
                if not is_linked and self._hashes([height - 1, height]) != [parent, stated]:
                    return
                parent = stated
                place = f"{self.address}, height {height}"
                yield place, Record(record.data, record.solutions, stated, height=height)

    def _hashes(self, heights: Sequence[int]) -> list[str]:
        return self._calls("getblockhash", [[height] for height in heights], as_hash)

    def _calls(self, method: str, each: list[list[Any]], parse: Callable[[Any], Any]) -> list[Any]:
        async def call_all() -> list[Any]:
            calls = (self._client.fetch(method, params, self._timeout) for params in each)
            return await asyncio.gather(*calls, return_exceptions=True)

        results = []
        for answer in self._runner.run(call_all()):
            if isinstance(answer, NoAnswer | Refusal):
                raise SourceError(f"{self.address}: {answer}")
            if isinstance(answer, BaseException):
                raise answer
            if (result := parse(answer)) is None:
                raise SourceError(f"{self.address}: its answer to {method} makes no sense")
            results.append(result)
        return results


def _count(answer: object) -> int | None:
    return answer if type(answer) is int and 0 <= answer < 1 << 32 else None


def _header(answer: object) -> Record | None:
    try:
        record = Record.parse(from_hex(answer, "the header"))
    except InputError:
        return None
    return record if record.solutions else None
