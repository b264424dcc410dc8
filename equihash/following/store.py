"""Headers in a temporary database, so that no number of them fills the memory."""

import json
import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..header import Header
from ..records.record import Record
from .state import Stub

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
CREATE TABLE given (source, hash, is_end, PRIMARY KEY (source, hash)) WITHOUT ROWID;
CREATE INDEX ends ON given (hash) WHERE is_end;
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
        self._database.create_function("from_hex", 1, bytes.fromhex)
        self._run = self._database.execute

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

    def branch(self, last: Block, first_height: int) -> Iterator[Stub]:
        """As `back_from`, but oldest first, and from that height on."""
        query = """
            WITH RECURSIVE branch AS (
                SELECT * FROM blocks WHERE hash = ? UNION ALL
                SELECT blocks.* FROM branch JOIN blocks ON blocks.hash = branch.parent
                WHERE blocks.bits AND blocks.height >= ?
            )
            SELECT lower(hex(hash)), time, bits FROM branch ORDER BY height
        """
        return map(Stub._make, self._run(query, [bytes.fromhex(last.hash), first_height]))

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
        self._run("DELETE FROM given WHERE source = ?", [source])

    def note_given(self, source: int, header: Header) -> None:
        query = "INSERT OR IGNORE INTO given VALUES (?, ?, 1)"
        self._run(query, [source, bytes.fromhex(header.hash)])
        self._run(
            "REPLACE INTO given VALUES (?, ?, 0)", [source, bytes.fromhex(header.previous_hash)]
        )

    def ends(self) -> Iterator[str]:
        """The hashes of the headers that a source gave without a child."""
        query = "SELECT DISTINCT hash FROM given WHERE is_end ORDER BY hash"
        return (own.hex() for (own,) in self._run(query))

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

    def unlinked(self, passed: Sequence[str]) -> Iterator[tuple[Offer, int]]:
        """Each source's first offer that has no parent, with how many of its offers wait.

        The headers that have `passed` before are left out, and so are their ancestors.
        """
        query = """
            WITH RECURSIVE passed (hash) AS (
                SELECT from_hex(value) FROM json_each(?) UNION
                SELECT parent FROM passed JOIN waiting USING (hash)
            )
            SELECT offer, (
                SELECT count(*) FROM waiting WHERE source = first.source AND hash NOT IN passed
            )
            FROM waiting AS first WHERE id IN (
                SELECT min(id) FROM waiting AS child NOT INDEXED
                WHERE NOT is_judged AND hash NOT IN passed AND (
                    parent IN passed OR NOT EXISTS (SELECT 1 FROM waiting WHERE hash = child.parent)
                )
                GROUP BY source
            )
        """
        for content, count in self._run(query, [json.dumps(passed)]).fetchall():
            yield pickle.loads(content), count
