"""Command-line arguments that name or hold input."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence

from ..errors import InputError
from ..formats import source
from ..formats.hex_text import BLANK, QUOTES

_LITERAL = re.compile(rf"[{BLANK}]*[\[{{].*|[0-9a-fA-FxX,{QUOTES}{BLANK}]+|.{{255,}}", re.DOTALL)


def entries(
    arguments: Sequence[str], *, split: bool = True
) -> Iterator[tuple[str, source.Content]]:
    """Every entry of each argument, which is `-`, a file, or the text itself."""
    for number, argument in enumerate(arguments, start=1):
        try:
            stream, name = _open(argument, number)
            with stream:
                yield from source.read(stream, name, split=split)
        except OSError as error:
            yield argument, InputError(error.strerror or str(error))


def _open(argument: str, number: int) -> tuple[io.BufferedReader, str]:
    if argument == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False), "stdin"
    # Unlike pathlib, this takes a name too long for any file.
    if not os.path.exists(argument) and _LITERAL.fullmatch(argument):  # noqa: PTH110
        return io.BufferedReader(io.BytesIO(os.fsencode(argument))), f"argument {number}"
    return open(argument, "rb"), argument  # noqa: PTH123
