"""Turns `equihash mine`'s URLs and options into pools and nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from .._chains.eras import known_name
from .._chains.rules import refuse_other_headers
from ..errors import InputError
from ..mining import Node, Pool, node_rpc, pool
from ..mining.remote import parse_url, split_urls
from ..mining.template import NOT_BITCOIN_GOLD, NOT_HORIZEN
from .config import Table
from .options import Puzzle


@dataclass(frozen=True)
class Access:
    user: str | None
    password: str | None
    cookie: Path | None
    timeout: float
    ca_file: Path | None
    allow_redirect: bool


def is_node(url: str) -> bool:
    return parse_url(url, pool.SCHEMES + node_rpc.SCHEMES)[0].scheme in node_rpc.SCHEMES


def which_are_nodes(urls: Iterable[str]) -> list[bool]:
    nodes: list[bool] = []
    for url in urls:
        try:
            nodes.append(is_node(url))
        except InputError as error:
            stray = f" (URL {len(nodes) + 1}; a word that belongs to no option counts as a URL)"
            raise InputError(f"{error}{stray if nodes else ''}") from None
    return nodes


def with_own_options(texts: Sequence[str], tables: Sequence[Table]) -> list[tuple[str, Table]]:
    """Each URL, with the options that the configuration gives for it alone."""
    return [(url, own) for text, own in zip(texts, tables, strict=True) for url in split_urls(text)]


def sources(
    listed: Sequence[tuple[str, Table]], puzzle: Puzzle, access: Access, *, is_login_a_default: bool
) -> list[Pool | Node]:
    made: list[Pool | Node] = []
    for url, own in listed:
        _, user, password = parse_url(url, pool.SCHEMES + node_rpc.SCHEMES)
        if (
            len(listed) == 1 and not is_login_a_default
        ):  # the options outrank the login in a lone URL
            user, password = access.user or user, _first(access.password, password)
        user, password = own.get("user", user), own.get("password", password)
        cookie = own.get("cookie", None if password and len(listed) > 1 else access.cookie)
        # The options' password is not for another kind of source, nor for another user.
        if is_node(url) == is_node(listed[0][0]):
            is_same_user = not (user and access.user) or user == access.user
            user = user or access.user
            password = _first(password, access.password) if is_same_user else password
        named = {field.name: own[field.name] for field in fields(Puzzle) if field.name in own}
        own_puzzle = Puzzle(**named) if named else puzzle
        refuse_other_headers(own_puzzle.chain, "mine it")
        make = _node if is_node(url) else _pool
        made.append(make(url, user, password, own_puzzle, replace(access, cookie=cookie)))
    return made


def _first(password: str | None, other: str | None) -> str | None:
    """An empty password is one too."""
    return other if password is None else password


def _without_auto(puzzle: Puzzle) -> Puzzle:
    is_auto = (puzzle.personalization or "").lower() == "auto"
    return replace(puzzle, personalization=None) if is_auto else puzzle


def _pool(url: str, user: str | None, password: str | None, puzzle: Puzzle, access: Access) -> Pool:
    named = _without_auto(puzzle)
    return Pool(
        url,
        user,
        password,
        params=named.chosen() if named.is_given else None,
        follow_personalization=named != puzzle
        or (named.personalization, named.chain) == (None, None),
        timeout=access.timeout,
        ca_file=access.ca_file,
        allow_redirect=access.allow_redirect,
    )


def _node(url: str, user: str | None, password: str | None, puzzle: Puzzle, access: Access) -> Node:
    if puzzle.chain and known_name(puzzle.chain).startswith("bitcoin-gold"):
        raise InputError(NOT_BITCOIN_GOLD)
    if puzzle.chain and known_name(puzzle.chain).startswith("horizen"):
        raise InputError(NOT_HORIZEN)
    if (named := _without_auto(puzzle)) != puzzle and not puzzle.chain:
        raise InputError("a node does not name its personalisation; give --chain, or the 8 letters")
    follows_eras = named == Puzzle(chain=named.chain)
    return Node(
        url,
        user,
        password,
        cookie=access.cookie,
        params=None if follows_eras else named.chosen(),
        chain=puzzle.chain if follows_eras else None,
        timeout=access.timeout,
        ca_file=access.ca_file,
    )
