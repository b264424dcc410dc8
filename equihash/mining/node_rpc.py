"""Private. Calls to a node's JSON-RPC."""

import asyncio
import json
import os
import ssl
from pathlib import Path
from typing import Any

import httpx
from platformdirs import user_cache_path

from .._encoding.replies import describe_error
from .redaction import redacted
from .remote import Address, parse_url

SCHEMES = ("http", "https")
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


class Refusal(Exception):
    """The node answered with an error."""

    def __init__(self, code: object, message: str) -> None:
        super().__init__(message)
        # Zebra's refusal while its mempool waits for the sync has no code of its own.
        self.not_ready = code in _NOT_READY or "sync to the tip" in message


Login = tuple[str, str] | Path | None  # a user and a password, or the cookie that holds them


def address_and_login(
    url: str, user: str | None, password: str | None, cookie: str | os.PathLike[str] | None
) -> tuple[Address, Login]:
    """A node on this machine is tried with Zebra's own cookie, if nothing else is given."""
    address, url_user, url_password = parse_url(url, SCHEMES)
    password = url_password if password is None else password
    if cookie is not None:
        return address, Path(cookie).expanduser()
    if password is not None:
        return address, (user or url_user or "", password)
    usual = user_cache_path("zebra", appauthor=False, opinion=False) / ".cookie"
    is_local = address.host in ("localhost", "127.0.0.1", "::1")
    return address, usual if is_local and usual.exists() else None


class Client:
    def __init__(self, address: Address, login: Login, tls: ssl.SSLContext) -> None:
        self._url = f"{address}{address.path}"
        self._login = login
        self.secret: str | None = None  # of the latest call
        # A proxy named in the environment has no business with the node's password.
        self.http = httpx.AsyncClient(
            verify=tls, trust_env=False, timeout=None, headers={"Accept-Encoding": "identity"}
        )

    async def call(self, method: str, params: list[Any], timeout: float) -> Any:
        """As `fetch`, for a result that may be shown: a word is cut, and rid of the secret."""
        result = await self.fetch(method, params, timeout)
        return redacted(result, self.secret) if isinstance(result, str) else result

    async def fetch(self, method: str, params: list[Any], timeout: float) -> Any:
        """The reply must begin within `timeout`, and then end within as long again, or 30 s."""
        login = self._current_login()
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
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
                body = await _bounded(response)
        except TimeoutError:
            if status is None:
                raise Slow(f"no answer in {timeout:g} s") from None
            raise NoAnswer(f"its answer was not whole after {limit:g} s") from None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            raise NoAnswer(
                "it hung up; Zebra also does that on a wrong or missing cookie"
            ) from None
        except httpx.HTTPError as error:
            raise NoAnswer(redacted(error, secret) or type(error).__name__) from None
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise Unauthorised("it refused the cookie or password")
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        match reply:
            case {"error": error} if error:
                code = error.get("code") if isinstance(error, dict) else None
                raise Refusal(code, redacted(describe_error(error), secret))
            case {"result": result}:
                return result
        raise NoAnswer(f"its answer, with status {status}, is not JSON-RPC")

    def _current_login(self) -> tuple[str, str] | None:
        """A node writes a new cookie whenever it starts, so it is read for every call."""
        if not isinstance(self._login, os.PathLike):
            return self._login
        try:
            cookie = Path(self._login).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise NoAnswer(f"cannot read the cookie {self._login}: {error.strerror}") from None
        user, _, password = cookie.strip().partition(":")
        return user, password


async def _bounded(response: httpx.Response) -> bytearray:
    body = bytearray()
    async for part in response.aiter_raw():
        body += part
        if len(body) > MAX_REPLY_BYTES:
            raise NoAnswer(f"its answer has over {MAX_REPLY_BYTES:,} bytes")
    return body
