"""Loads each language's vocabulary from its file in `languages/`, and looks words and phrases up in it.

The rules of the answer check name no English or French word. They are written in terms of two things that a language
file assigns to each phrase:

- *Roles* say what the phrase does in a sentence. "never" has the role `not`, and "I've" has `self`. The `[roles]`
  section of `en.toml` lists them with examples. The forms of a concept have the roles `noun`, `verb`, `past` (a past
  participle) and `state` (an adjective such as "complete").
- *Concepts* say what it is about: an action such as `refund`, or a thing such as `order`. They have the same names in
  every language, which is how a French answer is matched with a tool that has an English name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

from callwarden.claims._outcomes import ANY_LANGUAGE
from callwarden.claims._words import unlisted_word_cues, words

EMPTY: frozenset[str] = frozenset()

_MAX_WORD_LENGTH = 100  # This bounds the memory that the cache of unlisted words takes.
_TROUBLE_ROLES = frozenset({"not", "none", "unable", "failure", "trouble", "still", "regret"})


class Term(NamedTuple):
    """What a word or a phrase means."""

    roles: frozenset[str]
    """Empty for a word that the language does not list."""
    cues: frozenset[str]
    """What can link it to a call: its concepts (`refund`) or, if unlisted, its stem (`~widge`) or id (`=ord1042`)."""
    noun_cues: frozenset[str] = EMPTY
    """Its cues when it is a noun. Without accents, the noun "facture" looks like the participle "facturé"."""


EMPTY_TERM = Term(EMPTY, EMPTY)


class OwnVerb(NamedTuple):
    """A tool's own word or phrase for its action, which the language files need not list."""

    language: str
    words: tuple[str, ...]
    cue: str


def cues_of(terms: Iterable[Term]) -> frozenset[str]:
    return EMPTY.union(*(term.cues for term in terms))


class Language:
    """The contents of one language file. Its methods take text as a list of normalized words."""

    def __init__(self, code: str, data: Mapping[str, Any]) -> None:
        self.code = code
        self.figures: Mapping[str, str] = data["figures"]
        """How it writes dates and money."""
        self.phrase_lists: Mapping[str, Mapping[str, str]] = {
            section: data[section] for section in ("labels", "marks", "effects")
        }

        endings = self._endings = data["endings"]
        self.participle_endings = tuple(endings["participle"])
        self.adverb_endings = tuple(endings["adverb"])
        self.future_endings = tuple(endings["future"])
        self.titles = frozenset(title.lower() for title in endings["titles"])
        self.actions = frozenset(data["actions"])
        """The concepts that are actions."""

        self._call_phrases = {
            kind: [_padded(phrase) for phrase in _expand(phrases)] for kind, phrases in data["calls"].items()
        }

        self._terms: dict[tuple[str, ...], Term] = {}
        for role, phrases in data["roles"].items():
            self._add_phrases(phrases, role)
        for concept, nouns in data["things"].items():
            self._add_concept(concept, {"nouns": nouns}, endings)
        for concept, forms in data["actions"].items():
            self._add_concept(concept, forms, endings)
        self.known_words = frozenset(word for phrase in self._terms for word in phrase)
        self.trouble_words = self._trouble_words()
        """A text with none of these words has no negation, failure, error or regret in it."""
        self._phrase_starts = frozenset(phrase[:size] for phrase in self._terms for size in range(1, len(phrase)))

    def _trouble_words(self) -> frozenset[str]:
        phrases = [phrase for phrase, term in self._terms.items() if term.roles & _TROUBLE_ROLES]
        single_words = {phrase[0] for phrase in phrases if len(phrase) == 1} | {"t"}  # As in "didn't".
        return frozenset(single_words | {max(phrase, key=len) for phrase in phrases if single_words.isdisjoint(phrase)})

    def _add_concept(self, concept: str, forms: Mapping[str, str], endings: Mapping[str, list[str]]) -> None:
        self._add_phrases(forms["nouns"], "noun", concept, endings["plural"])
        self._add_phrases(forms.get("verbs", ""), "verb", concept)
        self._add_phrases(forms.get("past", ""), "past", concept, endings["agreement"])
        self._add_phrases(forms.get("states", ""), "state", concept, endings["agreement"])

    def _add_phrases(self, phrases: str, role: str, concept: str | None = None, endings: Sequence[str] = ()) -> None:
        """Add the role and the concept to what each phrase already means, also with each ending on its first word."""
        new_cues = {concept} if concept else EMPTY
        new_noun_cues = new_cues if role == "noun" else EMPTY
        for first, *rest in _expand(phrases):
            for ending in ("", *endings):
                phrase = (first + ending, *rest)
                known = self._terms.get(phrase, EMPTY_TERM)
                self._terms[phrase] = Term(known.roles | {role}, known.cues | new_cues, known.noun_cues | new_noun_cues)

    def with_verbs(self, verbs: Iterable["OwnVerb"]) -> "Language":
        """A copy that also knows these verbs and their regular participles, each as an action of its own."""
        extended = copy(self)
        extended._terms = dict(self._terms)
        new_phrases = []
        for verb in verbs:
            first, *rest = verb.words
            stems = {first, first + first[-1]}  # Some verbs double their last letter: "topped up".
            stems |= {first.removesuffix(ending) for ending in self._endings["infinitive"]}
            participles = [stem + ending for stem in stems for ending in self.participle_endings]
            if first.endswith(self.participle_endings):
                participles.append(first)
            for role, forms in (("verb", [first]), ("past", participles)):
                for form in forms:
                    phrase = (form, *rest)
                    known = extended._terms.get(phrase, EMPTY_TERM)
                    extended._terms[phrase] = Term(known.roles | {role}, known.cues | {verb.cue}, known.noun_cues)
                    new_phrases.append(phrase)
        extended._phrase_starts |= {phrase[:size] for phrase in new_phrases for size in range(1, len(phrase))}
        return extended

    def call_phrase_kinds(self, text: Sequence[str]) -> set[str]:
        """Which lists of the `[calls]` section have a phrase in this text, an argument's name or an error."""
        line = _padded(text)
        return {kind for kind, phrases in self._call_phrases.items() if any(phrase in line for phrase in phrases)}

    def term_at(self, text: Sequence[str], start: int) -> tuple[Term, int]:
        """The longest listed phrase that begins at `start`, or else the word there, and the position after it."""
        phrase: tuple[str, ...] = (text[start],)
        term = self._terms.get(phrase)
        end = start + 1
        while phrase in self._phrase_starts and start + len(phrase) < len(text):
            phrase += (text[start + len(phrase)],)
            if phrase in self._terms:
                term = self._terms[phrase]
                end = start + len(phrase)
        if term is None:
            term = _unlisted_term(text[start][:_MAX_WORD_LENGTH])
        return term, end

    def terms(self, text: Sequence[str]) -> Iterator[Term]:
        """The whole text as terms, from left to right."""
        position = 0
        while position < len(text):
            term, position = self.term_at(text, position)
            yield term


