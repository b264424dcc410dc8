"""Cuts a run of bytes, fed in pieces, into the headers that it holds."""

import re
from collections import deque
from collections.abc import Iterator

from ..errors import InputError
from ..header import DATA_SIZE
from ..params import MAX_SOLUTION_SIZE
from ..wire import read_compact_size
from .entry import MAX_CHARACTERS, Entry

# A count, then the coinbase's version. Where a header's version has zeros, this has none.
_TRANSACTIONS = re.compile(
    rb"(?:[\x01-\xfc]|\xfd..|\xfe....)[\x01-\x0f]\0\0[\0\x80].{40}", re.DOTALL
)
_LOOKAHEAD = DATA_SIZE + 9


class Collector:
    """Takes the whole run as one entry."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._starts: deque[tuple[int, int]] = deque()  # of each piece: its offset and position
        self._consumed = 0
        self._abandoned = False
        self.in_transactions = False

    def feed(self, position: int, piece: bytes) -> Iterator[Entry]:
        if self._abandoned:
            return
        self._starts.append((self._consumed + len(self._buffer), position))
        self._buffer += piece
        try:
            yield from self._cut()
            if 2 * len(self._buffer) > MAX_CHARACTERS:
                raise InputError(f"the input is longer than {MAX_CHARACTERS // 2:,} bytes")
        except InputError as error:
            self._abandoned = True  # nothing says where the next header starts
            yield Entry(self._position(), error)

    def finish(self) -> Iterator[Entry]:
        if self._buffer and not (self._abandoned or self.in_transactions):
            yield Entry(self._position(), bytes(self._buffer))

    def _cut(self) -> Iterator[Entry]:
        return iter(())

    def _position(self) -> int:
        return self._starts[0][1]

    def _drop(self, size: int) -> None:
        del self._buffer[:size]
        self._consumed += size
        while self._starts and (
            not self._buffer or (len(self._starts) > 1 and self._starts[1][0] <= self._consumed)
        ):
            self._starts.popleft()


class Splitter(Collector):
    """Yields each whole header, and skips a block's transactions. What is left over comes last."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = b""

    def _cut(self) -> Iterator[Entry]:
        while True:
            if self._latest and not self.in_transactions:
                self.in_transactions = _TRANSACTIONS.match(self._buffer) is not None
            if self.in_transactions and not self._skip_transactions():
                return
            if (sized := read_compact_size(self._buffer, DATA_SIZE)) is None:
                return
            size, start = sized
            if size > MAX_SOLUTION_SIZE:
                raise InputError(f"the header announces a solution of {size:,} bytes")
            if start + size > len(self._buffer):
                return
            self._latest = bytes(self._buffer[:start])
            yield Entry(self._position(), bytes(self._buffer[: start + size]))
            self._drop(start + size)

    def _skip_transactions(self) -> bool:
        """Whether another block follows. Transactions differ by chain, so they are not parsed.

        The next header has this one's version and solution size, a previous hash that starts with
        four zero bits, and bits of a usual exponent.
        """
        version, size = re.escape(self._latest[:4]), re.escape(self._latest[DATA_SIZE:])
        pattern = version + rb".{31}[\0-\x0f].{71}[\x18-\x20].{32}" + size
        found = re.search(pattern, self._buffer, re.DOTALL)
        self._drop(found.start() if found else max(0, len(self._buffer) - _LOOKAHEAD))
        self.in_transactions = not found
        return bool(found)


class BinarySplitter(Splitter):
    def _position(self) -> int:
        return self._consumed
