"""The next bytes of a run, which is read only as far as it is needed."""

import re
from collections import deque
from collections.abc import Iterator

# Longer than anything that is searched for.
_OVERLAP = 256


class Window:
    def __init__(self, pieces: Iterator[tuple[int | None, bytes]]) -> None:
        """Each piece comes with the number of its line, or in a binary file with None."""
        self.data = bytearray()
        self.dropped = 0
        self._pieces = pieces
        self._lines: deque[tuple[int, int]] = deque()  # where each starts in the run; its number

    def has(self, size: int) -> bool:
        """Reads on until there are that many bytes. False if the run ends first."""
        while len(self.data) < size:
            if (piece := next(self._pieces, None)) is None:
                return False
            if (line := piece[0]) is not None:
                self._lines.append((self.dropped + len(self.data), line))
            self.data += piece[1]
        return True

    @property
    def position(self) -> int:
        """The first byte's line, or in a binary file its offset."""
        while len(self._lines) > 1 and self._lines[1][0] <= self.dropped:
            self._lines.popleft()
        return self._lines[0][1] if self._lines else self.dropped

    def ends_at(self, size: int) -> bool:
        """Whether the run, or the latest line that was read, ends after that many bytes."""
        return len(self.data) == size and (bool(self._lines) or not self.has(size + 1))

    def take(self, size: int) -> bytes:
        taken = bytes(self.data[:size])
        del self.data[:size]
        self.dropped += len(taken)
        _ = self.position  # forgets the lines that are gone
        return taken

    def pass_over(self, until: re.Pattern[bytes] | None = None) -> Iterator[bytes]:
        """Takes all before the next match, or the rest of the run, and yields it in parts."""
        while not (until and (found := until.search(self.data))):
            if len(self.data) > 2 * _OVERLAP:
                yield self.take(len(self.data) - _OVERLAP)
            if not self.has(len(self.data) + 1):
                yield self.take(len(self.data))
                return
        yield self.take(found.start())

    def skip(self, until: re.Pattern[bytes] | None = None) -> int:
        return sum(map(len, self.pass_over(until)))
