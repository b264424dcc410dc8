"""`equihash verify`."""

import os
import re
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._encoding.hex_text import from_hex
from .._machine.host import thread_count
from .._machine.windows import with_wildcards
from ..errors import InputError
from ..formats.record import Content, Record
from ..header import DATA_SIZE
from ..params import Params, solution_sizes
from ..solution import Solution, without_prefix
from ..verifier import Batches
from . import options, sources
from .output import Status, counted, progress
from .verify_chain import ChainSummary
from .verify_params import AskedParams
from .verify_report import PendingSolution, Report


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
    check_target: Annotated[
        bool, Option("--check-target", help="Fail if a block hash misses its header's target.")
    ] = False,
    target: Annotated[
        str | None,
        Option(
            metavar="T",
            help="Fail if a block hash misses T, such as a share's target: 64 hex digits, or "
            "bits:1f07ffff.",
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
        bool, Option("--explain", help="Show the indices, some strings, and where a rule breaks.")
    ] = False,
    *,
    puzzle: options.Puzzle,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="Threads that verify.  [default: every core]")
    ] = None,
    as_json: options.JsonOption = False,
    full_json: Annotated[
        bool,
        Option("--full-json", help="As --json, with a line for each error, and a summary."),
    ] = False,
) -> Status:
    """Check headers, blocks, node replies and vector records.

    \b
    Examples:
      equihash verify block.hex --check-target
      zcash-cli getblock 2000 | equihash verify -
      equihash verify header.hex --solution 000a889f...
      equihash verify headers.hex --chain zcash --linked --height 2940821 --quiet
    """
    arguments = with_wildcards(arguments)
    fixed_target = None if target in (None, "bits") else options.parse_target(str(target))
    check_target = check_target or target is not None
    report = Report(as_json or full_json, full_json, quiet, explain, check_target, fixed_target)
    followed = ChainSummary(puzzle.chain, puzzle.height) if linked else None
    asked = AskedParams(puzzle, linked)

    with (
        closing(Batches(thread_count(threads), report.add)) as batches,
        progress("verifying", sources.total_size(arguments), in_bytes=True) as advance,
    ):

        def answer() -> None:
            batches.flush()
            sys.stdout.flush()

        def remark(place: str, text: str) -> None:
            answer()
            report.add_note(place, text)

        reader = sources.Reader(solution is None, full_json, answer, advance, remark)
        for place, content in reader.entries(arguments):
            try:
                cases = _cases(place, content, solution, asked, followed, check_target)
            except InputError as error:
                answer()
                report.add_error(place, error)
                continue
            if not cases:
                remark(place, "no solution to check")
            for case in cases:
                batches.add(case, case.record.data, case.solution, case.params)
        answer()
    report.finish(followed)
    return report.status


def _cases(
    place: str,
    content: Content,
    given: str | None,
    asked: AskedParams,
    followed: ChainSummary | None,
    check_target: bool,
) -> list[PendingSolution]:
    record = _with_own_solutions(content) if given is None else _bare(content)
    height, solutions = record.height, record.solutions
    if record.fields and isinstance(name := record.fields.get("id"), str):
        place = f"{place} ({name:.100})"
    if given is not None:
        solutions = (_parse(given, record.params(asked.at(height, 0))),)
    if not solutions and (check_target or record.fields.get("block_hash")):
        raise InputError("there is no solution, and so no block hash to check")
    broken: list[str] = []
    if followed:
        if len(solutions) != 1 or not (header := record.header(solutions[0])):
            raise InputError("--linked takes headers, each with one solution")
        height = followed.chain.next_height(header, record.height)
    expected = asked.at(height, len(solutions[0]) if solutions else 0)
    params = record.params(expected)
    if followed and header:
        params, broken = asked.in_chain(params, expected)
        broken += followed.link(header, record.height)
    if record.fields:  # they may hold a whole block, and many cases wait at once
        record = replace(record, fields={})
    is_own = asked.are_given and params != expected
    return [
        PendingSolution(place, record, each, params, is_own, asked.chain, height, tuple(broken))
        for each in solutions
    ]


def _with_own_solutions(content: Content) -> Record:
    record = Record.parse(content)
    if not record.solutions and not {"solutions", "fingerprints"} & record.fields.keys():
        raise InputError(
            f"there is no solution in {counted(len(record.data), 'byte')}. A whole header has "
            f"{DATA_SIZE} bytes, a compact size and the solution; or give one with --solution"
        )
    return record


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
