"""`equihash vectors`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby, tee
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..formats.record import Record
from ..formats.vector import Vector, against_encoder
from ..params import Params
from . import options, sources
from .output import Status, complain, counted, note, say, say_json
from .solvers import opened


def vectors(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Vector files.  [default: the packaged ones]"),
    ] = None,
    solve: Annotated[bool, Option("--solve", help="Hold the solver against them too.")] = False,
    export: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write the packaged vectors and their format to DIR instead."),
    ] = None,
    params: options.ParamsOption = None,
    personalization: options.PersonalizationOption = None,
    chain: options.ChainOption = None,
    height: options.HeightOption = None,
    device: options.DeviceOption = "auto",
    threads: options.ThreadsOption = None,
    memory: options.MemoryOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Hold the verifier, and the solver, against what vector files state.

    \b
    Examples:
      equihash vectors --solve
      equihash vectors mine.jsonl
      equihash vectors --export ./equihash-vectors
    """
    default = options.chosen_params(params, personalization, chain, height)
    if export is not None:
        if arguments or solve:
            raise InputError("--export writes the packaged vectors; it takes no FILE or --solve")
        return _export(export)

    tally = _Tally(as_json)
    paths = arguments or [str(path) for path in _packaged() if path.suffix == ".jsonl"]
    unsolved = _verified(paths, default, solve, tally)
    with opened(device, threads, memory) as solvers:
        for record_params, group in groupby(unsolved, key=lambda item: item[1].params):
            ahead, behind = tee(group)
            results = solvers.get(record_params).solve_many(v.record.data for _, v, _ in ahead)
            for result, (place, vector, faults) in zip(results, behind, strict=True):
                tally.add(place, vector.record.fields, [*faults, *vector.against_solver(result)])
    return tally.finish()


class _Tally:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self.counts: Counter[str] = Counter()

    def add(self, place: str, fields: Mapping[str, Any], faults: list[str]) -> None:
        self.counts["disagree" if faults else "agree"] += 1
        name = fields["id"][:100] if isinstance(fields.get("id"), str) else None
        if self._as_json:
            say_json({"source": place, "id": name, "agrees": not faults, "failures": faults})
        for fault in [] if self._as_json else faults:
            say(f"{place}{f' ({name})' if name else ''}: {fault}")

    def finish(self) -> Status:
        parts = [f"{count:,} {word}" for word, count in sorted(self.counts.items())]
        summary = f"{counted(self.counts.total(), 'record')}: {', '.join(parts)}"
        note(summary) if self._as_json else say(summary)
        if self.counts["unreadable"]:
            return Status.BAD_INPUT
        return Status.INVALID if self.counts["disagree"] else Status.OK


def _verified(
    paths: Sequence[str], default: Params, solve: bool, tally: _Tally
) -> Iterator[tuple[str, Vector, list[str]]]:
    """Checks each record with the verifier, and yields those that are for the solver too."""
    for place, content in sources.entries(paths):
        try:
            if isinstance(content, dict) and "index_bits" in content and "input" not in content:
                tally.add(place, content, against_encoder(content))
                continue
            vector = Vector.of(Record.parse(content), default)
        except InputError as error:
            complain(place, error)
            tally.counts["unreadable"] += 1
            continue
        faults = list(vector.against_verifier())
        if solve and vector.valid:
            yield place, vector, faults
        elif vector.record.solutions:
            tally.add(place, vector.record.fields, faults)
        else:
            tally.counts["only for --solve"] += 1


def _packaged() -> list[Path]:
    paths = (Path(str(entry)) for entry in files("equihash.vectors").iterdir())
    return sorted(path for path in paths if path.suffix in (".jsonl", ".md"))


def _export(folder: Path) -> Status:
    contents = {folder / path.name: path.read_bytes() for path in _packaged()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and differs; nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
        say(str(path))
    return Status.OK
