"""The C verifier, for one solution or many."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

from ._machine.host import thread_count
from ._machine.native import c_params, ffi, lib
from ._machine.threads import spread
from .params import Params
from .solution import BytesLike, Solution, as_bytes, params_of
from .verdict import Reason, Verdict

# Indexed by equihash_verdict.
_VERDICTS = (Verdict(), *map(Verdict, Reason))
# Milliseconds of work: enough to hide the call, little enough for Ctrl-C and for even shares.
_PAIRS_PER_BATCH = 256


def verify(
    data: BytesLike, solution: Solution | BytesLike, params: Params | None = None
) -> Verdict:
    """Checks `solution` against `data`, every byte hashed before the index, nonce included.

    Without `params`, a `Solution`'s own are taken, and for bytes Zcash's.
    """
    params = params_of(solution, params)
    data, solution = as_bytes(data, "data"), as_bytes(solution, "solution")
    struct = c_params(params)
    scratch = ffi.new("char[]", lib.equihash_verify_scratch_size(struct))
    code: int = lib.equihash_verify(struct, data, len(data), solution, len(solution), scratch)
    return _VERDICTS[code]


def verify_many(
    pairs: Iterable[tuple[BytesLike, Solution | BytesLike]],
    params: Params | None = None,
    *,
    threads: int | None = None,
) -> list[Verdict]:
    """The verdicts of (data, solution) pairs, in order. `threads=None` uses every core."""
    threads = thread_count(threads)
    params_of(None, params)  # for its error

    def batches() -> Iterator[tuple[list[tuple[bytes, bytes]], Params]]:
        copies = (
            (
                params or params_of(solution, None),
                (as_bytes(data, "data"), as_bytes(solution, "solution")),
            )
            for data, solution in pairs
        )
        for own, run in groupby(copies, itemgetter(0)):
            while batch := [pair for _, pair in islice(run, _PAIRS_PER_BATCH)]:
                yield batch, own

    verdicts: list[Verdict] = []
    stream = batches()
    # A few batches for each thread at a time, so that a long stream is never held whole.
    while wave := list(islice(stream, 8 * threads)):
        for batch_verdicts in spread(lambda batch: verify_batch(*batch), wave, threads):
            verdicts += batch_verdicts
    return verdicts


def verify_batch(batch: list[tuple[bytes, bytes]], params: Params) -> list[Verdict]:
    """One call of the C library, on this thread."""
    struct = c_params(params)
    parts = [part for pair in batch for part in pair]
    codes = ffi.new("equihash_verdict[]", len(batch))
    scratch = ffi.new("char[]", lib.equihash_verify_scratch_size(struct))
    sizes = list(map(len, parts))
    lib.equihash_verify_many(struct, len(batch), b"".join(parts), sizes, codes, scratch)
    return [_VERDICTS[code] for code in codes]
