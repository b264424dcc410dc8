"""Checks of an argument's type, so that a wrong one gets a clear error at once."""

import operator
from typing import Any, TypeVar

from .errors import WrongTypeError

T = TypeVar("T")


def integer(value: Any, name: str) -> int:
    """Takes anything with `__index__`, such as numpy's integers, but not a bool."""
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise WrongTypeError(f"{name} must be an integer, not {value!r:.40}")
    return operator.index(value)


def optional_integer(value: Any, name: str) -> int | None:
    return None if value is None else integer(value, name)


def instance(value: Any, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise WrongTypeError(f"{name} must be a {kind.__name__}, not {value!r:.40}")
    return value
