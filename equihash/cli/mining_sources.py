"""Turns `equihash mine`'s URLs and options into pools and nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._chains.eras import known_name
from ..errors import InputError
from ..mining import Node, Pool, node_rpc, pool
from ..mining.remote import parse_url
from ..mining.template import NOT_BITCOIN_GOLD, NOT_HORIZEN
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


def sources(urls: Sequence[str], puzzle: Puzzle, access: Access) -> list[Pool | Node]:
    made: list[Pool | Node] = []
    for url in urls:
        user, password, own = access.user, access.password, access
        if len(urls) > 1:
            # A URL's own login comes first, and a node's password never goes to a pool.
            _, own_user, own_password = parse_url(url, pool.SCHEMES + node_rpc.SCHEMES)
            if is_node(url) != is_node(urls[0]):
                user = password = None
            user, password = own_user or user, password if own_password is None else own_password
            own = replace(access, cookie=None) if own_password else access
        made.append((_node if is_node(url) else _pool)(url, user, password, puzzle, own))
    return made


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
