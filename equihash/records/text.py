"""The text of a source, decoded and read only as far as a reader needs it."""

import codecs
import io
import re
from collections.abc import Iterator

# A 4 MB block is 8 million hex digits, and its most verbose JSON a few times that.
MAX_CHARACTERS = 64 << 20  # of a line, or of one record over several
_LONG_RECORD = 1 << 16
_START_SIZE = 100
_LEFT_OPEN = re.compile(r"[\[{]\n[^]}]*")  # a bracket alone on its line does not show the form


class TooLongError(Exception):
    """What is being read may never end, so nothing after it is read."""


class Text:
    def __init__(self, chunks: Iterator[bytes], encoding: str) -> None:
        """An empty chunk is a pause: the writer may be waiting for an answer to its last line."""
        self.buffer, self.at = "", 0  # what has been read, and the first character not yet taken
        self.line = 1  # the number of that character's line
        self.is_done = False
        self._chunks = chunks
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._decode = io.IncrementalNewlineDecoder(decoder, translate=True).decode
        self._record_line, self._is_paused = 1, False

    def start_record(self) -> int:
        """Gives the current line's number. A pause right after that line will end the record."""
        self._record_line, self._is_paused = self.line, False
        return self.line

    def peek_start(self) -> str:
        """The next few characters, enough to tell a form by. Empty at the end or a pause."""
        while True:
            start = self.buffer[self.at : self.at + _START_SIZE]
            is_whole = start.endswith("\n") and not _LEFT_OPEN.fullmatch(start)
            if len(start) == _START_SIZE or is_whole or not self.read_more():
                return start

    def peek_line(self) -> str:
        """The rest of the line, with its newline. Empty at the end or a pause."""
        while not (end := self.buffer.find("\n", self.at) + 1) and self.read_more():
            pass
        line = self.buffer[self.at : end or None]
        check_size(len(line) - bool(end))
        return line

    def take_line(self) -> str:
        line = self.peek_line()
        self.at += len(line)
        self.line += line.endswith("\n")
        return line

    def skip(self, size: int) -> None:
        self.line += self.buffer.count("\n", self.at, self.at + size)
        self.at += size

    def read_more(self) -> bool:
        """False at the end or a pause.

        It doubles what is not yet taken, so that parsing again after each call takes linear
        time. It stops sooner where a record may end, since the writer may be waiting.
        """
        if self._is_paused or self.is_done:
            return False
        pieces = [self.buffer[self.at :]]
        check_size(size := (held := len(pieces[0])))
        # Only JSON is held over many lines, and it ends with a bracket.
        needs_bracket = held > _LONG_RECORD and "\n" in pieces[0]
        for chunk in self._chunks:
            if piece := self._decode(chunk):
                pieces.append(piece)
                size += len(piece)
                may_end = piece[-1] == "\n" and (not needs_bracket or piece.rstrip()[-1:] in "]}")
                if may_end or size >= min(2 * held, MAX_CHARACTERS + 1):
                    break
            elif not chunk and len(pieces) == 1 and self._ends_with_first_line():
                self._is_paused = True
                return False
        else:
            pieces.append(self._decode(b"", True))
            self.is_done = True
        self.buffer, self.at = "".join(pieces), 0
        return len(self.buffer) > held

    def _ends_with_first_line(self) -> bool:
        next_line = self.line + self.buffer.count("\n", self.at)
        return self.buffer.endswith("\n") and next_line <= self._record_line + 1


def check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise TooLongError(f"the line or record is longer than {MAX_CHARACTERS:,} characters")
