"""Reads a chain's TOML file, and refuses whatever it does not understand."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from typing import Any, get_args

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
# Checks a key's value, and gives it as it is kept.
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
    """Puts the name before any error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _inherit(earlier: Table, own: Table) -> Table:
    """An era keeps what it does not state, and so does a difficulty rule that stays the same."""
    values = earlier | {"began": None} | own
    old, new = earlier.get("difficulty"), own.get("difficulty")
    if old and new is not None and new.get("rule") in (None, old["rule"]):
        values["difficulty"] = old | new
    return values


def _era(stated: Table) -> Era:
    values = dict(stated)
    values["first_height"], limit = values.pop("from"), values.get("limit")
    n, k = values["params"]
    values["params"] = Params(n, k, values.pop("personalization", b"ZcashPoW"))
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
    if "rule" not in stated:
        _table(stated, {"rule": _any, **_CONSTANTS}, required=["rule"])
    with place("rule"):
        kind = _RULES[_choice(*_RULES)(stated["rule"])]
    own = {"bits" if each.name == "target" else each.name: each for each in fields(kind)}
    required = [key for key, each in own.items() if each.default is MISSING]
    values = _table(stated, {"rule": _any} | {key: _CONSTANTS[key] for key in own}, required)
    if limit is None:
        raise InputError("a rule needs the era to have a limit")
    if kind is Fixed:
        if (target := values.get("bits") or limit) > limit:
            raise InputError("bits: they are easier than the limit")
        return Fixed(None if target == limit else target)
    del values["rule"]
    return kind(**values)


def _table(stated: Any, readers: Mapping[str, Reader], required: Iterable[str] = ()) -> Table:
    values = {}
    for key, value in _typed(dict, "a table")(stated).items():
        if key not in readers:
            raise InputError(f"unknown key {key!r:.40}; {_suggestion(key, readers)}")
        with place(key):
            values[key] = readers[key](value)
    if missing := [key for key in required if key not in values]:
        raise InputError(f"the key {missing[0]} is missing")
    return values


def _suggestion(word: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(word.lower()[:40], list(known), n=1)
    return f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"


def _any(value: Any) -> Any:
    return value


def _typed(kind: type, description: str) -> Reader:
    def reader(value: Any) -> Any:
        if type(value) is not kind:
            raise InputError(f"it must be {description}")
        return value

    return reader


def _number(least: int, most: int = 2**32 - 1) -> Reader:
    def reader(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            right = least if least == most else f"a whole number from {least} to {most}"
            raise InputError(f"it must be {right}, without quotes")
        return value

    return reader


def _text(pattern: str, description: str) -> Reader:
    def reader(value: Any) -> str:
        if type(value) is not str or not re.fullmatch(pattern, value) or not value.isprintable():
            raise InputError(f"it must be {description}, in quotes")
        return value

    return reader


def _choice(*words: str) -> Reader:
    def reader(value: Any) -> Any:
        if _typed(str, f"one of {', '.join(words)}, in quotes")(value) not in words:
            raise InputError(f"{value!r:.40} is unknown; {_suggestion(value, words)}")
        return value

    return reader


def _or_false(reader: Reader) -> Reader:
    """TOML has no null, so false takes back what an earlier era stated."""
    return lambda value: None if value is False else reader(value)


def _pair(value: Any) -> tuple[int, int]:
    if type(value) is not list or len(value) != 2:
        raise InputError("it must be a list of two whole numbers")
    return _number(0)(value[0]), _number(0)(value[1])


def _n_k(value: Any) -> tuple[int, int]:
    params = Params(*_pair(value))
    return params.n, params.k


def _personalization(value: Any) -> bytes:
    return personalization_bytes(_text(".*", "8 ASCII characters")(value))


def _range(value: Any) -> tuple[int, int]:
    first, last = _pair(value)
    if first > last:
        raise InputError("the lower number must come first")
    return first, last


def _bounds(value: Any) -> tuple[int, int]:
    least, most = _pair(value)
    if not 0 < least <= 100 <= most:
        raise InputError("they are percentages: the first from 1 to 100, the second at least 100")
    return least, most


def _hash(value: Any) -> str:
    try:
        return str(_text("[0-9a-fA-F]{64}", "64 hex digits")(value)).lower()
    except InputError as error:
        raise InputError(f"{error}. Leave this line out until the first block is mined") from None


def _target(value: Any) -> int:
    description = "8 hex digits of compact bits, or 64 of a target"
    digits = _text("(0x)?([0-9a-fA-F]{8}|[0-9a-fA-F]{64})", description)(value)
    number = int(digits, 16)
    return target_from_bits(number if len(digits) < 64 else bits_from_target(number))


def _also(value: Any) -> Params:
    keys = {"params": _n_k, "personalization": _personalization}
    values = _table(value, keys, required=keys)
    n, k = values["params"]
    return Params(n, k, values["personalization"])


def _gaps(value: Any) -> tuple[Gap, ...]:
    keys = {"over": _number(0), "bits": _target}
    listed = [] if value is False else _typed(list, "a list of tables")(value)
    tables = [_table(each, keys, required=keys) for each in listed]
    if len({table["over"] for table in tables}) < len(tables):
        raise InputError("two of them have the same gap")
    return tuple(sorted((Gap(table["over"], table["bits"]) for table in tables), reverse=True))


def _eras(value: Any) -> Any:
    if type(value) is not list or not value:
        raise InputError("there must be one or more, each under the line [[era]]")
    return value


_FLAG = _typed(bool, "true or false")
_REASON = _text(".{1,300}", "one sentence")
_RULES: dict[str, type[Difficulty]] = {kind.name: kind for kind in get_args(Difficulty)}
_CHAIN_KEYS: dict[str, Reader] = {
    "format": _number(1, FORMAT),
    "name": _text(r"\S.{0,63}", "1 to 64 printable characters"),
    "genesis": _hash,
    "last_height": _number(0),
    "historic": _FLAG,
    "other_header": _REASON,
    "other_template": _REASON,
    "era": _eras,
}
_ERA_KEYS: dict[str, Reader] = {
    "from": _number(0),
    "params": _n_k,
    "personalization": _personalization,
    "also": _or_false(_also),
    "limit": _or_false(_target),
    "difficulty": _or_false(_typed(dict, 'a table, such as { rule = "fixed" }')),
    "after_gap": _gaps,
    "reset_times": _or_false(_range),
    "missed_target": _choice("fails", "notaries", "passes"),
    "median_of": _or_false(_number(1, _MAX_WINDOW)),
    "most_after_median": _or_false(_number(1)),
    "least_gap": _or_false(_number(1)),
    "most_ahead": _number(0),
    "versions": _or_false(_range),
    "states_height": _FLAG,
    "began": _range,
}
_CONSTANTS: dict[str, Reader] = {
    "spacing": _number(1),
    "window": _number(1, _MAX_WINDOW),
    "damping": _number(1),
    "bounds": _bounds,
    "may_adjust_early": _FLAG,
    "divisor": _number(1, 2**63 - 1),
    "longest_solve": _or_false(_number(1)),
    "rising_times": _FLAG,
    "wraps": _FLAG,
    "least_sum": _number(1),
    "bits": _or_false(_target),
    "factor": _number(1),
}
