"""One immutable record of all that is known of a chain, and the chains that are listed."""

import difflib
import hashlib
import json
import math
import os
import re
import tomllib
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..arguments import instance, optional_integer
from ..errors import InputError, WrongTypeError
from ..params import Params
from . import file
from .era import Era

DEFAULT = "zcash"
_FOLDER = Path(__file__).parent


class Span(NamedTuple):
    """The heights at which a chain takes a set of parameters."""

    params: Params
    first_height: int
    last_height: int | None


@dataclass(frozen=True, repr=False)
class Chain:
    """A chain's parameters and rules at every height. Get one from `named` or `load`."""

    name: str
    eras: tuple[Era, ...]
    genesis: str | None = None  # the first block's hash
    last_height: int | None = None  # if it has left Equihash
    historic: bool = False
    other_header: str | None = None  # why `Header` cannot represent its blocks
    other_template: str | None = None  # why its node cannot be mined to
    text: str = field(default="", compare=False)  # of its file

    @staticmethod
    def named(name: str) -> "Chain":
        """A listed chain, by any spelling of its name, or by its ticker."""
        return _named(instance(name, str, "a chain's name"))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Chain":
        """From a TOML file. Raises `InputError`, with the place, for any fault in it."""
        if not isinstance(path, str | os.PathLike):
            raise WrongTypeError(f"a chain's file is given by its path, not {path!r:.40}")
        with file.place(os.fspath(path)):
            try:
                with Path(path).open(encoding="utf-8-sig") as stream:
                    text = stream.read(file.MAX_SIZE + 1)
            except OSError as error:
                raise InputError(error.strerror) from None
            except ValueError:
                raise InputError("it is not text in UTF-8") from None
            return _from_text(text)

    def params_at(self, height: int | None, solution_size: int | None = None) -> Params:
        """Those at `height`, or the latest. If an era has two sets, the solution's size picks."""
        height, first = optional_integer(height, "height"), self.eras[0].first_height
        if self.last_height is not None and (height is None or height > self.last_height):
            end = "; give a height" if height is None else f", not at {height}"
            raise InputError(f"{self.name} used Equihash only up to height {self.last_height}{end}")
        if height is not None and height < first:
            raise InputError(f"{self.name} uses Equihash from height {first}, not at {height}")
        era = self.era_at(height)
        return era.also if era.also and era.also.solution_size == solution_size else era.params

    def era_at(self, height: int | None) -> Era:
        """None gives the latest era. A height before the first era gives the first."""
        for era in reversed(self.eras):
            if height is None or era.first_height <= height:
                return era
        return self.eras[0]

    def missing_rules(self, height: int | None) -> list[str]:
        """The rules about work that are not known at that height. Checking work needs them all."""
        era = self.era_at(height)
        missing = [rule for rule in era.unknown_rules if rule in ("limit", "difficulty")]
        return ["notaries"] * (era.missed_target == "notaries") + missing

    @cached_property
    def longest_history(self) -> int:
        """The most headers that any of its rules looks back on."""
        return max(era.history for era in self.eras)

    def history_after(self, height: int) -> int:
        """How many headers up to that height the rules of any later header look back on."""
        ends = [era.first_height for era in self.eras[1:]] + [math.inf]
        needs = (
            era.history - max(0, era.first_height - height - 1)
            for era, end in zip(self.eras, ends, strict=True)
            if height + 1 < end
        )
        return min(max(1, *needs), height + 1)

    def fingerprint(self, height: int) -> str:
        """A digest of what the rules mean up to that height. It is the same in every release."""
        begun = (era for era in self.eras if era.first_height <= height)
        alike = groupby(begun, key=lambda era: replace(era, first_height=0, began=None))
        rules = [(next(eras).first_height, _meaning(era)) for era, eras in alike]
        end = self.last_height if height > (self.last_height or 0) else None
        text = json.dumps([self.genesis, end, rules], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def spans(self) -> list[Span]:
        """Its sets of parameters in order. Two overlap where it took either."""
        ends = [era.first_height - 1 for era in self.eras[1:]] + [self.last_height]
        spans: dict[tuple[Params, int | None], int] = {}  # each one's first height, by its last
        for era, last in zip(self.eras, ends, strict=True):
            for params in filter(None, (era.also, era.params)):
                spans[params, last] = spans.pop((params, era.first_height - 1), era.first_height)
        return [Span(params, first, last) for (params, last), first in spans.items()]

    def refuse_other_header(self, action: str) -> None:
        if self.other_header:
            raise InputError(f"{self.other_header}, so this package cannot {action}")

    def __repr__(self) -> str:
        return f"<Chain {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # It pickles as its file, which opens in every later release even if these classes change.
        return (_from_text, (self.text,)) if self.text else (unlisted, (self.eras[0].params,))


def chain_of(chain: str | Chain) -> Chain:
    return chain if isinstance(chain, Chain) else Chain.named(chain)


def is_chain_file(text: str) -> bool:
    return text.lower().endswith(".toml")


def unlisted(params: Params) -> Chain:
    """A chain with no name, of which only the parameters are known."""
    return Chain("", (Era(0, params, median_of=None, versions=None),))


def listed() -> list[Chain]:
    """The default chain and its test networks come first."""
    names = sorted(_names().values(), key=lambda name: not name.startswith(DEFAULT))
    return [_listed(name) for name in names]


def users_by_params() -> dict[Params, list[tuple[str, str]]]:
    """The chains that use each set of parameters, as pairs of a name and a description.

    A historic chain is listed only for a set that no current chain has used.
    """
    users: dict[bool, dict[Params, list[tuple[str, str]]]] = {True: {}, False: {}}
    for chain in listed():
        for params, _, last in chain.spans:
            description = f"{chain.name} up to height {last}" if last else chain.name
            users[chain.historic].setdefault(params, []).append((chain.name, description))
    return users[True] | users[False]


def _from_text(text: str) -> Chain:
    return Chain(**file.read(text), text=text)


def _meaning(value: Any) -> Any:
    """As JSON, without the fields that have their defaults."""
    if isinstance(value, Params):
        return [value.n, value.k, value.personalization.hex()]
    if not is_dataclass(value):
        return value
    stated = (each.name for each in fields(value) if getattr(value, each.name) != each.default)
    return [getattr(value, "name", None), {key: _meaning(getattr(value, key)) for key in stated}]


@cache
def _names() -> dict[str, str]:
    """The listed chains' names, by their plain spelling."""
    names = sorted(path.stem for path in (_FOLDER / "listed").glob("*.toml"))
    return {_plain(name): name for name in names}


@cache
def _listed(name: str) -> Chain:
    return Chain.load(_FOLDER / "listed" / f"{name}.toml")


@lru_cache(maxsize=64)
def _named(name: str) -> Chain:
    if known := _names().get(_plain(name)):
        return _listed(known)
    if is_chain_file(name):
        raise InputError(f"{name!r:.80} is no chain's name: read a file with Chain.load")
    others = tomllib.loads((_FOLDER / "other_names.toml").read_text(encoding="utf-8"))
    first, *rest = re.split(r"[\W_]+", name.strip().lower())
    if reason := others["unsupported"].get(first):
        raise InputError(reason)
    wanted = _plain("".join([others["tickers"].get(first, first), *rest]))
    if known := _names().get(wanted):
        return _listed(known)
    current = [chain.name for chain in listed() if not chain.historic]
    near = difflib.get_close_matches(wanted[:40], current) or current
    raise InputError(f"unknown chain {name!r:.40}: choose from {', '.join(near)}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removesuffix("mainnet")
