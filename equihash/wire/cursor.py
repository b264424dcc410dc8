"""The next characters of a text, which is read only as far as it is needed."""

import codecs
import io
import re
from collections.abc import Callable, Iterator

from ..errors import InputError

# A 4 MB block is 8 million hex digits, and its most verbose JSON a few times that.
MAX_CHARACTERS = 64 << 20  # of a line, or of one record over several
_PEEK = 80


class TooLongError(InputError):
    """What is being read may never end, so nothing after it is read."""


class Cursor:
    def __init__(self, chunks: Iterator[bytes], encoding: str) -> None:
        """An empty chunk is a pause: the writer may be waiting for an answer to its last line."""
        self.line = 1
        self.record_line = 1
        self.is_done = False
        self._chunks = chunks
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._decode = io.IncrementalNewlineDecoder(decoder, translate=True).decode
        self._text, self._at, self._has_whole_line, self._is_paused = "", 0, False, False

    def start_record(self) -> int:
        """Gives the line. A pause right after that line will count as the record's end."""
        self.record_line, self._is_paused = self.line, False
        return self.line

    def peek(self) -> str:
        """The start of what is left of the line, with its newline. Empty at an end or a pause."""
        while True:
            start, newline, _ = self._text[self._at : self._at + _PEEK].partition("\n")
            if newline or len(start) == _PEEK or not self._read():
                return start + newline

    def buffered(self) -> tuple[str, int]:
        """What has been read, and where in it the cursor stands."""
        return self._text, self._at

    def take(self, size: int) -> str:
        if self._at == len(self._text) and size:
            self._read()
        taken = self._text[self._at : self._at + size]
        self._at += len(taken)
        self.line += taken.count("\n")
        return taken

    def take_until(self, character: str) -> str:
        return self._take_to(lambda: self._text.find(character, self._at))

    def take_while(self, pattern: re.Pattern[str]) -> str:
        """`pattern` is a repetition, so it always matches."""
        return self._take_to(lambda: pattern.match(self._text, self._at).end())  # type: ignore[union-attr]

    def _take_to(self, find_end: Callable[[], int]) -> str:
        parts, size = [], 0
        while True:
            is_found = 0 <= (end := find_end()) < len(self._text)
            parts.append(self.take((end if is_found else len(self._text)) - self._at))
            if (size := size + len(parts[-1])) > MAX_CHARACTERS:
                raise TooLongError(f"the line is longer than {MAX_CHARACTERS:,} characters")
            if is_found or not self._read():
                return "".join(parts)

    def _read(self) -> bool:
        if self._is_paused:
            return False
        for chunk in self._chunks:
            if text := self._decode(chunk):
                self._text, self._at = self._text[self._at :] + text, 0
                self._has_whole_line = text.endswith("\n")
                return True
            if not chunk and self._has_whole_line and self.line <= self.record_line + 1:
                self._is_paused = True
                return False
        text, self.is_done = self._decode(b"", True), True
        self._text += text
        return bool(text)
