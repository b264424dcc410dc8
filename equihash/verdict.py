"""What a verifier says of a solution."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """The rules that a solution can break, in the order in which they are reported."""

    WRONG_LENGTH = "wrong_length"
    DUPLICATE_INDICES = "duplicate_indices"
    OUT_OF_ORDER = "out_of_order"
    NO_COLLISION = "no_collision"
    NONZERO_ROOT = "nonzero_root"


@dataclass(frozen=True, slots=True)
class Verdict:
    """True only for a valid solution; otherwise `reason` is the first broken rule."""

    reason: Reason | None = None

    @property
    def valid(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        return "valid" if self else f"invalid ({self.reason})"
