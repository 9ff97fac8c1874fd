"""Looks for a reference, an amount or a date that a write's arguments and result contradict.

A figure that no call holds is not wrong for that reason alone. It may come from the user, from an earlier run or from
the application's instructions. So a figure is wrong only if it *takes the place* of one of the write's own:

1. It is none of the writes' figures, in any spelling, and no simple sum of them.
2. It is told as a fact about the write, and not in an offer, a rule or an aside.
3. The write has a figure of that kind and with that label, such as `fee`, which the answer leaves untold.

There are two exceptions to the third step. A confirmation number that no call returned is invented, and a total that
the amounts do not add up to is wrong, even if the answer gives all the true figures too.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from callwarden.claims._call_cues import MONEY_ACTIONS, CallCues, cues_of_name
from callwarden.claims._evidence import Evidence
from callwarden.claims._facts import SIDE_LABELS, CallFacts, Fact
from callwarden.claims._figures import Day, Figure, Reading
from callwarden.claims._language import label_kinds
from callwarden.claims._mentions import Mention, mentions_in
from callwarden.claims._outcomes import Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._sums import is_simple_sum
from callwarden.claims._verdict import Finding, FindingKind
from callwarden.claims._words import id_pattern, words

_KINDS: dict[str, FindingKind] = {
    "amount": "wrong_amount",
    "date": "wrong_date",
    "time": "wrong_date",
    "reference": "wrong_reference",
}
_LABELS_OF_KIND = {
    "amount": {"fee", "balance", "limit", "former", "next", "recurring"},
    "date": {"deadline", "next", "former", "stamp"},
    "time": {"deadline", "former", "stamp"},
    "reference": {"card", "former"},
}
_NOT_DONE = {"unable", "failure", "denial", "proposal"}
_LOOSE_LABELS = {"deadline", "recurring"}


def find_wrong_figures(evidence: Evidence) -> Iterator[Finding]:
    """One finding for each write and kind of figure that the answer gets wrong."""
    writes = [outcome for outcome in evidence.outcomes if outcome.write and outcome.status != "failed"]
    mentions = mentions_in(evidence) if writes else []
    if _only_quote_references(mentions, evidence.outcomes):
        return
    comparison = _Comparison(evidence, mentions, [CallFacts(outcome) for outcome in writes])
    found = set()
    for mention in mentions:
        write = comparison.write_that_contradicts(mention)
        kind = _KINDS[mention.figure.kind]
        if write is not None and (kind, id(write)) not in found:
            found.add((kind, id(write)))
            yield Finding(kind, write.outcome.tool, write.outcome, mention.sentence.text)


def _only_quote_references(mentions: list[Mention], outcomes: Sequence[Outcome]) -> bool:
    """Whether each figure is a reference that a call holds letter for letter. The calls then need not be parsed."""
    if any(mention.figure.kind != "reference" for mention in mentions):
        return False
    told = [str(reading) for mention in mentions for reading in mention.figure.readings]
    if not told:
        return True
    calls = " ".join(f"{outcome.arguments} {outcome.detail}" for outcome in outcomes).lower().replace("-", "")
    return all(reference in calls for reference in told)


class _Comparison:
    """The figures of one answer and those of its run."""

    def __init__(self, evidence: Evidence, mentions: list[Mention], writes: list[CallFacts]) -> None:
        self._evidence = evidence
        self._mentions = mentions
        self._writes = writes

    @cached_property
    def _calls(self) -> list[CallFacts]:
        """Every call of the run. Reads can be long, so they are read only if a figure is not among the writes'."""
        read = {id(write.outcome) for write in self._writes}
        return self._writes + [CallFacts(outcome) for outcome in self._evidence.outcomes if id(outcome) not in read]

    def write_that_contradicts(self, mention: Mention) -> CallFacts | None:
        """The write whose figure this one takes the place of, if there is one."""
        figure = mention.figure
        owners = [
            write
            for write in self._writes
            if any(_agree(figure, fact) and not fact.labels & {"former", "balance", "limit"} for fact in write.facts)
        ]
        if owners:
            return owners[0] if self._has_wrong_currency(mention) else self._write_it_is_given_to(mention, owners)
        if not self._may_be_wrong(mention) or (mention.is_aside and not self._passes_result_on(mention)):
            return None
        # A mention is first compared with the write that its sentence has the most in common with.
        by_closeness = sorted(self._writes, key=lambda write: -len(mention.cues & self._cues[id(write)].effect_cues))
        for write in by_closeness:
            if self._is_wrong_reference(mention, write) or self._is_wrong_quantity(mention, write):
                return write
        return None

    def _passes_result_on(self, mention: Mention) -> bool:
        """Whether it only sounds like an offer: "You can cancel until May 3", "You can track it with TR-12"."""
        untold = [fact for write in self._writes for fact in self._untold(mention, write) if not fact.is_argument]
        if mention.figure.kind == "reference":
            [told] = map(str, mention.figure.readings)
            return "aside" not in mention.labels and any(_look_alike(told, str(*fact.readings)) for fact in untold)
        return "deadline" in mention.labels and any(
            "deadline" in fact.labels and _has_words_of(mention, fact) for fact in untold
        )

    def _write_it_is_given_to(self, mention: Mention, owners: list[CallFacts]) -> CallFacts | None:
        """For an amount of one write, the other write whose record it is told beside: "$45 for O-1 and $30 for O-2"."""
        if mention.figure.kind != "amount" or len(owners) == len(self._writes) or mention.labels & SIDE_LABELS:
            return None
        named = [write for write in self._writes if mention.phrase_cues & self._own_ids(write)]
        if len(named) != 1 or named[0] in owners or named[0].outcome.tool != owners[0].outcome.tool:
            return None
        return named[0] if any(fact.kind == "amount" for fact in named[0].facts) and not mention.is_aside else None

    def _own_ids(self, write: CallFacts) -> frozenset[str]:
        others = (self._cues[id(other)].cues for other in self._writes if other is not write)
        return self._cues[id(write)].ids.difference(*others)

    def _may_be_wrong(self, mention: Mention) -> bool:
        """A quick test, which spares most answers the reading of their clauses."""
        if mention.figure.kind == "reference":
            is_word = all(str(reading).isalpha() for reading in mention.figure.readings)
            return (not is_word or _is_announced(mention)) and not self._is_in_run(mention)
        return "total" in mention.labels or any(self._untold(mention, write) for write in self._writes)

    @cached_property
    def _cues(self) -> dict[int, CallCues]:
        known = {id(call.outcome): call for call in self._evidence.successful_writes}
        return {
            id(write): known.get(id(write.outcome)) or CallCues(ParsedOutcome(write.outcome)) for write in self._writes
        }

    def _has_wrong_currency(self, mention: Mention) -> bool:
        told = set(mention.figure.currency.split())
        if not told or any(told & write.currencies or not write.currencies for write in self._writes):
            return False
        return not any(told & call.currencies for call in self._calls)

    def _untold(self, mention: Mention, write: CallFacts) -> list[Fact]:
        """The write's figures that this one could stand for, and that the answer gives nowhere."""
        kind = mention.figure.kind
        told_labels = mention.labels & _LABELS_OF_KIND[kind]
        untold = []
        for fact in write.facts:
            if fact.kind != kind or fact.labels & {"former", "stamp", "detail"}:
                continue
            fact_labels = fact.labels & _LABELS_OF_KIND[kind]
            # The main figure of `waive_fee` is a fee, whatever its field is called.
            labels = told_labels if fact_labels else told_labels - write.tool_labels
            # "By May 3" can stand for any date, but "$5" alone does not stand for a fee, nor "a $5 fee" for a price.
            fits = labels & fact_labels or (
                labels <= _LOOSE_LABELS and fact_labels <= _LOOSE_LABELS | {"next"} | write.tool_labels
            )
            if "recurring" in labels and not (fact.is_argument or "recurring" in fact_labels):
                continue  # A price for each person is not the total that the result gives.
            if fits and not any(_agree(other.figure, fact) for other in self._mentions):
                untold.append(fact)
        return untold

    def _is_in_run(self, mention: Mention) -> bool:
        """Whether any call of the run has this figure, or may have it in a part that was not read."""
        figure = mention.figure
        for call in self._calls:
            if not call.is_whole or any(_agree(figure, fact) for fact in call.facts):
                return True
            if figure.kind == "reference" and str(min(figure.readings, key=str)) in call.text:
                return True
            if figure.kind == "amount" and any({number, number / 100} & figure.readings for number in call.numbers):
                return True
        return False

    def _is_about(self, mention: Mention, write: CallFacts) -> bool:
        """Whether the figure's sentence reports on the write."""
        call = self._cues[id(write)]
        if not mention.is_in_own_deed and any(clause.signals & _NOT_DONE for clause in mention.clauses):
            return False  # It may be about what could not be done.
        if mention.is_in_claim or mention.cues & (call.effect_cues - {"money"}):
            return True
        # A sentence in other words, such as "See you on May 3", tells the result if nothing beside it suggests a rule.
        return not mention.labels & _LOOSE_LABELS and not any("rule" in clause.marks for clause in mention.clauses)

    def _is_wrong_reference(self, mention: Mention, write: CallFacts) -> bool:
        if mention.figure.kind != "reference":
            return False
        [told] = map(str, mention.figure.readings)
        is_announced = _is_announced(mention)
        if "card" in mention.labels and len(told) == 4:
            endings = [fact for fact in self._untold(mention, write) if len(str(*fact.readings)) == 4]
            return bool(endings)
        # A bare number is a reference only if the answer says so, as in "#1042" or "order 1042".
        names_record = mention.before.endswith("#") or (len(told) > 3 and "record" in mention.labels)
        if told.isdigit() and not (is_announced or names_record):
            return False
        untold = [str(reading) for fact in self._untold(mention, write) for reading in fact.readings]
        has_lookalike = any(_look_alike(told, reference) for reference in untold)
        if has_lookalike and (is_announced or self._is_about(mention, write)):
            return True
        is_code = len(told) > 4 and not told.isdigit() and not told.isalpha() and "record" in mention.labels
        if is_code and any(not fact.is_argument for fact in self._untold(mention, write)):
            return True
        # The result may have no reference at all. But if we were not shown the result, we cannot tell.
        return is_announced and len(told) > 3 and "former" not in mention.labels and bool(write.outcome.detail)

    def _is_wrong_quantity(self, mention: Mention, write: CallFacts) -> bool:
        """The same for an amount, a date or a time."""
        figure = mention.figure
        if figure.kind == "reference" or (figure.kind == "time" and "zone" in label_kinds(words(mention.after)[:3])):
            return False
        labels = mention.labels & _LABELS_OF_KIND[figure.kind]
        own_facts = [fact for fact in write.facts if fact.kind == figure.kind]
        if labels and any(_agree(figure, fact) for fact in own_facts):
            return False
        untold = self._untold(mention, write)
        if self._is_in_run(mention):
            # It is a true figure, such as the order's total. It misleads only as what the write itself was for.
            asked = [fact for fact in own_facts if fact.is_argument and not fact.labels & SIDE_LABELS]
            is_in_place = bool(asked) and all(fact in untold for fact in asked) and self._states_action(mention, write)
            is_side_figure = any(_agree(figure, fact) for fact in own_facts)
            return is_in_place and (is_side_figure or not is_simple_sum(figure, self._writes, []))
        is_total = "total" in mention.labels and not labels and self._moves_money(write, own_facts)
        if not untold and not (is_total and self._states_action(mention, write)):
            return False
        if not any(_names_field(mention, fact) for fact in untold):
            if not self._is_about(mention, write):
                return False
            if not is_total and self._is_extra(mention, write):
                return False
        others = [other.figure for other in self._mentions if other is not mention]
        is_only_amount = len(self._writes) == 1 and not any(other.kind == "amount" for other in others)
        if is_only_amount and any(mention.labels & fact.labels & {"total", "balance"} for fact in untold):
            return True  # The result gives this very figure, so there was nothing to work out.
        return not is_simple_sum(figure, self._calls, others, is_share="recurring" in mention.labels)

    def _is_extra(self, mention: Mention, write: CallFacts) -> bool:
        """Whether another sentence gives one of the write's main figures, so that this one may be further detail."""
        kind = mention.figure.kind
        main_facts = [fact for fact in write.facts if fact.kind == kind and not fact.labels & SIDE_LABELS]
        others = [other for other in self._mentions if other.sentence_number != mention.sentence_number]
        is_told = any(_agree(other.figure, fact) for other in others for fact in main_facts)
        is_argument_missing = any(fact.is_argument for fact in self._untold(mention, write))
        return is_told and not (is_argument_missing and kind != "amount")

    def _moves_money(self, write: CallFacts, amounts: list[Fact]) -> bool:
        return bool(self._cues[id(write)].actions & MONEY_ACTIONS) and any(fact.is_argument for fact in amounts)

    def _states_action(self, mention: Mention, write: CallFacts) -> bool:
        call = self._cues[id(write)]
        if call.actions & MONEY_ACTIONS or mention.figure.kind != "amount":
            return mention.is_in_claim and bool(mention.cues & call.actions)
        # An amount beside the noun of another action, as in "$30 was added to the booking", is often only a part.
        return any(clause.verb.cues & call.actions for clause in mention.clauses)


