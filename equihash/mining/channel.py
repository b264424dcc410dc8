"""Private. JSON-RPC over one connection, a message a line."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple

Message = dict[str, Any]

MAX_LINE_BYTES = 64 << 10  # a job takes about 400
_LONGEST_REPLY_SECONDS = 30.0
# s-nomp closes a connection that has 10,240 bytes unread.
_MOST_UNANSWERED_BYTES = 10_000


class SilenceError(ConnectionError):
    """The connection is open, and an answer is overdue."""


class _Request(NamedTuple):
    on_reply: Callable[[Message | None], None]
    deadline: float
    size: int


class Channel:
    """Raises `ConnectionError` for whatever makes the connection useless."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: float
    ) -> None:
        self._reader, self._writer, self._timeout = reader, writer, timeout
        self._ids = itertools.count(1)
        self._requests: dict[str, _Request] = {}
        self._heard = time.monotonic()
        self._answered = asyncio.Event()
        self.has_spoken = False

    async def wait_for_room(self, params: list[Any]) -> None:
        """Until a request with these parameters would leave few enough bytes unanswered."""
        room = _MOST_UNANSWERED_BYTES - len(json.dumps(params))
        while self._requests and sum(request.size for request in self._requests.values()) > room:
            self._answered.clear()
            await self._answered.wait()

    def send(
        self,
        method: str,
        params: list[Any],
        on_reply: Callable[[Message | None], None] | None = None,
    ) -> None:
        """`on_reply` is called once: with the reply, or with None if the connection ends first."""
        number = next(self._ids)
        line = json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n"
        if on_reply:
            patience = min(self._timeout, _LONGEST_REPLY_SECONDS)
            self._requests[str(number)] = _Request(on_reply, time.monotonic() + patience, len(line))
        if not self._writer.is_closing():
            self._writer.write(line)

    async def read_line(self) -> bytes:
        try:
            return await self._reader.readuntil()
        except asyncio.IncompleteReadError:
            raise ConnectionError("it closed the connection") from None
        except asyncio.LimitOverrunError:
            raise ConnectionError(f"it sent a line of over {MAX_LINE_BYTES:,} bytes") from None

    def route(self, message: Message) -> bool:
        """Hands a reply to its request; one with no id answers the oldest. False for any other."""
        self._heard, self.has_spoken = time.monotonic(), True
        if message.get("method") or not {"result", "error"} & message.keys():
            return False
        number = next(iter(self._requests), "") if message.get("id") is None else str(message["id"])
        if request := self._requests.pop(number, None):
            self._answered.set()
            request.on_reply(message)
        return True

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(min(1, self._timeout / 4))
            now = time.monotonic()
            if now - self._heard > self._timeout:
                raise SilenceError(f"it has been silent for {self._timeout:g} s")
            if any(request.deadline < now for request in self._requests.values()):
                raise SilenceError("it left a request unanswered")

    def close(self) -> None:
        self._writer.transport.abort()
        while self._requests:
            self._requests.popitem()[1].on_reply(None)
