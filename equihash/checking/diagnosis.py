"""Why a solution fails: common mistakes that would explain it, and where its tree breaks a rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .. import reference
from ..chain.chain import users_by_params
from ..params import Params
from ..solution import BytesLike, Solution, as_bytes, params_of, unpack, without_prefix
from ..verdict import Reason, Verdict
from ..verifier import verify
from ..wire import DATA_SIZE

_LEAVES_SHOWN = 4
_VERUS_VERSION = (0x10004).to_bytes(4, "little")
# Where the fields of 32 bytes start that may have been copied as nodes show them.
_BACKWARDS = {
    "the nonce's": (108,),
    "the hashes'": (4, 36, 68),
    "the hashes' and the nonce's": (4, 36, 68, 108),
}


def hints(data: bytes, solution: bytes, params: Params) -> Iterator[str]:
    """The other parameters, or corrections to the input, with which a failing solution is valid."""
    chains = [each for each in users_by_params().items() if verify(data, solution, each[0])]
    for other, users in chains:
        yield f"it holds under {other.spelled}, as in {', '.join(name for _, name in users)}"
    if verify(data, without_prefix(solution, params), params):
        yield "it holds without the compact size that it starts with"
    elif len(solution) != (size := params.solution_size) and not chains:
        yield f"a {params} solution has {size:,} bytes, and this has {len(solution):,}"
    if len(data) != DATA_SIZE:
        return
    for what, fields in _BACKWARDS.items():
        corrected = bytearray(data)
        for at in fields:
            corrected[at : at + 32] = data[at : at + 32][::-1]
        if verify(corrected, solution, params):
            yield f"it holds with {what} bytes reversed, since nodes show them backwards"
    if data.startswith(_VERUS_VERSION):
        yield "version 0x10004 is Verus's, whose proof of work is not Equihash"


@dataclass(frozen=True)
class Explanation:
    """True only for a valid solution.

    Level 1 joins leaves, and level k gives the root. Pairs and positions count from 0.
    """

    verdict: Verdict
    indices: tuple[int, ...] = ()
    leaves: tuple[str, ...] = ()  # the first few indices' strings, as hex of their n bits
    level: int | None = None  # with `pair`, the first place that breaks the verdict's rule
    pair: int | None = None
    detail: str = ""

    def __bool__(self) -> bool:
        return self.verdict.valid


def explain(
    data: BytesLike, solution: Solution | BytesLike, params: Params | None = None
) -> Explanation:
    """What the author of another implementation needs to find where theirs differs."""
    params = params_of(solution, params)
    data, solution = as_bytes(data, "data"), as_bytes(solution, "solution")
    verdict = verify(data, solution, params)
    if verdict.reason == Reason.WRONG_LENGTH:
        return Explanation(verdict, detail=f"{len(solution)} bytes, not {params.solution_size}")
    indices = unpack(solution, params.index_bits)
    strings = [reference.string(data, index, params) for index in indices]
    leaves = tuple(
        (string << -params.n % 8).to_bytes(params.string_bytes).hex()
        for string in strings[:_LEAVES_SHOWN]
    )
    for reason, level, pair, detail in breaks(indices, strings, params):
        if reason == verdict.reason:
            return Explanation(verdict, indices, leaves, level, pair, detail)
    return Explanation(verdict, indices, leaves)


class Break(NamedTuple):
    reason: Reason
    level: int
    pair: int
    detail: str


def breaks(indices: tuple[int, ...], xors: list[int], params: Params) -> Iterator[Break]:
    """Each rule that a tree breaks, at each place. `xors` are the strings of its indices."""
    for level in range(1, params.k + 1):
        half = 1 << level - 1
        for pair, start in enumerate(range(0, len(indices), 2 * half)):
            left, right = indices[start : start + half], indices[start + half : start + 2 * half]
            if shared := set(left) & set(right):
                yield Break(Reason.DUPLICATE_INDICES, level, pair, f"both sides hold {min(shared)}")
            if left[0] >= right[0]:
                yield Break(Reason.OUT_OF_ORDER, level, pair, f"{left[0]} comes before {right[0]}")
            a, b = (
                reference.digit(xor, level - 1, params) for xor in xors[2 * pair : 2 * pair + 2]
            )
            if a != b:
                yield Break(Reason.NO_COLLISION, level, pair, f"the digits are {a:#x} and {b:#x}")
        xors = [a ^ b for a, b in zip(xors[::2], xors[1::2], strict=True)]
    if last := reference.digit(xors[0], params.k, params):
        yield Break(Reason.NONZERO_ROOT, params.k, 0, f"the root's last digit is {last:#x}")
