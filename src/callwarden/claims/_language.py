"""A language's vocabulary and sentences, read from its file in `languages/`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from callwarden.claims._words import marks, words

NOTHING: frozenset[str] = frozenset()


class Term(NamedTuple):
    """A word or phrase: its grammatical roles, and the cues that can tie it to a call.

    A cue is a concept of the vocabulary (`refund`), the stem of another word (`~widge`) or an id (`=ord1042`).
    """

    roles: frozenset[str]
    cues: frozenset[str]
    as_noun: frozenset[str] = NOTHING
    """Its cues after a determiner: without accents, "facture" is also "facturé"."""


class Language:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self.statement: Mapping[str, str] = data["statement"]
        self.participle_endings = tuple(data["endings"]["participle"])
        self.future_endings = tuple(data["endings"]["future"])
        self.labels = {concept: nouns.partition(",")[0].strip() for concept, nouns in data["things"].items()}
        self.labels |= {concept: forms["label"] for concept, forms in data["actions"].items()}
        self._signs = {role: [f" {' '.join(one)} " for one in _expand(text)] for role, text in data["calls"].items()}
        self.actions = frozenset(data["actions"])
        self._terms: dict[tuple[str, ...], Term] = {}
        for role, phrases in data["roles"].items():
            self._learn(phrases, role)
        for concept, nouns in data["things"].items():
            self._learn_concept(concept, {"nouns": nouns}, data["endings"])
        for concept, forms in data["actions"].items():
            self._learn_concept(concept, forms, data["endings"])
        self.known = frozenset(word for phrase in self._terms for word in phrase)
        self._prefixes = frozenset(phrase[:size] for phrase in self._terms for size in range(1, len(phrase)))

    def _learn_concept(self, concept: str, forms: Mapping[str, str], endings: Mapping[str, list[str]]) -> None:
        self._learn(forms["nouns"], "noun", concept, endings["plural"])
        self._learn(forms.get("verbs", ""), "verb", concept)
        self._learn(forms.get("past", ""), "past", concept, endings["agreement"])
        self._learn(forms.get("states", ""), "state", concept, endings["agreement"])

    def _learn(self, phrases: str, role: str, concept: str | None = None, endings: Sequence[str] = ()) -> None:
        for first, *rest in _expand(phrases):
            for ending in ("", *endings):
                phrase = (first + ending, *rest)
                roles, cues, as_noun = self._terms.get(phrase, (NOTHING, NOTHING, NOTHING))
                new = {concept} if concept else NOTHING
                self._terms[phrase] = Term(roles | {role}, cues | new, as_noun | new if role == "noun" else as_noun)

    def call_roles(self, text: Sequence[str]) -> set[str]:
        """What the name of an argument, or the text of an error, tells of a call."""
        line = f" {' '.join(text)} "
        return {role for role, phrases in self._signs.items() if any(phrase in line for phrase in phrases)}

    def term_at(self, text: Sequence[str], start: int) -> tuple[Term, int]:
        """The longest phrase that begins at `start`, and where it ends."""
        phrase: tuple[str, ...] = (text[start],)
        term, end = self._terms.get(phrase), start + 1
        while phrase in self._prefixes and start + len(phrase) < len(text):
            phrase += (text[start + len(phrase)],)
            if longer := self._terms.get(phrase):
                term, end = longer, start + len(phrase)
        return term or Term(NOTHING, frozenset(marks(text[start]))), end

    def terms(self, text: Sequence[str]) -> Iterator[Term]:
        position = 0
        while position < len(text):
            term, position = self.term_at(text, position)
            yield term


def _expand(phrases: str) -> Iterator[list[str]]:
    """`a (b|c), d` is the phrases `a b`, `a c` and `d`."""
    for phrase in phrases.split(","):
        for parts in product(*(part.split("|") for part in re.split(r"[()]", phrase))):
            if found := words("".join(parts)):
                yield found


@cache
def languages() -> tuple[Language, ...]:
    """Every language, English first as it wins a tie."""
    import tomllib
    from pathlib import Path

    files = sorted(Path(__file__).with_name("languages").glob("*.toml"), key=lambda file: (file.stem != "en", file))
    return tuple(Language(tomllib.loads(file.read_text("utf-8-sig"))) for file in files)


def language_of(text: Sequence[str], default: Language | None = None) -> Language:
    """The language that knows the most of these words."""
    return max(languages(), key=lambda one: (sum(map(one.known.__contains__, text)), one is default))
