"""Turns `equihash mine`'s logins and options into pools and nodes."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from ..errors import InputError
from ..mining import Node, Pool
from ..remote.login import Login
from .config import Table
from .options import Puzzle


@dataclass(frozen=True)
class Access:
    timeout: float
    ca_file: Path | None
    allow_redirect: bool


def source(login: Login, own: Table, puzzle: Puzzle, access: Access) -> Pool | Node:
    """`own` has the options that the configuration gives for this URL alone."""
    named = {field.name: own[field.name] for field in fields(Puzzle) if field.name in own}
    own_puzzle = Puzzle(**named) if named else puzzle
    if own_puzzle.rules:
        own_puzzle.rules.refuse_other_header("mine it")
    return (_node if login.is_node else _pool)(login, own_puzzle, access)


def _without_auto(puzzle: Puzzle) -> Puzzle:
    is_auto = (puzzle.personalization or "").lower() == "auto"
    return replace(puzzle, personalization=None) if is_auto else puzzle


def _pool(login: Login, puzzle: Puzzle, access: Access) -> Pool:
    named = _without_auto(puzzle)
    return Pool(
        login,
        params=named.chosen() if named.is_given else None,
        chain=named.rules,
        follow_personalization=named != puzzle
        or (named.personalization, named.chain) == (None, None),
        timeout=access.timeout,
        ca_file=access.ca_file,
        allow_redirect=access.allow_redirect,
    )


def _node(login: Login, puzzle: Puzzle, access: Access) -> Node:
    if puzzle.rules and puzzle.rules.other_template:
        raise InputError(puzzle.rules.other_template)
    named = _without_auto(puzzle)
    return Node(
        login,
        params=None if named == Puzzle(chain=named.chain) else named.chosen(),
        chain=named.rules,
        follow_personalization=(named.personalization, named.chain) == (None, None),
        timeout=access.timeout,
        ca_file=access.ca_file,
    )
