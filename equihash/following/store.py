"""Headers in a temporary database, so that no number of them fills the memory."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ..header import Header
from ..records.record import Record

_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
CREATE TABLE blocks (hash PRIMARY KEY, parent, height, work, time, bits, is_open) WITHOUT ROWID;
CREATE TABLE waiting (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source, hash, parent, is_judged, is_ready, offer
);
CREATE INDEX by_source ON waiting (source);
CREATE INDEX by_hash ON waiting (hash);
CREATE INDEX by_parent ON waiting (parent);
CREATE INDEX ready ON waiting (id) WHERE is_ready;
"""


class Block(NamedTuple):
    """A header that passed, or that a trusted one vouches for."""

    hash: str
    parent: str | None  # None until a source gives the header itself
    height: int
    work: int  # of its branch up to it
    time: int
    bits: int  # 0 if only its hash is known
    is_open: bool  # whether it is the final header or descends from it


class Offer(NamedTuple):
    """A header as one source gave it. Another may state other things about the same header."""

    source: int
    place: str
    header: Header
    record: Record


class Store:
    def __init__(self) -> None:
        # With no name, SQLite makes a file that the system removes when the process ends.
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._run = self._database.execute
        self._last_listed = 0

    def close(self) -> None:
        self._database.close()

    def get(self, block_hash: str) -> Block | None:
        found = self._run("SELECT * FROM blocks WHERE hash = ?", [bytes.fromhex(block_hash)])
        if not (row := found.fetchone()):
            return None
        _, parent, height, work, time, bits, is_open = row
        return Block(block_hash, parent and parent.hex(), height, int(work), time, bits, is_open)

    def put(self, block: Block) -> None:
        hashes = bytes.fromhex(block.hash), block.parent and bytes.fromhex(block.parent)
        row = (*hashes, block.height, str(block.work), block.time, block.bits, block.is_open)
        self._run("REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def back_from(self, last: Block) -> Iterator[Block]:
        """It and its ancestors, as far as their times and bits are known."""
        block: Block | None = last
        while block and block.bits:
            yield block
            block = self.get(block.parent) if block.parent else None

    def drop_blocks(self) -> None:
        self._run("DELETE FROM blocks")

    def hold(self, offer: Offer, *, is_judged: bool = False, has_failed: bool = False) -> None:
        """Of one that failed, only the hash is kept, which accounts for its descendants."""
        hashes = map(bytes.fromhex, (offer.header.hash, offer.header.previous_hash))
        content = None if has_failed else pickle.dumps(offer)
        row = (offer.source, *hashes, is_judged or has_failed, content)
        self._run("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, 0, ?)", row)

    def held(self, block_hash: str) -> Header | None:
        query = "SELECT offer FROM waiting WHERE hash = ? AND offer NOT NULL"
        row = self._run(query, [bytes.fromhex(block_hash)]).fetchone()
        return pickle.loads(row[0]).header if row else None

    def drop_offers(self, source: int) -> None:
        self._run("DELETE FROM waiting WHERE source = ?", [source])

    def release(self) -> Iterator[Offer]:
        """Removes and gives each offer that touches a block, or a block that is put meanwhile."""
        mark = "UPDATE waiting SET is_ready = 1 WHERE offer NOT NULL AND "
        for column in ("hash", "parent"):
            self._run(f"{mark} {column} IN (SELECT hash FROM blocks)")
        first_ready = "SELECT id, hash, offer FROM waiting WHERE is_ready ORDER BY id LIMIT 1"
        while row := self._run(first_ready).fetchone():
            number, own, content = row
            self._run("DELETE FROM waiting WHERE id = ?", [number])
            was_known = self.get(own.hex())
            yield pickle.loads(content)
            if not was_known and self.get(own.hex()):
                self._run(f"{mark} parent = ?", [own])

    def loose_ends(self) -> Iterator[tuple[Offer, int]]:
        """Each source's first new offer that has no parent, with how many of its offers wait."""
        query = """
            SELECT source, offer FROM waiting WHERE id IN (
                SELECT min(id) FROM waiting AS child NOT INDEXED
                WHERE id > ? AND NOT is_judged
                AND NOT EXISTS (SELECT 1 FROM waiting WHERE hash = child.parent)
                GROUP BY source
            )
        """
        for source, content in self._run(query, [self._last_listed]).fetchall():
            (count,) = self._run("SELECT count(*) FROM waiting WHERE source = ?", [source])
            yield pickle.loads(content), count[0]
        (self._last_listed,) = self._run("SELECT coalesce(max(id), 0) FROM waiting").fetchone()
