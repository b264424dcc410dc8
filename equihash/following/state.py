"""The file in which `equihash follow` keeps its place."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from ..errors import InputError
from ..system.storage import write_whole

_FORMAT, _VERSION = "equihash-follow", 2


class Checkpoint(NamedTuple):
    height: int
    hash: str

    def __str__(self) -> str:
        return f"{self.height}:{self.hash}"


class Stub(NamedTuple):
    """What is kept of a header."""

    hash: str
    time: int
    bits: int


class Run(NamedTuple):
    """Linked headers, with the height and the work of the last."""

    height: int
    work: int
    stubs: tuple[Stub, ...]


class State(NamedTuple):
    chain: str
    rules: str | None  # the chain's fingerprint at the best header; version 1 has none
    checkpoint: Checkpoint | None  # None if it started at the genesis block
    final_height: int
    is_settled: bool  # whether every source had its turn before this was saved
    latest: Run  # ends with the best header
    final: Run | None  # ends with the final header, if `latest` does not reach back far enough


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system releases the lock when the process ends, in whatever way."""
    with ExitStack() as stack:
        try:
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(_beside(path, "lock"), timeout=0))
            _beside(path, "new").unlink(missing_ok=True)
        except filelock.Timeout:
            raise InputError(f"another process is using the state in {path}") from None
        except OSError as error:
            raise InputError(f"cannot lock the state in {path}: {error.strerror}") from None
        yield


def save(path: Path, state: State) -> None:
    """The caller holds the lock."""
    fields = {
        "format": _FORMAT,
        "version": _VERSION,
        "chain": state.chain,
        "rules": state.rules,
        "checkpoint": state.checkpoint,
        "final_height": state.final_height,
        "settled": state.is_settled,
        **_fields_of(state.latest),
        "final": state.final and _fields_of(state.final),
    }
    text = json.dumps(fields | {"sha256": _checksum(fields)}, indent=1)
    try:
        write_whole(path.resolve(), f"{text}\n".encode(), _beside(path, "new"))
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
        if fields["version"] == 1:
            fields |= {"rules": None, "settled": True, "final": None}
        return State(
            fields["chain"],
            fields["rules"],
            fields["checkpoint"] and Checkpoint(*fields["checkpoint"]),
            fields["final_height"],
            fields["settled"],
            _run_in(fields),
            fields["final"] and _run_in(fields["final"]),
        )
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


def _beside(path: Path, suffix: str) -> Path:
    """Hidden, so that a folder of headers may hold it. Links to one state share it."""
    real = path.resolve()
    return real.parent / f".{real.name}.{suffix}"


def _fields_of(run: Run) -> dict[str, Any]:
    return {
        "height": run.height,
        "work": f"{run.work:#x}",  # not every program that rewrites JSON keeps its digits
        "headers": [f"{stub.hash} {stub.time} {stub.bits:08x}" for stub in run.stubs],
    }


def _run_in(fields: dict[str, Any]) -> Run:
    rows = map(str.split, fields["headers"])
    stubs = (Stub(block_hash, int(time), int(bits, 16)) for block_hash, time, bits in rows)
    return Run(fields["height"], int(fields["work"], 16), tuple(stubs))


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
