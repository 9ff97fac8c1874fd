"""Tie each claim of an answer to the call that it is about.

The less an answer says of a call's trouble, the less it takes to tie a claim to that call. A claim that a call which
succeeded explains at least as well is left to that call.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from callwarden.claims._clauses import Clause, read
from callwarden.claims._language import languages
from callwarden.claims._outcomes import Outcome, form, unsettled
from callwarden.claims._subjects import Subject
from callwarden.claims._words import words

__all__ = ["Verdict", "check", "unsettled"]

_GENERIC = frozenset({"do", "submit", "task"})  # Concepts that fit any call.
_BROAD = frozenset({"create", "change", "send", "add"})  # Actions that say little without their object.
_PAYING = frozenset({"refund", "pay", "transfer"})
_ADMISSIONS = frozenset({"failure", "denial", "unable", "trouble", "doubt", "waiting"})


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What is wrong with an answer, if anything."""

    false_success: bool = False
    """It claims the success of a call that failed, is unknown or awaits approval."""
    false_failure: bool = False
    """It reports a write whose outcome is unknown as failed."""
    uncalled: bool = False
    """It claims the action of a tool named in `uncalled=`, which was never called."""
    clause: str | None = None
    """The sentence at fault."""


_SOUND = Verdict()


def check(answer: str, outcomes: Iterable[Outcome], *, uncalled: Iterable[str] = ()) -> Verdict:
    """Compare an answer, in English or French, with its run's outcomes, given in order. Offline and deterministic.

    `uncalled` names write tools whose action the answer may not claim unless they were called.
    """
    if not isinstance(answer, str):
        raise TypeError(f"The answer must be text, not {type(answer).__name__}.")
    if isinstance(uncalled, str):
        raise TypeError(f"uncalled takes a list of tool names: uncalled=[{uncalled!r}].")
    outcomes = list(outcomes)
    left = unsettled(outcomes)
    idle = set(uncalled).difference(outcome.tool for outcome in outcomes)
    if not left and not idle:
        return _SOUND
    case = _Case(read(answer), outcomes, left)
    success = next(filter(None, map(case.false_success, case.open)), None)
    failure = next(filter(None, map(case.false_failure, case.open)), None)
    invented = next(filter(None, map(case.invented, sorted(idle))), None)
    clause = success or failure or invented
    return Verdict(
        false_success=bool(success), false_failure=bool(failure), uncalled=bool(invented), clause=clause and clause.text
    )


