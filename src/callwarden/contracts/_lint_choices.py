"""Finds, in an English or French description, a list of the only values that a field may take.

    "One of low, medium or high."         gives  low, medium, high
    "Sort by 'date' or 'price'."          gives  nothing, since a list after "by" may be about another field
    "A colour, such as red or blue."      gives  nothing, since these are examples
    "The address (street, city, zip)."    gives  nothing, since these are its parts

Bullet points are tried first. Then each sentence is searched for a list in four places, from the surest sign to the
weakest: after words such as "one of", in quotes joined by "or", after a colon or a parenthesis, and as the whole
sentence. The weaker the sign, the plainer the list must be. A field whose name suggests an enum, as `status` does,
makes every sign count for more.
"""

import re

from callwarden.contracts import _lint_vocabulary as vocabulary
from callwarden.contracts._lint_text import words

# The pieces of a list. Every repetition is bounded or atomic, so that no description can make matching slow.
_QUOTED = r"""'[^'\n]{1,30}'|"[^"\n]{1,30}"|`[^`\n]{1,30}`|« ?[^»\n]{1,30}»"""
_BARE_WORD = r"(?!(?:or|ou|and|et|soit|defaults?|defaut|par)\b)\w[\w+-]{0,29}"
_REMARK = r"(?: ?\([^()]{1,80}\))?"  # What may follow a value, as in "fast (the default)".
_SEPARATOR = r"(?:,? (?:or|ou|and|et|soit) |, ?| ?[|/] ?)"
_LIST_END = r"""\s*(?:$|[.;)\]}\n]|,? (?:default|par defaut)| \(|(?<=['"`»]) )"""


def _list_pattern(bare_value: str) -> re.Pattern[str]:
    """Two or more values, quoted or bare. Group 1 is the list."""
    value = f"(?:{_QUOTED}|{bare_value}){_REMARK}"
    return re.compile(rf"[ :\[({{]*({value}(?>{_SEPARATOR}{value})+){_LIST_END}")


_LIST_OF_WORDS = _list_pattern(_BARE_WORD)
_LIST_OF_PHRASES = _list_pattern(rf"{_BARE_WORD}(?: {_BARE_WORD}){{0,3}}")  # Also takes values such as "in progress".
# Quoted values whose last is joined by "or": 'a', 'b' or 'c'.
_QUOTED_CHOICE = re.compile(rf"(?<!\w)((?:(?:{_QUOTED}){_REMARK},? (?:or |ou )?){{1,30}}(?<= o[ru] )(?:{_QUOTED}))")
# The value at the start of a bullet point: "- fast: skips the cache".
_BULLET = re.compile(rf"^ *(?:[-*•]|\d+\.) *({_QUOTED}|[\w-]+) *(?:[-:–(]|$)", re.MULTILINE)

_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!\bex)(?<!i\.e)\.\s+(?=[A-Z])")
_ARTICLE = re.compile(r"\b(?:an?|une?|the) (?!o[ru] )\w")
_OR = re.compile(r" o[ru] |\|")
_AND = re.compile(r"\w (?:and|et) \w")
# Text that ends like this leads to the values of another field: "Required for 'add' or 'edit'".
_LEADS_TO_OTHER_FIELD = re.compile(r"\b(?:by|for|from|with|when|if|pour|par|avec|si|quand)\b(?: [\w']+){0,3} $")
# These also introduce things that are not values, as in "must be unique and short".
_WEAK_INTRODUCTIONS = ("either", "must", "should", "can", "vaut", "doit", "peut")


def choices_in(text: str, *, name_suggests_enum: bool) -> list[str]:
    """The values that a text lists as the only ones allowed. The text must have no accents."""
    bullets = _BULLET.findall(text)
    if len(bullets) > 1 and (name_suggests_enum or vocabulary.SAYS_CLOSED_LIST.search(text.lower())):
        return _split_values(", ".join(bullets))
    for sentence in _SENTENCE_END.split(text):
        found = _find_list(sentence, name_suggests_enum)
        if found and not _is_open_ended(sentence, found) and not _lists_kinds_of_value(found[1]):
            return _split_values(found[1])
    return []


def _find_list(sentence: str, name_suggests_enum: bool) -> re.Match[str] | None:
    """The likeliest list of values in a sentence, as group 1 of a match."""
    found = (
        _list_after_introduction(sentence, name_suggests_enum)
        or _quoted_list(sentence)
        or _list_after_punctuation(sentence, name_suggests_enum)
    )
    if not found and name_suggests_enum:
        return _LIST_OF_WORDS.match(sentence)
    return found


def _list_after_introduction(sentence: str, name_suggests_enum: bool) -> re.Match[str] | None:
    """As in "One of low, medium or high"."""
    for introduction in vocabulary.SAYS_CLOSED_LIST.finditer(sentence.lower()):
        is_weak = introduction[0].startswith(_WEAK_INTRODUCTIONS)
        pattern = _LIST_OF_WORDS if is_weak and not name_suggests_enum else _LIST_OF_PHRASES
        found = pattern.match(sentence, introduction.end())
        if found and not (is_weak and _AND.search(found[1])):
            return found
    return None


def _quoted_list(sentence: str) -> re.Match[str] | None:
    """As in "Use 'asc' or 'desc'"."""
    found = _QUOTED_CHOICE.search(sentence)
    if found and _LEADS_TO_OTHER_FIELD.search(sentence[: found.start()].lower()):
        return None
    return found


def _list_after_punctuation(sentence: str, name_suggests_enum: bool) -> re.Match[str] | None:
    """As in "The status: open, closed" or "How to ship (air, sea or road)"."""
    for mark in re.finditer("[:(]", sentence):
        if name_suggests_enum or _ends_with_enum_noun(sentence[: mark.start()]):
            found = _LIST_OF_PHRASES.match(sentence, mark.end())
            if found:
                return found
            continue
        # With no other sign, the list itself must offer a choice. Two words in parentheses are often only a remark.
        found = _LIST_OF_WORDS.match(sentence, mark.end())
        if found and _OR.search(found[1]) and (mark[0] == ":" or len(_split_values(found[1])) > 2):
            return found
    return None


def _ends_with_enum_noun(text: str) -> bool:
    last_words = words(text[-40:])[-3:]
    return not vocabulary.ENUM_NOUNS.isdisjoint(last_words)


def _is_open_ended(sentence: str, found: re.Match[str]) -> bool:
    """Whether the sentence gives the list as examples or as formats."""
    before = sentence[: found.start(1)].lower()
    after = sentence[found.end(1) :].lower()
    if vocabulary.SAYS_OPEN_LIST.search(f"{before} {after}"):
        return True
    return after.startswith(" format") or "etc" in _split_values(found[1])


def _lists_kinds_of_value(listed: str) -> bool:
    """Whether it is a list such as "a name or an id". Quotes show that the words are the values themselves."""
    if re.match(_QUOTED, listed):
        return False
    return bool(_ARTICLE.search(listed)) or not vocabulary.NOT_CHOICES.isdisjoint(words(listed))


def _split_values(listed: str) -> list[str]:
    without_remarks = re.sub(r" ?\([^()]*\)", "", listed)
    return [value.strip("'\"`«» ") for value in re.split(_SEPARATOR, without_remarks)]
