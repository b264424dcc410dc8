"""`equihash vectors`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, tee
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..conformance.against import Case, Verifier, gaps
from ..conformance.vector import Vector, against_encoder
from ..errors import InputError
from ..params import Params
from ..records.record import Record
from ..system.host import thread_count
from ..system.windows import with_wildcards
from . import options, sources
from .output import Status, complain, counted, note, say, say_json
from .solvers import opened
from .vectors_export import export_new, export_packaged, packaged

Fields = Mapping[str, Any]
Read = Iterator[tuple[str, Vector | Fields]]


def vectors(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Vector files.  [default: the packaged ones]"),
    ] = None,
    solve: Annotated[bool, Option("--solve", help="Test the solver on them too.")] = False,
    export: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the packaged vectors to DIR instead. With --params, --personalization or "
            "--chain, make a new set for those.",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Which new set to make.  [default: 0]")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="COMMAND", help="Test that program's verifier instead.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How long that program may be silent.")
    ] = 20,
    *,
    puzzle: options.Puzzle,
    hardware: options.Hardware,
    as_json: options.JsonOption = False,
) -> Status:
    """Test a verifier or the solver on vector files.

    \b
    Examples:
      equihash vectors --solve
      equihash vectors mine.jsonl
      equihash vectors --against "python3 adapter.py"
      equihash vectors --export ./vectors --params 96,5 --personalization MyChain1
    """
    default = puzzle.chosen()
    is_chosen = puzzle.is_given
    if seed is not None and not (export and is_chosen):
        raise InputError("--seed is for a new set, which --export makes with --params or --chain")
    if export is not None:
        if arguments or solve or against is not None:
            raise InputError("--export writes vectors; it takes no FILE, --solve or --against")
        if hardware.device not in ("auto", "cpu"):
            raise InputError("--export makes vectors on the processor, so it takes no --device")
        if not is_chosen:
            return export_packaged(export)
        cap = options.parse_memory(hardware.memory)
        return export_new(export, default, seed or 0, thread_count(hardware.threads), cap)

    tally = _Tally(as_json, "record" if against is None else "case")
    paths = with_wildcards(arguments or []) or [
        str(path) for path in packaged() if path.suffix == ".jsonl"
    ]
    read = _read(paths, puzzle, tally, are_packaged=not arguments)
    if against is not None:
        if solve:
            raise InputError("--against tests another verifier, so it takes no --solve")
        only = default if is_chosen and not arguments else None
        return _against(Verifier(against, timeout), _cases(read, only), tally)
    # The packaged cases are for verifiers, and solving them would take minutes and gigabytes.
    unsolved = _verified(read, solve, tally, complete_only=not arguments)
    with opened(hardware) as solver_for:
        for record_params, group in groupby(unsolved, key=lambda item: item[1].params):
            ahead, behind = tee(group)
            results = solver_for(record_params).solve_many(v.record.data for _, v, _ in ahead)
            for result, (place, vector, faults) in zip(results, behind, strict=True):
                missed = vector.against_solver(result.solutions, result.dropped)
                tally.add(place, vector.record.fields, [*faults, *missed])
    return tally.finish()


class _Tally:
    def __init__(self, as_json: bool, noun: str) -> None:
        self._noun = noun
        self._as_json = as_json
        self.counts: Counter[str] = Counter()

    def add(self, place: str, fields: Fields, faults: list[str]) -> None:
        self.counts["disagree" if faults else "agree"] += 1
        name = fields["id"][:100] if isinstance(fields.get("id"), str) else None
        if self._as_json:
            say_json({"source": place, "id": name, "agrees": not faults, "failures": faults})
        for fault in [] if self._as_json else faults:
            say(f"{place}{f' ({name})' if name else ''}: {fault}")

    def add_error(self, place: str, error: InputError) -> None:
        self.counts["unreadable"] += 1
        if self._as_json:
            say_json({"source": place, "agrees": False, "error": str(error)})
        complain(place, error)

    def finish(self) -> Status:
        parts = [f"{count:,} {word}" for word, count in sorted(self.counts.items())]
        summary = f"{counted(self.counts.total(), self._noun)}: {', '.join(parts)}"
        note(summary) if self._as_json else say(summary)
        if self.counts["unreadable"]:
            return Status.BAD_INPUT
        if not (self.counts["agree"] or self.counts["disagree"]):
            raise InputError(f"no {self._noun} was checked")
        return Status.INVALID if self.counts["disagree"] else Status.OK


def _read(
    paths: Sequence[str], puzzle: options.Puzzle, tally: _Tally, *, are_packaged: bool
) -> Read:
    """Yields each record as a `Vector`, or as plain fields if it tests only index packing.

    Of the packaged ones, it yields those with the parameters that the user named.
    """
    for place, content in sources.Reader().entries(paths):
        try:
            if isinstance(content, dict) and "index_bits" in content and "input" not in content:
                against_encoder(content)  # raises if the record is malformed
                yield place, content
                continue
            record = Record.parse(content)
            if not (are_packaged and puzzle.is_given and record.params() != puzzle.chosen()):
                yield place, Vector.of(record, puzzle.of(record))
        except InputError as error:
            tally.add_error(place, error)


def _verified(
    read: Read, solve: bool, tally: _Tally, *, complete_only: bool
) -> Iterator[tuple[str, Vector, list[str]]]:
    """Checks each record with the verifier, and yields those that are for the solver too."""
    for place, vector in read:
        if not isinstance(vector, Vector):
            tally.add(place, vector, against_encoder(vector))
            continue
        faults = list(vector.against_verifier())
        is_for_solver = vector.valid and (vector.complete or vector.fingerprints)
        if solve and is_for_solver and (vector.complete or not complete_only):
            yield place, vector, faults
        elif vector.record.solutions:
            tally.add(place, vector.record.fields, faults)
        else:
            tally.counts["only for --solve" if is_for_solver else "with nothing to check"] += 1


def _cases(read: Read, only: Params | None) -> list[Case]:
    cases = [
        Case(place, vector, solution)
        for place, vector in read
        if isinstance(vector, Vector)
        for solution in vector.record.solutions
    ]
    if only and all(case.vector.valid for case in cases):
        raise InputError(
            f"no set is packaged for {only.spelled}; make one with --export, and give its file"
        )
    return cases


def _against(verifier: Verifier, cases: list[Case], tally: _Tally) -> Status:
    tested = []
    for case, answer in verifier.answers(cases):
        if answer == "skip":
            tally.counts["skipped"] += 1
        else:
            tested.append(case)
            fault = case.fault(answer)
            tally.add(case.place, case.vector.record.fields, [fault] if fault else [])
    if cases and not tested:
        raise InputError("the verifier skipped every case, so nothing was tested")
    status = tally.finish()
    for gap in gaps(cases, tested):
        note(gap)
    for name in {str(case.params) for case in tested}:
        offered, answered = (
            {c.vector.valid for c in each if str(c.params) == name} for each in (cases, tested)
        )
        for is_valid in offered - answered:
            word = "valid" if is_valid else "invalid"
            raise InputError(
                f"the verifier skipped every {word} case at {name}, so it was not tested"
            )
    return status
