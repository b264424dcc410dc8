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
from .job import Job, Share


class Block(NamedTuple):
    id: str
    parent: str
    height: int
    data: bytes


# Events from a source's connection, which lasts from `Connect` to `Lost` or `Disconnect`


class NewJob(NamedTuple):
    source: int
    job: Job


class BadJob(NamedTuple):
    source: int
    reason: str


class Syncing(NamedTuple):
    source: int
    reason: str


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


class Redirected(NamedTuple):
    """It ends the connection, as `Lost` does."""

    source: int
    address: Address
    wait: float


# Events about a block. Each answers one action


class Saved(NamedTuple):
    block: Block
    path: Path | None
    fault: str | None = None


class Submitted(NamedTuple):
    source: int
    block: Block
    answer: str | None  # None if the node says that it has accepted the block
    latency: float | None  # None if the call failed, and `answer` then says why


class Looked(NamedTuple):
    """The node's blocks at the heights of ours and of its parent. None where it names none."""

    source: int
    block: Block
    at_height: str | None
    below: str | None


class Restored(NamedTuple):
    """An earlier run saved this block. It answers no action."""

    block: Block
    path: Path


# Events from a device


class Opened(NamedTuple):
    device: str
    params: Params
    setting: Setting | None
    settings_to_try: tuple[Setting, ...] = ()  # the default first. Empty if there is a record


class TooSmall(NamedTuple):
    device: str
    params: Params
    setting: Setting | None
    reason: str


class Solved(NamedTuple):
    """Counts since the last such event."""

    device: str
    nonces: int = 0
    solutions: int = 0
    dropped: int = 0


class Found(NamedTuple):
    """A verified header that meets an order's target."""

    device: str
    order: int
    header: Header


class Finished(NamedTuple):
    """Nothing more will be found for this order, or for any before it."""

    device: str
    order: int


class Timed(NamedTuple):
    device: str
    params: Params
    setting: Setting | None
    seconds_a_nonce: float
    took: float  # the whole trial, with its compiling


class Failed(NamedTuple):
    """The device's process is being killed. `Exited` follows."""

    device: str
    reason: str
    has_hung: bool = False


class Exited(NamedTuple):
    device: str


class Measured(NamedTuple):
    """Each reading is None where the system does not give it."""

    device: str
    temperature: float | None = None  # degrees Celsius
    power: float | None = None  # watts
    fan: float | None = None  # percent


# Other events


class Stop(NamedTuple):
    pass


# Actions


class Connect(NamedTuple):
    source: int
    redirect: Address | None


class Disconnect(NamedTuple):
    source: int


class Send(NamedTuple):
    source: int
    share: Share


class Save(NamedTuple):
    block: Block


class Delete(NamedTuple):
    path: Path


class Submit(NamedTuple):
    source: int
    block: Block


class Look(NamedTuple):
    source: int
    block: Block


class Start(NamedTuple):
    device: str
    is_retry: bool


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


class Remember(NamedTuple):
    card: Device
    params: Params
    setting: Setting


class Tell(NamedTuple):
    """An event for the miner's caller. Adapters send these too."""

    kind: Kind
    fields: dict[str, Any]


class End(NamedTuple):
    error: EquihashError | None


SourceEvent = NewJob | BadJob | Syncing | Answered | Lost | Redirected
BlockEvent = Saved | Submitted | Looked | Restored
DeviceEvent = Opened | TooSmall | Solved | Finished | Timed | Failed | Exited | Measured
Input = SourceEvent | BlockEvent | DeviceEvent | Found | Stop | Tell
Action = (
    (Connect | Disconnect | Send)
    | (Save | Delete | Submit | Look)
    | (Start | Mine | Rest | Remember)
    | (Tell | End)
)


def remark(kind: Kind, message: str, **fields: Any) -> Tell:
    return Tell(kind, {"message": message, **fields})
