"""A pool's or a node's address, as people paste it, and what it takes to connect to one."""

import os
import re
import ssl
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..errors import InputError

# How other miners' command lines spell a pool's address.
_SPELLINGS = {
    "tcp": "stratum+tcp",
    "stratum": "stratum+tcp",
    "ssl": "stratum+ssl",
    "tls": "stratum+ssl",
}
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+]*://"
_HOST_AND_PORT = r"(?:[\w.-]+|\[[\w:.%]+\]):[0-9]+"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def split_urls(text: str) -> list[str]:
    """URLs joined by commas. A password may hold commas too, so only one after a port parts two.

    A URL without a scheme takes that of the one before, so that none loses its TLS.
    """
    urls: list[str] = []
    rest, scheme = text.strip().strip(","), ""
    while True:
        if own := re.match(_SCHEME, rest):
            scheme, rest = own[0], rest[own.end() :]
        end = re.search(rf"(?:(^)|@){_HOST_AND_PORT}(?:/[^,@]*)?(?=\s*,)|(?=,\s*{_SCHEME})", rest)
        if not end:
            return [*urls, scheme + rest]
        url, rest = rest[: end.end()], rest[end.end() :].lstrip(", \t")
        if end[1] is not None and not re.match(_SCHEME, rest) and "@" in rest:
            raise InputError(
                "a comma could end a URL here, or belong to a password. Give each URL by itself, "
                "or write a password's comma as %2C"
            )
        urls.append(scheme + url)


def parse_url(url: str, schemes: Collection[str]) -> tuple[Address, str | None, str | None]:
    """The address, user and password. An error never quotes the URL, which may hold a password."""
    if not isinstance(url, str):
        raise TypeError(f"url must be a str, not {type(url).__name__}")
    url, *others = split_urls(url)
    if others:
        raise InputError("a comma joins several URLs here; give each one by itself")
    start = found[0] if (found := re.match(_SCHEME, url)) else "stratum://"
    # All before the last @ is the login, whatever it holds: a slash would end the host otherwise.
    login, has_login, place = url.removeprefix(start).rpartition("@")
    try:
        parts = urlsplit(start + place)
        scheme = _SPELLINGS.get(parts.scheme, parts.scheme)
        port = parts.port or {"http": 80, "https": 443}.get(scheme)
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        port = None
    if not port or not host or scheme not in schemes:
        expected = " or ".join(schemes)
        raise InputError(f"the URL must be SCHEME://HOST:PORT, where SCHEME is {expected}")
    if any(re.search(rf"@(?:.*[,;\s]|{_HOST_AND_PORT})", part) for part in login.split(":", 1)):
        raise InputError(
            "a login holds what looks like the end of another URL. Give each URL by itself, with "
            "its port, or write a password's @ as %40"
        )
    user, has_password, password = map(unquote, login.partition(":"))
    address = Address(scheme, host, port, parts.path)
    return address, user if has_login else None, password if has_password else None


def tls_context(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and os.fspath(ca_file))
    except OSError as error:
        raise InputError(f"cannot read certificates from {ca_file}: {error}") from None


def describe_fault(error: BaseException) -> str:
    """In the system's words, which asyncio replaces with its own, and httpx wraps again."""
    cause: BaseException | None = error
    while cause:
        # For a host with several addresses, asyncio gives the numbers only as text.
        if found := re.search(r"\[Errno ([0-9]+)\] Connect call failed", str(cause)):
            return f"cannot connect: {os.strerror(int(found[1])).lower()}"
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    return str(error)
