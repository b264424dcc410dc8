"""Jobs, and the board from which devices take them."""

import itertools
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..header import NONCE_OFFSET, NONCE_SIZE, Header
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


@dataclass(frozen=True)
class Posting:
    """A job for as long as it is the current one. Without a job, devices rest."""

    job: Job | None
    first_count: int = 0
    withdrawn: threading.Event = field(default_factory=threading.Event)


class Board:
    """One count serves every job and device, so no nonce comes twice. It starts at random, which
    keeps two miners apart."""

    def __init__(self) -> None:
        self.posting = Posting(None)
        self._latest = self.posting
        self._count = itertools.count(secrets.randbits(8 * NONCE_SIZE))
        self._lock = threading.Lock()

    def post(self, job: Job | None) -> None:
        earlier, latest = self.posting, self._latest.job
        repeated = job and latest and job.fixed_bytes == latest.fixed_bytes
        self.posting = Posting(job, self._latest.first_count if repeated else self._next())
        self._latest = self.posting if job else self._latest
        earlier.withdrawn.set()

    def close(self) -> None:
        """Ends the solves in hand."""
        self.posting.withdrawn.set()

    def inputs(self, job: Job, first_count: int) -> Iterator[bytes]:
        """Ends if the pool leaves so few bytes of the nonce that they run out."""
        fixed, size = job.fixed_bytes, NONCE_SIZE - len(job.nonce_start)
        while (count := self._next()) <= first_count + 256**size:
            yield fixed + (count % 256**size).to_bytes(size, "little")

    def _next(self) -> int:
        with self._lock:
            return next(self._count)
