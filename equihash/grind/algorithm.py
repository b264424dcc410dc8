"""What the search loop needs to know of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Hit:
    """A nonce, and its hash as the chain shows it."""

    nonce: int
    hash: str
    mix_hash: str | None = None  # Ethash's


@dataclass(frozen=True)
class DataSet:
    """The table that a search reads at random. Unless `given`, the FILL kernel computes it."""

    entries: int
    entry_bytes: int
    bytes_per_hash: int
    seed: Callable[[], bytes] | None = None  # gives the FILL kernel's input
    given: bytes | None = None

    @property
    def size(self) -> int:
        return self.entries * self.entry_bytes


class Algorithm(ABC):
    name: str
    kernel: str
    helpers: tuple[str, ...] = ("blake2b",)  # the kernel files that it builds on
    header_size: int
    nonce_bits = 64
    nonces_per_item: int
    local_bytes_per_item = 0
    data_set: DataSet | None = None

    def constants(self) -> dict[str, int]:
        return {}

    @abstractmethod
    def compute(self, header: bytes, nonce: int) -> Hit:
        """Hashes one nonce on the host, sharing no code with the kernel."""
