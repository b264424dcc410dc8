"""What a follower reports: the best header, and what is wrong with a source."""

from enum import Enum, auto
from typing import NamedTuple


class Best(NamedTuple):
    """The fields of a line of `--json`."""

    height: int
    hash: str
    work: int
    unchecked: list[str]
    undone: int


class Kind(Enum):
    FAILED = auto()  # a header broke a rule, or lies on too deep a branch
    UNLINKED = auto()  # a header's parent or history is missing
    PUT_OFF = auto()  # a header is too far ahead of the clock
    UNREADABLE = auto()
    UNUSABLE = auto()  # the source has another chain, or an era whose work cannot be checked
    NO_ANSWER = auto()  # a node gave none that makes sense


class Problem(NamedTuple):
    source: int
    place: str
    kind: Kind
    reasons: list[str]