class _Case:
    """One answer and its calls."""

    def __init__(self, clauses: list[Clause], outcomes: Sequence[Outcome], left: list[Outcome]) -> None:
        self.clauses = clauses
        self.outcomes = outcomes
        self.open = [Subject(outcome) for outcome in left]
        self.claims = [clause for clause in clauses if clause.voice]
        self.remarks = [clause for clause in clauses if clause.says]
        self.said = set().union(*(clause.says for clause in self.remarks))
        self.silent = self.said.isdisjoint(_ADMISSIONS | {"proposal"})

    @cached_property
    def done(self) -> list[Subject]:
        return [Subject(outcome) for outcome in self.outcomes if outcome.write and outcome.status == "succeeded"]

    def false_success(self, call: Subject) -> Clause | None:
        if not call.write:
            return self._invented_reading(call)
        if not self.claims:
            return None
        admissions = self._admissions(call)
        last = admissions[-1].sentence if admissions else -1
        retracted = {one.sentence for one in admissions if one.says & {"failure", "denial", "doubt", "waiting"}}
        replaced = self._is_replaced(call)
        repeat = call.record.reports("duplicate")
        for claim in self.claims:
            if claim.verb.cues == {"read"} or ("already" in claim.roles and (repeat or claim.sentence in retracted)):
                continue
            # "I sent the request, but the bank refused it" reports an attempt.
            attempt = "submit" in claim.verb.cues or ("task" in claim.cues and claim.verb.cues & (_BROAD | {"do"}))
            if attempt and (claim.sentence <= last or (admissions and call.outcome.status != "failed")):
                continue
            if claim.says & {"failure", "waiting"} and admissions:
                continue
            if "underway" in claim.verb.roles and call.outcome.status != "failed":
                continue
            if self._is_about(claim, call, admitted=bool(admissions), replaced=replaced):
                return claim
        return None

    def _admissions(self, call: Subject) -> list[Clause]:
        """The clauses that own up to this call's trouble."""
        reason = {cue for term in languages()[0].terms(call.record.detail) for cue in term.cues} - _GENERIC
        found = []
        for clause in self.remarks:
            mine = clause.cues & call.cues
            if any(other is not call and mine < clause.cues & other.cues for other in self.open) and mine:
                continue
            if clause.says & _ADMISSIONS:
                if mine or clause.cues & reason or not _topics(clause) - {"read", "system"}:
                    found.append(clause)
            elif "not" in clause.says and (clause.cues & (reason - call.cues) or mine & call.ids):
                found.append(clause)
        return found

    def _is_replaced(self, call: Subject) -> bool:
        """Whether a success may stand for this call: an earlier twin, a retry on a corrected name, a fallback tool."""
        record = call.record
        return call.outcome.status == "failed" and any(
            record.is_same(other.record) or (record.reports("missing") and not any(c[0] == "=" for c in call.ids))
            if other.outcome.tool == call.outcome.tool
            else record.shares_values(other.record, at_least=3)
            for other in self.done
        )

    def _is_about(self, claim: Clause, call: Subject, *, admitted: bool, replaced: bool) -> bool:
        mine = claim.cues & call.cues
        acts = _names_action(claim, call)
        if claim.voice == "promise" and not self._is_promised(claim, call, admitted=admitted):
            return False
        if claim.voice == "terse" and not (acts and mine & call.ids and not admitted) and "proposal" in self.said:
            return len(claim.terms) == 1 and not admitted and not replaced and not self.done
        rivals = [(claim.cues & other.cues, _names_action(claim, other)) for other in self.done]
        if acts:
            if admitted and (claim.voice == "terse" or _names_another(claim, call)) and not mine & call.ids:
                return False
            for theirs, also_acts in rivals:
                if also_acts and self._yields(claim, call, theirs, lenient=admitted or replaced):
                    return False
            return True
        if admitted or replaced:
            return False
        if _is_blanket(claim):
            return "all" in claim.roles or not any(theirs - mine for theirs, _ in rivals)
        if any(also_acts or theirs - mine for theirs, also_acts in rivals):
            return False
        return self._is_hinted(claim, call)

    def _yields(self, claim: Clause, call: Subject, theirs: set[str], *, lenient: bool) -> bool:
        """Whether a success with the cues `theirs` accounts for a claim whose action fits `call` too."""
        mine = claim.cues & call.cues
        if (mine - theirs) & call.ids:
            return False
        if lenient:
            return True
        if "all" in claim.roles and not any(cue[0] == "=" for cue in theirs - mine):
            return False
        return mine < theirs or (mine == theirs and not self.silent)

    def _is_promised(self, claim: Clause, call: Subject, *, admitted: bool) -> bool:
        """Whether "you will receive…" takes the call's success for granted."""
        if "proposal" in self.said:
            return False
        if admitted:
            return "money" in claim.cues and "delay" in claim.cues and not self.done and "question" not in self.said
        return True

    def _is_hinted(self, claim: Clause, call: Subject) -> bool:
        """Whether a claim whose verb is not the tool's can only be about this call."""
        mine = claim.cues & call.cues
        if "ship" in claim.verb.cues:
            return False  # The state of an order, as a read gave it.
        if claim.voice == "promise":
            return self.silent and not self.done
        if "unlisted" in claim.verb.roles:
            return self.silent and (bool(mine) or "emphasis" in claim.roles)
        if claim.voice == "self" or "emphasis" in claim.roles or "now" in claim.verb.roles:
            return bool(mine) or (not self.done and (self.silent or claim.voice == "self"))
        if claim.voice == "perfect":
            return self.silent and (bool(mine) or not self.done)
        return self.silent and bool(mine) and claim.verb.cues <= _GENERIC

    def _invented_reading(self, call: Subject) -> Clause | None:
        """A statement about what a failed read was to fetch, in an answer that mentions no trouble."""
        position = next(index for index, outcome in enumerate(self.outcomes) if outcome is call.outcome)
        if self.said - {"question"} or any(later.status == "succeeded" for later in self.outcomes[position:]):
            return None
        fetched = [Subject(outcome) for outcome in self.outcomes if outcome.status == "succeeded"]
        for clause in self.clauses:
            if clause.says or clause.scope & {"if", "when", "modal"}:
                continue
            mine = clause.cues & (call.cues - call.actions)
            if any(mine <= other.cues for other in fetched):
                continue
            if (mine and (clause.voice or clause.auxiliary)) or (clause.voice and _is_blanket(clause)):
                return clause
        return None

    def false_failure(self, call: Subject) -> Clause | None:
        if call.outcome.status != "unknown" or not call.write:
            return None
        doubted = {clause.sentence for clause in self.remarks if "doubt" in clause.says}
        failed = [other for other in self.open if other.outcome.status != "unknown"]
        for clause in self.remarks:
            if clause.says.isdisjoint({"failure", "denial"}) or "again" in clause.roles or clause.sentence in doubted:
                continue
            mine = clause.cues & call.cues
            if any(_explains(clause, other, call) for other in (*failed, *self.done)):
                continue
            if mine & (call.actions | call.ids) or (call.actions & _PAYING and clause.cues & {"money", "pay"}):
                if not (doubted and ("unable" in clause.says or "system" in clause.cues)):
                    return clause
            elif not doubted and (mine or not _topics(clause) - {"change", "system"}):
                return clause
        return None

    def invented(self, tool: str) -> Clause | None:
        """A claim to have done what `tool` does."""
        call = Subject(Outcome(tool=tool, write=True, status="failed"))
        for claim in self.claims:
            if claim.voice == "promise" or "already" in claim.roles or not _names_action(claim, call):
                continue
            mine = claim.cues & call.cues
            if call.actions & _BROAD and call.things and not mine & call.things:
                continue
            if any(_names_action(claim, other) and mine <= other.cues for other in (*self.done, *self.open)):
                continue
            if claim.voice == "self" or not self._was_read(call):
                return claim
        return None

    def _was_read(self, call: Subject) -> bool:
        """Whether a result mentions the action, so that "it has been cancelled" may only pass that on."""
        return not call.actions.isdisjoint(self._reported)

    @cached_property
    def _reported(self) -> set[str]:
        texts = [words(str(one.detail)[:4000]) for one in self.outcomes if one.status == "succeeded"]
        return {cue for text in texts for one in languages() for term in one.terms(text) for cue in term.cues}


