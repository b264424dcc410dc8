"""Cuts a run of bytes into the headers that it holds, and accounts for every other byte."""

import re
from collections.abc import Iterator

from .._encoding.wire import sha256d
from ..errors import InputError
from ..header import DATA_SIZE, Header
from ..params import MAX_SOLUTION_SIZE
from . import signs, transactions
from .entry import MAX_BLOCK_SIZE, Entry, Remark, UnknownBytesError
from .window import Window

NOT_ZERO = re.compile(rb"[^\0]")
# No header has so many zeros. A wallet's file has them in place of headers not yet fetched.
_PADDING = bytes(DATA_SIZE + 1)
# A count, then a small version: how transactions start even where their layout is unknown.
_OTHER_TRANSACTIONS = re.compile(transactions.COUNT + rb"[\x01-\x0f]\0\0[\0\x80].{40}", re.DOTALL)
# Horizen's blocks of this version have sidechain certificates after their transactions.
_CERTIFICATES_VERSION = b"\3\0\0\0"
_LONGEST_HEADER = signs.START_SIZE + MAX_SOLUTION_SIZE


def whole(window: Window) -> Iterator[Entry]:
    """The run as one entry."""
    if window.has(MAX_BLOCK_SIZE + 1):
        yield Entry(window.position, InputError(f"it is longer than {MAX_BLOCK_SIZE:,} bytes"))
        window.skip()
    elif window.data:
        yield Entry(window.position, window.take(MAX_BLOCK_SIZE))


