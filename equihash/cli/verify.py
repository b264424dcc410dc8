"""`equihash verify`."""

import re
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

from .. import diagnosis, verifier
from ..errors import InputError
from ..formats import source
from ..formats.hex_text import from_hex
from ..formats.record import Record
from ..formats.rpc import hash_mismatch
from ..header import DATA_SIZE, Header
from ..params import Params, solution_sizes
from ..solution import Solution, without_prefix
from . import options, sources
from .output import Status, complain, counted, note, say, say_json

# What is reported of one solution: a line of --json.
Line = dict[str, Any]


def verify(
    arguments: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Hex, files, or - for standard input.")
    ],
    solution: Annotated[
        str | None,
        Option(
            metavar="HEX",
            help="Check this solution against the source's bytes: hex, with or without its "
            "compact size, or decimal indices joined by commas.",
        ),
    ] = None,
    check_target: Annotated[
        bool, Option("--check-target", help="Fail if a block hash misses its header's target.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show the indices, some strings, and where a rule breaks.")
    ] = False,
    params: options.ParamsOption = None,
    personalization: options.PersonalizationOption = None,
    chain: options.ChainOption = None,
    height: options.HeightOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Check headers, blocks, node replies and vector records.

    \b
    Examples:
      equihash verify block.hex --check-target
      zcash-cli getblock 2000 | equihash verify -
      equihash verify header.hex --solution 000a889f...
    """
    default = options.chosen_params(params, personalization, chain, height)
    status = Status.OK
    for place, content in sources.entries(arguments, split=solution is None):
        try:
            record = _with_own_solutions(content) if solution is None else _bare(content)
            record_params = record.params(default)
            solutions = record.solutions if solution is None else [_parse(solution, record_params)]
        except InputError as error:
            status = complain(place, error)
            continue
        if isinstance(name := record.fields.get("id"), str):
            place = f"{place} ({name:.100})"
        if not solutions:
            note(f"{place}: no solution to check")
        for encoding in solutions:
            line = _judge(record, encoding, record_params, check_target)
            if explain:
                line |= asdict(diagnosis.explain(record.data, encoding, record_params))
                del line["verdict"]
            if as_json:
                say_json({"source": place, **line})
            else:
                _show(place, line)
            if line["failures"] or not line["valid"]:
                status = max(status, Status.INVALID)
    return status


def _with_own_solutions(content: source.Content) -> Record:
    record = Record.parse(content)
    if not record.solutions and not {"solutions", "fingerprints"} & record.fields.keys():
        raise InputError(
            f"these {counted(len(record.data), 'byte')} hold no solution. A whole header has "
            f"{DATA_SIZE} bytes, a compact size and the solution; or give one with --solution"
        )
    return record


def _bare(content: source.Content) -> Record:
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
    words = re.findall(r"[^][\s,()]+", text)
    listed = re.search(r"[][,]", text) or len(words) == params.index_count
    if listed and all(re.fullmatch(r"[0-9]{1,12}", word) for word in words):
        return bytes(Solution.from_indices([int(word) for word in words], params))
    return without_prefix(from_hex(text, "--solution"), params)


def _judge(record: Record, solution: bytes, params: Params, check_target: bool) -> Line:
    verdict = verifier.verify(record.data, solution, params)
    line: Line = {"valid": verdict.valid, "reason": verdict.reason, "failures": [], "hints": []}
    if header := record.header(solution):
        line |= {"block_hash": header.hash, "meets_target": header.meets()}
        if mismatch := hash_mismatch(header, record.stated_hash):
            line["failures"].append(mismatch)
        if check_target and not line["meets_target"]:
            line["failures"].append(_missed_target(header))
    elif check_target:
        line["failures"].append(f"an input of {counted(len(record.data), 'byte')} has no target")
    if not verdict:
        line["hints"] += diagnosis.hints(record.data, solution, params)
    return line


def _missed_target(header: Header) -> str:
    try:
        return f"the block hash is above the target, {header.target:064x}"
    except InputError as error:
        return str(error)


def _show(place: str, line: Line) -> None:
    text = f"{place}: " + ("valid" if line["valid"] else f"invalid ({line['reason']})")
    if "block_hash" in line:
        meets = "meets" if line["meets_target"] else "misses"
        text += f", block hash {line['block_hash']}, {meets} its target"
    say(text)
    for failure in line["failures"]:
        say(f"  failed: {failure}")
    for hint in line["hints"]:
        say(f"  hint: {hint}")
    if line.get("indices"):
        say(f"  indices: {' '.join(map(str, line['indices']))}")
        for index, leaf in zip(line["indices"], line["leaves"], strict=False):
            say(f"  string {index}: {leaf}")
    if line.get("detail"):
        where = f"level {line['level']}, pair {line['pair']}" if line["level"] else "length"
        say(f"  {where}: {line['detail']}")
