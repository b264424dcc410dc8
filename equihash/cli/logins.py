"""Decides which server gets each user, password and cookie, for `mine` and `follow`.

A secret goes to one address at most. If it could be meant for two, it is refused.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from typer import Context

from ..errors import InputError
from ..remote.address import split_urls
from ..remote.login import Login, cookie_path, is_secret, login_for
from .config import Table
from .output import warn

_HOW_TO_GIVE = {
    "password": "Write it in its server's URL, as USER:PASSWORD@HOST:PORT",
    "cookie": "Give each other node a login in its URL, as http://USER:PASSWORD@HOST:PORT",
}


class _Options(NamedTuple):
    """What one place gives apart from any URL."""

    user: str | None = None
    password: str | None = None
    cookie: str | None = None


def tables_of(context: Context) -> list[Table]:
    """One for each server: its URL, and what the file or lolMiner's options give to it alone."""
    line, file = context.meta["line"], context.meta.get("file", [])
    return _split(file if line in ([], [{"url": table["url"]} for table in file]) else line)


def read_logins(context: Context, listed: list[Table], schemes: Collection[str]) -> list[Login]:
    """One for each table."""
    line, environment = _given(context, "COMMANDLINE"), _given(context, "ENVIRONMENT")
    file = _Options(*map((context.default_map or {}).get, _Options._fields))
    in_file, user = _split(context.meta.get("file", [])), line.user or file.user

    # The file's secrets are bound first, to the file's URLs if it has any.
    replaced: list[Login] = []
    if in_file and in_file != listed:
        replaced = _with_files_secrets(_own_logins(in_file, schemes, file), file, line)
        known = _with_user(replaced, file.user)
        logins = [_as_known(login, known) for login in _own_logins(listed, schemes, line)]
        is_used = any(login.password == file.password for login in logins)
        if is_secret(file.password) and line.password is None and not is_used:
            warn("the file's password is not used, since it belongs to the file's own URL.")
    else:
        password = file.password if line.password is None else line.password
        both = _Options(user, password, line.cookie or file.cookie)
        logins = _own_logins(listed, schemes, both if in_file else line)
        logins = _with_files_secrets(logins, file, line)

    logins = _with_secrets(logins, line._replace(user=user), "the command line's")
    # The file's user stays with the kind of server that it was written for.
    before = [] if line.user else replaced
    logins = _with_user([*before, *logins], user)[len(before) :]

    if (password := environment.password) is not None:
        # It may have been set for any server, even for one of the file's that is not used now.
        takers, rivals = _takers(logins, user), [each for each in replaced if not each.is_complete]
        if not all(each.is_node for each in takers):
            rivals += [each for each in (*logins, *replaced) if each.is_node]
        logins = _with_password(logins, password, takers, rivals, "EQUIHASH_PASSWORD")
    return [_with_one_secret(login, line) for login in logins]


def _with_one_secret(login: Login, line: _Options) -> Login:
    """A node is sent its cookie if it has one, so `--password` must replace a file's."""
    if not (login.cookie and is_secret(line.password) and login.password == line.password):
        return login
    if line.cookie:
        raise InputError(f"{login.address} takes a password or --cookie, not both")
    return replace(login, cookie=None)


def _given(context: Context, place: str) -> _Options:
    sources = {name: context.get_parameter_source(name) for name in _Options._fields}
    names = [name for name, source in sources.items() if source and source.name == place]
    return _Options(**{name: str(context.params[name]) for name in names})


def _split(tables: Sequence[Table]) -> list[Table]:
    """A table's URL may be several, joined by commas."""
    each = [(table, split_urls(table["url"])) for table in tables]
    if any(urls[1:] and (is_secret(own.get("password")) or "cookie" in own) for own, urls in each):
        raise InputError("a secret goes to one server only; give each URL by itself, with its own")
    return [table | {"url": url} for table, urls in each for url in urls]


def _own_logins(
    listed: Sequence[Table], schemes: Collection[str], options: _Options
) -> list[Login]:
    """What each table says. The options replace the login in a lone URL."""
    lone = options if len(listed) == 1 else _Options()
    logins: list[Login] = []
    for table in listed:
        own = (table.get(name, value) for name, value in lone._asdict().items())
        try:
            logins.append(login_for(table["url"], schemes, *own))
        except InputError as error:
            stray = f" (URL {len(logins) + 1}; a word that belongs to no option counts as a URL)"
            raise InputError(f"{error}{stray if logins else ''}") from None
    return logins


def _as_known(login: Login, known: Sequence[Login]) -> Login:
    """A server of the file's keeps its login when the command line names it again."""
    for other in known:
        is_same = other.address == login.address and login.user in (None, other.user)
        if is_same and other.is_complete and not login.is_complete:
            return other
    return login


def _with_user(logins: Sequence[Login], user: str | None) -> list[Login]:
    """Pools may share a wallet, and nodes an RPC user, but neither suits the other kind."""
    first = next((login for login in logins if login.user in (None, user)), None)
    return [
        replace(login, user=login.user or user)
        if first and login.is_node == first.is_node
        else login
        for login in logins
    ]


def _takers(logins: Sequence[Login], user: str | None) -> list[Login]:
    """Those that need a password. One that is given with a user is for that user alone."""
    return [
        login
        for login, named in zip(logins, _with_user(logins, user), strict=True)
        if not login.is_complete and user in (None, named.user)
    ]


def _with_files_secrets(logins: list[Login], file: _Options, line: _Options) -> list[Login]:
    """The command line may replace one of them, but that must not move the other."""
    return [
        replace(
            bound,
            password=bound.password if line.password is None else own.password,
            cookie=bound.cookie if line.cookie is None else own.cookie,
        )
        for own, bound in zip(logins, _with_secrets(logins, file, "the file's"), strict=True)
    ]


def _with_secrets(logins: list[Login], options: _Options, whose: str) -> list[Login]:
    if options.cookie is not None:
        takers = [login for login in logins if login.is_node and not login.is_complete]
        _refuse_several(takers, f"{whose} cookie", "cookie")
        cookie = cookie_path(options.cookie)
        logins = [replace(each, cookie=cookie) if each in takers else each for each in logins]
    if options.password is not None:
        takers, rivals = _takers(logins, options.user), []
        # A node's password can spend coins, so no pool gets one that a node might need.
        if not all(each.is_node for each in takers):
            rivals = [each for each in logins if each.is_node and not each.is_complete]
        logins = _with_password(logins, options.password, takers, rivals, f"{whose} password")
    return logins


def _with_password(
    logins: list[Login], password: str, takers: list[Login], rivals: list[Login], name: str
) -> list[Login]:
    """`rivals` never get the password, but it may be theirs."""
    if not is_secret(password):
        takers = [each for each in takers if each.is_node == takers[0].is_node]
    elif takers:
        _refuse_several([*takers, *rivals], name, "password")
    return [replace(each, password=password) if each in takers else each for each in logins]


def _refuse_several(owners: Sequence[Login], name: str, key: str) -> None:
    if len(addresses := dict.fromkeys(login.address for login in owners)) > 1:
        raise InputError(
            f"{name} could be meant for {' or '.join(map(str, addresses))}, and a secret goes to "
            f"one server only. {_HOW_TO_GIVE[key]}. In a configuration for `mine`, put it in its "
            f'server\'s table: {{ url = "...", {key} = "..." }}'
        )
