"""Takes records in the order that a source has them, and joins them to a trusted start."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from ..chain.chain import Chain
from ..errors import InputError
from ..header import ZERO_HASH, Header
from ..header_chain import HeaderChain
from ..records.record import Record
from .branches import Branches, Stub
from .state import Checkpoint, State


@dataclass
class _Run:
    """Linked headers that are joined to nothing that passed. A later header may vouch for them."""

    place: str
    parent: str
    stubs: deque[Stub]
    count: int = 0
    has_failed: bool = False  # one of its headers, which was reported


class Follower:
    def __init__(
        self, chain: Chain, state: State | None, checkpoint: Checkpoint | None, depth: int
    ) -> None:
        self.chain, self.state, self._depth = chain, state, depth
        self._longest_history = chain.longest_history
        self.unchecked = HeaderChain(chain).unknown_rules
        self._checkpoint = checkpoint
        self._runs: dict[str, _Run] = {}  # by the hash of its last header
        self._why_not_begun: str | None = None  # though its start was found
        if state:
            _refuse_another_start(state, chain, checkpoint)
            state.branches.limit_depth(depth)
        elif not checkpoint and not chain.genesis:
            raise InputError(
                f"{chain.name} cannot be followed from its first block; give --checkpoint"
            )

    @property
    def start(self) -> Checkpoint:
        """Of a new state."""
        return self._checkpoint or Checkpoint(0, str(self.chain.genesis))

    @property
    def history(self) -> int:
        """How many headers a new state needs, up to its start."""
        return self.chain.history_after(self.start.height)

    def take(self, place: str, record: Record) -> list[str]:
        """The rules that its header breaks, as far as can be told yet."""
        if len(record.solutions) != 1 or not (header := record.header()):
            raise InputError("this is not a whole header with one solution")
        own, branches = header.hash, self.state and self.state.branches
        # A source may hold a header twice, and both runs then stand or fall with it.
        same, run = self._runs.pop(own, None), self._runs.pop(header.previous_hash, None)
        if same and not (run and run.count >= same.count):
            run = same
        else:
            run = run or _Run(place, header.previous_hash, deque(maxlen=self._longest_history))
            run.stubs.append(Stub(own, header.time, header.bits))
            run.count += 1

        height = branches.height_of(own) if branches else None
        parent_height = branches.height_of(header.previous_hash) if branches else None
        is_new = height is None and parent_height is not None
        is_start = not branches and own == self.start.hash
        if parent_height is not None or is_start:
            height = self.start.height if parent_height is None else parent_height + 1
        broken = self._contradictions(record, height)
        if branches and is_new and not broken:
            broken = branches.add(header, self._depth)
        elif is_start and not broken:
            self._begin(header, run)
        elif is_start:
            self._why_not_begun = "the record of the starting header contradicts it"
        if broken and record.doubt:
            raise InputError(record.doubt)
        if not self.state or self.state.branches.height_of(own) is None:
            run.has_failed |= bool(broken)
            self._runs[own] = run
        return broken

    def loose_ends(self) -> Iterator[tuple[str, str]]:
        """At the sources' end: the place and the fault of each run that was joined to nothing."""
        runs, self._runs = self._runs, {}
        if not self.state:
            raise InputError(self._why_not_begun or self._start_is_missing())
        for run in runs.values():
            if not run.has_failed:
                after = f", and neither are the {run.count - 1:,} after it" * (run.count > 1)
                fault = (
                    "previous hash: its parent is not among the headers that are kept, so it is "
                    f"not taken{after}. Headers are missing, or their branch leaves the chain "
                    f"before height {self.state.branches.floor}, which is final"
                )
                yield run.place, fault

    def _contradictions(self, record: Record, height: int | None) -> list[str]:
        """Between a header and what its record states."""
        broken = [mismatch] if (mismatch := record.hash_mismatch) else []
        if height is None:
            return broken
        if record.height not in (None, height):
            broken.append(f"height: it states {record.height}, and should be at {height}")
        if record.fields:
            params = self.chain.params_at(height, len(record.solutions[0]))
            if record.params(params) != params:
                broken.append(
                    f"parameters: the record states others than those of {self.chain.name}"
                )
        return broken

    def _begin(self, header: Header, run: _Run) -> None:
        height = self.start.height
        if run.count > height + 1 or (run.parent == ZERO_HASH) != (run.count == height + 1):
            self._why_not_begun = f"the checkpoint's header cannot be at height {height}"
        elif run.count < self.history:
            self._why_not_begun = (
                f"there is too little history: the rules need the {self.history} headers up to the "
                f"checkpoint, and the source has {run.count} linked ones"
            )
        else:
            work = header.work if not self._checkpoint and header.meets() else 0
            branches = Branches(self.chain, list(run.stubs), height, work, floor=height)
            self.state = State(self._checkpoint, branches)

    def _start_is_missing(self) -> str:
        if self._checkpoint:
            return f"the source does not hold the checkpoint's header, {self._checkpoint.hash}"
        return f"the source does not hold the genesis block of {self.chain.name}; give --checkpoint"


def _refuse_another_start(state: State, chain: Chain, checkpoint: Checkpoint | None) -> None:
    branches = state.branches
    if branches.chain != chain:
        raise InputError(f"the state follows {branches.chain.name}, not {chain.name}")
    if checkpoint and checkpoint != state.checkpoint:
        is_known = branches.height_of(checkpoint.hash) == checkpoint.height
        if not (is_known and checkpoint.height <= branches.floor):
            began = state.checkpoint or "the genesis block"
            raise InputError(
                f"the state began at {began}; leave out --checkpoint, or give a new --state"
            )
