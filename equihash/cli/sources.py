"""Command-line arguments that name or hold input."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..records import source
from ..system import folders
from ..wire.hex_text import BLANK, QUOTES

_LITERAL = re.compile(rf"[{BLANK}]*[\[{{].*|[0-9a-fA-FxX,{QUOTES}{BLANK}]+|.{{255,}}", re.DOTALL)


class Reader(source.Reader):
    def entries(self, arguments: Sequence[str]) -> source.Placed:
        """Every entry of each argument, which is `-`, a file, a folder, or the text itself."""
        for number, argument in enumerate(arguments, start=1):
            # Unlike pathlib, os.path does not raise for a name that is too long to be a file's.
            if not os.path.exists(argument) and _LITERAL.fullmatch(argument):  # noqa: PTH110
                yield from self.of_chunks(iter([os.fsencode(argument)]), f"argument {number}")
            else:
                yield from self.of_file(0, "stdin") if argument == "-" else self.of_path(argument)


def total_size(arguments: Sequence[str]) -> int | None:
    """The size of the files that the arguments name, or None if some input is a stream."""
    size = 0
    for argument in arguments:
        with suppress(OSError, ValueError):  # it is the text itself, or reading it will say why
            files = folders.walk(argument)
            size += sum(Path(name).stat().st_size for name, fault in files if not fault)
    return None if "-" in arguments else size
