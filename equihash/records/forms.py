"""Says which reader a source gets. To add a form of file, write its reader and name it here."""

import json
import re
from collections.abc import Iterable, Iterator

from ..errors import InputError
from ..wire.blocks import Remark
from ..wire.lookahead import Lookahead
from . import binary, block_file, byte_lines, json_text
from .record import Entry
from .table import Table
from .text import Text, TooLongError

_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x19\ufffd]")
# A header in hex, or the one short line that a pipe's writer has sent so far.
_SURELY_TEXT = re.compile(rb"[0-9a-fA-F]{280}|\A.{0,30}\n\Z")


def encoding_of(head: bytes) -> str | None:
    """The encoding of a source that starts with `head`. None if a tenth of `head` is not text."""
    encoding = json.detect_encoding(head)
    if encoding.endswith(("-le", "-be")) and not head[:8].decode(encoding, "replace").isascii():
        encoding = "utf-8"  # with no byte-order mark, a header's version can pass for UTF-16
    decoded = head.decode(encoding, "replace")
    is_text = 10 * len(_NOT_TEXT.findall(decoded)) <= len(decoded) or _SURELY_TEXT.search(head)
    return encoding if is_text else None


def binary_entries(buffer: Lookahead, split: bool) -> Iterator[Entry]:
    """A binary source has one form throughout."""
    if split and block_file.starts(buffer):
        return block_file.entries(buffer)
    return binary.entries(buffer, split)


def _next_in_text(text: Text, table: Table, split: bool) -> Iterable[Entry]:
    """Text may mix forms, so each record's first line chooses its reader."""
    if json_text.starts(text.peek_start()):  # not the whole line, which may be of any length
        return json_text.entries(text, split)
    if (entries := table.entries(text)) is not None:
        return entries
    return byte_lines.entries(text, split)


def text_entries(text: Text, split: bool) -> Iterator[Entry]:
    table, unanswered = Table(), None
    try:
        while True:
            number = text.start_record()
            if text.peek_start():
                unanswered = number
                for entry in _next_in_text(text, table, split):
                    unanswered = None
                    table.count(entry[0])
                    yield entry
            elif text.is_done:
                return
            elif unanswered:  # the writer has paused, and may be waiting
                yield unanswered, Remark("there is nothing to check on this line")
                unanswered = None
    except TooLongError as error:
        yield text.line, InputError(str(error))
