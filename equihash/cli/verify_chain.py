"""What `equihash verify --linked` says of the chain as a whole."""

from collections import Counter

from .._chains import genesis
from .._chains.tip import RULES, Tip, known_rules
from ..checking.finding import Finding
from .output import counted, note


class ChainSummary:
    """Of the headers that passed."""

    def __init__(self) -> None:
        self._unchecked: Counter[str] = Counter()
        self._genesis: str | None = None

    def add(self, finding: Finding) -> None:
        self._unchecked.update(finding.unchecked)
        if finding.height == 0:
            self._genesis = finding.block_hash

    def fields(self, tip: Tip) -> dict[str, object]:
        known = known_rules(tip.chain)
        unchecked = {rule: self._unchecked[rule] if rule in known else tip.length for rule in RULES}
        return {"work": tip.work, "unchecked": unchecked}

    def show(self, tip: Tip) -> None:
        last = f" up to height {tip.next_height - 1}" if tip.length and tip.next_height else ""
        note(f"{counted(tip.length, 'header')}{last}, total work {tip.work} ({tip.work:#x})")
        if self._genesis and genesis.HASHES.get(tip.chain, self._genesis) != self._genesis:
            note(f"  the first header is not the genesis block of {tip.chain}")
        for rule in RULES:
            if rule in known_rules(tip.chain):
                count = self._unchecked[rule]
                missing = f"; too little history for the other {count:,}" if count else ""
                note(f"  {rule}: checked on {tip.length - count:,}{missing}")
            else:
                reason = "it is not known for this chain" if tip.chain else "give --chain"
                note(f"  {rule}: not checked: {reason}")
