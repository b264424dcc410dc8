"""What `equihash verify` says of each solution, and at the end."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from .. import diagnosis
from .._encoding.replies import hash_mismatch
from ..errors import InputError
from ..formats.record import Record
from ..header import Header
from ..header_chain import RULES, HeaderChain
from ..params import Params
from ..verdict import Reason, Verdict
from .output import Status, complain, counted, note, say, say_json

# What is reported of one solution: a line of --json.
Line = dict[str, Any]

_MOST_RANGES = 5


class PendingSolution(NamedTuple):
    """A solution that waits for its verdict."""

    place: str
    record: Record
    solution: bytes
    params: Params
    height: int | None = None
    broken: tuple[str, ...] = ()  # the chain's rules that its header breaks


@dataclass
class Report:
    as_json: bool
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
        complain(place, error)

    def add(self, cases: list[PendingSolution], verdicts: list[Verdict]) -> None:
        needs_header = not self.quiet or self.check_target
        for case, verdict in zip(cases, verdicts, strict=True):
            if verdict.reason or needs_header or case.broken or case.record.stated_hash:
                self._judge(case, verdict)
            else:
                self.passed += 1

    def summary(self) -> str:
        counts = {"passed": self.passed, "failed": self.failed, "unreadable": self.unreadable}
        parts = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        return f"{counted(sum(counts.values()), 'record')}{parts and ': '}{parts}"

    def _judge(self, case: PendingSolution, verdict: Verdict) -> None:
        record = case.record
        if record.doubt and verdict.reason in (Reason.NO_COLLISION, Reason.NONZERO_ROOT):
            self.add_error(case.place, InputError(record.doubt))
            return
        line = self._line(case, verdict)
        has_failed = bool(line["failures"] or not verdict)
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
            _show(case.place, line, "its" if self.target is None else "the")

    def _line(self, case: PendingSolution, verdict: Verdict) -> Line:
        record, failures = case.record, list(case.broken)
        line: Line = {"valid": verdict.valid, "reason": verdict.reason}
        line |= {"failures": failures, "hints": []}
        if header := record.header(case.solution):
            line |= {"block_hash": header.hash, "meets_target": header.meets(self.target)}
            line |= {"previous_hash": header.previous_hash, "time": header.time}
            line |= {"bits": f"{header.bits:08x}"}
            line |= {} if case.height is None else {"height": case.height}
            if mismatch := hash_mismatch(line["block_hash"], record.stated_hash):
                failures.append(mismatch)
            if self.check_target and not line["meets_target"]:
                failures.append(_missed_target(header, self.target))
        elif self.check_target:
            failures.append(f"an input of {counted(len(record.data), 'byte')} has no target")
        if not verdict:
            line["hints"] += diagnosis.hints(record.data, case.solution, case.params)
        return line


@dataclass
class ChainSummary:
    """Follows a chain, and notes the headers on which each rule could not be checked."""

    chain: HeaderChain
    is_named: bool
    gaps: dict[str, list[range]] = field(default_factory=lambda: {rule: [] for rule in RULES})

    def link(self, header: Header, stated_height: int | None) -> list[str]:
        chain, before = self.chain, dict(self.chain.checked)
        broken = chain.link(header, stated_height)
        number = chain.count if chain.height is None else chain.height
        for rule, gaps in self.gaps.items():
            if chain.checked[rule] == before.get(rule, 0):
                if gaps and gaps[-1].stop == number:
                    gaps[-1] = range(gaps[-1].start, number + 1)
                elif len(gaps) <= _MOST_RANGES:
                    gaps.append(range(number, number + 1))
        return broken

    def show(self) -> None:
        chain = self.chain
        last = "" if chain.height is None else f" up to height {chain.height}"
        note(f"{counted(chain.count, 'header')}{last}, total work {chain.work} ({chain.work:#x})")
        for rule in RULES:
            count, missing = chain.checked[rule], ""
            if reason := self._why_never(rule):
                note(f"  {rule}: not checked: {reason}")
                continue
            if count < chain.count:
                why = "notaries may have mined" if rule == "target" else "too little history for"
                missing = f"; {why} {self._numbers(self.gaps[rule])}"
            note(f"  {rule}: checked on {count:,}{missing}")

    def _why_never(self, rule: str) -> str | None:
        if rule in self.chain.unknown_rules:
            return "it is not known for this chain" if self.is_named else "give --chain"
        return None

    def _numbers(self, gaps: list[range]) -> str:
        noun = "header" if self.chain.height is None else "height"
        spans = [f"{gap[0]} to {gap[-1]}" if len(gap) > 1 else str(gap[0]) for gap in gaps]
        spans[_MOST_RANGES:] = ["and more"] * (len(spans) > _MOST_RANGES)
        return f"{noun}{'s' * (sum(map(len, gaps)) > 1)} {', '.join(spans)}"


def _missed_target(header: Header, target: int | None) -> str:
    try:
        missed = header.target if target is None else target
    except InputError as error:
        return str(error)
    return f"the block hash is above the target, {missed:064x}"


def _show(place: str, line: Line, whose: str) -> None:
    text = f"{place}: " + ("valid" if line["valid"] else f"invalid ({line['reason']})")
    if "block_hash" in line:
        meets = "meets" if line["meets_target"] else "misses"
        text += f", block hash {line['block_hash']}, {meets} {whose} target"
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
