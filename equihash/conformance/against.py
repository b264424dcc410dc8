"""Runs cases through another program's verifier: a JSON line in, and a line out, for each."""

import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from ..errors import InputError
from ..params import params_fields
from ..solution import unpack
from ..verdict import Reason
from .trees import Tree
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

    def line(self) -> bytes:
        fields = {"input": self.vector.record.data.hex(), "solution": self.solution.hex()}
        return json.dumps(params_fields(self.vector.params) | fields).encode() + b"\n"

    @property
    def fault(self) -> str:
        """What is wrong with a verifier that gives the wrong answer to this case."""
        record = self.vector.record
        if isinstance(catches := record.fields.get("catches"), str):
            return catches[:300]
        if self.vector.valid:
            return f"rejects a valid solution of a {len(record.data)}-byte input"
        if not self._broken:
            return "accepts a solution that the record calls invalid"
        reason, level = self._broken[0]
        has_level = level and reason != Reason.NONZERO_ROOT
        return f"accepts {_FAULTS[reason]}{f' at level {level}' if has_level else ''}"

    @property
    def kind(self) -> str | None:
        """None if it breaks several rules, since a verifier could then refuse it for any one."""
        kinds = {_FAULTS[reason] for reason, _ in self._broken} or {_VALID}
        return kinds.pop() if len(kinds) == 1 else None

    @cached_property
    def _broken(self) -> list[tuple[Reason, int]]:
        """Each rule that it breaks, with the level."""
        params = self.vector.params
        if len(self.solution) != params.solution_size:
            return [(Reason.WRONG_LENGTH, 0)]
        tree = Tree(self.vector.record.data, unpack(self.solution, params.index_bits), params)
        return [(each.reason, each.level) for each in tree.breaks]


def gaps(cases: Sequence[Case], tested: Sequence[Case]) -> Iterator[str]:
    """Names the kinds of case that went untested at an (n, k) that the verifier takes.

    After those, it raises if the verifier skipped every valid case there, or every invalid one.
    """
    sets_by_gap, all_skipped = defaultdict(list), []
    for name in dict.fromkeys(str(case.vector.params) for case in tested):
        offered, answered = (
            [case for case in each if str(case.vector.params) == name] for each in (cases, tested)
        )
        offered_kinds, answered_kinds = ({c.kind for c in each} for each in (offered, answered))
        for kind in (_VALID, *_FAULTS.values()):
            if kind not in answered_kinds:
                cause = "it skipped them" if kind in offered_kinds else "the set has no such case"
                sets_by_gap[kind, cause].append(name)
        for is_valid in {c.vector.valid for c in offered} - {c.vector.valid for c in answered}:
            all_skipped.append(f"every {'valid' if is_valid else 'invalid'} case at {name}")
    for (kind, cause), names in sets_by_gap.items():
        yield f"At {', '.join(names)} the verifier was not tested on {kind}: {cause}."
    if all_skipped:
        raise InputError(f"the verifier skipped {all_skipped[0]}, so it was not tested")


class _StoppedError(Exception):
    """The verifier exited, timed out, or wrote a line that is not one of `ANSWERS`."""


def answers(command: str, cases: Sequence[Case], timeout: float) -> Iterator[str]:
    """If the verifier stops, raises an `InputError` that names the case that stopped it."""

    def stops_by(last: int) -> bool:
        with suppress(_StoppedError):
            list(_run(command, cases[answered : last + 1], min(timeout, _RERUN_SECONDS)))
            return False
        return True

    answered = 0
    try:
        for answer in _run(command, cases, timeout):
            yield answer
            answered += 1
    except _StoppedError as error:
        # A later case may be the cause, if the verifier lost answers that it had buffered.
        at = answered
        if not stops_by(at):
            at = bisect_left(range(len(cases)), True, lo=answered + 1, key=stops_by)
        case = cases[at if at < len(cases) else answered]
        name = case.vector.record.fields.get("id", "a case")
        raise InputError(f"the verifier {error} at {name!s:.100} ({case.place})") from None


def _run(command: str, cases: Sequence[Case], timeout: float) -> Iterator[str]:
    """Writes and reads on threads, since a verifier may answer at once or only at the end."""
    child, lines = _start(command), queue.Queue[str]()
    try:
        threading.Thread(target=_write, args=(child.stdin, cases), daemon=True).start()
        threading.Thread(target=_read, args=(child.stdout, len(cases), lines), daemon=True).start()
        for _ in cases:
            if not (line := lines.get(timeout=timeout)):
                status = child.wait(timeout)
                how = "crashed with signal" if status < 0 else "ended with status"
                raise _StoppedError(f"{how} {abs(status)}")
            if (answer := line.split()[0].rstrip(":,.").lower()) not in ANSWERS:
                raise _StoppedError(f"said {line!r:.60}, not one of {', '.join(ANSWERS)},")
            yield answer
    except (queue.Empty, subprocess.TimeoutExpired):
        raise _StoppedError(f"gave no answer in {timeout:g} s") from None
    finally:
        _kill(child)


def _start(command: str) -> "subprocess.Popen[bytes]":
    lexer, pipe = shlex.shlex(command, posix=True), subprocess.PIPE
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # a backslash separates the parts of a path there
    try:
        if not (words := list(lexer)):
            raise ValueError("the command is empty")
        # In a session of its own, so that whatever it starts can be ended with it.
        return subprocess.Popen(words, stdin=pipe, stdout=pipe, start_new_session=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run the verifier: {error}") from None


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            import psutil

            with suppress(psutil.Error):  # a batch file or a launcher starts the real one
                for started in psutil.Process(child.pid).children(recursive=True):
                    started.kill()
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _write(stream: IO[bytes], cases: Sequence[Case]) -> None:
    with suppress(OSError), stream:  # `_read` notices if the verifier has exited
        stream.writelines(case.line() for case in cases)


def _read(stream: IO[bytes], wanted: int, lines: queue.Queue[str]) -> None:
    with stream:
        while wanted and (line := stream.readline(_LONGEST_ANSWER)):
            if text := line.decode("utf-8-sig", "replace").strip():
                lines.put(text)
                wanted -= 1
    lines.put("")
