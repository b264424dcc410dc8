"""What the policy is told, and what it asks for. Sources go by number, and devices by id."""

from pathlib import Path
from typing import Any, NamedTuple

from ..errors import EquihashError
from ..header import Header
from ..params import Params
from ..remote.address import Address
from ..solving.device import Device
from ..solving.gpu.tuned import Setting
from .events import Kind, Outcome
from .job import Block, Job, Share

# A source. Its events come between `Connect` and either `Lost` or `Disconnect`


class Connect(NamedTuple):
    source: int
    redirect: Address | None


class NewJob(NamedTuple):
    source: int
    job: Job | None  # None while a node is syncing


class BadJob(NamedTuple):
    source: int
    reason: str


class Send(NamedTuple):
    source: int
    share: Share


class Answered(NamedTuple):
    source: int
    share: Share
    outcome: Outcome
    message: str | None = None
    latency: float | None = None  # None if the share was not sent


class Lost(NamedTuple):
    source: int
    reason: str
    is_final: bool = False  # no use trying again, unless the source has worked before
    is_hopeless: bool = False  # nothing can be mined for it
    was_silent: bool = False  # it took shares, and left them unanswered
    redirect: Address | None = None  # where a pool asks us to reconnect
    wait: float = 0.0  # and after how long


class Disconnect(NamedTuple):
    source: int


# A block. The disk does one thing after another


class Save(NamedTuple):
    block: Block


class Saved(NamedTuple):
    block: Block
    fault: str | None = None


class Restored(NamedTuple):
    block: Block  # which an earlier run saved


class Delete(NamedTuple):
    path: Path


class Offer(NamedTuple):
    """Asks a node for its blocks at the heights of ours and of its parent."""

    source: int
    block: Block
    submits: bool  # the block is submitted first


class Looked(NamedTuple):
    offer: Offer
    at_height: str | None  # None, like `below`, if the node names no block there
    below: str | None
    answer: str | None = None  # to the submission. None if the node says that it took the block
    latency: float | None = None  # None if the submission failed, and `answer` then says why


# A device


class Start(NamedTuple):
    device: str


class Mine(NamedTuple):
    """An order to solve `prefix`, followed by each of `counts` in the bytes that are left."""

    device: str
    order: int
    params: Params
    prefix: bytes
    counts: range
    target: int
    setting: Setting | None  # None for the recorded one, or else the default
    is_trial: bool


class Rest(NamedTuple):
    device: str
    order: int
    frees_memory: bool


class Opened(NamedTuple):
    device: str
    params: Params
    setting: Setting | None
    settings_to_try: tuple[Setting, ...] = ()  # the default first. Empty if there is a record


class TooSmall(NamedTuple):
    device: str
    params: Params
    reason: str


class Solved(NamedTuple):
    device: str
    nonces: int  # each count is since the last such event
    solutions: int
    dropped: int = 0


class Found(NamedTuple):
    device: str
    order: int
    header: Header  # it is verified, and meets the order's target


class Finished(NamedTuple):
    device: str
    order: int  # nothing more will be found for it, or for any before it


class Timed(NamedTuple):
    device: str
    order: Mine
    seconds_a_nonce: float
    took: float  # the whole trial, with its compiling


class Remember(NamedTuple):
    card: Device
    params: Params
    setting: Setting


class Failed(NamedTuple):
    device: str  # its process is being killed, and `Exited` follows
    reason: str
    has_hung: bool = False


class Exited(NamedTuple):
    device: str


class Measured(NamedTuple):
    device: str
    temperature: float | None = None  # each reading is as in a `Tally`
    power: float | None = None
    fan: float | None = None


# The miner's caller


class Tell(NamedTuple):
    """An event for the caller. Adapters send these too."""

    kind: Kind
    fields: dict[str, Any]


class Stop(NamedTuple):
    """The caller asks for the end."""


class End(NamedTuple):
    error: EquihashError | None


SourceEvent = NewJob | BadJob | Answered | Lost
BlockEvent = Saved | Restored | Looked
DeviceEvent = Opened | TooSmall | Solved | Finished | Timed | Failed | Exited | Measured
Input = SourceEvent | BlockEvent | DeviceEvent | Found | Stop | Tell
_Request = Connect | Disconnect | Send | Save | Delete | Offer | Start | Mine | Rest | Remember
Action = _Request | Tell | End


def remark(kind: Kind, message: str, **fields: Any) -> Tell:
    return Tell(kind, {"message": message, **fields})
