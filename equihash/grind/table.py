"""A search through a table of any size, which shows what random reads cost.

Every hash is BLAKE2b-256. Nonces and entry numbers are 8 bytes, little-endian.

1. Entry i of the table is the hash of i. The seed is the hash of the message and the nonce.
2. At each of the seed's 32 bytes, four bytes are read, wrapping at its end. As a big-endian
   number, modulo the table's size, they pick an entry.
3. The picked entries are added as little-endian integers modulo 2**256, and the sum is hashed.
"""

from ..arguments import integer
from ..errors import InputError
from ..solution import BytesLike, as_bytes
from .algorithm import Algorithm, DataSet, Hit, blake2b_256

_ENTRY_BYTES = 32
_READS_PER_HASH = 32


class Blake2bTable(Algorithm):
    """`table` is the number of entries to generate, or the bytes of a ready-made table."""

    name = "blake2b-table"
    kernel = "grind_table"
    header_size = 32
    nonces_per_item = 4
    data_set: DataSet

    def __init__(self, table: int | BytesLike) -> None:
        # An array also has `__index__`, but unlike an integer it has a length.
        is_count = hasattr(table, "__index__") and not hasattr(table, "__len__")
        given = None if is_count else as_bytes(table, "a table")
        size = integer(table, "entries") * _ENTRY_BYTES if given is None else len(given)
        entries, remainder = divmod(size, _ENTRY_BYTES)
        if remainder or not 0 < entries < 1 << 32:
            raise InputError(f"a table has 1 to 2**32 - 1 whole entries of {_ENTRY_BYTES} bytes")
        self.data_set = DataSet(entries, _ENTRY_BYTES, _READS_PER_HASH * _ENTRY_BYTES, given=given)

    def constants(self) -> dict[str, int]:
        return {"ENTRIES": self.data_set.entries}

    def compute(self, header: bytes, nonce: int) -> Hit:
        seeds = 2 * blake2b_256(header + nonce.to_bytes(8, "little"))
        picks = (
            int.from_bytes(seeds[at : at + 4]) % self.data_set.entries
            for at in range(_READS_PER_HASH)
        )
        total = sum(int.from_bytes(self._entry(pick), "little") for pick in picks) % 2**256
        return Hit(nonce, blake2b_256(total.to_bytes(_ENTRY_BYTES, "little")).hex())

    def _entry(self, number: int) -> bytes:
        if self.data_set.given is None:
            return blake2b_256(number.to_bytes(8, "little"))
        return self.data_set.given[number * _ENTRY_BYTES : (number + 1) * _ENTRY_BYTES]