@lru_cache(maxsize=8192)
def _unlisted_term(word: str) -> Term:
    return Term(EMPTY, frozenset(unlisted_word_cues(word)))


def _padded(text: Sequence[str]) -> str:
    """The words with a space on each side, so that a search for a substring matches whole words only."""
    return f" {' '.join(text)} "


def _expand(phrases: str) -> Iterator[list[str]]:
    """The phrases in a list of a language file. `a (b|c), d` stands for `a b`, `a c` and `d`."""
    for pattern in phrases.split(","):
        alternatives = [part.split("|") for part in re.split(r"[()]", pattern)]
        for choice in product(*alternatives):
            phrase = words("".join(choice))
            if phrase:
                yield phrase


@cache
def languages() -> tuple[Language, ...]:
    """Every language, loaded on first use. English comes first, so that it wins a tie."""
    import tomllib
    from pathlib import Path

    folder = Path(__file__).with_name("languages")
    files = sorted(folder.glob("*.toml"), key=lambda file: (file.stem != "en", file))
    return tuple(Language(file.stem, tomllib.loads(file.read_text("utf-8-sig"))) for file in files)


@lru_cache(maxsize=64)
def languages_with(verbs: frozenset[OwnVerb]) -> tuple[Language, ...]:
    """Every language, with those of the verbs that are declared for it."""
    if not verbs:
        return languages()
    return tuple(
        language.with_verbs(verb for verb in verbs if verb.language in (language.code, ANY_LANGUAGE))
        for language in languages()
    )


def label_kinds(text: list[str]) -> frozenset[str]:
    """Which lists of the `[labels]` section, in any language, have a phrase in these words."""
    return _kinds_in(text, "labels")


def mark_kinds(text: list[str]) -> frozenset[str]:
    """The same for the `[marks]` section."""
    return _kinds_in(text, "marks")


def effect_kinds(text: list[str]) -> frozenset[str]:
    """The actions whose consequences these words tell of, by the `[effects]` section."""
    return _kinds_in(text, "effects")


def _kinds_in(text: list[str], section: str) -> frozenset[str]:
    index = _phrases_by_first_word(section)
    return frozenset(
        kind
        for position, word in enumerate(text)
        for phrase, kind in index.get(word, ())
        if text[position : position + len(phrase)] == phrase
    )


@cache
def _phrases_by_first_word(section: str) -> dict[str, list[tuple[list[str], str]]]:
    index: dict[str, list[tuple[list[str], str]]] = {}
    for language in languages():
        for kind, phrases in language.phrase_lists[section].items():
            for phrase in _expand(phrases):
                index.setdefault(phrase[0], []).append((phrase, kind))
    return index


def action_concepts() -> frozenset[str]:
    """The concepts that are actions. Every language has the same."""
    return languages()[0].actions


def language_of(text: Sequence[str], default: Language | None = None, among: Sequence[Language] = ()) -> Language:
    """The language that knows the most of these words. `default` wins a tie."""

    def score(language: Language) -> tuple[int, bool]:
        known_count = sum(map(language.known_words.__contains__, text))
        return known_count, language is default

    return max(among or languages(), key=score)
