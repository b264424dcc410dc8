"""`equihash verify`."""

import os
import re
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..checking.checker import Checker
from ..checking.terms import Terms
from ..errors import InputError
from ..params import Params, solution_sizes
from ..records.record import Content, Record
from ..solution import Solution, without_prefix
from ..system.host import thread_count
from ..system.windows import with_wildcards
from ..wire.hex_text import from_hex
from . import options, sources
from .output import Status, progress
from .verify_report import Printer


def verify(
    arguments: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Hex, files, folders, or - for standard input."),
    ],
    solution: Annotated[
        str | None,
        Option(
            metavar="HEX",
            help="Check this solution against the source's bytes: hex, with or without its "
            "compact size, or a list of indices.",
        ),
    ] = None,
    solution_only: Annotated[
        bool, Option("--solution-only", help="Check the solution, and not the target.")
    ] = False,
    check_target: Annotated[
        bool,
        Option("--check-target", help="Also check the target of a vector record or --solution."),
    ] = False,
    target: Annotated[
        str | None,
        Option(
            metavar="T",
            help="Check each block hash against T, such as a share's target, instead of the "
            "header's own. T is 64 hex digits, or compact bits, as in bits:1f07ffff.",
        ),
    ] = None,
    linked: Annotated[
        bool,
        Option(
            "--linked", help="Check that the headers form a chain. --height is the first one's."
        ),
    ] = False,
    quiet: Annotated[
        bool, Option("--quiet", "-q", help="Show only the records that fail.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show the indices, the XOR tree, and where a rule breaks.")
    ] = False,
    *,
    puzzle: options.Puzzle,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="Threads that verify.  [default: every core]")
    ] = None,
    as_json: options.JsonOption = False,
    full_json: Annotated[
        bool,
        Option("--full-json", help="JSON Lines that also hold the notes and a summary."),
    ] = False,
) -> Status:
    """Check headers, blocks, node replies and vector records.

    \b
    Examples:
      equihash verify block.hex --chain zcash
      zcash-cli getblock 2000 | equihash verify -
      equihash verify header.hex --solution 000a889f...
      equihash verify headers.hex --chain zcash --linked --height 2940821 --quiet
    """
    arguments = with_wildcards(arguments)
    check_target = check_target or target is not None
    if solution_only and (check_target or linked):
        raise InputError("--solution-only cannot go with --check-target, --target or --linked")
    claims_no_block = solution_only or (solution is not None and not linked)
    terms = puzzle.terms(
        target=None if target in (None, "bits") else options.parse_target(str(target)),
        check_target=True if check_target else False if claims_no_block else None,
        linked=linked,
    )
    printer = Printer(terms, as_json or full_json, full_json, quiet, explain)
    checker = Checker(terms, thread_count(threads), printer.add, printer.add_note)

    def answer() -> None:
        checker.flush(is_awaited=full_json)
        sys.stdout.flush()

    def remark(place: str, text: str) -> None:
        checker.flush()
        printer.add_note(place, text)

    with (
        closing(checker),
        progress("verifying", sources.total_size(arguments), in_bytes=True) as advance,
    ):
        reader = sources.Reader(solution is None, full_json, answer, advance, remark)
        for place, content in reader.entries(arguments):
            checker.add(place, content if solution is None else _with(content, solution, terms))
        checker.finish()
    printer.finish(checker)
    return printer.status


def _with(content: Content, solution: str, terms: Terms) -> Content:
    try:
        record = _bare(content)
        params = terms.params_of(record, terms.height_of(record))
        return replace(record, solutions=(_parse(solution, params),))
    except InputError as error:
        return error


def _bare(content: Content) -> Record:
    """Beside --solution, bytes are the data as given, unless they are a whole header or block."""
    if not isinstance(content, bytes):
        return Record.parse(content)
    try:
        record = Record.parse(content)
    except InputError:
        return Record(content)
    whole = any(len(solution) in solution_sizes() for solution in record.solutions)
    return record if whole else Record(content)


def _parse(text: str, params: Params) -> bytes:
    """Indices are decimal, unless one of them has a letter or 0x."""
    if os.path.isfile(text):  # noqa: PTH113  (pathlib refuses a name this long)
        text = Path(text).read_text(encoding="utf-8-sig", errors="replace")
    words = re.findall(r"[^][\s,(){}]+", text)
    is_counted = len(words) == params.index_count
    if (is_counted or re.search(r"[][,]", text)) and _all(r"[0-9]{1,12}", words):
        return bytes(Solution.from_indices([int(word) for word in words], params))
    if is_counted and _all(r"(0[xX])?[0-9a-fA-F]{1,8}", words):
        return bytes(Solution.from_indices([int(word, 16) for word in words], params))
    return without_prefix(from_hex(text, "--solution"), params)


def _all(pattern: str, words: list[str]) -> bool:
    return all(re.fullmatch(pattern, word) for word in words)
