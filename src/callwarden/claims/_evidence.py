"""Gathers an answer's clauses and its run's calls, in the form that the searches for a false answer read."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from callwarden.claims._call_cues import CallCues
from callwarden.claims._clauses import read_clauses
from callwarden.claims._grammar import Clause
from callwarden.claims._language import Language, languages
from callwarden.claims._outcomes import Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._sentences import Sentence
from callwarden.claims._unsettled import with_blocking_calls
from callwarden.claims._words import name_words

TROUBLE_SIGNALS = frozenset({"failure", "denial", "unable", "trouble", "doubt", "waiting"})
"""The signals by which a clause can admit that a call did not succeed."""

_MAX_RESULT_LENGTH = 4000
_WENT_WELL = ("succeeded", "accepted")


class Evidence:
    """One answer and its calls. What only some answers need is worked out on first use."""

    def __init__(
        self,
        sentences: list[Sentence],
        languages: Sequence[Language],
        outcomes: Sequence[Outcome],
        unsettled: list[Outcome],
    ) -> None:
        self.outcomes = outcomes
        calls = [CallCues(parsed) for parsed in with_blocking_calls(unsettled)]
        self.unsettled = [call for call in calls if call.status != "accepted"]
        """The calls that failed, are unknown or await approval, and that no later success made up for."""
        self.accepted = [call for call in calls if call.status == "accepted"]
        """The writes that a service has taken and not finished."""
        self.has_write = any(outcome.write for outcome in outcomes)
        self.has_read = any(not outcome.write and outcome.status == "succeeded" for outcome in outcomes)

        self.sentences = sentences
        self._languages = languages

    @cached_property
    def has_trouble_word(self) -> bool:
        """A quick test. Most answers to a success fail it, and are then never split into clauses."""
        all_words = {word for sentence in self.sentences for word in sentence.words}
        return any(not all_words.isdisjoint(language.trouble_words) for language in self._languages)

    @cached_property
    def clauses(self) -> list[Clause]:
        return read_clauses(self.sentences, self._languages)

    @cached_property
    def claims(self) -> list[Clause]:
        """The clauses that say that something was done."""
        return [clause for clause in self.clauses if clause.claim_form]

    @cached_property
    def signals(self) -> set[str]:
        """Every signal of trouble in the answer."""
        return set().union(*(clause.signals for clause in self.clauses))

    @cached_property
    def roles(self) -> set[str]:
        """The role of every word in the answer."""
        return set().union(*(clause.roles for clause in self.clauses))

    @cached_property
    def mentions_trouble(self) -> bool:
        # "We need another card" shows trouble as clearly as "It failed" does.
        offers_remedy = any(
            clause.roles >= {"speaker", "remedy"} and "closing" not in clause.roles for clause in self.clauses
        )
        return offers_remedy or not self.signals.isdisjoint(TROUBLE_SIGNALS | {"proposal"})

    @cached_property
    def successes(self) -> list[CallCues]:
        """The calls that succeeded, reads included."""
        return [CallCues(ParsedOutcome(outcome)) for outcome in self.outcomes if outcome.status == "succeeded"]

    @cached_property
    def successful_writes(self) -> list[CallCues]:
        """The writes that succeeded or were accepted."""
        writes = [outcome for outcome in self.outcomes if outcome.write and outcome.status in _WENT_WELL]
        return [CallCues(ParsedOutcome(outcome)) for outcome in writes]

    @cached_property
    def failures(self) -> list[CallCues]:
        """The calls that did not succeed, those that a later success made up for included."""
        return [CallCues(ParsedOutcome(outcome)) for outcome in self.outcomes if outcome.status not in _WENT_WELL]

    def successes_after(self, call: CallCues) -> list[CallCues]:
        """The calls that succeeded after this one. The answer may be passing on what they returned."""
        later_ids = set()
        for outcome in reversed(self.outcomes):
            if outcome is call.outcome:
                break
            later_ids.add(id(outcome))
        return [success for success in self.successes if id(success.outcome) in later_ids]

    @cached_property
    def cues_in_results(self) -> set[str]:
        """The cues in what the successful calls returned, read in every language."""
        return _cues_in(outcome for outcome in self.outcomes if outcome.status == "succeeded")

    @cached_property
    def results_are_whole(self) -> bool:
        """Whether `cues_in_results` covers all that the successful calls returned."""
        details = [str(outcome.detail) for outcome in self.outcomes if outcome.status == "succeeded"]
        return all(0 < len(detail) <= _MAX_RESULT_LENGTH for detail in details)

    @cached_property
    def cues_in_write_results(self) -> set[str]:
        return _cues_in(write.outcome for write in self.successful_writes)


def _cues_in(outcomes: Iterable[Outcome]) -> set[str]:
    result_words = name_words(" ".join(str(outcome.detail)[:_MAX_RESULT_LENGTH] for outcome in outcomes))
    distinct = [word for word in dict.fromkeys(result_words) if word.isalpha()]
    return {cue for language in languages() for word in distinct for cue in language.term_at([word], 0)[0].cues}
