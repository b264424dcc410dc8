"""What a vector record states, held against the verifier and against a solver's result."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ..errors import InputError
from ..params import Params
from ..records.record import Record
from ..solution import Solution, pack, unpack
from ..verifier import verify
from ..wire.hex_text import from_hex

T = TypeVar("T")


@dataclass(frozen=True)
class Vector:
    record: Record
    params: Params
    valid: bool
    reasons: list[str]  # any of which a verifier may report; empty if none is stated
    fingerprints: set[str]  # of the solutions that a solver must find
    complete: bool
    meets_target: bool | None

    @classmethod
    def of(cls, record: Record, default: Params) -> Self:
        fields = record.fields
        if not (record.solutions or {"solutions", "fingerprints"} & fields.keys()):
            raise InputError("the record states no solution, solutions or fingerprints")
        reason = _optional(fields, "reason", str)
        valid = _optional(fields, "valid", bool) is not False
        meets_target = _optional(fields, "meets_target", bool)
        if meets_target is None and valid and "input" not in fields:
            meets_target = True  # a whole header claims to be a block
        return cls(
            record,
            record.params(default),
            valid=valid,
            reasons=_list_of(fields, "all_reasons", str) or ([reason] if reason else []),
            fingerprints={
                *map(_fingerprint, record.solutions),
                *map(str.lower, _list_of(fields, "fingerprints", str)),
            },
            complete=bool(_optional(fields, "complete", bool)) or "fingerprints" in fields,
            meets_target=meets_target,
        )

    def against_verifier(self) -> Iterator[str]:
        """Each disagreement, in words."""
        stated = "valid" if self.valid else f"invalid ({' or '.join(self.reasons) or 'any reason'})"
        for solution in self.record.solutions:
            verdict = verify(self.record.data, solution, self.params)
            wrong_reason = not verdict and self.reasons and verdict.reason not in self.reasons
            if verdict.valid != self.valid or wrong_reason:
                yield f"it states {stated}, and the verifier says {verdict}"
        if len(self.record.solutions) == 1 and (header := self.record.header()):
            if mismatch := self.record.hash_mismatch:
                yield mismatch
            if self.meets_target not in (None, header.meets()):
                yield f"it should {'meet' if self.meets_target else 'miss'} its target"

    def against_solver(self, solutions: list[Solution], dropped: int) -> Iterator[str]:
        found = {_fingerprint(bytes(solution)) for solution in solutions}
        if missed := len(self.fingerprints - found):
            yield (
                f"the solver missed {missed} of {len(self.fingerprints)} solutions, "
                f"and dropped {dropped} entries"
            )
        if self.complete and (further := len(found - self.fingerprints)):
            yield f"the set is stated to be complete, and the solver found {further} more"


def against_encoder(fields: Mapping[str, Any]) -> list[str]:
    """For a record of `indices` and their packed `solution`, which is no proof of work."""
    indices, bits = _list_of(fields, "indices", int), _optional(fields, "index_bits", int)
    encoding = from_hex(fields.get("solution"), "solution")
    if not bits or not 1 <= bits <= 32 or not indices or len(indices) * bits % 8:
        raise InputError("indices of index_bits bits, from 1 to 32, must fill whole bytes")
    if pack(indices, bits) == encoding and list(unpack(encoding, bits)) == indices:
        return []
    return ["the indices do not pack into the stated solution"]


def _fingerprint(encoding: bytes) -> str:
    return hashlib.sha256(encoding).hexdigest()[:16]


def _optional(fields: Mapping[str, Any], name: str, kind: type[T]) -> T | None:
    value = fields.get(name)
    if value is None or type(value) is kind:
        return value
    raise InputError(f"{name} must be of type {kind.__name__}, not {value!r:.40}")


def _list_of(fields: Mapping[str, Any], name: str, kind: type[T]) -> list[T]:
    values = _optional(fields, name, list) or []
    if any(type(value) is not kind for value in values):
        raise InputError(f"{name} must hold only values of type {kind.__name__}")
    return values
