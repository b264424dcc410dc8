"""What a GPU can hold, and the smaller card that the user may have it stand in for."""

import os
import re
from dataclasses import dataclass, replace

from ..errors import InputError

LIMITS_VARIABLE = "EQUIHASH_GPU_LIMITS"
REGISTERS = 1 << 16  # of each of NVIDIA's multiprocessors


@dataclass(frozen=True)
class Multiprocessor:
    """What the groups that run on one compute unit at once must share."""

    items: int
    local_bytes: int
    reserved_bytes: int = 0  # of the local memory, what the driver takes for each group

    def resident(self, group_size: int, local_bytes: int) -> int:
        """How many such groups run at once."""
        by_memory = self.local_bytes // max(1, local_bytes + self.reserved_bytes)
        return max(1, min(self.items // group_size, by_memory))

    def room(self, groups: int) -> int:
        """The local memory of each group, if that many are to run at once."""
        return self.local_bytes // groups // 128 * 128 - self.reserved_bytes


TURING = Multiprocessor(1024, 64 << 10)
AMPERE = Multiprocessor(1536, 100 << 10, 1 << 10)  # the RTX 30 series, and later ones
HOPPER = Multiprocessor(2048, 228 << 10, 1 << 10)


@dataclass(frozen=True)
class Limits:
    group_size: int  # work-items in one group; 0 for the native solver, which has none
    local_bytes: int  # local memory of one group; likewise
    buffer_bytes: int  # one allocation
    device_bytes: int  # all allocations
    # What the driver is known to allow beyond what it reports; otherwise 0.
    unreported_local_bytes: int = 0
    unreported_group_size: int = 0
    multiprocessor: Multiprocessor | None = None  # None where the driver does not say
    # The memory's bandwidth, for each multiprocessor and cycle; 0 where the driver does not say.
    bytes_per_cycle: float = 0

    @property
    def unit(self) -> Multiprocessor:
        """The multiprocessor or, if that is not known, the smallest that is likely."""
        return self.multiprocessor or Multiprocessor(1024, self.local_bytes)


@dataclass(frozen=True)
class StandIn:
    """A smaller card's limits. Only a family's name gives its multiprocessors."""

    name: str
    group_size: int
    local_bytes: int
    multiprocessor: Multiprocessor | None = None
    compute_units: int = 0

    def __str__(self) -> str:
        group = f"{self.group_size} work-items and {self.local_bytes >> 10} KiB"
        units = f", and under CUDA to {self.compute_units} {self.name.title()} multiprocessors"
        return group + (units if self.multiprocessor else "")

    def lower(self, limits: Limits) -> Limits:
        own, held = limits.multiprocessor, self.multiprocessor
        return replace(
            limits,
            group_size=min(limits.group_size, self.group_size),
            local_bytes=min(limits.local_bytes, self.local_bytes),
            unreported_group_size=min(limits.unreported_group_size, self.group_size),
            unreported_local_bytes=min(limits.unreported_local_bytes, self.local_bytes),
            multiprocessor=own if own and held and own.local_bytes < held.local_bytes else held,
            bytes_per_cycle=limits.bytes_per_cycle if held else 0,
        )


_FAMILIES = {
    name: StandIn(name, 1024, each.room(1), each, 48)
    for name, each in (("ampere", AMPERE), ("turing", TURING))
}


def stand_in() -> StandIn | None:
    """The limits that the user holds every GPU to."""
    if not (text := os.environ.get(LIMITS_VARIABLE, "").strip().lower()):
        return None
    if text in _FAMILIES:
        return _FAMILIES[text]
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8})\s*,\s*([1-9][0-9]{0,8})", text)):
        raise InputError(
            f"{LIMITS_VARIABLE} must be {' or '.join(_FAMILIES)}, or the work-items of a group and "
            f"its KiB of local memory, such as 1024,99; not {text!r:.40}"
        )
    return StandIn(f"{match[1]},{match[2]}", int(match[1]), int(match[2]) << 10)
