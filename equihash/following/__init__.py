"""Following a chain from a trusted header, and what a follower reports.

`follower` gives each source its turn, `tree` judges the headers, and `state` saves the best branch.
"""

from enum import Enum, auto
from typing import NamedTuple

DEFAULT_DEPTH = 1000  # as many headers as Zebra undoes


class Best(NamedTuple):
    """The fields of a line of `--json`."""

    height: int
    hash: str
    work: int
    unchecked: list[str]
    undone: int


class Kind(Enum):
    FAILED = auto()  # a header broke a rule, or lies on too deep a branch
    UNLINKED = auto()  # a header's parent is missing
    PUT_OFF = auto()  # a header is too far ahead of the clock
    UNREADABLE = auto()
    UNUSABLE = auto()  # the source has another chain, or an era whose work cannot be checked
    NO_ANSWER = auto()  # a node was silent, or its answer made no sense


VERDICTS = {Kind.FAILED, Kind.UNLINKED, Kind.PUT_OFF}  # the other kinds are errors


class Problem(NamedTuple):
    source: int
    place: str
    kind: Kind
    reasons: list[str]
