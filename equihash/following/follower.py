"""Gives each source its turn, and saves the best branch.

A round ends when every source has had its turn. Only then do headers become final, and only if
every source was read to its end. So no source gains by coming first, or by another's failure.
A source's fault ends only its own turn.
"""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..chain.chain import Chain
from ..errors import EquihashError, InputError
from ..records.record import Content
from . import DEFAULT_DEPTH, VERDICTS, Best, Kind, Problem, state
from .node import Node, NodeProblem
from .state import Checkpoint, State
from .store import Block
from .tree import Tree, refuse_unchecked

_POLL_SECONDS = 1.0
_SAVE_SECONDS = 2.0
# A save writes every header that is not final, so a long sync saves less and less often.
_SAVE_SECONDS_A_HEADER = 0.0002
# A source with any other kind of problem may have a better branch that was not seen.
_READ_TO_THE_END = {Kind.FAILED, Kind.PUT_OFF}
_MOST_REMEMBERED = 1000  # of one source's problems


class Files(Protocol):
    @property
    def can_change(self) -> bool: ...
    def changes(self, on_wait: Callable[[], None]) -> Iterable[tuple[str, Content]] | None:
        """All its entries, or None if they are as at the last call. A pipe calls `on_wait`."""


class Listener(Protocol):
    def on_best(self, best: Best) -> None: ...
    def on_problem(self, problem: Problem) -> None: ...
    def on_recovery(self, node: str) -> None: ...
    def progress(self, total: int) -> AbstractContextManager[Callable[[int], object]]: ...


