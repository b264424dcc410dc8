"""What the search loop needs to know of an algorithm, and the two that need no data set."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from ..wire import block_hash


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


class Blake2b(Algorithm):
    """Sia's proof of work."""

    name = "blake2b"
    kernel = "grind_blake2b"
    header_size = 80
    nonces_per_item = 64  # what does not depend on the nonce is computed once for them all

    def compute(self, header: bytes, nonce: int) -> Hit:
        with_nonce = header[:32] + nonce.to_bytes(8, "little") + header[40:]
        return Hit(nonce, blake2b_256(with_nonce).hex())


class Sha256d(Algorithm):
    """Bitcoin's proof of work."""

    name = "sha256d"
    kernel = "grind_sha256d"
    helpers = ()
    header_size = 80
    nonce_bits = 32
    nonces_per_item = 256

    def compute(self, header: bytes, nonce: int) -> Hit:
        return Hit(nonce, block_hash(header[:76] + nonce.to_bytes(4, "little")))


def blake2b_256(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=32).digest()
