"""What `equihash verify --linked` says of the chain as a whole."""

from collections import Counter

from ..chain.chain import Chain
from ..chain.era import RULES
from ..chain.tip import Tip
from ..checking.finding import Finding
from .output import counted, note


class ChainSummary:
    """Counts, for the headers that passed, how often each rule could be checked."""

    def __init__(self) -> None:
        # For each rule, the headers with too little history, and those in whose era it is unknown.
        self._lacking, self._unknown = Counter[str](), Counter[str]()
        self._genesis: str | None = None

    def add(self, finding: Finding, chain: Chain) -> None:
        self._lacking.update(finding.unchecked)
        self._unknown.update(chain.era_at(finding.height).unknown_rules)
        if finding.height == 0:
            self._genesis = finding.block_hash

    def fields(self, tip: Tip) -> dict[str, object]:
        unchecked = {rule: self._lacking[rule] + self._unknown[rule] for rule in RULES}
        return {"work": tip.work, "unchecked": unchecked}

    def show(self, tip: Tip) -> None:
        last = f" up to height {tip.next_height - 1}" if tip.length and tip.next_height else ""
        note(f"{counted(tip.length, 'header')}{last}, total work {tip.work} ({tip.work:#x})")
        if self._genesis and tip.chain.genesis not in (None, self._genesis):
            note(f"  the first header is not the genesis block of {tip.chain.name}")
        for rule in RULES:
            note(f"  {rule}: {self._coverage(rule, tip)}")

    def _coverage(self, rule: str, tip: Tip) -> str:
        lacking, unknown = self._lacking[rule], self._unknown[rule]
        if unknown == tip.length and (
            unknown or rule in tip.chain.era_at(tip.next_height).unknown_rules
        ):
            reason = "it is not known for this chain" if tip.chain.name else "give --chain"
            return f"not checked: {reason}"
        text = f"checked on {tip.length - lacking - unknown:,}"
        text += f"; not known for the era of {unknown:,}" if unknown else ""
        return text + (f"; too little history for the other {lacking:,}" if lacking else "")
