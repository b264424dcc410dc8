"""Checks that headers form a chain with real work in it."""

from collections import Counter
from typing import Any, Self

from ..arguments import instance, integer, optional_integer
from ..errors import InputError
from ..header import Header
from ..params import Params
from . import released
from .chain import DEFAULT, Chain, chain_of, unlisted
from .difficulty import Past
from .tip import Faults, Tip, in_words, known_rules


class HeaderChain:
    """Takes a chain's headers in order. It keeps only as many as the rules look back on.

    `chain` is a `Chain`, a listed one's name, or only `Params`. `height` is the first header's.
    `checked` counts, for each rule, the headers on which it could be checked.
    `lacked_history` has the rules that could not be checked on the last one.
    """

    lacked_history: tuple[str, ...] = ()

    def __init__(self, chain: str | Chain | Params = DEFAULT, height: int | None = None) -> None:
        if (height := optional_integer(height, "height")) is not None and height < 0:
            raise InputError(f"the height must not be negative, and is {height}")
        self._given = chain
        self._tip = Tip(_rules(chain), height)
        self._tip.chain.refuse_other_header("follow its chain")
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
        """Those that are not known for the next header's era, and so are not checked."""
        return list(self._tip.chain.era_at(self._tip.next_height).unknown_rules)

    def append(self, header: Header) -> list[str]:
        """The rules that `header` breaks, in words. It is added only if it breaks none."""
        faults = self._faults(header)
        if not (broken := in_words(faults)):
            self._tip = self._tip.after(header)
            self.checked.update(faults.keys())
            known = known_rules(self._tip.chain, self.height)
            self.lacked_history = tuple(rule for rule in known if rule not in faults)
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

    def __getstate__(self) -> dict[str, Any]:
        """Plain values. A chain given by name takes the rules of the release that opens it."""
        tip = self._tip._asdict() | {"chain": self._given, "past": [*map(tuple, self._tip.past)]}
        return {"format": 1, "tip": tip, "checked": self.checked, "lacked": self.lacked_history}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            state = released.migrated(state)
        if state["format"] > 1:
            raise InputError("this HeaderChain is of a later release; upgrade this package")
        tip = state["tip"]
        past = tuple(Past(*each) for each in tip["past"])
        self._tip = Tip(**tip | {"chain": _rules(tip["chain"]), "past": past})
        self._given = tip["chain"]
        self.checked, self.lacked_history = state["checked"], state["lacked"]

    def _faults(self, header: Header) -> Faults:
        instance(header, Header, "header")
        if header.solution is None:
            raise InputError("a header without a solution has no hash, and cannot be in a chain")
        return self._tip.all_faults(header)


def _rules(chain: str | Chain | Params) -> Chain:
    return unlisted(chain) if isinstance(chain, Params) else chain_of(chain)
