"""The next bytes of a run, which is read only as far as it is needed."""

import re
from collections import deque
from collections.abc import Iterator

# Longer than anything that is searched for.
_OVERLAP = 256


class Lookahead:
    def __init__(self, pieces: Iterator[tuple[int | None, bytes]]) -> None:
        """Each piece comes with the number of its line, or in a binary file with None."""
        self.data = bytearray()
        self.line: int | None = None  # of the latest piece
        self._pieces = pieces
        self._taken = 0
        self._lines: deque[tuple[int, int]] = deque()  # where each starts in the run; its number
        self._widths = 0, 0  # of the latest two lines

    @classmethod
    def of(cls, raw: bytes) -> "Lookahead":
        """As if the bytes stood on one line, numbered 0."""
        return cls(iter([(0, raw)]))

    def has(self, size: int) -> bool:
        """Reads on until there are that many bytes. False if the run ends first."""
        while len(self.data) < size:
            if (piece := next(self._pieces, None)) is None:
                return False
            self.line, raw = piece
            if self.line is not None:
                self._lines.append((self._taken + len(self.data), self.line))
                self._widths = self._widths[1], len(raw)
            self.data += raw
        return True

    @property
    def position(self) -> int:
        """The first byte's line, or in a binary file its offset."""
        while len(self._lines) > 1 and self._lines[1][0] <= self._taken:
            self._lines.popleft()
        return self._lines[0][1] if self._lines else self._taken

    def ends_at(self, size: int) -> bool:
        """Whether the run, or the latest line that was read, ends after that many bytes."""
        return len(self.data) == size and (self.line is not None or not self.has(size + 1))

    def take(self, size: int) -> bytes:
        taken = bytes(self.data[:size])
        del self.data[:size]
        self._taken += len(taken)
        return taken

    def read(self, size: int) -> bytes:
        """As a file's."""
        self.has(size)
        return self.take(size)

    def pass_over(self, until: re.Pattern[bytes] | None, line: int = -1) -> Iterator[bytes]:
        """Takes all before the next match, or the rest of the run, and yields it in parts.

        Given the `line` on which a record starts, it also stops where that record's lines end.
        """
        while not (until and (found := until.search(self.data))):
            if len(self.data) > 2 * _OVERLAP:
                yield self.take(len(self.data) - _OVERLAP)
                _ = self.position  # forgets the lines that are gone
            if (line >= 0 and self._is_last_line(line)) or not self.has(len(self.data) + 1):
                yield self.take(len(self.data))
                return
        yield self.take(found.start())

    def skip(self, until: re.Pattern[bytes] | None = None, line: int = -1) -> int:
        return sum(map(len, self.pass_over(until, line)))

    def _is_last_line(self, first: int) -> bool:
        """A record lies on one line, or is wrapped, and then only its last line is short."""
        return self.line == first or self._widths[1] + 1 < self._widths[0]
