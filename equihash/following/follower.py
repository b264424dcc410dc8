"""Gives each source its turn, and saves the best branch.

A round ends when every source has had its turn. Only then do headers become final, and only if
every source was heard in full, so none gains by coming first or by another's mishap.
What goes wrong in a turn ends that turn at most.
"""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..chain.chain import Chain
from ..errors import EquihashError, InputError
from ..records.record import Content
from . import DEFAULT_DEPTH, state
from .events import Best, Kind, Problem
from .node import Node, NodeProblem
from .state import Checkpoint, State
from .store import Store
from .tree import Tree, refuse_unchecked

_POLL_SECONDS = 1.0
_SAVE_SECONDS = 2.0
# A save writes every header that is not final, so a long sync saves less and less often.
_SAVE_SECONDS_A_HEADER = 0.0002
# A source with any other kind of problem may have a better branch that was not seen.
_HEARD_IN_FULL = {Kind.FAILED, Kind.PUT_OFF}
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
class _Standing:
    kinds: set[Kind] = field(default_factory=set)  # of the problems in its latest turn
    reported: set[object] = field(default_factory=set)  # since its last turn without one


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
        """Gives the kinds of problem that stand at its end. Sources are numbered, nodes first."""
        with ExitStack() as stack:
            runner = stack.enter_context(asyncio.Runner())
            for node in self.nodes:
                stack.callback(lambda close: runner.run(close()), node.close)
            stack.enter_context(state.locked(self.path))
            try:
                self._open(stack.enter_context(closing(Store())))
                try:
                    while self._round(runner):
                        self.sleep(_POLL_SECONDS)
                except KeyboardInterrupt:
                    self._save()
                    raise
                finally:
                    self._tell()
            except sqlite3.OperationalError as error:
                raise EquihashError(f"cannot keep headers in a temporary file: {error}") from None
        return self._kinds() if self._tree.has_put_off else self._kinds() - {Kind.PUT_OFF}

    def _open(self, store: Store) -> None:
        self.chain.refuse_other_header("follow its chain")
        self._standings: dict[int, _Standing] = defaultdict(_Standing)
        saved = state.load(self.path)
        if saved:
            _refuse_other_rules(saved, self.chain)
        self._tree = tree = Tree(
            self.chain, store, saved or self.checkpoint, self._report, self.clock
        )
        if saved and saved.is_settled:  # a smaller depth holds at once
            tree.load(tree.state(self.depth, is_settled=True))
        if self.checkpoint:
            _refuse_another_start(tree, self.checkpoint)
        if not (saved and saved.rules):  # or it passed this before
            refuse_unchecked(self.chain, tree.final.height + 1)
        self._saved, self._saved_at, self._is_told = tree.best, self.clock(), False
        self._saved_as: object = None

    def _round(self, runner: asyncio.Runner) -> bool:
        """Whether another should follow."""
        self._read_files()
        if self.nodes:
            runner.run(self._pull_nodes())
        self._end_round()
        can_change = self.nodes or any(each.can_change for each in self.files)
        is_any_left = not all(map(self._is_lost, range(len(self.nodes) + len(self.files))))
        return self.watch and is_any_left and bool(can_change or self._tree.has_put_off)

    def _is_lost(self, source: int) -> bool:
        is_absent = source < len(self.nodes) and not self.nodes[source].has_answered
        kinds = self._standings[source].kinds
        return is_absent or bool(kinds & {Kind.FAILED, Kind.UNLINKED, Kind.UNUSABLE})

    def _read_files(self) -> None:
        for source, files in enumerate(self.files, len(self.nodes)):
            if (entries := files.changes(self._on_wait)) is not None:
                self._begin_turn(source)
                for place, content in entries:
                    self._tree.offer(source, place, content, is_file=True)
                    self._save_if_due()
        self._join()

    def _on_wait(self) -> None:
        """A pipe may never close. If no other source needs a turn, its pause is the round's end."""
        is_alone, tree = len(self.files) + len(self.nodes) == 1, self._tree
        self._join(is_last_chance=is_alone)
        if is_alone and tree.is_ready and not any(tree.store.unlinked(tree.ends)):
            self._end_round()
        else:
            self._save()

    async def _pull_nodes(self) -> None:
        """All at once. While one keeps the round waiting, a watcher goes on asking the others."""
        first = [asyncio.create_task(self._pull(source)) for source in range(len(self.nodes))]
        turns = list(first)
        try:
            while not all(turn.done() for turn in turns):
                await asyncio.wait(turns, timeout=_POLL_SECONDS)
                goes_on = self.watch and not all(turn.done() for turn in first)
                for source, turn in enumerate(turns):
                    if turn.done():
                        turn.result()
                        if goes_on:
                            turns[source] = asyncio.create_task(self._pull(source))
                if goes_on:
                    self._read_files()
                self._save_if_due()
        finally:
            for turn in turns:
                turn.cancel()
            await asyncio.gather(*turns, return_exceptions=True)

    async def _pull(self, source: int) -> None:
        node, standing = self.nodes[source], self._standings[source]
        was_absent = Kind.NO_ANSWER in standing.kinds
        self._begin_turn(source)
        # A terminal has room for one bar.
        progress = self.listener.progress if source == 0 else lambda _: nullcontext(int)
        try:
            await node.pull(self._tree, source, progress)
        except NodeProblem as problem:
            self._report(Problem(source, node.name, problem.kind, [str(problem)]))
        if was_absent and not standing.kinds:
            self.listener.on_recovery(node.name)

    def _begin_turn(self, source: int) -> None:
        standing = self._standings[source]
        if not standing.kinds:
            standing.reported.clear()
        standing.kinds.clear()
        self._tree.store.drop_offers(source)

    def _report(self, problem: Problem) -> None:
        standing = self._standings[problem.source]
        standing.kinds.add(problem.kind)
        # A node could vary its fault without end, so each kind counts as one.
        is_node = problem.source < len(self.nodes)
        key = problem.kind if is_node else (problem.place, *problem.reasons)
        if key not in standing.reported:
            if len(standing.reported) < _MOST_REMEMBERED:
                standing.reported.add(key)
            self._is_told &= problem.kind not in (Kind.FAILED, Kind.UNLINKED, Kind.PUT_OFF)
            self.listener.on_problem(problem)

    def _kinds(self) -> set[Kind]:
        return {kind for standing in self._standings.values() for kind in standing.kinds}

    def _join(self, is_last_chance: bool = False) -> None:
        for _ in self._tree.join(is_last_chance):
            self._save_if_due()

    def _end_round(self) -> None:
        tree = self._tree
        self._join(is_last_chance=True)
        if not tree.is_ready and Kind.NO_ANSWER in self._kinds():
            return  # that node may hold the start, or its history
        for standing in self._standings.values():
            standing.kinds.discard(Kind.UNLINKED)  # another source may have filled the gap
        tree.report_the_rest()
        tree.renew_ends(has_failure=Kind.FAILED in self._kinds())
        self._save(is_settled=self._kinds() <= _HEARD_IN_FULL)

    def _save_if_due(self) -> None:
        tree = self._tree
        wait = max(_SAVE_SECONDS, _SAVE_SECONDS_A_HEADER * (tree.highest - tree.final.height))
        if abs(self.clock() - self._saved_at) >= wait:  # the clock may be set back
            self._save()

    def _save(self, is_settled: bool | None = None) -> None:
        """Nothing is said of a header until it is on the disk. None is for an unfinished round."""
        tree, old = self._tree, self._saved
        self._saved_at = self.clock()
        if not (best := tree.best):
            return
        is_new, saved_as = not old or old.hash != best.hash, (is_settled, tree.ends)
        if not is_new and (is_settled is None or saved_as == self._saved_as):
            return
        state.save(self.path, new := tree.state(self.depth, bool(is_settled)))
        self._saved, self._saved_as = best, saved_as
        if is_new:
            self._is_told = False
            self._tell(tree.undone_since(old) if old else 0)
        if is_settled:
            tree.load(new)

    def _tell(self, undone: int = 0) -> None:
        """The saved best header, unless that is what was told last."""
        if (best := self._saved) and not self._is_told:
            self._is_told = True
            unchecked = {*self.chain.era_at(best.height).unknown_rules, *self._tree.unchecked}
            self.listener.on_best(
                Best(best.height, best.hash, best.work, sorted(unchecked), undone)
            )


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
        began = tree.checkpoint or "the genesis block"
        raise InputError(
            f"the state began at {began}; leave out --checkpoint, or give a new --state"
        )
