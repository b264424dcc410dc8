"""What `equihash verify` says of each solution, and at the end."""

import struct
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from .. import diagnosis
from .._chains import genesis
from .._encoding.replies import hash_mismatch
from .._encoding.wire import block_hash, with_size
from ..errors import InputError
from ..formats.record import Record
from ..header import DATA_SIZE
from ..params import Params
from ..target import target_from_bits
from ..verdict import Reason, Verdict
from .options import params_fields
from .output import Status, complain, counted, note, say, say_json
from .verify_chain import ChainSummary
from .verify_params import spelled

# What is reported of one solution: a line of --json.
Line = dict[str, Any]

# Making a `Header` of each would take longer than verifying it.
_PARENT_TIME_AND_BITS = struct.Struct("<4x32s64xII32x")


class PendingSolution(NamedTuple):
    """A solution that waits for its verdict."""

    place: str
    record: Record
    solution: bytes
    params: Params
    are_params_own: bool  # the record's, where others were asked for
    chain: str | None
    height: int | None
    broken: tuple[str, ...]  # the chain's rules that its header breaks


@dataclass
class Report:
    as_json: bool
    is_full: bool  # whether errors, notes and the summary are written as JSON too
    quiet: bool
    explain: bool
    check_target: bool
    target: int | None  # in place of each header's own
    passed: int = 0
    failed: int = 0
    unreadable: int = 0

    @property
    def status(self) -> Status:
        return Status.BAD_INPUT if self.unreadable else Status(bool(self.failed))

    def add_error(self, place: str, error: InputError) -> None:
        self.unreadable += 1
        if self.is_full:
            say_json({"source": place, "error": str(error)})
        complain(place, error)

    def add_note(self, place: str, text: str) -> None:
        if self.is_full:
            say_json({"source": place, "note": text})
        note(f"{place}: {text}")

    def add(self, cases: list[PendingSolution], verdicts: list[Verdict]) -> None:
        needs_header = not self.quiet or self.check_target
        for case, verdict in zip(cases, verdicts, strict=True):
            if verdict.reason or needs_header or case.broken or case.record.stated_hash:
                self._judge(case, verdict)
            else:
                self.passed += 1

    def finish(self, followed: ChainSummary | None) -> None:
        counts = {"passed": self.passed, "failed": self.failed, "unreadable": self.unreadable}
        if followed:
            followed.show()
        if self.quiet or followed or sum(counts.values()) > 1:
            parts = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
            note(f"{counted(sum(counts.values()), 'record')}{parts and ': '}{parts}")
        if self.is_full:
            say_json({"summary": counts | (followed.fields() if followed else {})})

    def _judge(self, case: PendingSolution, verdict: Verdict) -> None:
        record = case.record
        if record.doubt and verdict.reason in (Reason.NO_COLLISION, Reason.NONZERO_ROOT):
            self.add_error(case.place, InputError(record.doubt))
            return
        line = self._line(case, verdict)
        has_failed = bool(line["failures"] or not line["valid"])
        self.failed += has_failed
        self.passed += not has_failed
        if self.quiet and not has_failed:
            return
        if self.explain:
            line |= asdict(diagnosis.explain(record.data, case.solution, case.params))
            del line["verdict"]
        if self.as_json:
            say_json({"source": case.place, **line})
        else:
            self._show(case, line)

    def _line(self, case: PendingSolution, verdict: Verdict) -> Line:
        data, failures = case.record.data, list(case.broken)
        line: Line = {"valid": verdict.valid, "reason": verdict.reason}
        line |= {"failures": failures, "hints": []}
        if len(data) == DATA_SIZE:
            parent, time, bits = _PARENT_TIME_AND_BITS.unpack(data)
            own_hash = block_hash(data + with_size(case.solution))
            missed = _missed_target(own_hash, bits, self.target)
            line |= {"block_hash": own_hash, "meets_target": not missed}
            line |= {"previous_hash": parent[::-1].hex(), "time": time, "bits": f"{bits:08x}"}
            line |= {} if case.height is None else {"height": case.height}
            if mismatch := hash_mismatch(own_hash, case.record.stated_hash):
                failures.append(mismatch)
            if is_exempt := genesis.is_exempt(case.chain, own_hash):
                line |= {"valid": True, "reason": None, "exempt": True}
            if self.check_target and missed and not (is_exempt and self.target is None):
                failures.append(missed)
        elif self.check_target:
            failures.append(f"an input of {counted(len(data), 'byte')} has no target")
        if case.are_params_own:
            line |= params_fields(case.params)
        if not line["valid"]:
            line["hints"] += diagnosis.hints(data, case.solution, case.params)
        return line

    def _show(self, case: PendingSolution, line: Line) -> None:
        misses = self.check_target and line.get("meets_target") is False
        # The line itself tells of a missed target, but of no other failure.
        has_other_failure = len(line["failures"]) > misses
        if not line["valid"]:
            text = f"invalid ({line['reason']})"
        elif has_other_failure:
            text = "failed"
        else:
            text = f"passes as the genesis block of {case.chain}" if "exempt" in line else "valid"
        if case.are_params_own:
            text += f" under the record's own {spelled(case.params)}"
        if "block_hash" in line:
            text += f", block hash {line['block_hash']}"
            if not (has_other_failure or "exempt" in line) or not line["valid"]:
                meets = "meets" if line["meets_target"] else "misses"
                text += f", {meets} {'its' if self.target is None else 'the'} target"
        say(f"{case.place}: {text}")
        _show_details(line)


def _missed_target(own_hash: str, bits: int, target: int | None) -> str | None:
    try:
        target = target_from_bits(bits) if target is None else target
    except InputError as error:
        return str(error)
    return (
        f"the block hash is above the target, {target:064x}" if int(own_hash, 16) > target else None
    )


def _show_details(line: Line) -> None:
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
