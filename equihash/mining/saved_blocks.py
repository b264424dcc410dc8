"""Private. The blocks on which no node has given a verdict, each a file with a line of hex."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from .._machine.storage import state_folder, write_whole
from ..errors import InputError
from ..header import Header
from ..wire.hex_text import from_hex


def save(header: Header, height: int | None, block: bytes) -> Path:
    """May raise `OSError`."""
    path = state_folder() / "blocks" / f"{height}-{header.hash}.hex"
    write_whole(path, f"{block.hex()}\n".encode())
    return path


def remove(*paths: Path | None) -> None:
    for path in filter(None, paths):
        with suppress(OSError):  # it will be sent once more, and do no harm
            path.unlink()


def load(on_fault: Callable[[str], None]) -> Iterator[tuple[Path, Header, bytes]]:
    """Of every chain, since all miners of one user share the folder."""
    for path in sorted(state_folder().glob("blocks/*.hex")):
        try:
            block = from_hex(path.read_text(encoding="utf-8-sig", errors="replace"), "the block")
            header = Header.from_block(block)
            _ = header.hash  # raises if it has no solution
        except (OSError, InputError) as error:
            on_fault(f"the saved block {path} cannot be read: {error}")
        else:
            yield path, header, block
