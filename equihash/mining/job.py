"""A source of jobs, a job, and the share or block that is found for it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..header import NONCE_OFFSET, Header
from ..params import Params


class Server(NamedTuple):
    """What the user has said of a source."""

    name: str
    is_node: bool
    chain: str | None = None
    params: Params | None = None
    user: str | None = None
    timeout: float = 180.0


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


class Share(NamedTuple):
    job: Job
    header: Header  # it is verified, and meets the job's target
    device: str


class Block(NamedTuple):
    id: str
    parent: str
    height: int
    data: bytes
    path: Path  # where it is saved, or is to be
