"""Checks a stream of records against what the user asked for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..chain.tip import Faults, HeaderFields, Tip, in_words, known_rules, missed_target
from ..errors import InputError
from ..params import Params
from ..records.record import PARAMS_FIELDS, Content, Record
from ..target import target_from_bits
from ..verdict import Reason, Verdict
from ..verifier import Batches, verify
from ..wire import DATA_SIZE
from ..wire.replies import hash_mismatch
from .finding import Finding
from .terms import Terms


class _Pending(NamedTuple):
    """A solution that waits for its verdict."""

    place: str
    record: Record
    solution: bytes
    params: Params  # under which it is being verified
    needs_work: bool


class Checker:
    """Gives each finding to `on_finding`, in the records' order. The run passes if all do."""

    def __init__(
        self,
        terms: Terms,
        threads: int,
        on_finding: Callable[[Finding], object],
        on_note: Callable[[str, str], object],
    ) -> None:
        if terms.linked:
            terms.rules.refuse_other_header("follow its chain")
        self.terms = terms
        self.tip = Tip(terms.rules, terms.height)  # of the linked headers that passed
        self.counts: Counter[str] = Counter(passed=0, failed=0, unreadable=0)
        self.lacks_history = False  # whether the last header counts as unreadable for that reason
        self._on_finding, self._on_note = on_finding, on_note
        self._batches = Batches[_Pending](threads, self._judge_batch)
        self._place = "input"  # of the latest record
        self._latest: Finding | None = None
        self._held: Finding | None = None  # it lacks history, and passes only if another follows
        self._earlier_tip = self.tip
        self._next_height = terms.height  # by position, whether or not the headers pass
        self._latest_parent: str | None = None
        self._is_order_noted = False
        self._lacking_height: Finding | None = None  # the error for the first such header

    def add(self, place: str, content: Content) -> None:
        self._place = place
        try:
            pending = self._pending(place, Record.parse(content))
        except InputError as error:
            self.flush()
            self._report(Finding(place, str(error)))
            return
        if not pending:
            self.flush()
            self._on_note(place, "no solution to check")
        for each in pending:
            self._batches.add(each, each.record.data, each.solution, each.params)

    def flush(self, *, is_awaited: bool = False) -> None:
        """Gives the pending findings. With `is_awaited`, it also gives one that is held back."""
        self._batches.flush()
        if is_awaited:
            self._release()

    def finish(self) -> None:
        """Adds an error if nothing was checked, or if the headers lacked history or a height."""
        self.flush()
        if (last := self._latest) is None:
            self._on_finding(Finding(self._place, "there is no solution, so nothing was checked"))
        elif self._lacking_height is not None:
            self._release()
            self._on_finding(self._lacking_height)
        elif (rules := _lacking_history(last)) and self.counts["passed"] == self.counts.total():
            error = f"there is too little history to check the last header's {', '.join(rules)}"
            if self._held:
                self._held, self.tip, self.lacks_history = None, self._earlier_tip, True
                self._give(Finding(last.source, error))
            else:
                self._on_finding(Finding(last.source, error))
        self._release()

    def close(self) -> None:
        self._batches.close()

    def _pending(self, place: str, record: Record) -> list[_Pending]:
        terms, fields, solutions = self.terms, record.fields, record.solutions
        needs_work = "input" not in fields if terms.check_target is None else terms.check_target
        needs_work |= terms.linked or terms.target is not None
        if not solutions and not {"solutions", "fingerprints"} & fields.keys():
            raise InputError(
                f"there is no solution in {len(record.data):,} bytes. A whole header has "
                f"{DATA_SIZE} bytes, a compact size and the solution; or give one with --solution"
            )
        if not solutions and (needs_work or fields.get("block_hash")):
            raise InputError("there is no solution, and so no block hash to check")
        if terms.linked and (len(solutions) != 1 or len(record.data) != DATA_SIZE):
            raise InputError("a linked record must be a header with one solution")
        if needs_work:
            terms.rules.refuse_other_header("check a target; check the solution only")
        if fields:
            if isinstance(name := fields.get("id"), str):
                place = f"{place} ({name:.100})"
            # Many records wait at once, so drop the other fields, which may hold a whole block.
            kept = {key: fields[key] for key in PARAMS_FIELDS if key in fields}
            record = replace(record, fields=kept)
        if terms.linked:  # its height is known only when those before it are judged
            guess = self._latest.params if self._latest is not None else Params()
            return [_Pending(place, record, solutions[0], guess, needs_work)]
        height = terms.height_of(record)
        return [
            _Pending(place, record, each, terms.params_of(record, height, len(each)), needs_work)
            for each in solutions
        ]

    def _judge_batch(self, batch: list[_Pending], verdicts: list[Verdict]) -> None:
        for pending, verdict in zip(batch, verdicts, strict=True):
            try:
                finding = self._judge(pending, verdict)
            except InputError as error:
                finding = Finding(pending.place, str(error))
            self._report(finding)

    def _judge(self, pending: _Pending, verdict: Verdict) -> Finding:
        place, record, solution, params, needs_work = pending
        terms, data, height = self.terms, record.data, record.height
        header = HeaderFields.of(data, solution) if len(data) == DATA_SIZE else None
        unchecked = ["transactions"] * record.has_transactions
        faults: Faults = {}
        if terms.linked and header:
            self._note_order(place, header)
            tip, height = self._place_in_chain(header, record.height)
            if (params := terms.params_of(record, height, len(solution))) != pending.params:
                verdict = verify(data, solution, params)
            faults = tip.faults(header, record.height)
            unchecked += (rule for rule in known_rules(tip.chain, height) if rule not in faults)
        if record.doubt and verdict.reason in (Reason.NO_COLLISION, Reason.NONZERO_ROOT):
            raise InputError(record.doubt)

        failures = in_words(faults)
        if (stated := record.params(params)) != params:
            failures.append(
                f"parameters: they are {stated.spelled}, and should be {params.spelled}"
            )
        if not header:
            failures += [f"an input of {len(data):,} bytes has no target"] * needs_work
            return Finding(place, None, verdict.reason, tuple(failures), (), data, solution, params)

        is_genesis = terms.is_genesis(header.hash)
        if terms.target is None:
            alone = Tip(terms.rules, height if terms.linked else terms.height_of(record))
            work = alone.work_faults(header)
            needs_work &= not (is_genesis or terms.linked)
        else:
            work = {"target": missed_target(header.hash, terms.target)}
        failures += in_words(work) if needs_work else []
        failures += filter(None, [hash_mismatch(header.hash, record.stated_hash)])
        meets = not work["target"]
        if meets and terms.target is None:  # a chain may let a header pass that misses it
            meets = not missed_target(header.hash, target_from_bits(header.bits))
        finding = Finding(
            place,
            None,
            None if is_genesis else verdict.reason,
            tuple(failures),
            tuple(unchecked),
            data,
            solution,
            params,
            header.hash,
            None if faults.get("previous hash") else height,
            meets_target=meets,
            is_exempt=is_genesis and not (verdict and meets),
        )
        if terms.linked and finding:
            self._note_lack_of_height(finding)
            self._earlier_tip, self.tip = self.tip, tip.after(header, record.height)
        return finding

    def _note_lack_of_height(self, finding: Finding) -> None:
        """With its whole history, a header is left unchecked only if it fits an earlier era."""
        has_history = len(self.tip.past) >= self.tip.chain.longest_history
        if has_history and self._lacking_height is None and (rules := _lacking_history(finding)):
            error = f"its {', '.join(rules)} cannot be checked without the first header's height"
            self._lacking_height = Finding(finding.source, error)

    def _note_order(self, place: str, header: HeaderFields) -> None:
        if header.hash == self._latest_parent and not self._is_order_noted:
            self._is_order_noted = True
            self._on_note(place, "hint: the headers run newest first; give them oldest first")
        self._latest_parent = header.previous_hash

    def _place_in_chain(self, header: HeaderFields, stated: int | None) -> tuple[Tip, int | None]:
        """The tip to check a header against, and the header's height.

        A header that does not follow the tip still needs a height for its parameters.
        """
        tip = self.tip
        if tip.hash is None:
            tip = tip._replace(next_height=self._next_height)
        height = tip.height_of(header, stated)
        if tip.hash not in (None, header.previous_hash) and stated is None:
            height = self._next_height
        self._next_height = None if height is None else height + 1
        return tip, height

    def _report(self, finding: Finding) -> None:
        self._release()
        self._latest = finding
        if finding and _lacking_history(finding):
            self._held = finding
        else:
            self._give(finding)

    def _release(self) -> None:
        if held := self._held:
            self._held = None
            self._give(held)

    def _give(self, finding: Finding) -> None:
        self.counts["unreadable" if finding.error else "passed" if finding else "failed"] += 1
        self._on_finding(finding)


def _lacking_history(finding: Finding) -> list[str]:
    return [rule for rule in finding.unchecked if rule != "transactions"]
