"""What `equihash verify --linked` says of the chain as a whole."""

from .._chains import genesis
from .._chains.eras import known_name
from ..header import Header
from ..header_chain import RULES, HeaderChain
from ..params import ZCASH
from .output import counted, note

_MOST_RANGES = 5


class ChainSummary:
    """Follows a chain, and notes the headers on which each rule could not be checked."""

    def __init__(self, name: str | None, height: int | None) -> None:
        self.chain = HeaderChain(name or ZCASH, height)
        self._name = name and known_name(name)
        self._gaps: dict[str, list[range]] = {rule: [] for rule in RULES}  # counted from 1
        self._has_other_genesis = False

    def link(self, header: Header, stated_height: int | None) -> list[str]:
        chain, before = self.chain, dict(self.chain.checked)
        broken, number = chain.link(header, stated_height), chain.count
        if chain.height == 0:
            self._has_other_genesis = genesis.HASHES.get(self._name, header.hash) != header.hash
        for rule, gaps in self._gaps.items():
            if chain.checked[rule] == before.get(rule, 0):
                if gaps and gaps[-1].stop == number:
                    gaps[-1] = range(gaps[-1].start, number + 1)
                elif len(gaps) <= _MOST_RANGES:
                    gaps.append(range(number, number + 1))
        return broken

    def fields(self) -> dict[str, object]:
        chain = self.chain
        return {"work": chain.work, "unchecked": {r: chain.count - chain.checked[r] for r in RULES}}

    def show(self) -> None:
        chain = self.chain
        last = "" if chain.height is None else f" up to height {chain.height}"
        note(f"{counted(chain.count, 'header')}{last}, total work {chain.work} ({chain.work:#x})")
        if self._has_other_genesis:
            note(f"  the first header is not the genesis block of {self._name}")
        for rule in RULES:
            if rule in chain.unknown_rules:
                reason = "it is not known for this chain" if self._name else "give --chain"
                note(f"  {rule}: not checked: {reason}")
                continue
            count, missing = chain.checked[rule], ""
            if count < chain.count:
                exempt = "notaries may have mined" if chain.rules.has_notaries else "nodes exempt"
                why = exempt if rule == "target" else "too little history for"
                missing = f"; {why} {self._numbers(self._gaps[rule])}"
            note(f"  {rule}: checked on {count:,}{missing}")

    def _numbers(self, gaps: list[range]) -> str:
        chain = self.chain
        noun, shift = (
            ("header", 0) if chain.height is None else ("height", chain.height - chain.count)
        )
        spans = [" to ".join(str(n + shift) for n in sorted({gap[0], gap[-1]})) for gap in gaps]
        spans[_MOST_RANGES:] = ["and more"] * (len(spans) > _MOST_RANGES)
        return f"{noun}{'s' * (sum(map(len, gaps)) > 1)} {', '.join(spans)}"
