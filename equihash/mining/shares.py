"""A pool's side of Stratum: checking the share that a miner submits."""

import binascii
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..arguments import instance
from ..errors import InputError
from ..header import NONCE_SIZE, Header
from ..params import ZCASH, Params
from ..target import checked_target
from ..verifier import verify
from ..wire import compact_size, sha256d
from . import stratum

# Nodes refuse a block whose time is further ahead.
_MOST_SECONDS_AHEAD = 7200


@dataclass(frozen=True, slots=True)
class CheckedShare:
    """True only if it has no fault. Two shares are the same if their headers' hashes are."""

    fault: str | None  # why the pool should reject it
    header: Header | None = None  # None if it is malformed, or for another job
    difficulty: float = 0.0  # 2**243 over its hash
    is_block: bool = False  # it is valid, and meets the job's own bits; then it has no fault

    def __bool__(self) -> bool:
        return self.fault is None


def check_share(
    notify: Sequence[object], nonce1: str, submit: object, target: int, params: Params | None = None
) -> CheckedShare:
    """`notify` and `submit` are the `params` lists of `mining.notify` and `mining.submit`.

    Without `params`, those that the job names are taken, or else Zcash's.
    Nothing in `submit` makes it raise. The other arguments are the pool's, and may.
    """
    if not isinstance(notify, list | tuple) or not all(type(each) is str for each in notify[1:7]):
        raise InputError("notify must be the list of a mining.notify's parameters")
    job, block_target = _job(*notify[1:7])
    start, target = stratum.parse_nonce1(nonce1), checked_target(target)
    named = stratum.parse_params(list(notify[8:]), instance(params or ZCASH, Params, "params"))
    if params and named != params:
        raise InputError(f"the job names {named!r}, and params is {params!r}")
    size = named.solution_size
    prefix = compact_size(size)
    try:
        if not isinstance(submit, list | tuple) or len(submit) != 5:
            raise InputError("a share is a list of a worker, a job, a time, nonce2 and a solution")
        if not isinstance(submit[0], str):
            raise InputError("the worker's name is not a string")
        if submit[1] not in (notify[0], str(notify[0])):
            raise InputError("it is for another job")
        time = _field(submit[2], "the time", 4)
        nonce = start + _field(submit[3], "nonce2", NONCE_SIZE - len(start))
        sized = _field(submit[4], "the solution, with its size,", len(prefix) + size)
        if not sized.startswith(prefix):
            raise InputError(f"the solution does not start with its size, {prefix.hex()}")
    except InputError as error:
        return CheckedShare(str(error))

    seconds, solution = int.from_bytes(time, "little"), sized[len(prefix) :]
    header = job.replace(time=seconds, nonce=int.from_bytes(nonce, "little"), solution=solution)
    data = header.data
    value = int.from_bytes(sha256d(data + sized), "little")
    difficulty = stratum.DIFFICULTY_ONE / max(value, 1)
    if not 0 <= seconds - job.time <= _MOST_SECONDS_AHEAD:
        fault = "its time is before the job's, or more than two hours after it"
        return CheckedShare(fault, header, difficulty)
    if not (verdict := verify(data, solution, named)):
        return CheckedShare(f"the solution is {verdict}", header, difficulty)
    # A pool's target may be harder than the network's, and a rejected block is lost.
    if value > max(target, block_target):
        return CheckedShare("low difficulty: its hash is above the target", header, difficulty)
    return CheckedShare(None, header, difficulty, value <= block_target)


@lru_cache(maxsize=64)
def _job(*fields: str) -> tuple[Header, int]:
    header = stratum.parse_header(list(fields))
    return header, header.target


def _field(text: object, name: str, size: int) -> bytes:
    """Bare hex alone: what a lenient reader skips would let one share pass for many."""
    if isinstance(text, str) and len(text) == 2 * size:
        try:
            return binascii.a2b_hex(text)
        except ValueError:
            pass
    raise InputError(f"{name} must be {2 * size:,} hex digits")
