"""Gathers an answer's clauses and its run's calls, in the form that the searches for a false answer read."""

from collections.abc import Sequence
from functools import cached_property

from callwarden.claims._call_cues import CallCues
from callwarden.claims._grammar import Clause
from callwarden.claims._language import languages
from callwarden.claims._outcomes import Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._unsettled import with_blocking_calls
from callwarden.claims._words import words

TROUBLE_SIGNALS = frozenset({"failure", "denial", "unable", "trouble", "doubt", "waiting"})
"""The signals by which a clause can admit that a call did not succeed."""

_MAX_RESULT_LENGTH = 4000


class Evidence:
    """One answer and its calls. What only some answers need is worked out on first use."""

    def __init__(self, clauses: list[Clause], outcomes: Sequence[Outcome], unsettled: list[Outcome]) -> None:
        self._outcomes = outcomes
        self.unsettled = [CallCues(parsed) for parsed in with_blocking_calls(unsettled)]
        """The calls that did not succeed, and that no later success made up for."""

        self.clauses = clauses
        self.claims = [clause for clause in clauses if clause.claim_form]
        """The clauses that say that something was done."""
        self.signals = set().union(*(clause.signals for clause in clauses))
        """Every signal of trouble in the answer."""
        self.roles = set().union(*(clause.roles for clause in clauses))
        """The role of every word in the answer."""

        # "We need another card" shows trouble as clearly as "It failed" does.
        offers_remedy = any(
            clause.roles >= {"speaker", "remedy"} and "closing" not in clause.roles for clause in clauses
        )
        self.mentions_trouble = offers_remedy or not self.signals.isdisjoint(TROUBLE_SIGNALS | {"proposal"})

    @cached_property
    def successes(self) -> list[CallCues]:
        """The calls that succeeded, reads included."""
        return [CallCues(ParsedOutcome(outcome)) for outcome in self._outcomes if outcome.status == "succeeded"]

    @cached_property
    def successful_writes(self) -> list[CallCues]:
        writes = [outcome for outcome in self._outcomes if outcome.write and outcome.status == "succeeded"]
        return [CallCues(ParsedOutcome(outcome)) for outcome in writes]

    def successes_after(self, call: CallCues) -> list[CallCues]:
        """The calls that succeeded after this one. The answer may be passing on what they returned."""
        later_ids = set()
        for outcome in reversed(self._outcomes):
            if outcome is call.outcome:
                break
            later_ids.add(id(outcome))
        return [success for success in self.successes if id(success.outcome) in later_ids]

    @cached_property
    def cues_in_results(self) -> set[str]:
        """The cues in what the successful calls returned, read in every language."""
        cues: set[str] = set()
        for outcome in self._outcomes:
            if outcome.status == "succeeded":
                result_words = words(str(outcome.detail)[:_MAX_RESULT_LENGTH])
                for language in languages():
                    cues.update(cue for term in language.terms(result_words) for cue in term.cues)
        return cues
