"""The file in which `equihash follow` keeps its place."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from .._machine.storage import write_whole
from ..chain.chain import Chain
from ..errors import InputError
from .branches import Branches, Stub

_FORMAT, _VERSION = "equihash-follow", 1


class Checkpoint(NamedTuple):
    height: int
    hash: str

    def __str__(self) -> str:
        return f"{self.height}:{self.hash}"


class State(NamedTuple):
    checkpoint: Checkpoint | None  # None if it started at the genesis block
    branches: Branches


def save(path: Path, state: State) -> None:
    branches = state.branches
    fields = {
        "format": _FORMAT,
        "version": _VERSION,
        "chain": branches.chain.name,
        "checkpoint": state.checkpoint,
        "height": branches.best.height,
        "work": f"{branches.best.work:#x}",  # not every program that rewrites JSON keeps its digits
        "final_height": branches.floor,
        "headers": [f"{stub.hash} {stub.time} {stub.bits:08x}" for stub in branches.kept()],
    }
    text = json.dumps(fields | {"sha256": _checksum(fields)}, indent=1)
    try:
        write_whole(path.resolve(), f"{text}\n".encode())
    except OSError as error:
        raise InputError(f"cannot save the state in {path}: {error.strerror}") from None


def load(path: Path) -> State | None:
    """None if there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] == _FORMAT and fields["version"] > _VERSION:
            raise InputError(f"the state in {path} is of a later release; upgrade this program")
        if fields.pop("sha256") != _checksum(fields):
            raise ValueError
        rows = map(str.split, fields["headers"])
        stubs = [Stub(block_hash, int(time), int(bits, 16)) for block_hash, time, bits in rows]
        height, work, floor = fields["height"], int(fields["work"], 16), fields["final_height"]
        checkpoint = fields["checkpoint"] and Checkpoint(*fields["checkpoint"])
        return State(checkpoint, Branches(Chain.named(fields["chain"]), stubs, height, work, floor))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read the state in {path}: {error.strerror}") from None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{path} is damaged, or is no state of this command. It is left as it is; to start "
            "again, remove it"
        ) from None


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
