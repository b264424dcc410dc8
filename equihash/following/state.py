"""The file in which `equihash follow` keeps its place."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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


class State(NamedTuple):
    chain: str
    rules: str | None  # the chain's fingerprint at the best header; version 1 has none
    checkpoint: Checkpoint | None  # None if it started at the genesis block
    final_height: int
    is_settled: bool  # whether every source had its turn before this was saved
    is_lenient: bool  # whether it comes from version 1, and still has too little history
    ends: tuple[str, ...]  # the last hashes of runs of headers that files gave, and that passed
    height: int
    work: int
    stubs: Iterable[Stub]  # the final header's history, and every header from there to the best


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
        try:
            yield
        finally:
            with suppress(OSError):
                if not path.exists():
                    _beside(path, "lock").unlink()


def save(path: Path, state: State) -> None:
    """The caller holds the lock."""
    try:
        write_whole(path.resolve(), map(str.encode, _text_of(state)), _beside(path, "new"))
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
            fields |= {"rules": None, "settled": True, "lenient": True, "ends": []}
        rows = map(str.split, fields["headers"])
        return State(
            fields["chain"],
            fields["rules"],
            fields["checkpoint"] and Checkpoint(*fields["checkpoint"]),
            fields["final_height"],
            fields["settled"],
            fields["lenient"],
            tuple(fields["ends"]),
            fields["height"],
            int(fields["work"], 16),
            [Stub(block_hash, int(time), int(bits, 16)) for block_hash, time, bits in rows],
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


def _text_of(state: State) -> Iterator[str]:
    """In pieces, since a long sync has more headers than should be in memory."""
    fields = {
        "format": _FORMAT,
        "version": _VERSION,
        "chain": state.chain,
        "rules": state.rules,
        "checkpoint": state.checkpoint,
        "final_height": state.final_height,
        "settled": state.is_settled,
        "lenient": state.is_lenient,
        "ends": state.ends,
        "height": state.height,
        "work": f"{state.work:#x}",  # not every program that rewrites JSON keeps its digits
        "headers": [],
    }
    yield json.dumps(fields, indent=1).removesuffix("]\n}")
    # This comes to the same as `_checksum`.
    before, key, after = json.dumps(fields, sort_keys=True).partition('"headers": [')
    digest, comma = hashlib.sha256((before + key).encode()), ""
    for stub in state.stubs:
        row = f'"{stub.hash} {stub.time} {stub.bits:08x}"'
        digest.update((f", {row}" if comma else row).encode())
        yield f"{comma}\n  {row}"
        comma = ","
    digest.update(after.encode())
    yield f'\n ],\n "sha256": "{digest.hexdigest()}"\n}}\n'


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
