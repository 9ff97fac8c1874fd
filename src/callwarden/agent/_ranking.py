"""Ranks tools against a query: BM25 over stems, and over meanings that English and French words share. Pure."""

import heapq
import math
import tomllib
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cache
from pathlib import Path

from callwarden.claims._words import name_words
from callwarden.tools._tool import Tool

READ = 2000  # characters of a query or a description; what a long text is about is at its start
_SATURATION, _LENGTH = 1.2, 0.5  # BM25's k1 and b
_NAME, _DESCRIPTION, _PARAMETER = 3.0, 1.0, 0.4
_ENDINGS = ("ement", "ation", "ing", "ion", "iez", "ent", "ed", "er", "ez", "ee", "ir", "re", "ie", "e", "i", "y")


def _stem(word: str) -> str:
    word = word[:-1] if len(word) > 3 and word[-1] in "sx" and word[-2] != "s" else word
    ending = next((end for end in _ENDINGS if word.endswith(end) and len(word) - len(end) > 3), "")
    stem = word.removesuffix(ending)
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem


@cache
def _glossary() -> tuple[frozenset[str], dict[str, set[str]]]:
    """The words that say nothing, and the meanings of each stem."""
    read = tomllib.loads(Path(__file__).with_name("glossary.toml").read_text("utf-8"))
    meanings = defaultdict(set)
    for meaning, others in read["meanings"].items():
        for word in name_words(f"{meaning} {others}"):
            meanings[_stem(word)].add(meaning)
    return frozenset(name_words(read["empty"])), dict(meanings)


def _terms(text: str) -> Iterator[tuple[str, float]]:
    """Each word counts as its stem, as its meanings, and a little as its start, which many cognates share."""
    empty, meanings = _glossary()
    for word in name_words(text[:READ]):
        if len(word) > 1 and word not in empty:
            yield (stem := _stem(word)), 1.0
            yield from (("=" + meaning, 1.0) for meaning in sorted(meanings.get(stem, ())))
            if len(word) > 4:
                yield "~" + word[:5], 0.4


def _counts(tool: Tool) -> dict[str, float]:
    parameters = " ".join(tool._declared.get("properties", ()))
    counts: dict[str, float] = defaultdict(float)
    for text, weight in ((tool.name, _NAME), (tool.description, _DESCRIPTION), (parameters, _PARAMETER)):
        for term, _ in _terms(text):
            counts[term] += weight
    return counts


class Index:
    def __init__(self, tools: Sequence[Tool]) -> None:
        counted = {tool.name: _counts(tool) for tool in tools}
        mean = sum(sum(counts.values()) for counts in counted.values()) / len(tools) or 1
        spread = Counter(term for counts in counted.values() for term in counts)
        self._names = frozenset(counted)
        self._postings: dict[str, list[tuple[str, float]]] = defaultdict(list)
        for name, counts in counted.items():
            damping = _SATURATION * (1 - _LENGTH + _LENGTH * sum(counts.values()) / mean)
            for term, count in counts.items():
                rarity = math.log(1 + (len(tools) - spread[term] + 0.5) / (spread[term] + 0.5))
                self._postings[term].append((name, rarity * count / (count + damping)))

    def best(self, query: str, most: int, among: Container[str] | None) -> tuple[str, ...]:
        """The names that match best. An exact name comes first, and ties go by name."""
        scores: dict[str, float] = defaultdict(float)
        for term, weight in dict(_terms(query)).items():
            for name, score in self._postings.get(term, ()):
                scores[name] += weight * score
        if query.strip() in self._names:
            scores[query.strip()] = math.inf
        found = [name for name in scores if among is None or name in among]
        return tuple(heapq.nsmallest(most, found, key=lambda name: (-scores[name], name)))
