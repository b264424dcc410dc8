"""A new chain's first block, built as Zcash's `CreateGenesisBlock` builds it."""

import struct

from ..arguments import instance, integer
from ..errors import InputError
from ..header import Header
from ..solution import as_bytes
from ..wire import compact_size, sha256d, with_size

# Pays to the public key of Bitcoin's first block, as Zcash's does.
ZCASH_OUTPUT_SCRIPT = bytes.fromhex(
    "4104678afdb0fe5548271967f1a67130b7105cd6a828e03909a67962e0ea1f61deb649f6bc3f4cef38c4f35504e5"
    "1ec112de5c384df7ba0b8d578a4c702b6bf11d5fac"
)
MAX_SCRIPT_SIZE = 100
_PUSH_DATA_1 = 0x4C
# Pushes of 0x1f07ffff, whatever the block's own bits are, and of the number 4.
_SCRIPT_START = bytes.fromhex("04ffff071f0104")


def coinbase(text: str, reward: int = 0, output_script: bytes = ZCASH_OUTPUT_SCRIPT) -> bytes:
    """The block's one transaction. `text` is stored as UTF-8."""
    message = instance(text, str, "text").encode(errors="surrogateescape")
    opcode = bytes([_PUSH_DATA_1]) if len(message) >= _PUSH_DATA_1 else b""
    if (size := len(_SCRIPT_START + opcode) + 1 + len(message)) > MAX_SCRIPT_SIZE:
        raise InputError(
            f"the coinbase script would have {size} bytes, and nodes allow {MAX_SCRIPT_SIZE}: "
            f"shorten the text by {size - MAX_SCRIPT_SIZE}"
        )
    if not 0 <= (reward := integer(reward, "reward")) < 1 << 63:
        raise InputError(f"the reward must be from 0 to 2**63 - 1, not {reward}")
    script = _SCRIPT_START + opcode + bytes([len(message)]) + message
    spend = bytes(32) + b"\xff" * 4 + with_size(script) + b"\xff" * 4
    output = struct.pack("<q", reward) + with_size(as_bytes(output_script, "output_script"))
    version, lock_time = struct.pack("<I", 1), bytes(4)
    return version + compact_size(1) + spend + compact_size(1) + output + lock_time


def merkle_root(transaction: bytes) -> str:
    """The Merkle root of a block with only this transaction, in display order."""
    return sha256d(as_bytes(transaction, "transaction"))[::-1].hex()


def block(header: Header, transaction: bytes) -> bytes:
    return (
        bytes(instance(header, Header, "header"))
        + compact_size(1)
        + as_bytes(transaction, "transaction")
    )
