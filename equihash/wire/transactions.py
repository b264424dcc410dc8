"""Finds where a block's transactions end. Only their lengths are read.

The layouts are Bitcoin's, with BIP 144's witnesses, and Zcash's versions 1 to 6.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from . import MAX_BLOCK_SIZE, read_compact_size
from .lookahead import Lookahead

# What only a coinbase has: one input, which spends nothing.
COINBASE_INPUT = rb"\x01\0{32}\xff{4}"
# A block's count of transactions, and then the start of its coinbase in any of the layouts.
COUNT = rb"(?:[\x01-\xfc]|\xfd..|\xfe....)"
START = re.compile(COUNT + rb"(?:.{4}|.{6}|.{8}|.{20})" + COINBASE_INPUT, re.DOTALL)
START_SIZE = 5 + 20 + 37

# The first 8 bytes of Zcash's later versions: the version with its top bit set, and its group.
_OVERWINTER = bytes.fromhex("030000807082c403")
_SAPLING = bytes.fromhex("0400008085202f89")
_ORCHARD_POOLS = {bytes.fromhex("050000800a27a726"): 1, bytes.fromhex("0600008098b684d8"): 2}
_BCTV14_JOINSPLIT, _GROTH16_JOINSPLIT = 1802, 1698
_PROOF, _SIGNATURE = 192, 64


class UnknownLayoutError(Exception):
    """The transactions are of a kind that this module does not know."""


def size(buffer: Lookahead, header: bytes, is_end: Callable[[int], bool]) -> int:
    """The size of the count and the transactions that come next in `buffer`, after `header`.

    Version 2 has JoinSplits in Zcash and none in Bitcoin, and nothing in it says which. So the
    reading that reaches the block's end is taken, or else the one that suits the header's version.
    """
    is_zcash = header.startswith(b"\4\0\0\0")
    outcomes: list[int | Exception] = []
    for joinsplits in (is_zcash, not is_zcash):
        reader = _Reader(buffer, header[:4], joinsplits)
        try:
            outcomes.append(end := reader.block())
            if not reader.met_version_2 or is_end(end):
                return end
        except (InputError, UnknownLayoutError) as error:
            if not (reader.met_version_2 or outcomes):
                raise
            outcomes.append(error)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


@dataclass(slots=True)
class _Reader:
    _buffer: Lookahead
    _header_version: bytes
    _joinsplits: bool
    _at: int = 0
    met_version_2: bool = False

    def block(self) -> int:
        for _ in range(self._count()):
            self._transaction()
        return self._at

    def _transaction(self) -> None:
        self._skip(8)
        start = bytes(self._buffer.data[self._at - 8 : self._at])
        version = int.from_bytes(start[:4], "little", signed=True)
        if version in (1, 2):
            self._at -= 4  # these versions have no group
            self._transparent(witnesses=start[4:6] == b"\0\1")
            self._skip(4)  # the lock time
            self.met_version_2 |= version == 2
            if version == 2 and self._joinsplits:
                self._sprout(_BCTV14_JOINSPLIT)
        elif start in (_OVERWINTER, _SAPLING):
            self._transparent()
            self._skip(8)  # the lock time and the expiry height
            if start == _OVERWINTER:
                self._sprout(_BCTV14_JOINSPLIT)
            else:
                self._skip(8)  # the balance
                is_shielded = self._list(384) + self._list(948)  # spends and outputs
                self._sprout(_GROTH16_JOINSPLIT)
                self._skip(_SIGNATURE if is_shielded else 0)
        elif start in _ORCHARD_POOLS:
            self._skip(12)  # the branch, the lock time and the expiry height
            self._transparent()
            self._sapling()
            for _ in range(_ORCHARD_POOLS[start]):
                self._orchard()
        else:
            # Some chain's transaction may start so. Horizen's versions are negative.
            is_version = 0 < abs(version) < 16 or (0 < start[0] < 16 and start[1] == 0)
            if is_version and not start.startswith(self._header_version):
                raise UnknownLayoutError
            raise InputError("they are cut short or damaged")

    def _transparent(self, *, witnesses: bool = False) -> None:
        self._skip(2 if witnesses else 0)
        for _ in range(inputs := self._count()):
            self._skip(36)
            self._list(1)
            self._skip(4)
        for _ in range(self._count()):
            self._skip(8)
            self._list(1)
        for _ in range(inputs if witnesses else 0):
            for _ in range(self._count()):
                self._list(1)

    def _sprout(self, joinsplit_size: int) -> None:
        if self._list(joinsplit_size):
            self._skip(32 + _SIGNATURE)

    def _sapling(self) -> None:
        spends, outputs = self._list(96), self._list(756)
        if spends or outputs:
            anchor = 32 if spends else 0
            self._skip(8 + anchor + spends * (_PROOF + _SIGNATURE) + outputs * _PROOF + _SIGNATURE)

    def _orchard(self) -> None:
        if actions := self._list(820):
            self._skip(1 + 8 + 32)  # the flags, the balance and the anchor
            self._list(1)  # the proof
            self._skip((actions + 1) * _SIGNATURE)

    def _list(self, item_size: int) -> int:
        count = self._count()
        self._skip(count * item_size)
        return count

    def _count(self) -> int:
        while not (sized := read_compact_size(self._buffer.data, self._at)):
            if not self._buffer.has(len(self._buffer.data) + 1):
                raise InputError("they are cut short")
        count, self._at = sized
        return count

    def _skip(self, size: int) -> None:
        self._at += size
        if self._at > MAX_BLOCK_SIZE or not self._buffer.has(self._at):
            raise InputError("they are cut short")
