"""The blocks whose fate is not decided, each a file HEIGHT-ID.hex with a line of hex."""

from contextlib import suppress
from pathlib import Path

from ..system.storage import state_folder, write_whole
from ..wire.hex_text import from_hex
from .block_ids import parent_and_id
from .messages import Block, Restored, Saved, Tell, remark


def save(block: Block) -> Saved:
    path = state_folder() / "blocks" / f"{block.height}-{block.id}.hex"
    try:
        write_whole(path, f"{block.data.hex()}\n".encode())
    except OSError as error:
        return Saved(block, None, str(error))
    return Saved(block, path)


def delete(path: Path) -> None:
    with suppress(OSError):  # the next run will try again
        path.unlink()


def load() -> list[Restored | Tell]:
    """Of every chain, since all miners of one user share the folder."""
    events: list[Restored | Tell] = []
    with suppress(OSError):  # a folder that cannot be read shows when a block is saved
        for path in sorted(state_folder().glob("blocks/*.hex")):
            try:
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                parent, own_id = parent_and_id(data := from_hex(text, "the block"))
                height = int(path.name.partition("-")[0])
            except (OSError, ValueError) as error:
                events.append(remark("warning", f"the saved block {path} cannot be read: {error}"))
            else:
                events.append(Restored(Block(own_id, parent, height, data), path))
    return events
