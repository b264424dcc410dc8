"""Where the package keeps its own files. It must work without them."""

import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """For files that are rebuilt when they are missing."""
    return _ours(platformdirs.user_cache_path)


def state_folder() -> Path:
    """For what the user asked to have remembered."""
    return _ours(platformdirs.user_state_path)


def _ours(folder_for: Callable[..., Path]) -> Path:
    try:
        return folder_for("equihash", appauthor=False)
    except RuntimeError:  # as in a container. Every use of this path gives an ordinary OSError
        return Path(os.devnull, "this user has no home folder")


def is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


def write_whole(path: Path, content: bytes, draft: Path | None = None) -> None:
    """The old file or the new one is there, never a part, even after a power cut.

    The content goes to a new file first. A caller that holds a lock can name that `draft`, and so
    remove what a killed process left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or path.with_name(f".{secrets.token_hex(8)}.new")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
