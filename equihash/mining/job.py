"""A job, and a share that is found for it."""

from dataclasses import dataclass, field

from ..header import NONCE_OFFSET, Header
from ..params import Params


@dataclass(frozen=True, eq=False)
class Job:
    id: str
    header: Header  # its nonce is the miner's to choose
    target: int
    params: Params
    nonce_start: bytes = b""  # a pool's `nonce1`
    height: int | None = None
    transactions: bytes = field(default=b"", repr=False)  # what follows the header in a block

    @property
    def fixed_bytes(self) -> bytes:
        return self.header.data[:NONCE_OFFSET] + self.nonce_start


@dataclass(frozen=True)
class Share:
    """A verified solution that meets its job's target."""

    job: Job
    header: Header
    device: str
