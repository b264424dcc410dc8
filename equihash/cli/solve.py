"""`equihash solve`."""

import math
import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from ..header import DATA_SIZE, NONCE_OFFSET, ZCASH_GENESIS, ZCASH_GENESIS_HASH, Header
from ..params import Params, params_fields, solution_sizes
from ..records.binary import UnknownBytesError
from ..records.record import Content, Record
from ..solution import Solution
from ..solving.solver import Result, Solver
from ..system.windows import with_wildcards
from . import options, sources
from .output import (
    Status,
    complain,
    counted,
    note,
    progress,
    say,
    say_fields,
    say_json,
    screen_width,
)
from .signals import ending_on_signals, interrupt
from .solvers import opened, search

_LENGTHS = "a header has 108 bytes, 140, or 140 and a whole solution; --raw solves any bytes"


def solve(
    header: Annotated[
        str | None, Argument(metavar="HEADER", help="Hex, a file, or - for standard input.")
    ] = None,
    nonce: Annotated[
        str | None,
        Option(metavar="N", help="The first nonce: decimal, hex after 0x, or 64 hex digits."),
    ] = None,
    nonces: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Nonces to solve.  [default: 1, or no limit with --target]"
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(
            metavar="T",
            help="Search until the block hash meets T. Give 64 hex digits, bits:1f07ffff, or the "
            "word bits for the header's own target.",
        ),
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Solve the bytes as given, once.")] = False,
    *,
    puzzle: options.Puzzle,
    hardware: options.Hardware,
    as_json: options.JsonOption = False,
) -> Status:
    """Find the solutions of a header.

    With no HEADER it takes Zcash's genesis header. A header of 108 bytes has no nonce, and starts
    at zero. A longer header, or a block, starts at its own nonce.

    \b
    Examples:
      equihash solve
      equihash solve header.hex --nonces 100 --json
      equihash solve header.hex --params 48,5 --target bits:200f0f0f
    """
    puzzle.chosen()  # refuses bad options before any input is read
    if raw and (nonce, nonces, target) != (None, None, None):
        raise InputError("--raw solves once, so it takes no --nonce, --nonces or --target")
    first_nonce = None if nonce is None else options.parse_nonce(nonce)
    fixed_target = None if target in (None, "bits") else options.parse_target(str(target))

    status, is_cut = Status.OK, False
    with ending_on_signals(interrupt), opened(hardware) as solver_for:
        for place, content in _entries(header, raw):
            try:
                record = Record(content) if raw and type(content) is bytes else _parse(content)
                record_params = puzzle.of(record)
                start = None if raw else _start(record, first_nonce)
                record_target = start.target if start and target == "bits" else fixed_target
            except InputError as error:
                status = complain(place, error)
                continue
            solver = solver_for(record_params)
            if start and record_target is not None:
                status = max(status, _search(solver, start, record_target, nonces, as_json))
                continue
            inputs = start.inputs(nonces or 1) if start else [record.data]
            with progress("nonces", nonces or 1) as advance:
                for result in solver.solve_many(inputs):
                    _show(result, solver.params, as_json)
                    advance(1)
            is_cut |= 2 * record_params.solution_size > (screen_width() or math.inf) - 16
    if is_cut and not as_json:
        note("Solutions are cut to the screen. --json or a pipe gives them whole.")
    return status


def _entries(header: str | None, raw: bool) -> Iterator[tuple[str, Content]]:
    if header is not None:
        return sources.Reader(split=not raw).entries(with_wildcards([header]))
    note("No header given: taking Zcash's genesis header.")
    return iter([("the genesis header", ZCASH_GENESIS.data)])


def _parse(content: Content) -> Record:
    """Also refuses bytes that parse as a header by chance, with a solution of no valid size."""
    if isinstance(content, UnknownBytesError):
        raise InputError(f"{content}; {_LENGTHS}")
    if not isinstance(content, bytes):
        return Record.parse(content)
    try:
        record = Record.parse(content)
    except InputError as error:
        raise InputError(f"{len(content):,} bytes, and {error}; {_LENGTHS}") from None
    if any(len(solution) not in solution_sizes() for solution in record.solutions):
        raise InputError(f"no solution has the size that byte {DATA_SIZE} announces; {_LENGTHS}")
    return record


def _start(record: Record, nonce: int | None) -> Header:
    if len(record.data) not in (NONCE_OFFSET, DATA_SIZE):
        raise InputError(f"this has {counted(len(record.data), 'byte')}, but {_LENGTHS}")
    start = Header.from_bytes(record.data.ljust(DATA_SIZE, b"\0"))
    return start if nonce is None else start.replace(nonce=nonce)


def _search(
    solver: Solver, start: Header, target: int, nonces: int | None, as_json: bool
) -> Status:
    if not (found := search(solver, start, target, nonces)):
        note(f"No solution met the target in {counted(nonces or 0, 'nonce')}.")
        return Status.INVALID
    mined, dropped = found
    assert mined.solution is not None
    if as_json:
        record = _record(solver.params, mined.data, [mined.solution.hex()], dropped)
        say_json(record | {"header": bytes(mined).hex(), "block_hash": mined.hash})
    else:
        fields = {"nonce": f"{mined.nonce:#x}", "block hash": mined.hash}
        say_fields(fields | {"header": bytes(mined).hex()}, label_width=11)
    return Status.OK


def _show(result: Result, params: Params, as_json: bool) -> None:
    if as_json:
        hexes = [solution.hex() for solution in result.solutions]
        say_json(_record(params, result.data, hexes, result.dropped))
    else:
        start = Record(result.data).header()
        title = f"nonce {start.nonce:#x}" if start else counted(len(result.data), "byte")
        drops = f", {result.dropped:,} entries dropped" if result.dropped else ""
        say(f"{title}: {counted(len(result.solutions), 'solution')}{drops}")
        for solution in result.solutions:
            _show_solution(solution, start and start.replace(solution=solution))
    sys.stdout.flush()


def _show_solution(solution: Solution, solved: Header | None) -> None:
    digits, width = solution.hex(), screen_width()
    if solved and not width:
        say(f"  block hash {solved.hash}{' meets the target' if solved.meets() else ''}")
    elif solved:
        say(f"  block hash {solved.hash}")
        if solved.meets():
            genesis = ": this is Zcash's genesis block" * (solved.hash == ZCASH_GENESIS_HASH)
            say(f"             meets the target{genesis}")
    if width and len(digits) > (room := max(16, width - 16)):
        digits = f"{digits[:room]}..."
    say(f"  solution   {digits}")


def _record(params: Params, data: bytes, solutions: list[str], dropped: int) -> dict[str, object]:
    fields = {"input": data.hex(), "solutions": solutions, "dropped": dropped}
    return params_fields(params) | fields
