"""A login, bound to the one server that may get its secret."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .address import Address, parse_url

NODE_SCHEMES = ("http", "https")
POOL_SCHEMES = ("stratum+tcp", "stratum+ssl", "stratum+tls")
# Stratum always sends a password, and this one stands for none.
NO_PASSWORD = "x"


@dataclass(frozen=True, repr=False)
class Login:
    """Clients take their address from here too, so that none can pair a secret with another."""

    address: Address
    user: str | None = None
    password: str | None = None
    cookie: Path | None = None

    def __repr__(self) -> str:
        return f"<Login at {self.address}>"

    @property
    def is_node(self) -> bool:
        return self.address.scheme in NODE_SCHEMES

    @property
    def is_complete(self) -> bool:
        """An empty password is one too."""
        return self.password is not None or self.cookie is not None

    def password_at(self, address: Address) -> str:
        """What to send to a pool, which may be one that this login's own has redirected to."""
        is_own = address[:3] == self.address[:3]
        return self.password if is_own and self.password is not None else NO_PASSWORD


def is_secret(password: str | None) -> bool:
    return password not in (None, "", NO_PASSWORD)


def cookie_path(given: str | os.PathLike[str]) -> Path:
    if os.fspath(given).startswith("__cookie__:"):  # later errors would show it as a file's name
        raise InputError("give the path of the cookie's file, not what the file holds")
    return Path(given).expanduser()


def login_for(
    url: str | Login,
    schemes: Collection[str],
    user: str | None = None,
    password: str | None = None,
    cookie: str | os.PathLike[str] | None = None,
) -> Login:
    """The arguments replace what the URL holds. A `Login` is final, and takes none."""
    if isinstance(url, Login):
        if url.address.scheme not in schemes or (user, password, cookie) != (None, None, None):
            raise TypeError(f"{url!r} cannot be changed, or used for another kind of server")
        return url
    address, url_user, url_password = parse_url(url, schemes)
    return Login(
        address,
        user or url_user or None,
        url_password if password is None else password,
        cookie_path(cookie) if cookie is not None and address.scheme in NODE_SCHEMES else None,
    )
