"""Where the package keeps its own files. It must work without them."""

import os
import secrets
import sys
from collections.abc import Callable, Iterable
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


def write_whole(path: Path, content: bytes | Iterable[bytes], draft: Path | None = None) -> None:
    """The old file or the new one is there, never a part, even after a power cut.

    The content goes to a new file first. On Linux that file has no name until it is complete, so
    a kill leaves nothing behind. A caller that holds a lock can fix the name with `draft`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or path.with_name(f".{secrets.token_hex(8)}.new")
    nameless = _nameless_file(path.parent)
    try:
        with open(draft if nameless is None else nameless, "xb") as file:  # noqa: PTH123
            with suppress(FileNotFoundError):
                os.chmod(file.name, path.stat().st_mode)  # noqa: PTH101
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
            if nameless is not None:
                # With any `src_dir_fd`, Python links the file itself and not its entry in /proc.
                os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> int | None:
    """Its descriptor, or None where the system or the file system has no such files."""
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
