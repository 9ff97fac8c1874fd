"""Splits names and descriptions into words that the lint rules can look up: in lower case, and without accents."""

import re
import unicodedata
from functools import lru_cache

from callwarden.contracts import _lint_vocabulary as vocabulary

_COMBINING_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(
    r"[A-Z]{2,}s(?![a-z])"  # The plural of an acronym: "IDs".
    r"|[A-Z]+(?![a-z])"  # An acronym: the "HTTP" of "HTTPServer".
    r"|[A-Z]?[a-z]+"  # An ordinary word.
    r"|[^\W\d_a-zA-Z]+"  # Letters of another script.
)


def unaccented(text: str) -> str:
    """The text without accents, and with straight apostrophes."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    return _COMBINING_ACCENTS.sub("", decomposed).replace("’", "'")


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """The words of a sentence or a name, without digits. "orderIDs" and "order_ids" both give ("order", "ids")."""
    return tuple(word.lower() for word in _WORD.findall(unaccented(text)))


def only_repeats(name: str, description: str) -> bool:
    """Whether a description says no more than the name, as "The id of the order" does for `order_id`."""
    if len(description) > 200 or any(map(str.isdigit, description)):  # A digit is part of an example or a limit.
        return False
    said = set(words(description)) - vocabulary.FILLER
    if said <= vocabulary.PLACEHOLDERS:
        return True
    return set(map(_stem, said)) <= set(map(_stem, words(name)))


def _stem(word: str) -> str:
    """The word without its ending: just enough to equate "orders" with "order", and "annule" with "annuler"."""
    return re.sub(r"(?<=\w\w\w)(?:er|es|e|s)$", "", word)