class Splitter:
    def __init__(self, window: Window, after: bytes = b"", *, is_framed: bool = False) -> None:
        """`after` is a header that came just before the run, and whose transactions may follow.

        A run `is_framed` if it is a line or a string, whose end is the end of a block.
        """
        self.is_in_unknown_layout = False
        self._window = window
        self._latest = after
        self._is_framed = is_framed

    def entries(self) -> Iterator[Entry]:
        window, may_be_block = self._window, bool(self._latest)
        while window.has(1):
            if size := self._like_latest():
                yield self._header(size)
                may_be_block = True
            elif may_be_block and self._starts_transactions():
                yield from self._transactions()
                may_be_block = False
            elif (
                window.data[0] == 0
                and window.has(len(_PADDING))
                and window.data.startswith(_PADDING)
            ):
                yield self._padding()
                may_be_block = False
            elif size := self._header_size():
                yield self._header(size)
                may_be_block = True
            else:
                yield self._rest()

    def _header(self, size: int) -> Entry:
        position, self._latest = self._window.position, self._window.take(size)
        return Entry(position, self._latest)

    def _like_latest(self) -> int | None:
        """A short cut for a header of the same version and size as the one before."""
        data, latest = self._window.data, self._latest
        if latest and len(data) >= len(latest) and data[:4] == latest[:4] != bytes(4):
            end = DATA_SIZE + (1 if latest[DATA_SIZE] < 0xFD else 3)
            if data[DATA_SIZE:end] == latest[DATA_SIZE:end] and latest[DATA_SIZE] <= 0xFD:
                return len(latest)
        return None

    def _header_size(self) -> int | None:
        """Of the header that comes next, or None unless enough says that it is one."""
        window = self._window
        if window.has(DATA_SIZE + 1) and window.data[DATA_SIZE] > 0xFC:
            window.has(signs.START_SIZE)
        size, found = signs.announced_end(window.data), signs.count(window.data)
        if not size or size > _LONGEST_HEADER or not window.has(size):
            return None
        if found == 3 or (found == 2 and size == len(self._latest)) or window.ends_at(size):
            return size
        if not signs.has_usual_size(window.data):
            return None
        window.has(size + signs.START_SIZE)
        following = window.data[size : size + signs.START_SIZE]
        is_followed = signs.announced_end(following) == size or transactions.START.match(following)
        return size if is_followed else None

    def _starts_transactions(self) -> bool:
        window = self._window
        window.has(transactions.START_SIZE)
        if transactions.START.match(window.data):
            return True
        if not _OTHER_TRANSACTIONS.match(window.data):
            return False
        window.has(signs.START_SIZE)  # it may be a header whose version is damaged
        return signs.count(window.data) < 2 or signs.announced_end(window.data) != len(self._latest)

    def _transactions(self) -> Iterator[Entry]:
        window, position = self._window, self._window.position
        fault = None
        try:
            if transactions.START.match(window.data):
                size = self._transactions_size()
                if not self._is_boundary(size) and self._child().search(window.data, 0, size + 36):
                    raise InputError("they are cut short")  # and so reach into the next block
                window.take(size)
                if not self._latest.startswith(_CERTIFICATES_VERSION) or self._is_boundary(0):
                    return
        except transactions.UnknownLayoutError as error:
            (start,) = error.args
            if not _is_version(start) or start.startswith(self._latest[:4]):
                fault = "they are cut short or damaged"
        except InputError as error:
            fault = str(error)

        self.is_in_unknown_layout = True
        size, holds_more = self._pass_over_block()
        self.is_in_unknown_layout = False
        if fault:
            message = f"passed over {size:,} bytes of a block's transactions: {fault}"
            yield Entry(position, InputError(message))
        elif holds_more:
            message = (
                f"passed over {size:,} bytes that seem to hold further blocks. The layout of this "
                "chain's transactions is unknown, so give its blocks one a line, or as blk*.dat"
            )
            yield Entry(position, InputError(message))
        elif window.data or not self._is_framed:
            text = f"passed over {size:,} bytes, taken for transactions of an unknown layout"
            yield Entry(position, Remark(text))

    def _transactions_size(self) -> int:
        """Zcash's layout is tried first after a header of Zcash's version, and else Bitcoin's."""
        is_zcash = self._latest.startswith(b"\4\0\0\0")
        outcomes: list[int | Exception] = []
        for joinsplits in (is_zcash, not is_zcash):
            reader = transactions.Reader(self._window, joinsplits=joinsplits)
            try:
                outcomes.append(size := reader.block())
                if not reader.is_ambiguous or self._is_boundary(size):
                    return size
            except (InputError, transactions.UnknownLayoutError) as error:
                outcomes.append(error)
                if not reader.is_ambiguous:
                    break
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]

    def _is_boundary(self, offset: int) -> bool:
        """Whether the run ends there, or a header starts, though it be damaged or cut short."""
        self._window.has(offset + signs.START_SIZE)
        following = self._window.data[offset : offset + signs.START_SIZE]
        is_damaged = signs.count(following) >= 2 and signs.announced_end(following) == len(
            self._latest
        )
        return is_damaged or self._latest.startswith(following[:4])

    def _pass_over_block(self) -> tuple[int, bool]:
        """Goes to the header that names the latest one as its parent, or else to the run's end.

        Gives how many bytes that passes, and whether another block seems to be among them.
        """
        latest = self._latest
        prefix = latest[DATA_SIZE : len(latest) - len(Header.from_bytes(latest).solution or b"")]
        lookalike = re.escape(latest[:4]) + rb".{103}[\x18-\x21].{32}" + re.escape(prefix)
        another = re.compile(lookalike + rb"|" + transactions.COINBASE_INPUT, re.DOTALL)
        own_coinbase = transactions.START.match(self._window.data)
        size = len(self._window.take(own_coinbase.end())) if own_coinbase else 0
        holds_more, tail = False, b""
        for part in self._window.pass_over(self._child()):
            holds_more |= another.search(tail + part) is not None
            size, tail = size + len(part), (tail + part)[-signs.START_SIZE :]
        return size, holds_more

    def _child(self) -> re.Pattern[bytes]:
        """The first 36 bytes of a header whose parent is the latest one."""
        return re.compile(rb".{4}" + re.escape(sha256d(self._latest)), re.DOTALL)

    def _padding(self) -> Entry:
        """A version may start with up to three zeros, which are the next header's."""
        window, position = self._window, self._window.position
        size = window.skip(re.compile(rb"\0{0,3}[^\0]"))
        window.has(signs.START_SIZE + 3)
        starts = range(len(window.data[:3]) - len(window.data[:3].lstrip(b"\0")) + 1)
        best = max(
            reversed(starts), key=lambda at: signs.count(window.data[at:][: signs.START_SIZE])
        )
        return Entry(position, Remark(f"passed over {size + len(window.take(best)):,} zero bytes"))

    def _rest(self) -> Entry:
        """Nothing says where a later header would start, so all that is left is one entry."""
        window, position = self._window, self._window.position
        if not window.has(_LONGEST_HEADER):
            size, end = len(window.data), signs.announced_end(window.data)
            is_cut_short = signs.count(window.data) > 0 and (end is None or end > size)
            if size <= DATA_SIZE or is_cut_short:  # the record's parser says what it lacks
                return Entry(position, window.take(size))
        fault = f"no header or block starts here, so {window.skip():,} bytes are passed over"
        return Entry(position, UnknownBytesError(fault))


def _is_version(start: bytes) -> bool:
    """Whether some chain's transaction may start so. Horizen's versions are negative."""
    version = int.from_bytes(start[:4], "little", signed=True)
    return 0 < abs(version) < 16 or (0 < start[0] < 16 and start[1] == 0)
