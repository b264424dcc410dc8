"""Runs cases through another program's verifier: a JSON line in, and a line out, for each."""

import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from .. import reference
from ..checking.diagnosis import breaks, explain
from ..errors import InputError
from ..params import Params, params_fields
from ..solution import unpack
from ..verdict import Reason
from .vector import Vector

ANSWERS = ("valid", "invalid", "skip")
# A verifier that has failed is run again on fewer cases, with a timeout of at most this.
_RERUN_SECONDS = 4.0
_LONGEST_ANSWER = 1 << 16
_VALID = "a valid solution"
_FAULTS = {
    Reason.WRONG_LENGTH: "a solution of the wrong length",
    Reason.DUPLICATE_INDICES: "a repeated index",
    Reason.OUT_OF_ORDER: "a wrong order",
    Reason.NO_COLLISION: "a missing collision",
    Reason.NONZERO_ROOT: "a root that is not zero",
}


@dataclass(frozen=True)
class Case:
    place: str
    vector: Vector
    solution: bytes

    @property
    def params(self) -> Params:
        return self.vector.params

    def line(self) -> bytes:
        fields = {"input": self.vector.record.data.hex(), "solution": self.solution.hex()}
        return json.dumps(params_fields(self.params) | fields).encode() + b"\n"

    def fault(self, answer: str) -> str | None:
        """What is wrong with a verifier that gives this answer."""
        record = self.vector.record
        if answer == "skip" or (answer == "valid") == self.vector.valid:
            return None
        if isinstance(catches := record.fields.get("catches"), str):
            return catches[:300]
        if self.vector.valid:
            return f"rejects a valid solution of a {len(record.data)}-byte input"
        found = explain(record.data, self.solution, self.params)
        if not (reason := found.verdict.reason):
            return "accepts a solution that the record calls invalid"
        has_level = found.level and reason != Reason.NONZERO_ROOT
        return f"accepts {_FAULTS[reason]}{f' at level {found.level}' if has_level else ''}"

    @cached_property
    def kind(self) -> str | None:
        """None if it breaks several rules, since it then shows of none that it is checked."""
        data, params = self.vector.record.data, self.params
        if len(self.solution) != params.solution_size:
            return _FAULTS[Reason.WRONG_LENGTH]
        indices = unpack(self.solution, params.index_bits)
        strings = [reference.string(data, index, params) for index in indices]
        broken = {_FAULTS[each.reason] for each in breaks(indices, strings, params)} or {_VALID}
        return broken.pop() if len(broken) == 1 else None


def gaps(cases: Sequence[Case], tested: Sequence[Case]) -> Iterator[str]:
    """In words, the kinds of case that went untested at an (n, k) that the verifier takes."""
    sets_by_gap = defaultdict(list)
    for name in dict.fromkeys(str(case.params) for case in tested):
        offered, answered = (
            {c.kind for c in each if str(c.params) == name} for each in (cases, tested)
        )
        lacking = [kind for kind in (_VALID, *_FAULTS.values()) if kind not in offered]
        skipped = [kind for kind in (_VALID, *_FAULTS.values()) if kind in offered - answered]
        for cause, kinds in (("the set has no such case", lacking), ("it skipped them", skipped)):
            if kinds:
                what = (
                    "any invalid case" if set(kinds) == set(_FAULTS.values()) else ", ".join(kinds)
                )
                sets_by_gap[what, cause].append(name)
    for (what, cause), names in sets_by_gap.items():
        yield f"At {', '.join(names)} the verifier was not tested on {what}: {cause}."


class StoppedError(InputError):
    """The verifier exited, timed out, or wrote a line that is not one of `ANSWERS`."""


class Verifier:
    def __init__(self, command: str, timeout: float) -> None:
        try:
            self._arguments = _words(command)
        except ValueError as error:
            raise InputError(f"cannot split the command: {error}") from None
        if not self._arguments:
            raise InputError("the command is empty")
        self._timeout = timeout

    def answers(self, cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
        """If the verifier stops, raises an `InputError` that names the case that stopped it."""
        answered = 0
        try:
            for answer in self._run(cases, self._timeout):
                yield cases[answered], answer
                answered += 1
        except StoppedError as error:
            case = self._failing_case(cases[answered:])
            name = case.vector.record.fields.get("id", "a case")
            raise InputError(f"the verifier {error} at {name!s:.100} ({case.place})") from None

    def _failing_case(self, unanswered: Sequence[Case]) -> Case:
        """Bisects the unanswered cases, since the verifier may have lost buffered answers."""
        if self._stops_on(unanswered[:1]):
            return unanswered[0]
        remaining = unanswered
        while (half := len(remaining) // 2) > 0:
            remaining = remaining[:half] if self._stops_on(remaining[:half]) else remaining[half:]
        return remaining[0] if self._stops_on(remaining) else unanswered[0]

    def _stops_on(self, cases: Sequence[Case]) -> bool:
        try:
            return len(list(self._run(cases, min(self._timeout, _RERUN_SECONDS)))) < len(cases)
        except StoppedError:
            return True

    def _run(self, cases: Sequence[Case], timeout: float) -> Iterator[str]:
        with closing(_Process(self._arguments, cases)) as process:
            for _ in cases:
                try:
                    line = process.lines.get(timeout=timeout)
                except queue.Empty:
                    raise StoppedError(f"gave no answer in {timeout:g} s") from None
                if line is None:
                    raise StoppedError(process.describe_exit(timeout))
                if (answer := line.split()[0].rstrip(":,.").lower()) not in ANSWERS:
                    raise StoppedError(f"said {line!r:.60}, not one of {', '.join(ANSWERS)},")
                yield answer


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # a backslash parts a path there
    return list(lexer)


class _Process:
    """Writes and reads on threads, since a verifier may answer at once or only at the end."""

    def __init__(self, arguments: list[str], cases: Sequence[Case]) -> None:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, so that whatever it starts can be ended with it.
            self._child = subprocess.Popen(
                arguments, stdin=pipe, stdout=pipe, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot run {arguments[0]}: {error}") from None
        self.lines: queue.Queue[str | None] = queue.Queue()
        for job in (
            lambda: self._write(self._child.stdin, cases),
            lambda: self._read(self._child.stdout, len(cases)),
        ):
            threading.Thread(target=job, daemon=True).start()

    def describe_exit(self, timeout: float) -> str:
        with suppress(subprocess.TimeoutExpired):
            status = self._child.wait(timeout)
            return f"crashed with signal {-status}" if status < 0 else f"ended with status {status}"
        return "closed its output"

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                import psutil

                with suppress(psutil.Error):  # a batch file or a launcher starts the real one
                    for started in psutil.Process(self._child.pid).children(recursive=True):
                        started.kill()
                self._child.kill()
            else:
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    @staticmethod
    def _write(stream: IO[bytes] | None, cases: Sequence[Case]) -> None:
        assert stream
        with suppress(OSError), stream:  # `_read` notices if the verifier has exited
            stream.writelines(case.line() for case in cases)

    def _read(self, stream: IO[bytes] | None, wanted: int) -> None:
        assert stream
        with stream:
            while wanted and (line := stream.readline(_LONGEST_ANSWER)):
                if text := line.decode("utf-8-sig", "replace").strip():
                    self.lines.put(text)
                    wanted -= 1
        self.lines.put(None)
