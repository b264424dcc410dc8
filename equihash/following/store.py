"""Headers in a temporary database, so that no number of them fills the memory."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ..header import Header
from ..records.record import Record

# `waiting` has the offers that could not be taken. A new block makes those that touch it ready.
# `passed` has the headers of files that passed. An end is one whose child that file did not give.
_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
CREATE TABLE blocks (hash PRIMARY KEY, height, parent, time, bits, work) WITHOUT ROWID;
CREATE INDEX workless ON blocks (height) WHERE work IS NULL;
CREATE TABLE waiting (id INTEGER PRIMARY KEY, source, hash, parent, is_reported, is_ready, offer);
CREATE INDEX by_source ON waiting (source);
CREATE INDEX by_hash ON waiting (hash);
CREATE INDEX by_parent ON waiting (parent);
CREATE INDEX ready ON waiting (id) WHERE is_ready;
CREATE TRIGGER wake AFTER INSERT ON blocks BEGIN
    UPDATE waiting SET is_ready = offer NOT NULL WHERE hash = new.hash OR parent = new.hash;
END;
CREATE TABLE passed (source, hash, end_height, PRIMARY KEY (source, hash)) WITHOUT ROWID;
CREATE INDEX ends ON passed (end_height, hash) WHERE end_height NOT NULL;
"""


class Block(NamedTuple):
    """A header that passed, or that a trusted one vouches for."""

    hash: str
    height: int
    parent: str | None = None  # None until a source gives the header itself
    time: int = 0
    bits: int = 0  # 0 if only its hash is known
    work: int | None = None  # of its branch up to it. None if no branch may grow from it


class Offer(NamedTuple):
    """A header as one source gave it. Another may state other things about the same header."""

    source: int
    is_file: bool
    place: str
    header: Header
    record: Record


class Store:
    def __init__(self) -> None:
        # With no name, SQLite makes a file that the system removes when the process ends.
        self.database = sqlite3.connect("")
        self.database.executescript(_SCHEMA)
        self._run = self.database.execute

    def get(self, block_hash: str | None) -> Block | None:
        row = self._run("SELECT * FROM blocks WHERE hash = ?", [block_hash]).fetchone()
        return Block._make([*row[:-1], row[-1] and int(row[-1])]) if row else None

    def put(self, block: Block) -> None:
        work = block.work and str(block.work)  # SQLite's integers have only 64 bits
        self._run("REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?)", (*block[:-1], work))

    def back_from(self, block_hash: str | None) -> Iterator[Block]:
        """That block and its ancestors, as far as their times and bits are known."""
        while (block := self.get(block_hash)) and block.bits:
            yield block
            block_hash = block.parent

    def branch(self, last_hash: str, first_height: int) -> Iterator[tuple[str, int, int]]:
        """The hash, time and bits of those blocks, but oldest first, and from that height on."""
        query = """
            WITH RECURSIVE branch AS (
                SELECT * FROM blocks WHERE hash = ? UNION ALL
                SELECT blocks.* FROM branch JOIN blocks ON blocks.hash = branch.parent
                WHERE blocks.bits AND blocks.height >= ?
            )
            SELECT hash, time, bits FROM branch ORDER BY height
        """
        return self._run(query, [last_hash, first_height])

    def drop_blocks(self) -> None:
        self._run("DELETE FROM blocks")

    def drop_workless(self, first_height: int) -> None:
        """Drops the blocks with no known work, so that a source can still give their branch."""
        self._run("DELETE FROM blocks WHERE work IS NULL AND height >= ?", [first_height])

    def hold(self, offer: Offer, *, is_reported: bool = False, has_failed: bool = False) -> None:
        """Of an offer that failed only the hashes are kept, which account for its descendants."""
        content = None if has_failed else pickle.dumps(offer)
        row = offer.source, offer.header.hash, offer.header.previous_hash, is_reported, content
        self._run("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, 0, ?)", row)

    def wake_children(self) -> None:
        """Makes each offer ready whose parent is a block."""
        query = "UPDATE waiting SET is_ready = 1 WHERE offer NOT NULL AND parent IN "
        self._run(query + "(SELECT hash FROM blocks)")

    def take_ready(self) -> Iterator[Offer]:
        """Removes and gives each ready offer, including those that become ready meanwhile."""
        query = "SELECT id, offer FROM waiting WHERE is_ready ORDER BY id LIMIT 1"
        while row := self._run(query).fetchone():
            self._run("DELETE FROM waiting WHERE id = ?", row[:1])
            yield pickle.loads(row[1])

    def unlinked(self, final_height: int) -> Iterator[tuple[Offer, bool, int]]:
        """Each source's first offer that forks below that height, and its first with no parent.

        With each comes whether it is such a fork, and how many of that source's offers wait.
        """
        query = """
            SELECT min(id), offer,
                EXISTS (SELECT 1 FROM blocks WHERE hash = child.parent AND height < ?) AS is_deep,
                (SELECT count(*) FROM waiting WHERE source = child.source)
            FROM waiting AS child
            WHERE NOT is_reported AND NOT EXISTS (SELECT 1 FROM waiting WHERE hash = child.parent)
            GROUP BY source, is_deep
        """
        for _, content, is_deep, count in self._run(query, [final_height]).fetchall():
            yield pickle.loads(content), is_deep, count

    def note_passed(self, offer: Offer, block: Block) -> None:
        row = offer.source, block.hash, block.height
        self._run("INSERT OR IGNORE INTO passed VALUES (?, ?, ?)", row)
        self._run("REPLACE INTO passed VALUES (?, ?, NULL)", [row[0], offer.header.previous_hash])

    def ends(self) -> dict[str, int]:
        """Their heights, by their hashes."""
        return dict(self._run("SELECT hash, end_height FROM passed WHERE end_height NOT NULL"))

    def forget(self, source: int) -> None:
        self._run("DELETE FROM waiting WHERE source = ?", [source])
        self._run("DELETE FROM passed WHERE source = ?", [source])