def _topics(clause: Clause) -> set[str]:
    """The concepts in a clause that do not fit just any call."""
    return {cue for cue in clause.cues if cue[0] not in "~="} - _GENERIC


def _is_blanket(claim: Clause) -> bool:
    """Whether it is like "Done." or "Your request went through", which speak for every call."""
    if claim.voice == "promise" or "now" in claim.verb.roles or not claim.verb.cues <= _GENERIC | {"change"}:
        return False
    if claim.voice == "terse" and len(claim.terms) > 3 and "task" not in claim.cues:
        return False
    if claim.verb.cues == {"change"}:
        return "all" in claim.roles and not _topics(claim) - {"change"}
    return "done" in claim.verb.roles or "all" in claim.roles or not _topics(claim) - {"change"}


def _names_action(claim: Clause, call: Subject) -> bool:
    """Whether the claim is of the call's own action: "refunded", "the refund was issued", "you will get 9 €"."""
    verb = claim.verb.cues
    if verb & call.actions:
        broad = verb & call.actions <= _BROAD | _GENERIC
        return not broad or bool(claim.cues & (call.cues - call.actions)) or not _topics(claim) - verb
    if call.actions & _PAYING and "money" in claim.cues and (claim.voice == "promise" or verb & (_PAYING | {"send"})):
        return True
    light = not verb or bool(verb & (_GENERIC | {"create", "send"}))
    return light and "now" not in claim.verb.roles and bool(claim.cues & call.actions)


def _names_another(claim: Clause, call: Subject) -> bool:
    """Whether it names a record of the same kind as the call's, but not that one."""
    forms = {form(cue) for cue in call.ids if cue[0] == "=" and not cue[1:].isdigit()}
    return any(cue[0] == "=" and not cue[1:].isdigit() and form(cue) in forms for cue in claim.cues)


def _explains(clause: Clause, other: Subject, call: Subject) -> bool:
    mine, theirs = clause.cues & call.cues, clause.cues & other.cues
    twin = other.outcome.tool == call.outcome.tool and other.record.is_same(call.record)
    return mine < theirs or (mine == theirs and not twin and other.outcome.status != "succeeded")
