"""Calls to a node's JSON-RPC."""

import asyncio
import json
import ssl
from pathlib import Path
from typing import Any

import httpx
import platformdirs

from ..wire.replies import describe_error
from .address import Address, describe_fault
from .login import Login
from .redaction import redacted

ZEBRA_PORTS = (8232, 18232)  # its default RPC ports, on mainnet and testnet
_NOT_READY = (-9, -10, -28, -32)  # no peers, syncing, starting, and Zero's syncing of its nodes
MAX_REPLY_BYTES = 32 << 20  # the template of a 2 MB block has some 5 MB
# Once a reply has begun, the rest may take no longer than this.
_BODY_SECONDS = 30.0


class NoAnswer(Exception):
    """The call may or may not have reached the node."""


class Slow(NoAnswer):
    """The node took the call, and has not answered in time."""


class Unauthorised(NoAnswer):
    pass


class _HungUp(NoAnswer):
    pass


class Refusal(Exception):
    """The node answered with an error."""

    def __init__(self, code: object, message: str) -> None:
        super().__init__(message)
        # Zebra's refusal while its mempool waits for the sync has no code of its own.
        self.not_ready = code in _NOT_READY or "sync to the tip" in message


class Client:
    def __init__(self, login: Login, tls: ssl.SSLContext, most_bytes: int | None = None) -> None:
        self._most_bytes = most_bytes or MAX_REPLY_BYTES  # of a reply
        self._url = f"{login.address}{login.address.path}"
        self._login = login
        self._default_cookie = None if login.is_complete else _zebras_cookie(login.address)
        self._wants_login: bool | None = None  # unknown until the node has answered
        self.secret: str | None = None  # of the latest call
        # No proxy from the environment, and no redirect: either would be another server.
        self.http = httpx.AsyncClient(
            verify=tls,
            trust_env=False,
            follow_redirects=False,
            timeout=None,
            headers={"Accept-Encoding": "identity"},
        )

    async def fetch(self, method: str, params: list[Any], timeout: float) -> Any:
        """The reply must begin within `timeout`, and then end within as long again, or 30 s."""
        return await self._send(_request(method, params, 1), timeout)

    async def fetch_batch(self, method: str, each: list[list[Any]], timeout: float) -> Any:
        """As `fetch`, with a list of results from one request. Not every node takes a batch."""
        requests = [_request(method, params, number) for number, params in enumerate(each)]
        return await self._send(requests, timeout)

    async def _send(self, request: object, timeout: float) -> Any:
        if not (cookie := self._default_cookie):
            return await self._post(request, self._given_login(), timeout)
        if not (self._wants_login and cookie.exists()):
            try:
                result = await self._post(request, None, timeout)
            except (Unauthorised, _HungUp) as error:
                # Zebra asks for a login by hanging up, where other nodes answer 401.
                is_asked = isinstance(error, Unauthorised) or self._wants_login is not False
                if not (is_asked and cookie.exists()):
                    raise
                self._wants_login = True
            else:
                self._wants_login = False
                return result
        return await self._post(request, _read_cookie(cookie), timeout)

    def _given_login(self) -> tuple[str, str] | None:
        login = self._login
        if login.cookie:
            return _read_cookie(login.cookie)
        return None if login.password is None else (login.user or "", login.password)

    async def _post(self, request: object, login: tuple[str, str] | None, timeout: float) -> Any:
        self.secret = secret = login and login[1]
        status = None
        try:
            async with (
                asyncio.timeout(timeout) as deadline,
                self.http.stream(
                    "POST", self._url, json=request, auth=login or httpx.Auth()
                ) as response,
            ):
                status, limit = response.status_code, min(timeout, _BODY_SECONDS)
                deadline.reschedule(asyncio.get_running_loop().time() + limit)
                body = await _bounded(response, self._most_bytes)
        except TimeoutError:
            if status is None:
                raise Slow(f"no answer in {timeout:g} s") from None
            raise NoAnswer(f"its answer was not whole after {limit:g} s") from None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            raise _HungUp("it hung up; Zebra also does that on a wrong or missing cookie") from None
        except httpx.HTTPError as error:
            self._wants_login = None  # whatever answers next may be another program
            raise NoAnswer(
                redacted(describe_fault(error), secret) or type(error).__name__
            ) from None
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            words = "refused the cookie or password" if login else "wants a cookie or a password"
            raise Unauthorised(f"it {words}")
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(request, list):
            return _result(reply, status, secret)
        # The replies to a batch may come in any order.
        replies = reply if isinstance(reply, list) else []
        by_id = {str(each.get("id")): each for each in replies if isinstance(each, dict)}
        return [_result(by_id.get(str(each["id"])), status, secret) for each in request]


def _request(method: str, params: list[Any], number: int) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def _result(reply: object, status: int, secret: str | None) -> Any:
    match reply:
        case {"error": error} if error:
            code = error.get("code") if isinstance(error, dict) else None
            raise Refusal(code, redacted(describe_error(error), secret))
        case {"result": result}:
            return result
    raise NoAnswer(f"its answer, with status {status}, is not JSON-RPC")


def _zebras_cookie(address: Address) -> Path | None:
    """Any other port, even on this machine, may be another program's."""
    if address.host not in ("localhost", "127.0.0.1", "::1") or address.port not in ZEBRA_PORTS:
        return None
    return platformdirs.user_cache_path("zebra", appauthor=False, opinion=False) / ".cookie"


def _read_cookie(path: Path) -> tuple[str, str]:
    """A node writes a new cookie whenever it starts, so it is read for every call."""
    try:
        cookie = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise NoAnswer(f"cannot read the cookie {path}: {error.strerror}") from None
    user, _, password = cookie.partition(":")
    if not password or "\n" in cookie:  # it may be some other secret, named by mistake
        raise NoAnswer(f"{path} is not a cookie, which is one line of USER:PASSWORD")
    return user, password


async def _bounded(response: httpx.Response, most_bytes: int) -> bytearray:
    body = bytearray()
    async for part in response.aiter_raw():
        body += part
        if len(body) > most_bytes:
            raise NoAnswer(f"its answer has over {most_bytes:,} bytes")
    return body
