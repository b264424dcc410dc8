"""The files below a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path


def walk(top: str) -> Iterator[tuple[str, str | None]]:
    """Each file below `top` that is not hidden, or `top` itself if it is no folder.

    With each comes the reason why it cannot be read, or None.
    """
    if not os.path.isdir(top):  # noqa: PTH112  (pathlib refuses a name that is too long)
        yield top, None
        return
    waiting = [Path(top)]  # not recursion, which folders may nest too deeply for
    while waiting:
        path, fault = waiting.pop(), None
        try:
            # A link to a folder may lead in a circle, and a pipe may never end.
            if path.is_dir() and (path == Path(top) or not path.is_symlink()):
                shown = (inner for inner in path.iterdir() if not inner.name.startswith("."))
                waiting += sorted(shown, key=natural_order, reverse=True)
                continue
            if not path.is_file():
                fault = "it is no ordinary file; to read it, name it by itself"
        except OSError as error:
            fault = error.strerror
        yield str(path), fault


def natural_order(path: Path | str) -> list[tuple[int, str]]:
    """2.hex comes before 10.hex."""
    parts = re.split(r"([0-9]+)", str(path))
    return [(int(part), "") if number % 2 else (0, part) for number, part in enumerate(parts)]
