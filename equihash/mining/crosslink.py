"""What Crosslink adds to a block: a pointer to a proof-of-stake block, after the solution.

Equihash and the target apply to the header without the pointer, so a device mines it like any
other. The block's id covers the pointer too. The format is that of the node's source, in
ShieldedLabs/crosslink_monolith.
"""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..wire.replies import sized_hex

VERSION = 6
POINTER = "fat_pointer_to_bft_block"
# Before this upgrade, which came with release v17, the target applied to the block's id.
UPGRADE = "FeaturenetUpgrade2"

_VOTE_SIZE, _COUNT_SIZE, _KEY_SIZE, _SIGNATURE_SIZE = 44, 2, 32, 64


def pointer_bytes(pointer: Mapping[str, Any]) -> bytes:
    """From a template's `POINTER`, which shows each key with its bytes reversed."""
    signatures = [
        bytes.fromhex(sized_hex(entry, "pub_key", _KEY_SIZE))[::-1]
        + _byte_list(entry, "vote_signature", _SIGNATURE_SIZE)
        for entry in pointer["signatures"]
    ]
    vote = _byte_list(pointer, "vote_for_block_without_finalizer_public_key", _VOTE_SIZE)
    return vote + len(signatures).to_bytes(_COUNT_SIZE, "little") + b"".join(signatures)


def pointer_end(block: bytes, start: int) -> int:
    """The position after the pointer that begins at `start`."""
    signatures = start + _VOTE_SIZE + _COUNT_SIZE
    count = int.from_bytes(block[start + _VOTE_SIZE : signatures], "little")
    end = signatures + count * (_KEY_SIZE + _SIGNATURE_SIZE)
    if end > len(block):
        raise InputError(f"a header of version {VERSION} is cut short in its Crosslink pointer")
    return end


def _byte_list(fields: Mapping[str, Any], name: str, size: int) -> bytes:
    values = fields[name]
    is_sized = isinstance(values, list) and len(values) == size
    if not (is_sized and all(type(value) is int and 0 <= value < 256 for value in values)):
        raise InputError(f"{name} must be a list of {size} integers from 0 to 255")
    return bytes(values)
