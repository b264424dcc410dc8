"""What a miner and its worker send each other: pickles, each after its length."""

import pickle
import struct
from typing import NamedTuple

from ..device import Choice, Device
from ..params import Params

LENGTH = struct.Struct("<I")


class Setup(NamedTuple):
    """The miner's first message. Each later one is an `Assignment` or a `Rest`."""

    choice: Choice
    threads: int
    memory: int | None
    is_retry: bool


class Assignment(NamedTuple):
    """Inputs to solve: `prefix`, and then each of `counts` in the bytes that are left."""

    number: int
    params: Params
    prefix: bytes
    counts: range
    target: int


class Rest(NamedTuple):
    number: int


class Opened(NamedTuple):
    params: Params
    device: Device


class TooSmall(NamedTuple):
    params: Params
    reason: str


class Solved(NamedTuple):
    """Counts since the last such message."""

    nonces: int = 0
    solutions: int = 0
    dropped: int = 0


class Found(NamedTuple):
    """A verified header that meets an assignment's target."""

    number: int
    header: bytes


class Finished(NamedTuple):
    """Nothing more will be found for the message with this number, or any before it."""

    number: int


class Failed(NamedTuple):
    reason: str


class Logged(NamedTuple):
    level: int
    text: str


Report = Opened | TooSmall | Solved | Found | Finished | Failed | Logged


def encode(message: Setup | Assignment | Rest | Report) -> bytes:
    body = pickle.dumps(message)
    return LENGTH.pack(len(body)) + body
