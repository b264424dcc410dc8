"""The C verifier, for one solution or many."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Generic, TypeVar

from .errors import WrongTypeError
from .params import ZCASH, Params
from .solution import BytesLike, Solution, as_bytes, params_of
from .system.host import thread_count
from .system.native import c_params, ffi, lib
from .verdict import Reason, Verdict

T = TypeVar("T")

# Indexed by equihash_verdict.
_VERDICTS = (Verdict(), *map(Verdict, Reason))
# Milliseconds of work: enough to hide the call, little enough for Ctrl-C and for even shares.
_PAIRS_PER_BATCH = 256
_BYTES_PER_BATCH = 1 << 20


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
    verdicts: list[Verdict] = []
    with closing(Batches[None](threads, lambda _, batch: verdicts.extend(batch))) as batches:
        for pair in pairs:
            try:
                data, solution = pair
            except (TypeError, ValueError):
                raise WrongTypeError(
                    f"each item must be a pair (data, solution), not a {type(pair).__name__}. "
                    "For headers, use equihash.check, or give (header.data, header.solution)"
                ) from None
            own = params or params_of(solution, None)
            batches.add(None, as_bytes(data, "data"), as_bytes(solution, "solution"), own)
        batches.flush()
    return verdicts


class Batches(Generic[T]):
    """Verifies a stream on several threads, and never holds it whole.

    `on_verdicts` gets items and their verdicts in order, on the thread that adds them.
    """

    def __init__(self, threads: int, on_verdicts: Callable[[list[T], list[Verdict]], None]) -> None:
        self._threads = threads
        self._on_verdicts = on_verdicts
        self._pool = ThreadPoolExecutor(threads, "equihash-verify")
        self._running: deque[tuple[list[T], Future[list[Verdict]]]] = deque()
        self._items: list[T] = []
        self._pairs: list[tuple[bytes, bytes]] = []
        self._size = 0  # of the pairs
        self._params = ZCASH

    def add(self, item: T, data: bytes, solution: bytes, params: Params) -> None:
        if params is not self._params:
            if params != self._params:
                self._send()
            self._params = params
        self._items.append(item)
        self._pairs.append((data, solution))
        self._size = len(data) + len(solution) + (self._size if len(self._pairs) > 1 else 0)
        if len(self._items) == _PAIRS_PER_BATCH or self._size > _BYTES_PER_BATCH:
            self._send()

    def flush(self) -> None:
        """Gives every pending verdict. The calling thread verifies the last batch itself."""
        items, pairs, self._items, self._pairs = self._items, self._pairs, [], []
        verdicts = _verify_batch(pairs, self._params) if items else []
        self._collect(leaving=0)
        if items:
            self._on_verdicts(items, verdicts)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _send(self) -> None:
        items, pairs, self._items, self._pairs = self._items, self._pairs, [], []
        if items and self._threads == 1:
            self._on_verdicts(items, _verify_batch(pairs, self._params))
        elif items:
            self._running.append((items, self._pool.submit(_verify_batch, pairs, self._params)))
            self._collect(leaving=4 * self._threads)

    def _collect(self, leaving: int) -> None:
        while len(self._running) > leaving:
            items, future = self._running.popleft()
            self._on_verdicts(items, future.result())


def _verify_batch(batch: list[tuple[bytes, bytes]], params: Params) -> list[Verdict]:
    """One call of the C library, on this thread."""
    struct = c_params(params)
    parts = [part for pair in batch for part in pair]
    codes = ffi.new("equihash_verdict[]", len(batch))
    scratch = ffi.new("char[]", lib.equihash_verify_scratch_size(struct))
    sizes = list(map(len, parts))
    lib.equihash_verify_many(struct, len(batch), b"".join(parts), sizes, codes, scratch)
    return [_VERDICTS[code] for code in codes]
