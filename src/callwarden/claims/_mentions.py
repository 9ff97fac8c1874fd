"""Finds the figures that an answer mentions, and reads the words around each to tell what it is given as."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from callwarden.claims._evidence import Evidence
from callwarden.claims._figures import Figure, figures_in, has_spelt_amount, plain_text
from callwarden.claims._grammar import Clause
from callwarden.claims._language import label_kinds, languages
from callwarden.claims._sentences import Sentence
from callwarden.claims._words import unlisted_word_cues, words

# Besides `aside` and `offer`, these labels show that a figure of each kind is not told as one of the write's.
_ASIDE_LABELS = {"amount": {"saving"}, "date": {"reminder"}, "time": {"reminder", "hours"}, "reference": set()}
_MAX_FIGURES = 200  # Each figure is compared with the others, so a huge answer would take quadratic time.
_CONTEXT_LENGTH = 120  # In characters.

_MAY_HOLD_FIGURE = re.compile(r"\d|[A-Z]{5}")
_CODE_IN_LETTERS = re.compile(r"(?<![\w-])[A-Z]{5,8}(?![\w-])")  # Such as an airline's booking code.
_END_OF_PHRASE = re.compile(r"[,;()\n]| - |\.(?: |$)")


@dataclass
class Mention:
    """A figure in the answer, and what is said around it."""

    figure: Figure
    text: str
    before: str
    """The text of its sentence before it, back to the previous figure of its kind."""
    after: str
    sentence_number: int
    evidence: Evidence

    @cached_property
    def clauses(self) -> list[Clause]:
        """Those of its sentence. They are needed only for a figure that is not one of the writes' own."""
        return [clause for clause in self.evidence.clauses if clause.sentence_number == self.sentence_number]

    @property
    def sentence(self) -> Sentence:
        return self.evidence.sentences[self.sentence_number]

    @cached_property
    def labels(self) -> frozenset[str]:
        """What its own phrase calls it: "a fee of $5", "a $5 fee"."""
        phrase_before = words(_END_OF_PHRASE.split(self.before.rstrip(" (,."))[-1])
        phrase_after = words(_END_OF_PHRASE.split(self.after)[0])
        labels = label_kinds(phrase_before[-6:])
        if self.figure.kind == "amount":
            labels |= label_kinds(phrase_after[:3]) - {"former", "next", "offer"}
        # These two reach past a comma, as in "Your next invoice, for $9, is due in May".
        return labels | (label_kinds(words(self.before)) & {"next", "offer"})

    @cached_property
    def phrase_cues(self) -> set[str]:
        """The cues of the words around it, as far as a comma or an "and" on each side."""
        before = takewhile(_is_no_conjunction, reversed(words(_END_OF_PHRASE.split(self.before)[-1])))
        after = takewhile(_is_no_conjunction, words(_END_OF_PHRASE.split(self.after)[0]))
        return {cue for word in (*before, *after) for cue in unlisted_word_cues(word)}

    @cached_property
    def is_aside(self) -> bool:
        """Whether it is in a question, an offer or a comparison, or is told as a guess."""
        if self.labels & {"aside", "offer", *_ASIDE_LABELS[self.figure.kind]}:
            return True
        if self.figure.kind != "reference" and "rough" in label_kinds(words(self.before)[-3:]):
            return True
        return self.sentence.is_question and not self.is_in_claim

    @cached_property
    def cues(self) -> set[str]:
        return set().union(*(clause.cues for clause in self.clauses))

    @property
    def is_in_own_deed(self) -> bool:
        """Whether the last clause with its words is like "I booked May 3", whatever the other clauses say."""
        own_words = set(words(self.text))
        holders = [clause for clause in self.clauses if own_words.issubset(clause.words)]
        return bool(holders) and holders[-1].claim_form == "first_person" and holders[-1].verb.cues != {"read"}

    @cached_property
    def is_in_claim(self) -> bool:
        return any(clause.claim_form and clause.verb.cues != {"read"} for clause in self.clauses)


def mentions_in(evidence: Evidence) -> list[Mention]:
    """The first figures of the answer, in order."""
    return list(islice(_mentions(evidence), _MAX_FIGURES))


def _mentions(evidence: Evidence) -> Iterator[Mention]:
    if not any(_MAY_HOLD_FIGURE.search(each.text) or has_spelt_amount(each.text) for each in evidence.sentences):
        return
    # The sentences are read as one text, because the point in "Dec. 3" or "ref. 12" has ended one of them.
    pieces = []
    starts = [0]
    codes = []
    for sentence in evidence.sentences:
        written = sentence.text
        piece = plain_text(written) + (" " if written.endswith(".") else "\n")
        for code in [] if written.isupper() else _CODE_IN_LETTERS.findall(written)[:3]:
            start = starts[-1] + piece.find(code.lower())
            codes.append(Figure("reference", frozenset({code.lower()}), start, start + len(code)))
        pieces.append(piece)
        starts.append(starts[-1] + len(piece))
    text = "".join(pieces)

    previous_end: dict[str, int] = {}
    for figure in sorted([*islice(figures_in(text), 5 * _MAX_FIGURES), *codes], key=lambda figure: figure.start):
        if figure.kind == "reference" and figure.end - figure.start < 3:
            continue
        number = bisect_right(starts, figure.start) - 1
        start = starts[number] if starts[number] < figure.start else starts[max(number - 1, 0)]
        start = max(start, previous_end.get(figure.kind, 0), figure.start - _CONTEXT_LENGTH)
        previous_end[figure.kind] = figure.end
        after = text[figure.end : figure.end + _CONTEXT_LENGTH]
        yield Mention(figure, text[figure.start : figure.end], text[start : figure.start], after, number, evidence)


def _is_no_conjunction(word: str) -> bool:
    return not any(language.term_at([word], 0)[0].roles & {"and", "but"} for language in languages())
