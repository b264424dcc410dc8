"""How `equihash verify` shows each finding, and sums them up."""

import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from ..chain.tip import HeaderFields
from ..checking import diagnosis
from ..checking.checker import Checker
from ..checking.diagnosis import Explanation
from ..checking.drawing import draw
from ..checking.finding import Finding
from ..checking.terms import Terms
from ..errors import InputError
from ..params import params_fields
from .output import Status, complain, counted, note, say, say_json
from .verify_chain import ChainSummary

# What is reported of one solution: a line of --json.
Line = dict[str, Any]
_ASCII_LINES = str.maketrans("─┬│┘", "-+|'")


@dataclass
class Printer:
    terms: Terms
    as_json: bool
    is_full: bool  # whether notes and the summary are written as JSON too
    quiet: bool
    explain: bool
    status: Status = Status.OK
    _chain: ChainSummary = field(default_factory=ChainSummary)

    def add_note(self, place: str, text: str) -> None:
        if self.is_full:
            say_json({"source": place, "note": text})
        note(f"{place}: {text}")

    def add(self, finding: Finding) -> None:
        if finding.error:
            if self.as_json:
                say_json({"source": finding.source, "valid": False, "error": finding.error})
            self.status = complain(finding.source, InputError(finding.error))
            return
        if not finding:
            self.status = max(self.status, Status.INVALID)
        elif self.terms.linked:
            self._chain.add(finding, self.terms.rules)
        if not (finding and self.quiet):
            case = finding.data, finding.solution, finding.params
            found = diagnosis.explain(*case) if self.explain else None
            line = self._line(finding, found)
            say_json(line) if self.as_json else self._show(finding, line, found)

    def finish(self, checker: Checker) -> None:
        counts, is_linked = checker.counts, self.terms.linked
        if is_linked:
            self._chain.show(checker.tip)
        if self.quiet or is_linked or counts.total() > 1:
            words = {"unreadable": "with too little history"} if checker.lacks_history else {}
            parts = ", ".join(
                f"{count:,} {words.get(key, key)}" for key, count in counts.items() if count
            )
            note(f"{counted(counts.total(), 'record')}{parts and ': '}{parts}")
        if self.is_full:
            chain = self._chain.fields(checker.tip) if is_linked else {}
            say_json({"summary": {"valid": self.status == Status.OK, **counts, **chain}})

    def _line(self, finding: Finding, found: Explanation | None) -> Line:
        case = finding.data, finding.solution, finding.params
        line: Line = {
            "source": finding.source,
            "valid": finding.valid,
            "reason": finding.reason,
            "failures": finding.failures,
            "hints": list(diagnosis.hints(*case)) if finding.reason else [],
            "unchecked": finding.unchecked,
        }
        if finding.block_hash:
            _, parent, _, time, bits, _ = HeaderFields.of(finding.data, finding.solution)
            line |= {"block_hash": finding.block_hash, "meets_target": finding.meets_target}
            line |= {"previous_hash": parent, "time": time, "bits": f"{bits:08x}"}
            line |= {} if finding.height is None else {"height": finding.height}
            line |= {"exempt": True} if finding.is_exempt else {}
        if not self.terms.chain and finding.params != self.terms.params_at(None):
            line |= params_fields(finding.params)
        if found is not None:
            line |= asdict(found)
            del line["verdict"]
        return line

    def _show(self, finding: Finding, line: Line, found: Explanation | None) -> None:
        if finding.reason:
            text = f"invalid ({finding.reason})"
        elif finding.failures:
            text = "failed"
        elif finding.is_exempt:
            text = f"passes as the genesis block of {self.terms.rules.name}"
        else:
            text = "valid"
        if finding.block_hash:
            text += f", block hash {finding.block_hash}"
            # "meets" would read as a pass on a line that failed for another reason.
            if not finding.is_exempt and not (finding.failures and finding.meets_target):
                meets = "meets" if finding.meets_target else "misses"
                text += f", {meets} {'its' if self.terms.target is None else 'the'} target"
        if "personalization" in line:
            text += f", under the record's own {finding.params.spelled}"
        if finding.unchecked and (finding or "transactions" in finding.unchecked):
            text += f"; {', '.join(finding.unchecked)} not checked"
        say(f"{finding.source}: {text}")
        _show_details(finding, line, found)


def _show_details(finding: Finding, line: Line, found: Explanation | None) -> None:
    for failure in line["failures"]:
        say(f"  failed: {failure}")
    for hint in line["hints"]:
        say(f"  hint: {hint}")
    if found is not None and found.indices:
        say(f"  indices: {' '.join(map(str, line['indices']))}")
        for index, leaf in zip(line["indices"], line["leaves"], strict=False):
            say(f"  string {index}: {leaf}")
        for row in draw(finding.data, found, finding.params):
            say(f"  {row if sys.stdout.encoding == 'utf-8' else row.translate(_ASCII_LINES)}")
    if line.get("detail"):
        where = f"level {line['level']}, pair {line['pair']}" if line["level"] else "length"
        say(f"  {where}: {line['detail']}")
