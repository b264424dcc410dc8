"""A block's id, and its file. Until its fate is decided, it is a line of hex in HEIGHT-ID.hex."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..header import Header
from ..system.storage import state_folder, write_whole
from ..wire import DATA_SIZE, block_hash, read_solution, with_size
from ..wire.hex_text import from_hex
from . import crosslink
from .job import Block, Share
from .messages import Restored, Saved, Tell, remark


def header_of(block: bytes) -> Header:
    """Up to the end of its solution, whatever follows that."""
    return Header.from_bytes(block[:DATA_SIZE] + with_size(read_solution(block)))


def block_id(block: bytes) -> str:
    """As a node knows it, which on Crosslink is not `Header.hash`."""
    end = len(bytes(header := header_of(block)))
    is_crosslink = header.version == crosslink.VERSION
    return block_hash(block[: crosslink.pointer_end(block, end) if is_crosslink else end])


def new_block(share: Share) -> Block:
    data = bytes(share.header) + share.job.transactions
    own_id, height = block_id(data), share.job.height
    path = state_folder() / f"blocks/{height}-{own_id}.hex"
    return Block(own_id, share.header.previous_hash, height or 0, data, path)


def save(block: Block) -> list[Saved]:
    try:
        write_whole(block.path, f"{block.data.hex()}\n".encode())
    except OSError as error:
        return [Saved(block, str(error))]
    return [Saved(block)]


def delete(path: Path) -> None:
    with suppress(OSError):  # the next run will try again
        path.unlink()


def load() -> Iterator[Restored | Tell]:
    """Of every chain, since all miners of one user share the folder."""
    with suppress(OSError):  # a folder that cannot be read shows when a block is saved
        for path in sorted(state_folder().glob("blocks/*.hex")):
            try:
                data = from_hex(path.read_text(encoding="utf-8-sig", errors="replace"), "the block")
                height, parent = int(path.name.partition("-")[0]), header_of(data).previous_hash
                yield Restored(Block(block_id(data), parent, height, data, path))
            except (OSError, ValueError) as error:
                yield remark("warning", f"the saved block {path} cannot be read: {error}")
