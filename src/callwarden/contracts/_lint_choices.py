"""Finds a closed set of values in a description, in English or French."""

import re

from callwarden.contracts import _lint_words as vocabulary

_QUOTED = r"""'[^'\n]{1,30}'|"[^"\n]{1,30}"|`[^`\n]{1,30}`|« ?[^»\n]{1,30}»"""
_GLOSS = r"(?: ?\([^()]{1,80}\))?"
_JOINT = r"(?:,? (?:or|ou|and|et|soit) |, ?| ?[|/] ?)"
_WORD = r"(?!(?:or|ou|and|et|soit|defaults?|defaut|par)\b)\w[\w+-]{0,29}"
_END = r"""\s*(?:$|[.;)\]}\n]|,? (?:default|par defaut)| \(|(?<=['"`»]) )"""


def _list_of(item: str) -> re.Pattern[str]:
    item = f"(?:{_QUOTED}|{item}){_GLOSS}"
    return re.compile(rf"[ :\[({{]*({item}(?>{_JOINT}{item})+){_END}")


_WORDS = _list_of(_WORD)
_PHRASES = _list_of(rf"{_WORD}(?: {_WORD}){{0,3}}")
_QUOTED_CHOICE = re.compile(rf"(?<!\w)((?:(?:{_QUOTED}){_GLOSS},? (?:or |ou )?){{1,30}}(?<= o[ru] )(?:{_QUOTED}))")
_BULLET = re.compile(rf"^ *(?:[-*•]|\d+\.) *({_QUOTED}|[\w-]+) *(?:[-:–(]|$)", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!\bex)(?<!i\.e)\.\s+(?=[A-Z])")
_ARTICLE = re.compile(r"\b(?:an?|une?|the) (?!o[ru] )\w")
_CHOICE = re.compile(r" o[ru] |\|")
# "Required for 'add' or 'edit'" lists the values of another field.
_REFERENCE = re.compile(r"\b(?:by|for|from|with|when|if|pour|par|avec|si|quand)\b(?: [\w']+){0,3} $")


def choices_in(text: str, *, expected: bool) -> list[str]:
    """The values that an unaccented text lists as the only ones. `expected`: the field's name suggests a set."""
    bullets = _BULLET.findall(text)
    if len(bullets) > 1 and (expected or vocabulary.SAYS_CLOSED.search(text.lower())):
        return _items(", ".join(bullets))
    for sentence in _SENTENCE_END.split(text):
        if not (found := _find(sentence, expected)):
            continue
        choices = _items(found[1])
        before, after = sentence[: found.start(1)].lower(), sentence[found.end(1) :].lower()
        if vocabulary.SAYS_OPEN.search(f"{before} {after}") or "etc" in choices or after.startswith(" format"):
            continue
        # Unquoted, "a name or an id" lists kinds of value.
        kinds = _ARTICLE.search(found[1]) or vocabulary.NOT_CHOICES.intersection(vocabulary.words(found[1]))
        if re.match(_QUOTED, found[1]) or not kinds:
            return choices
    return []


def _find(sentence: str, expected: bool) -> re.Match[str] | None:
    for cue in vocabulary.SAYS_CLOSED.finditer(sentence.lower()):
        weak = cue[0].startswith(("either", "must", "should", "can", "vaut", "doit", "peut"))
        found = (_WORDS if weak and not expected else _PHRASES).match(sentence, cue.end())
        if found and not (weak and re.search(r"\w (?:and|et) \w", found[1])):  # "must be unique and short"
            return found
    if (found := _QUOTED_CHOICE.search(sentence)) and not _REFERENCE.search(sentence[: found.start()].lower()):
        return found
    for mark in re.finditer("[:(]", sentence):
        telling = expected or vocabulary.KINDS.intersection(vocabulary.words(sentence[: mark.start()][-40:])[-3:])
        found = (_PHRASES if telling else _WORDS).match(sentence, mark.end())
        # With neither a cue nor a telling noun, it takes a plain choice: "(street, city, zip)" is none.
        if found and (telling or (_CHOICE.search(found[1]) and (mark[0] == ":" or len(_items(found[1])) > 2))):
            return found
    return _WORDS.match(sentence) if expected else None


def _items(listed: str) -> list[str]:
    return [part.strip("'\"`«» ") for part in re.split(_JOINT, re.sub(r" ?\([^()]*\)", "", listed))]
