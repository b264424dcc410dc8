"""`equihash.check`."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing

from ..arguments import instance, optional_integer
from ..chain.chain import Chain, chain_of
from ..errors import InputError, WrongTypeError
from ..header import Header
from ..params import Params
from ..records.record import Content, Record
from ..records.source import entries_of
from ..system.host import thread_count
from ..target import checked_target
from .checker import Checker
from .finding import Finding, Report
from .terms import Terms

log = logging.getLogger(__name__)

Item = Header | Record | InputError


def check(
    source: str | os.PathLike[str] | bytes | Item | Iterable[Item],
    chain: str | Chain | None = None,
    *,
    params: Params | None = None,
    height: int | None = None,
    target: int | None = None,
    solution_only: bool = False,
    linked: bool = False,
    threads: int | None = None,
) -> Report:
    """Checks headers, or a file, a folder or a file's bytes, as `equihash verify` does."""
    if params is not None:
        instance(params, Params, "params")
    terms = Terms(
        None if chain is None else chain_of(chain),
        None if params is None else (params.n, params.k),
        None if params is None else params.personalization,
        optional_integer(height, "height"),
        None if target is None else checked_target(target),
        False if solution_only else None,
        linked,
    )
    findings: list[Finding] = []
    checker = Checker(
        terms, thread_count(threads), findings.append, lambda *note: log.warning("%s: %s", *note)
    )
    with closing(checker):
        for place, content in _entries(source):
            checker.add(place, content)
        checker.finish()
    return Report(tuple(findings))


def _entries(source: object) -> Iterator[tuple[str, Content]]:
    if isinstance(source, bytes | str | os.PathLike):
        yield from entries_of(source)
        return
    for number, item in enumerate(source if isinstance(source, Iterable) else [source], start=1):
        if not isinstance(item, Item):
            raise WrongTypeError(f"expected a path, bytes, headers or records, not {item!r:.40}")
        yield f"item {number}", bytes(item) if isinstance(item, Header) else item
