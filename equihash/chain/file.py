"""Reads a chain's TOML file, and refuses whatever it does not understand."""

import difflib
import operator
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from typing import Any

from ..errors import InputError
from ..params import Params, personalization_bytes
from ..target import bits_from_target, target_from_bits
from .difficulty import Difficulty, Fixed
from .era import Era, Gap

FORMAT = 1
MAX_SIZE = 64 << 10
_MAX_LINE = 2000  # TOML's reader takes quadratic memory for a long dotted key
_MAX_WINDOW = 10_000

Table = dict[str, Any]
# Checks a key's value, and converts it to the form that is kept.
Reader = Callable[[Any], Any]


def read(text: str) -> Table:
    """The fields of a `Chain`."""
    if len(text) > MAX_SIZE:
        raise InputError(f"a chain's file has at most {MAX_SIZE >> 10} KiB")
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > _MAX_LINE:
            raise InputError(f"line {number} has over {_MAX_LINE:,} characters")
    try:
        stated = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}") from None
    if type(version := stated.get("format")) is int and version > FORMAT:
        raise InputError(f"format {version} is of a later release; upgrade this program")
    values = _table(stated, _CHAIN_KEYS, required=("format", "name", "era"))
    del values["format"]
    eras: list[Era] = []
    inherited: Table = {}
    for number, table in enumerate(values.pop("era"), start=1):
        with place(f"era {number}"):
            own = _table(table, _ERA_KEYS, required=["from"] if eras else ["from", "params"])
            if eras and own["from"] <= (earlier := eras[-1].first_height):
                raise InputError(f"from: it must be above {earlier}, where the era before starts")
            inherited = _inherit(inherited, own)
            eras.append(_era(inherited))
    if values.get("last_height", eras[-1].first_height) < eras[-1].first_height:
        raise InputError("last_height: it is before the start of the last era")
    return values | {"eras": tuple(eras)}


