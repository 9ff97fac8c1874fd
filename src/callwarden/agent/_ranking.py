"""Ranks tools by how well they match a query, for tool search. It uses no model and no network.

The ranking is BM25, the usual formula for keyword search: a term counts for more when few tools have it, and for less
in a tool with a long description. A query may be in French while the tools are in English, or the reverse, so each
word gives up to three kinds of term:

- Its stem: "refunds" gives "refund".
- Its meanings in glossary.toml, marked with "=": "rembourser" and "refund" have one in common.
- Its first five letters, marked with "~", since related words often start alike: "réserver" and "reservation".
"""

import heapq
import math
import tomllib
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cache
from pathlib import Path

from callwarden.claims._words import name_words
from callwarden.tools._tool import Tool

MAX_TEXT_LENGTH = 2000  # Only this many characters are read, as a long text says at its start what it is about.

_K1 = 1.2  # BM25: the higher it is, the more each repeat of a term adds.
_B = 0.5  # BM25: how much a long text is penalized, from 0 to 1.

# How much a term counts, by where in the tool it is found.
_NAME_WEIGHT = 3.0
_DESCRIPTION_WEIGHT = 1.0
_PARAMETER_WEIGHT = 0.4

_PREFIX_LENGTH = 5
_PREFIX_WEIGHT = 0.4  # A shared start is weaker evidence than a shared stem or meaning, which count 1.

_MIN_STEM_LENGTH = 4
_SUFFIXES = ("ement", "ation", "ing", "ion", "iez", "ent", "ed", "er", "ez", "ee", "ir", "re", "ie", "e", "i", "y")


class ToolIndex:
    """An inverted index of tools. All scores are worked out here once, so that a query only adds them up."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        counts_by_tool = {tool.name: _term_counts(tool) for tool in tools}
        lengths = {name: sum(counts.values()) for name, counts in counts_by_tool.items()}
        mean_length = sum(lengths.values()) / len(tools) or 1
        tools_with_term = Counter(term for counts in counts_by_tool.values() for term in counts)

        self._names = frozenset(counts_by_tool)
        self._scores_by_term: dict[str, list[tuple[str, float]]] = defaultdict(list)
        for name, counts in counts_by_tool.items():
            damping = _K1 * (1 - _B + _B * lengths[name] / mean_length)
            for term, count in counts.items():
                having = tools_with_term[term]
                rarity = math.log(1 + (len(tools) - having + 0.5) / (having + 0.5))  # Inverse document frequency.
                self._scores_by_term[term].append((name, rarity * count / (count + damping)))

    def best_matches(self, query: str, count: int, allowed: Container[str] | None) -> tuple[str, ...]:
        """The names of at most `count` tools, best first. A tool's exact name wins, and ties are sorted by name."""
        scores: dict[str, float] = defaultdict(float)
        distinct_terms = dict(_weighted_terms(query))
        for term, weight in distinct_terms.items():
            for name, score in self._scores_by_term.get(term, ()):
                scores[name] += weight * score
        if query.strip() in self._names:
            scores[query.strip()] = math.inf
        candidates = [name for name in scores if allowed is None or name in allowed]
        return tuple(heapq.nsmallest(count, candidates, key=lambda name: (-scores[name], name)))


def _term_counts(tool: Tool) -> dict[str, float]:
    """How often each term occurs in the tool, weighted by where it occurs."""
    parameter_names = " ".join(tool._declared.get("properties", ()))
    texts = (
        (tool.name, _NAME_WEIGHT),
        (tool.description, _DESCRIPTION_WEIGHT),
        (parameter_names, _PARAMETER_WEIGHT),
    )
    counts: dict[str, float] = defaultdict(float)
    for text, weight in texts:
        for term, _ in _weighted_terms(text):
            counts[term] += weight
    return counts


def _weighted_terms(text: str) -> Iterator[tuple[str, float]]:
    """The terms of a text, each with the weight that it has in a query."""
    stop_words, meanings_by_stem = _glossary()
    for word in name_words(text[:MAX_TEXT_LENGTH]):
        if len(word) < 2 or word in stop_words:
            continue
        stem = _stem(word)
        yield stem, 1.0
        for meaning in sorted(meanings_by_stem.get(stem, ())):
            yield "=" + meaning, 1.0
        if len(word) >= _PREFIX_LENGTH:
            yield "~" + word[:_PREFIX_LENGTH], _PREFIX_WEIGHT


def _stem(word: str) -> str:
    """A rough stem of an English or French word. It need not be a real word, only the same for related words."""
    is_plural = len(word) >= _MIN_STEM_LENGTH and word[-1] in "sx" and word[-2] != "s"
    if is_plural:
        word = word[:-1]
    for suffix in _SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_LENGTH:
            word = word.removesuffix(suffix)
            break
    ends_in_double_letter = len(word) >= _MIN_STEM_LENGTH and word[-1] == word[-2]  # As "shipp", from "shipping".
    return word[:-1] if ends_in_double_letter else word


@cache
def _glossary() -> tuple[frozenset[str], dict[str, set[str]]]:
    """The stop words, which are too common to tell tools apart, and the meanings of each stem."""
    glossary = tomllib.loads(Path(__file__).with_name("glossary.toml").read_text("utf-8"))
    meanings_by_stem = defaultdict(set)
    for meaning, synonyms in glossary["meanings"].items():
        for word in name_words(f"{meaning} {synonyms}"):
            meanings_by_stem[_stem(word)].add(meaning)
    return frozenset(name_words(glossary["stop_words"])), dict(meanings_by_stem)
