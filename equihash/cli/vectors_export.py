"""`equihash vectors --export`."""

import json
import re
from importlib.resources import files
from pathlib import Path

from ..conformance import generator
from ..errors import InputError
from ..params import ZCASH, Params
from ..solving.health import expected_solutions
from ..system.host import thread_count
from ..system.storage import write_whole
from . import options
from .output import Status, counted, note, progress, say


def packaged(*suffixes: str) -> list[Path]:
    paths = (Path(str(entry)) for entry in files("equihash.vectors").iterdir())
    return sorted(path for path in paths if path.suffix in suffixes)


def export_packaged(folder: Path) -> Status:
    return _write({folder / path.name: path.read_bytes() for path in packaged(".jsonl", ".md")})


def export_new(folder: Path, params: Params, seed: int, hardware: options.Hardware) -> Status:
    threads, memory = thread_count(hardware.threads), options.parse_memory(hardware.memory)
    contents = {folder / path.name: path.read_bytes() for path in packaged(".md")}
    _refuse_overwriting(contents)  # before the search, which may take minutes
    note(f"Making cases for {params.spelled} on the processor.")
    with progress("cases", len(specs := generator.planned(params))) as advance:
        cases = generator.generate(params, seed, threads=threads, memory=memory, progress=advance)
    if not cases:
        mean = f"{expected_solutions(params):.0e} an input"
        raise InputError(f"no case was found, since {params} has next to no solutions: {mean}")
    for spec in specs:
        if spec.name not in cases:
            note(f"Left out, as {params} has too few of them: {spec.name} ({spec.catches}).")
    note(f"Made {counted(len(cases), 'case')}.")
    lines = "".join(json.dumps(record) + "\n" for record in cases.values())
    return _write({folder / _name(params, seed): lines.encode(), **contents})


def _name(params: Params, seed: int) -> str:
    word = params.personalization
    word = word if re.fullmatch(rb"\w+", word) else word.hex().encode()
    chain = "" if word == ZCASH.personalization else f"_{word.decode()}"
    return f"cases_{params.n}_{params.k}{chain}{f'_seed_{seed}' if seed else ''}.jsonl"


def _refuse_overwriting(contents: dict[Path, bytes]) -> None:
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and differs; nothing was written")


def _write(contents: dict[Path, bytes]) -> Status:
    _refuse_overwriting(contents)
    for path, content in contents.items():
        try:
            if not path.exists():
                write_whole(path, content)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        say(str(path))
    return Status.OK
