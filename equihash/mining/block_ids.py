"""The ids by which a node knows blocks. `Header.hash` is not the id of a Crosslink block."""

from ..header import Header
from ..wire import DATA_SIZE, block_hash, read_solution, with_size
from . import crosslink


def block_id(block: bytes) -> str:
    """As in `previousblockhash` and `getblockhash`. Raises `InputError` if it is cut short.

    A share's block is `bytes(share.header) + share.job.transactions`.
    """
    header = header_of(block)
    end = len(bytes(header))
    if header.version == crosslink.VERSION:
        end = crosslink.pointer_end(block, end)
    return block_hash(block[:end])


def parent_and_id(block: bytes) -> tuple[str, str]:
    """From the bytes alone, as of a saved block. Raises as `block_id` does."""
    return header_of(block).previous_hash, block_id(block)


def header_of(block: bytes) -> Header:
    """Up to the end of its solution, whatever follows that."""
    return Header.from_bytes(block[:DATA_SIZE] + with_size(read_solution(block)))
