"""The file in which `equihash follow` keeps its place."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from ..errors import InputError
from ..system.storage import write_whole

_FORMAT, _VERSION = "equihash-follow", 2


class Checkpoint(NamedTuple):
    height: int
    hash: str


class State(NamedTuple):
    """The file's fields, beside `format`, `version`, and `sha256` over all the others.

    The defaults are for version 1. Loading takes about 600 bytes of memory for each header.
    """

    chain: str
    checkpoint: Checkpoint | None  # None if it started at the genesis block
    final_height: int  # no header up to this height can be replaced
    height: int  # the best header's, as is `work`
    work: int
    # The hash, time and bits of each, from the final header's history to the best header.
    headers: Iterable[tuple[str, int, int]]
    rules: str | None = None  # a digest of the chain's rules up to `height`
    settled: bool = True  # whether it was saved at the end of a round with no source at fault
    lenient: bool = True  # whether it comes from version 1, and still lacks a rule's history
    # The hash and height at which each branch of recent files ended, so that those pass again.
    ends: Sequence[tuple[str, int]] = ()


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
        write_whole(path.resolve(), _pieces(state), _beside(path, "new"))
    except OSError as error:
        raise InputError(f"cannot save the state in {path}: {error.strerror}") from None


def load(path: Path) -> State | None:
    """None if there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] == _FORMAT and fields["version"] > _VERSION:
            raise InputError(f"the state in {path} is of a later release; upgrade this program")
        stated = fields.pop("sha256")
        if stated != hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest():
            raise ValueError
        del fields["format"], fields["version"]
        rows = map(str.split, fields["headers"])
        return State(**fields)._replace(
            checkpoint=fields["checkpoint"] and Checkpoint(*fields["checkpoint"]),
            work=int(fields["work"], 16),
            headers=[(own, int(time), int(bits, 16)) for own, time, bits in rows],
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
    """A hidden file, so that it may lie in a folder of headers. Links to one state share it."""
    real = path.resolve()
    return real.parent / f".{real.name}.{suffix}"


def _pieces(state: State) -> Iterator[bytes]:
    """The file's text in pieces, since a long sync has more headers than should be in memory."""
    # Not every program that rewrites JSON keeps the digits of a large number, so the work is text.
    own = {"format": _FORMAT, "version": _VERSION, "work": f"{state.work:#x}", "headers": []}
    text = json.dumps(state._asdict() | own, sort_keys=True).removesuffix("}")
    before, key, after = text.partition('"headers": [')
    rows = (
        f'{", " if number else ""}"{block_hash} {time} {bits:08x}"'
        for number, (block_hash, time, bits) in enumerate(state.headers)
    )
    digest = hashlib.sha256()
    for piece in map(str.encode, itertools.chain([before, key], rows, [after])):
        digest.update(piece)
        yield piece
    digest.update(b"}")
    yield f', "sha256": "{digest.hexdigest()}"}}\n'.encode()
