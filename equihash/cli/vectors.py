"""`equihash vectors`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby, tee
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..conformance.against import Case, answers, gaps
from ..conformance.vector import Vector, against_encoder
from ..errors import InputError
from ..records.record import Record
from ..system.windows import with_wildcards
from . import options, sources
from .output import Status, complain, counted, note, say, say_json
from .solvers import opened
from .vectors_export import export_new, export_packaged, packaged

Read = Iterator[tuple[str, Vector]]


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
        int | None, Option(min=0, metavar="N", help="The random seed for a new set.  [default: 0]")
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
    chosen = puzzle.chosen()
    if seed is not None and not (export and puzzle.is_given):
        raise InputError("--seed is for a new set, which --export makes with --params or --chain")
    if export is not None:
        if arguments or solve or against is not None:
            raise InputError("--export writes vectors; it takes no FILE, --solve or --against")
        if hardware.device not in ("auto", "cpu"):
            raise InputError("--export makes vectors on the processor, so it takes no --device")
        if not puzzle.is_given:
            return export_packaged(export)
        return export_new(export, chosen, seed or 0, hardware)
    if solve and against is not None:
        raise InputError("--against tests another verifier, so it takes no --solve")

    tally = _Tally(as_json, "record" if against is None else "case")
    read = _read(arguments or [], puzzle, tally, checks_packing=against is None)
    if against is not None:
        cases = [Case(place, v, solution) for place, v in read for solution in v.record.solutions]
        if puzzle.is_given and not arguments and all(case.vector.valid for case in cases):
            raise InputError(
                f"no set is packaged for {chosen.spelled}; make one with --export, and name it here"
            )
        return _against(against, timeout, cases, tally)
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
        self._as_json, self._noun, self.counts = as_json, noun, Counter[str]()

    def add(self, place: str, fields: Mapping[str, Any], faults: list[str]) -> None:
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


def _read(files: list[str], puzzle: options.Puzzle, tally: _Tally, *, checks_packing: bool) -> Read:
    """With no files, it reads the packaged vectors, and keeps those of any named parameters."""
    paths = with_wildcards(files) or [str(path) for path in packaged(".jsonl")]
    for place, content in sources.Reader().entries(paths):
        try:
            if isinstance(content, dict) and "index_bits" in content and "input" not in content:
                if checks_packing:
                    tally.add(place, content, against_encoder(content))
                continue
            record = Record.parse(content)
            if files or not puzzle.is_given or record.params() == puzzle.chosen():
                yield place, Vector.of(record, puzzle.of(record))
        except InputError as error:
            tally.add_error(place, error)


def _verified(
    read: Read, solve: bool, tally: _Tally, *, complete_only: bool
) -> Iterator[tuple[str, Vector, list[str]]]:
    """Checks each record with the verifier, and yields those that are for the solver too."""
    for place, vector in read:
        faults = list(vector.against_verifier())
        is_for_solver = vector.valid and (vector.complete or vector.fingerprints)
        if solve and is_for_solver and (vector.complete or not complete_only):
            yield place, vector, faults
        elif vector.record.solutions:
            tally.add(place, vector.record.fields, faults)
        else:
            tally.counts["only for --solve" if is_for_solver else "with nothing to check"] += 1


def _against(command: str, timeout: float, cases: list[Case], tally: _Tally) -> Status:
    tested = []
    for answer, case in zip(answers(command, cases, timeout), cases, strict=True):
        if answer == "skip":
            tally.counts["skipped"] += 1
        else:
            tested.append(case)
            is_right = (answer == "valid") == case.vector.valid
            tally.add(case.place, case.vector.record.fields, [] if is_right else [case.fault])
    if cases and not tested:
        raise InputError("the verifier skipped every case, so nothing was tested")
    status = tally.finish()
    for gap in gaps(cases, tested):
        note(gap)
    return status