@dataclass
class Follower:
    chain: Chain
    path: Path  # of the state
    listener: Listener
    files: Sequence[Files] = ()
    nodes: Sequence[Node] = ()
    checkpoint: Checkpoint | None = None
    depth: int = DEFAULT_DEPTH
    watch: bool = False
    clock: Callable[[], float] = time.time
    sleep: Callable[[float], object] = time.sleep

    def run(self) -> set[Kind]:
        """Gives the kinds of problem that remain at its end. Sources are numbered, nodes first."""
        self.chain.refuse_other_header("follow its chain")
        self._kinds: dict[int, set[Kind]] = defaultdict(set)  # in each source's latest turn
        self._reported: dict[int, set[object]] = defaultdict(set)  # since its last faultless turn
        with state.locked(self.path), asyncio.Runner() as runner, ExitStack() as stack:
            for node in self.nodes:
                stack.callback(lambda close: runner.run(close()), node.close)
            saved = state.load(self.path)
            self._tree = tree = Tree(self.chain, saved or self.checkpoint, self._report, self.clock)
            stack.callback(tree.store.database.close)
            self._open(saved)
            try:
                while self._round(runner):
                    self.sleep(_POLL_SECONDS)
            except KeyboardInterrupt:
                self._save_progress()
                raise
            except sqlite3.OperationalError as error:
                raise EquihashError(f"cannot keep headers in a temporary file: {error}") from None
            finally:
                self._tell()
        return self._all_kinds()

    def _open(self, saved: State | None) -> None:
        tree = self._tree
        if saved:
            _refuse_other_rules(saved, self.chain)
        if saved and saved.settled:  # a smaller depth holds at once
            tree.load(tree.state(self.depth))
        if self.checkpoint:
            _refuse_another_start(tree, self.checkpoint)
        if not (saved and saved.rules):  # a state with rules has passed this check before
            refuse_unchecked(self.chain, tree.final.height + 1)
        self._saved, self._saved_at, self._is_told = tree.best, self.clock(), False
        self._saved_as: object = None

    def _round(self, runner: asyncio.Runner) -> bool:
        """Whether another should follow."""
        self._read_files()
        runner.run(self._pull_nodes())
        self._end_round()
        can_change = self.nodes or any(each.can_change for each in self.files)
        is_any_left = not all(map(self._is_lost, range(len(self.nodes) + len(self.files))))
        return self.watch and is_any_left and bool(can_change or Kind.PUT_OFF in self._all_kinds())

    def _is_lost(self, source: int) -> bool:
        is_absent = source < len(self.nodes) and not self.nodes[source].has_answered
        return is_absent or bool(self._kinds[source] & {Kind.FAILED, Kind.UNLINKED, Kind.UNUSABLE})

    def _read_files(self) -> None:
        for source, files in enumerate(self.files, len(self.nodes)):
            if (entries := files.changes(self._on_wait)) is not None:
                self._begin_turn(source)
                for place, content in entries:
                    self._tree.offer(source, place, content, is_file=True)
                    self._save_if_due()

    def _on_wait(self) -> None:
        """A pipe may never close. If it is the only source, each pause in it ends a round."""
        tree = self._tree
        if len(self.files) + len(self.nodes) == 1:
            tree.retry()
            if tree.is_ready and not any(tree.store.unlinked(tree.final.height)):
                self._end_round()
        self._save_progress()

    async def _pull_nodes(self) -> None:
        """Pulls them all at once. While one is slow, a watcher goes on with the other sources."""
        turns = [asyncio.create_task(self._pull(source)) for source in range(len(self.nodes))]
        try:
            while turns and (await asyncio.wait(turns, timeout=_POLL_SECONDS))[1]:
                self._save_if_due()
                if self.watch:
                    self._read_files()
                    idle = (source for source, turn in enumerate(turns) if turn.done())
                    await asyncio.gather(*map(self._pull, idle))
            await asyncio.gather(*turns)  # for their errors
        finally:
            for turn in turns:
                turn.cancel()

    async def _pull(self, source: int) -> None:
        node, was_absent = self.nodes[source], Kind.NO_ANSWER in self._kinds[source]
        self._begin_turn(source)
        # A terminal has room for one bar.
        progress = self.listener.progress if source == 0 else lambda _: nullcontext(int)
        try:
            await node.pull(self._tree, source, progress)
        except NodeProblem as problem:
            self._report(Problem(source, node.name, problem.kind, [str(problem)]))
        if was_absent and not self._kinds[source]:
            self.listener.on_recovery(node.name)

    def _begin_turn(self, source: int) -> None:
        if not self._kinds.pop(source, None):
            self._reported[source].clear()
        self._tree.store.forget(source)

    def _report(self, problem: Problem) -> None:
        self._kinds[problem.source].add(problem.kind)
        # A node could vary its fault without end, so each kind counts as one.
        is_node = problem.source < len(self.nodes)
        key = problem.kind if is_node else (problem.place, *problem.reasons)
        if key not in (reported := self._reported[problem.source]):
            if len(reported) < _MOST_REMEMBERED:
                reported.add(key)
            self._is_told &= problem.kind not in VERDICTS  # the output ends with the best header
            self.listener.on_problem(problem)

    def _all_kinds(self) -> set[Kind]:
        return set[Kind]().union(*self._kinds.values())

    def _end_round(self) -> None:
        tree = self._tree
        for kinds in self._kinds.values():
            kinds -= {Kind.UNLINKED, Kind.PUT_OFF}  # those that still hold are reported again
        tree.retry()
        if not tree.is_ready and Kind.NO_ANSWER in self._all_kinds():
            return  # that node may hold the start, or its history
        tree.end_round()
        is_settled = self._all_kinds() <= _READ_TO_THE_END
        if tree.best and (tree.best.hash, is_settled, tree.ends) != self._saved_as:
            self._save(tree.best, is_settled)

    def _save_if_due(self) -> None:
        tree = self._tree
        wait = max(_SAVE_SECONDS, _SAVE_SECONDS_A_HEADER * (tree.highest - tree.final.height))
        if abs(self.clock() - self._saved_at) >= wait:  # the clock may be set back
            self._save_progress()

    def _save_progress(self) -> None:
        self._saved_at = self.clock()
        if (best := self._tree.best) and not (self._saved and self._saved.hash == best.hash):
            self._save(best, is_settled=False)

    def _save(self, best: Block, is_settled: bool) -> None:
        """The listener hears of a header only once it is on the disk."""
        tree, old = self._tree, self._saved
        state.save(self.path, new := tree.state(self.depth if is_settled else None))
        self._saved, self._saved_as = best, (best.hash, is_settled, tree.ends)
        self._saved_at = self.clock()
        if not old or old.hash != best.hash:
            self._is_told = False
            self._tell(tree.undone_since(old) if old else 0)
        if is_settled:
            tree.load(new)

    def _tell(self, undone: int = 0) -> None:
        """Reports the saved best header, unless that was the last thing reported."""
        if (best := self._saved) and not self._is_told:
            self._is_told = True
            unchecked = {*self.chain.era_at(best.height).unknown_rules, *self._tree.unchecked}
            work = best.work or 0
            self.listener.on_best(Best(best.height, best.hash, work, sorted(unchecked), undone))


def _refuse_other_rules(saved: State, chain: Chain) -> None:
    if saved.chain != chain.name:
        raise InputError(f"the state follows {saved.chain}, not {chain.name}")
    if saved.rules not in (None, chain.fingerprint(height := saved.height)):
        raise InputError(
            f"the rules of {chain.name} up to height {height} are not those that the state was "
            "checked by; restore them, or give a new --state"
        )


def _refuse_another_start(tree: Tree, checkpoint: Checkpoint) -> None:
    block = tree.store.get(checkpoint.hash)
    is_final = block and block.height == checkpoint.height <= tree.final.height
    if checkpoint != tree.checkpoint and not is_final:
        began = ":".join(map(str, tree.checkpoint or ["the genesis block"]))
        raise InputError(
            f"the state began at {began}; leave out --checkpoint, or give a new --state"
        )