@contextmanager
def place(name: str) -> Iterator[None]:
    """Puts the name before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _inherit(earlier: Table, own: Table) -> Table:
    """An era inherits the keys that it leaves out. So does `difficulty`, while its rule stays."""
    values = earlier | {"began": None} | own
    old, new = earlier.get("difficulty"), own.get("difficulty")
    if old and new is not None and new.get("rule") in (None, old["rule"]):
        values["difficulty"] = old | new
    return values


def _era(stated: Table) -> Era:
    values = dict(stated)
    values["first_height"], limit = values.pop("from"), values.get("limit")
    (n, k), personalization = values["params"], values.pop("personalization", b"ZcashPoW")
    values["params"] = Params(n, k, personalization)
    if values.get("difficulty") is not None:
        with place("difficulty"):
            values["difficulty"] = _difficulty(values["difficulty"], limit)
    era = Era(**values)
    if limit and any(gap.target > limit for gap in era.after_gap):
        raise InputError("after_gap: its bits are easier than the limit")
    if era.most_after_median and not era.median_of:
        raise InputError("most_after_median: it needs median_of")
    if era.most_after_median and (era.least_gap or 0) > era.most_after_median:
        raise InputError("least_gap: it is above most_after_median")
    if era.also and era.also.solution_size == era.params.solution_size:
        raise InputError("also: its solutions must differ in size from those of params")
    return era


def _difficulty(stated: Table, limit: int | None) -> Difficulty:
    with place("rule"):
        kind = _RULES[_choice(*_RULES)(stated.get("rule"))]
    own = {"bits" if each.name == "target" else each.name: each for each in fields(kind)}
    required = [key for key, each in own.items() if each.default is MISSING]
    values = _table(stated, {"rule": str} | {key: _CONSTANTS[key] for key in own}, required)
    del values["rule"]
    if limit is None:
        raise InputError("a rule needs the era to have a limit")
    if (target := values.pop("bits", None) or limit) > limit:
        raise InputError("bits: they are easier than the limit")
    return kind(**values) if target == limit else Fixed(target)


def _table(stated: Any, readers: Mapping[str, Reader], required: Iterable[str] = ()) -> Table:
    values = {}
    for key, value in _TABLE(stated).items():
        if key not in readers:
            near = difflib.get_close_matches(key.lower()[:40], readers, n=1)
            advice = f"did you mean {near[0]}?" if near else f"choose from {', '.join(readers)}"
            raise InputError(f"unknown key {key!r:.40}; {advice}")
        with place(key):
            values[key] = readers[key](value)
    if missing := [key for key in required if key not in values]:
        raise InputError(f"the key {missing[0]} is missing")
    return values


def _must_be(
    description: str, kind: type, test: Callable[[Any], object] = lambda _: True
) -> Reader:
    def reader(value: Any) -> Any:
        if type(value) is not kind or not test(value):
            raise InputError(f"it must be {description}")
        return value

    return reader


def _number(least: int, most: int = 2**32 - 1) -> Reader:
    description = f"a whole number from {least} to {most}, without quotes"
    return _must_be(description, int, lambda number: least <= number <= most)


def _text(pattern: str, description: str) -> Reader:
    return _must_be(
        description, str, lambda text: re.fullmatch(pattern, text) and text.isprintable()
    )


def _pair(description: str, test: Callable[[int, int], object]) -> Reader:
    is_two = _must_be("a list of two whole numbers", list, lambda values: len(values) == 2)
    holds = _must_be(description, tuple, lambda pair: test(*pair))
    return lambda value: holds(tuple(map(_number(0), is_two(value))))


def _choice(*words: str) -> Reader:
    return _must_be(f"one of {', '.join(words)}, in quotes", str, words.__contains__)


def _or_false(reader: Reader) -> Reader:
    """TOML has no null, so false takes back what an earlier era stated."""
    return lambda value: None if value is False else reader(value)


def _target(value: Any) -> int:
    description = "8 hex digits of compact bits, or 64 of a target, in quotes"
    number = int(_text("(0x)?([0-9a-fA-F]{8}|[0-9a-fA-F]{64})", description)(value), 16)
    return target_from_bits(number if len(value) < 64 else bits_from_target(number))


def _also(value: Any) -> Params:
    values = _table(value, _PARAMS_KEYS, required=_PARAMS_KEYS)
    n, k = values["params"]
    return Params(n, k, values["personalization"])


def _gaps(value: Any) -> tuple[Gap, ...]:
    keys = {"over": _number(0), "bits": _target}
    listed = [] if value is False else _must_be("a list of tables", list)(value)
    tables = [_table(each, keys, required=keys) for each in listed]
    if len({table["over"] for table in tables}) < len(tables):
        raise InputError("two of them have the same gap")
    return tuple(sorted((Gap(table["over"], table["bits"]) for table in tables), reverse=True))


_TABLE = _must_be("a table, such as { key = 1 }", dict)
_FLAG = _must_be("true or false", bool)
_REASON = _text(".{1,300}", "one sentence in quotes")
_RANGE = _pair("a range, with the lower number first", operator.le)
_HASH = _text(
    "[0-9a-fA-F]{64}", "64 hex digits in quotes. Leave this line out until the first block is mined"
)
_PARAMS_KEYS: dict[str, Reader] = {
    "params": _pair("n and k", Params),  # which says what is wrong with them
    "personalization": lambda value: personalization_bytes(_text(".*", "text in quotes")(value)),
}
_RULES = {kind.name: kind for kind in Difficulty.__subclasses__()} | {Difficulty.name: Difficulty}
_CHAIN_KEYS: dict[str, Reader] = {
    "format": _must_be(f"{FORMAT}, without quotes", int, FORMAT.__eq__),
    "name": _text(r"\S.{0,63}", "1 to 64 printable characters in quotes"),
    "genesis": lambda value: _HASH(value).lower(),
    "last_height": _number(0),
    "historic": _FLAG,
    "other_header": _REASON,
    "other_template": _REASON,
    "era": _must_be("one or more tables, each under the line [[era]]", list, len),
}
_ERA_KEYS: dict[str, Reader] = {
    "from": _number(0),
    **_PARAMS_KEYS,
    "also": _or_false(_also),
    "limit": _or_false(_target),
    "difficulty": _or_false(_TABLE),
    "after_gap": _gaps,
    "reset_times": _or_false(_RANGE),
    "missed_target": _choice("fails", "notaries", "passes"),
    "median_of": _or_false(_number(1, _MAX_WINDOW)),
    "most_after_median": _or_false(_number(1)),
    "least_gap": _or_false(_number(1)),
    "most_ahead": _number(0),
    "versions": _or_false(_RANGE),
    "states_height": _FLAG,
    "began": _RANGE,
}
_CONSTANTS: dict[str, Reader] = {
    "spacing": _number(1),
    "window": _number(1, _MAX_WINDOW),
    "damping": _number(1),
    "bounds": _pair("percentages: from 1 to 100, then 100 or more", lambda a, b: 0 < a <= 100 <= b),
    "may_adjust_early": _FLAG,
    "divisor": _number(1, 2**63 - 1),
    "longest_solve": _or_false(_number(1)),
    "rising_times": _FLAG,
    "wraps": _FLAG,
    "least_sum": _number(1),
    "bits": _or_false(_target),
    "factor": _number(1),
}
