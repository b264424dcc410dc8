"""Text: hex, JSON and tables, in any mixture, holding no more than one record at a time."""

import re

from ..errors import InputError
from ..wire.blocks import Remark
from ..wire.cursor import Cursor, TooLongError
from ..wire.hex_text import BLANK
from . import json_text
from .entry import Entry
from .lines import Lines
from .wrapping import Digits, Tokens

_BEFORE_JSON = re.compile(rf"[,{BLANK}]*+(?=[\[{{])")
_AFTER_JSON = re.compile(rf"[,{BLANK}]*+")


def tokens(cursor: Cursor, *, split: bool) -> Tokens:
    lines, unanswered = Lines(), None
    while True:
        number = cursor.start_record()
        try:
            if not (start := cursor.peek()):
                yield Digits(number)
                yield from (errors := lines.finish())
                if cursor.is_done:
                    return
                if unanswered and not errors:  # the writer has paused, and may be waiting
                    yield Entry(unanswered, Remark("there is nothing to check on this line"))
                unanswered = None
            elif before := _BEFORE_JSON.match(start):
                yield Digits(number)
                yield from lines.finish()
                cursor.take(before.end())
                unanswered = number
                for token in json_text.tokens(cursor, split=split):
                    unanswered = None
                    yield token
                cursor.take(_AFTER_JSON.match(cursor.peek()).end())  # type: ignore[union-attr]
            else:
                found = lines.tokens(number, cursor.take_until("\n"))
                cursor.take(1)
                unanswered = number if found in ([], [Digits(number)]) else None
                yield from found
        except TooLongError as error:
            yield Entry(number, error)
            return
        except InputError as error:
            yield Entry(number, error)
            cursor.take_until("\n")
