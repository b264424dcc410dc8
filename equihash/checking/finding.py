"""What is said of one record, and of all."""

from dataclasses import dataclass
from typing import NamedTuple

from ..params import ZCASH, Params
from ..verdict import Reason


class Finding(NamedTuple):
    """True only for a record that passes."""

    source: str
    error: str | None = None  # why it could not be checked
    reason: Reason | None = None  # the Equihash rule that its solution breaks
    failures: tuple[str, ...] = ()  # whatever else does not hold
    unchecked: tuple[str, ...] = ()  # its transactions, and rules that lack their history
    data: bytes = b""
    solution: bytes = b""
    params: Params = ZCASH
    block_hash: str | None = None
    height: int | None = None
    meets_target: bool = False
    is_exempt: bool = False  # it passes only as its chain's known first block

    @property
    def valid(self) -> bool:
        return not (self.error or self.reason or self.failures)

    def __bool__(self) -> bool:
        return self.valid


@dataclass(frozen=True)
class Report:
    """True only if every record passes. A run that checks nothing has an error as its finding."""

    findings: tuple[Finding, ...]

    @property
    def valid(self) -> bool:
        return all(self.findings)

    def __bool__(self) -> bool:
        return self.valid