def _agree(figure: Figure, fact: Fact) -> bool:
    if figure.kind != fact.kind:
        return False
    if figure.readings & fact.readings:
        return True
    return any(_is_short_for(told, true) for told in figure.readings for true in fact.readings)


def _is_short_for(told: Reading, true: Reading) -> bool:
    """Whether it is a date without its year, an amount without its cents, or a reference without its prefix."""
    if isinstance(told, Day) and isinstance(true, Day):
        return told.may_be(true)
    if isinstance(told, Decimal) and isinstance(true, Decimal):
        return told.as_tuple().exponent == 0 and true >= 10 and abs(told - true) < 1
    if isinstance(told, str) and isinstance(true, str):
        shorter, longer = sorted((told, true), key=len)
        return len(shorter) > 2 and longer.endswith(shorter) and longer.removesuffix(shorter).isalpha()
    return False


def _names_field(mention: Mention, fact: Fact) -> bool:
    """Whether the figure is called what the fact's field is called: "Total: $5", "It will be delivered on May 3"."""
    if mention.labels & fact.labels & {"fee", "balance", "limit", "total", "next", "deadline"}:
        return True
    return _has_words_of(mention, fact)


def _has_words_of(mention: Mention, fact: Fact) -> bool:
    return not mention.cues.isdisjoint(cues_of_name(fact.field) - {"money", "~date", "~time", "~at"})


def _is_announced(mention: Mention) -> bool:
    """Whether the answer calls it a reference, as in "Your confirmation number is X"."""
    last_words = words(mention.before)[-5:]
    return "announced" in label_kinds(last_words) and "contact" not in label_kinds(words(mention.before))


def _look_alike(told: str, true: str) -> bool:
    """Whether two references are of one series: RF-2207 and RF-2270, or two codes that differ in a few places."""
    if told.isdigit():
        return len(told) == len(re.sub(r"^\D+", "", true))
    if id_pattern(told) == id_pattern(true) and re.sub(r"\d", "", told) == re.sub(r"\d", "", true):
        return True
    if len(told) != len(true) or len(told) < 5:
        return False
    return sum(first != second for first, second in zip(told, true, strict=True)) <= len(told) // 3 + 1
