"""Checks that headers form a chain with real work in it."""

import sys
from collections import Counter
from typing import Any, Self

from ._chains import genesis
from ._chains.difficulty import Adjustment
from ._chains.eras import known_name
from ._chains.rules import Rules, refuse_other_headers
from ._chains.tip import RULES, Faults, Tip, in_words, known_rules
from ._checks import instance, integer, optional_integer
from .errors import InputError
from .header import Header
from .params import Params, params_for

# A `HeaderChain` that version 0.2.0 pickled names these two modules by their old paths.
sys.modules["equihash.chains"] = sys.modules[Rules.__module__]
sys.modules["equihash.difficulty"] = sys.modules[Adjustment.__module__]


class HeaderChain:
    """Takes a chain's headers in order. It keeps only as many as the rules look back on.

    `chain` is a known chain's name, or the `Params` of any other. `height` is the first header's.
    `checked` counts, for each rule, the headers on which it could be checked.
    `lacked_history` has the rules that could not be checked on the last one.
    """

    lacked_history: tuple[str, ...] = ()

    def __init__(self, chain: str | Params = "zcash", height: int | None = None) -> None:
        if (height := optional_integer(height, "height")) is not None and height < 0:
            raise InputError(f"the height must not be negative, and is {height}")
        self._chain = chain if isinstance(chain, Params) else known_name(chain)
        self._tip = Tip(self._chain if isinstance(self._chain, str) else None, height)
        refuse_other_headers(self._tip.chain, "follow its chain")
        self.checked: Counter[str] = Counter()

    @property
    def height(self) -> int | None:
        """Of the last header."""
        tip = self._tip
        return None if tip.hash is None or tip.next_height is None else tip.next_height - 1

    @property
    def work(self) -> int:
        return self._tip.work

    @property
    def unknown_rules(self) -> list[str]:
        """Those that are not known for this chain, and so are never checked."""
        return [rule for rule in RULES if rule not in known_rules(self._tip.chain)]

    def append(self, header: Header) -> list[str]:
        """The rules that `header` breaks, in words. It is added only if it breaks none."""
        faults = self._faults(header)
        if not (broken := in_words(faults)):
            self._tip = self._tip.after(header)
            self.checked.update(faults.keys())
            self.lacked_history = tuple(r for r in known_rules(self._tip.chain) if r not in faults)
        return broken

    def check(self, header: Header) -> list[str]:
        """The rules that `header` would break as the next one. It changes nothing."""
        return in_words(self._faults(header))

    def copy(self) -> Self:
        """A chain that goes on by itself from the same headers, as for another branch."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), checked=self.checked.copy())
        return other

    __copy__ = copy

    def next_bits(self, time: int) -> int | None:
        """The `bits` of a next header with that time, or None without the rule or the history."""
        return self._tip.next_bits(integer(time, "time"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_tip" not in state:  # as releases up to 0.3.0 pickled it
            chain, height = state["_chain"], state["height"]
            tip = Tip(
                chain if isinstance(chain, str) else None,
                state["_first_height"] if height is None else height + 1,
                state["_latest_hash"],
                tuple(state["_past"]),
                state["count"],
                state["work"],
            )
            state = {"_chain": chain, "_tip": tip, "checked": state["checked"]}
        vars(self).update(state)

    def _faults(self, header: Header) -> Faults:
        instance(header, Header, "header")
        if header.solution is None:
            raise InputError("a header without a solution has no hash, and cannot be in a chain")
        return all_faults(self._tip, header, self._chain)


def all_faults(tip: Tip, header: Header, chain: str | Params) -> Faults:
    """By every rule, the solution's included."""
    size = len(header.solution or b"")
    params = params_for(chain, tip.height_of(header), size) if isinstance(chain, str) else chain
    verdict = header.verify(params)
    if verdict or genesis.is_known(tip.chain, header.hash):
        return tip.faults(header)
    return {"solution": f"it is {verdict} under {params}"} | tip.faults(header)
