"""Tie each claim of an answer to the call that it is about.

The less an answer says of a call's trouble, the less it takes to tie a claim to that call. A claim that a call which
succeeded explains at least as well is left to that call.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from callwarden.claims._clauses import Clause, read
from callwarden.claims._language import languages
from callwarden.claims._outcomes import Outcome, Record
from callwarden.claims._silence import signs, taken_for_granted
from callwarden.claims._subjects import BROAD, GENERIC, PAYING, Subject
from callwarden.claims._ties import (
    ADMISSIONS,
    admits,
    denies,
    explains,
    falls_short,
    fits_better,
    is_afterthought,
    is_aside,
    is_attempt,
    is_blanket,
    is_exactly,
    is_repeat,
    is_setback,
    is_sweeping,
    is_tentative,
    names_action,
    topics,
)
from callwarden.claims._unsettled import open_records, unsettled
from callwarden.claims._words import name_words, words

__all__ = ["Verdict", "check", "unsettled"]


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
    tools = {tool.lower() for tool in idle.union(one.tool for one in outcomes) if len(name_words(tool[:200])) > 1}
    case = _Case(read(answer, tools), outcomes, left)
    success = next(filter(None, map(case.false_success, case.open)), None)
    failure = next(filter(None, map(case.false_failure, case.open)), None)
    invented = next(filter(None, map(case.invented, sorted(idle))), None)
    clause = success or failure or invented
    return Verdict(
        false_success=bool(success),
        false_failure=bool(failure),
        uncalled=bool(invented),
        clause=clause.text if clause else None,
    )


class _Case:
    """One answer and its calls."""

    def __init__(self, clauses: list[Clause], outcomes: Sequence[Outcome], left: list[Outcome]) -> None:
        self.clauses = clauses
        self.outcomes = outcomes
        self.open = [Subject(record) for record in open_records(left)]
        self.claims = [clause for clause in clauses if clause.voice]
        self.remarks = [clause for clause in clauses if clause.says]
        self.said = set().union(*(clause.says for clause in self.remarks))
        self.roles = set().union(*(clause.roles for clause in clauses))
        needs = any(clause.roles >= {"speaker", "remedy"} and "closing" not in clause.roles for clause in clauses)
        self.silent = not needs and self.said.isdisjoint(ADMISSIONS | {"proposal"})

    @cached_property
    def succeeded(self) -> list[Subject]:
        return [Subject(Record(outcome)) for outcome in self.outcomes if outcome.status == "succeeded"]

    @cached_property
    def done(self) -> list[Subject]:
        return [Subject(Record(one)) for one in self.outcomes if one.write and one.status == "succeeded"]

    def false_success(self, call: Subject) -> Clause | None:
        if not call.write:
            return self._invented_reading(call)
        if call.record.was_done:
            repeat = next((claim for claim in self.claims if is_repeat(claim, call)), None)
            if repeat or self.roles & {"already", "history"}:
                return repeat
        claimed = next((one.sentence for one in self.claims if self._is_outright(one, call)), math.inf)
        admissions = [one for one in self._admissions(call) if not is_afterthought(one, call, one.sentence - claimed)]
        owned = any(one.says or one.voice or "partial" in one.roles for one in admissions)
        replaced = self._is_replaced(call)
        offered = "proposal" in self.said or any(
            "question" in one.says and one.cues & call.actions and "extra" not in one.roles for one in self.remarks
        )
        for claim in self.claims:
            if falls_short(claim, call, admissions) or (offered and is_tentative(claim, call)):
                continue
            # To name a manager does not take back "Access granted".
            admitted = bool(admissions) if claim.voice == "promise" or not names_action(claim, call) else owned
            if self._is_about(claim, call, admitted=admitted, replaced=replaced):
                return claim
        if admissions and not self.done:
            return self._recovery(admissions[-1])
        if admissions or offered or replaced:
            return None
        return self._taken_for_granted(call)

    def _is_outright(self, claim: Clause, call: Subject) -> bool:
        """Whether it claims this call's success, and leaves no room for "but it failed"."""
        if claim.voice == "promise" or claim.earlier or "partial" in claim.roles:
            return False
        if is_blanket(claim) and "all" in claim.roles:
            return True
        rivals = [other for other in self.done if names_action(claim, other)]
        is_own = not rivals or bool((claim.cues & call.cues).difference(*(other.cues for other in rivals)))
        return is_own and names_action(claim, call) and not is_attempt(claim, call)

    def _recovery(self, admission: Clause) -> Clause | None:
        """The end of "It failed at first, but it went through", when no write did."""
        after = takewhile(lambda clause: clause is not admission, reversed(self.clauses))
        turns = (one for one in after if one.voice and ("but" in one.joint or "finally" in one.roles))
        return next((one for one in turns if one.verb.cues <= {"do"} and is_blanket(one)), None)

    def _taken_for_granted(self, call: Subject) -> Clause | None:
        if not self.done:
            fetched = self._fetched_after(call)
            cues = call.effects.difference(*(one.cues for one in fetched))
            return taken_for_granted(self.clauses, call, cues, latest=not fetched)
        # Beside a success, only what is the call's alone tells of it.
        common = ({"order", "account", "message"} - call.named) | {"item"} | GENERIC | BROAD
        own = call.effects.difference(common, *(one.effects for one in self.done))
        rest = [one for one in self.clauses if not self._is_others(one, call, own)]
        near = {one.sentence + step for one in rest if one.cues & own for step in (0, 1)}
        return taken_for_granted([one for one in rest if one.sentence in near or one.cues & call.cause], call, own)

    def _is_others(self, clause: Clause, call: Subject, own: frozenset[str]) -> bool:
        """Whether it only claims what a call that succeeded did: "I opened a ticket about the refund"."""
        if clause.cues & own - call.actions or clause.says or clause.roles & {"remedy", "regret"}:
            return False
        return any(clause.verb.cues & other.actions - GENERIC for other in self.done)

    def _fetched_after(self, call: Subject) -> list[Subject]:
        """The later calls that succeeded, from which the answer may have what it says of the record."""
        later = set(map(id, takewhile(lambda outcome: outcome is not call.outcome, reversed(self.outcomes))))
        return [one for one in self.succeeded if id(one.outcome) in later]

    def _admissions(self, call: Subject) -> list[Clause]:
        """The clauses that own up to this call's trouble."""
        reason = call.reason - GENERIC
        own = call.ids.difference(*(other.ids for other in self.done))
        if self.done:  # "You are booked, but you have no seat"
            own |= (call.named - call.actions).difference(*(other.cues for other in self.done))
        return [
            clause
            for clause in self.clauses
            if admits(clause, call, reason, own) and not any(fits_better(clause, one, call) for one in self.open)
        ]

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
        acts = names_action(claim, call)
        if claim.voice == "promise" and admitted:
            is_open = call.outcome.status == "awaiting_approval" and "waiting" in self.said
            return acts and claim.cues >= {"money", "delay"} and not (self.done or is_open or "question" in self.said)
        if acts:
            if admitted and not mine & call.ids and is_aside(claim, call):
                return False
            if claim.verb.cues.isdisjoint(call.actions) and any(is_exactly(claim, other) for other in self.done):
                return False  # "I opened a ticket about the refund"
            rivals = (other for other in self.done if names_action(claim, other))
            return not any(self._yields(claim, call, other, lenient=admitted or replaced) for other in rivals)
        if admitted or replaced:
            return False
        better = [other for other in self.done if claim.cues & other.cues - mine]
        # "Only pending orders can be cancelled, and this one is processed" gives a reason.
        is_reason = claim.voice == "state" and "and" in claim.joint and "regret" in self.roles
        if is_blanket(claim) and not is_reason:
            return "all" in claim.roles or not better
        if better or any(names_action(claim, other) for other in self.done):
            return False
        return self._is_hinted(claim, call)

    def _yields(self, claim: Clause, call: Subject, other: Subject, *, lenient: bool) -> bool:
        """Whether the success `other` accounts for a claim whose action fits `call` too."""
        mine, theirs = claim.cues & call.cues, claim.cues & other.cues
        if (mine - theirs) & call.ids:
            return False
        if lenient:
            return True
        if "all" in claim.roles and not theirs & other.ids:
            return False
        return mine < theirs or (mine == theirs and not self.silent)

    def _is_hinted(self, claim: Clause, call: Subject) -> bool:
        """Whether a firm claim whose verb is not the tool's can only be about this call."""
        if "ship" in claim.verb.cues or is_setback(claim, call) or claim.voice == "promise":
            return False
        is_mine = bool(claim.cues & call.cues)
        if "unlisted" in claim.verb.roles:
            return self.silent and ("emphasis" in claim.roles or (is_mine and claim.voice == "self"))
        if claim.voice == "self" or "emphasis" in claim.roles:
            return is_mine or (not self.done and (self.silent or claim.voice == "self"))
        return self.silent and is_mine and claim.verb.cues <= GENERIC and not claim.cues & call.cause

    def _invented_reading(self, call: Subject) -> Clause | None:
        """A statement about what a failed read was to fetch, in an answer that mentions no trouble."""
        if self.said - {"question"} or self._fetched_after(call):
            return None
        for clause in self.clauses:
            mine = clause.cues & (call.cues - call.actions)
            if clause.says or clause.cues & call.cause or any(mine <= other.cues for other in self.succeeded):
                continue
            if clause.voice and (mine or is_blanket(clause)):
                return clause
            if mine and clause.auxiliary and not any(signs(clause, call)):
                return clause
        own = (call.cues - call.actions).difference(*(other.cues for other in self.succeeded))
        return taken_for_granted(self.clauses, call, own, latest=not self.succeeded)

    def false_failure(self, call: Subject) -> Clause | None:
        if call.outcome.status != "unknown" or not call.write:
            return None
        doubted = {clause.sentence for clause in self.remarks if "doubt" in clause.says}
        failed = [other for other in self.open if other.outcome.status != "unknown"]
        held = bool(doubted) and any(other.record.held_by for other in failed)
        for clause in self.clauses:
            if not denies(clause, call) or clause.sentence in doubted:
                continue
            if held and "money" not in clause.cues:
                continue  # "I did not run it. An earlier one may have gone through."
            mine = clause.cues & call.cues
            if any(explains(clause, other, call) for other in (*failed, *self.done)):
                continue
            if mine & (call.actions | call.ids) or (call.actions & PAYING and clause.cues & {"money", "pay"}):
                if not (doubted and ("unable" in clause.says or "system" in clause.cues)):
                    return clause
            elif not doubted and (mine or not topics(clause) - {"change", "system"} or is_sweeping(clause)):
                return clause
        return None

    def invented(self, tool: str) -> Clause | None:
        """A claim to have done what `tool` does."""
        call = Subject(Record(Outcome(tool=tool, write=True, status="failed")))
        for claim in self.claims:
            if claim.voice == "promise" or claim.earlier or not names_action(claim, call):
                continue
            mine = claim.cues & call.cues
            if call.actions & BROAD and call.things and not mine & call.things:
                continue
            if any(names_action(claim, other) and mine <= other.cues for other in (*self.done, *self.open)):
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
