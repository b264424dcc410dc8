"""Calls to a node's JSON-RPC, and the block templates that it gives."""

import os
import ssl
from pathlib import Path
from typing import Any

import httpx

from ..errors import InputError
from ..formats.hex_text import from_hex
from ..formats.rpc import describe_error, sized_hex
from ..header import Header
from ..params import Params
from ..wire import compact_size
from .job import Job
from .remote import Address, redacted

_NOT_READY = (-9, -10, -28)  # no peers, still syncing, still starting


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


class Client:
    def __init__(
        self,
        address: Address,
        login: tuple[str, str] | os.PathLike[str] | None,
        tls: ssl.SSLContext,
    ) -> None:
        self._url = f"{address}{address.path}"
        self._login = login
        # A proxy named in the environment has no business with the node's password.
        self.http = httpx.AsyncClient(verify=tls, trust_env=False)

    async def call(self, method: str, params: list[Any], timeout: float) -> Any:
        login = self._current_login()
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        secret = login and login[1]
        try:
            response = await self.http.post(
                self._url, json=request, auth=login or httpx.Auth(), timeout=timeout
            )
        except httpx.ReadTimeout:
            raise Slow(f"no answer in {timeout:g} s") from None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            raise NoAnswer("it hung up, as Zebra does on a wrong or missing cookie") from None
        except httpx.HTTPError as error:
            raise NoAnswer(str(error) or type(error).__name__) from None
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise Unauthorised("it refused the cookie or password")
        try:
            reply = response.json()
        except (ValueError, RecursionError):
            reply = None
        match reply:
            case {"error": error} if error:
                code = error.get("code") if isinstance(error, dict) else None
                raise Refusal(code, redacted(describe_error(error), secret))
            case {"result": str(word)}:
                return redacted(word, secret)
            case {"result": result}:
                return result
        raise NoAnswer(f"its answer, with status {response.status_code}, is not JSON-RPC")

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


def parse_template(template: Any, name: str, params: Params) -> Job:
    """Hashes and `bits` come in display order."""
    try:
        roots = template["defaultroots"]
        header = Header(
            version=template["version"],
            previous_hash=sized_hex(template, "previousblockhash", 32),
            merkle_root=sized_hex(roots, "merkleroot", 32),
            commitments=sized_hex(roots, "blockcommitmentshash", 32),
            time=template["curtime"],
            bits=int(sized_hex(template, "bits", 4), 16),
        )
        entries = [template["coinbasetxn"], *template["transactions"]]
        transactions = [from_hex(entry["data"], "a transaction") for entry in entries]
        height = int(template["height"])
    except KeyError as error:
        raise InputError(f"it lacks {error}") from None
    except (TypeError, AttributeError, OverflowError, ValueError) as error:
        raise InputError(str(error)) from None
    body = compact_size(len(transactions)) + b"".join(transactions)
    return Job(name, header, header.target, params, height=height, transactions=body)
