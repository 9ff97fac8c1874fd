"""Splits an answer into sentences of normalized words, keeping only the punctuation that affects its meaning.

Two things are set aside, each leaving a placeholder, because the answer mentions them without asserting them: text in
quotation marks, and a tool's name. 'The "cancel_order" tool' does not say that anything was cancelled.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from callwarden.claims._language import languages
from callwarden.claims._words import WORD_PATTERN, name_words, normalize, words

QUOTATION = '"'
"""The placeholder for text in quotation marks."""
TOOL_NAME = "`"
"""The placeholder for a tool's name."""

_DOUBLE_QUOTED = r'["“”][^"“”\n]{1,400}+["“”]|«[^«»\n]{1,400}+»'
# A single quotation mark between two letters is an apostrophe, and neither opens nor closes a quotation.
_SINGLE_QUOTED = r"(?<![\w*])['‘’](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,200}+['’](?!\w)"
_BULLET = r"^[^\S\n]{0,12}(?:[-*+•]|\d{1,3}[.)])[^\S\n]"
_PUNCTUATION = r"[,;:()|—–\U0001f300-\U0001faff]|(?<=\s)-(?=\s)"  # The range is emoji.
_TOKEN = re.compile(
    f"(?P<quotation>{_DOUBLE_QUOTED}|{_SINGLE_QUOTED})"
    f"|(?P<bullet>{_BULLET})"
    f"|(?P<word>{WORD_PATTERN})"
    r"|(?P<end>[.!?…\n])"
    f"|(?P<punctuation>{_PUNCTUATION})",
    re.MULTILINE,
)
_KEPT_PUNCTUATION = frozenset(",;:()")  # A dash, a table's bar or an emoji is read as a colon.
_CHECK_MARKS = frozenset("✅✔✓☑❌✗")

_STARTS_LIKE_JSON = re.compile(r"\s*+(?:```\w*+\s*+)?(?:\[\s*+)?\{\s*+\"")
_JSON_SYNTAX = re.compile(r'\\[n"]|",|[{}\[\]"]|,(?=\s{0,40}")')
_JSON_REPLACEMENTS = {'"': "", '\\"': '"'}  # Any other piece of syntax becomes a line break.


@dataclass(slots=True)
class Sentence:
    text: str = ""
    """As the answer has it."""
    words: list[str] = field(default_factory=list)
    """Normalized words, the two placeholders, and the punctuation marks `,`, `;`, `:`, `(` and `)`."""
    set_aside: list[list[str]] = field(default_factory=list)
    """The words behind each placeholder, in order."""
    is_question: bool = False
    is_list_item: bool = False
    """Whether its line starts with a bullet or a number."""


def sentences(answer: str, tool_names: Container[str]) -> Iterator[Sentence]:
    """The sentences of an answer. A line break ends one too. `tool_names` are in lower case."""
    text = _unwrap(answer.removeprefix("\ufeff"))
    sentence = Sentence()
    start = 0
    token = ""
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup
        previous = token
        token = match[0]
        if kind == "word":
            if token.lower() in tool_names:
                sentence.words.append(TOOL_NAME)
                sentence.set_aside.append(name_words(token))
            elif token in _CHECK_MARKS and sentence.words:
                sentence.words += [token, ";"]  # A check mark ends its clause, unless it is used as a bullet.
            else:
                sentence.words += normalize(token)
        elif kind == "quotation":
            sentence.words.append(QUOTATION)
            sentence.set_aside.append(words(token))
        elif kind == "bullet":
            sentence.is_list_item = True
        elif kind == "punctuation":
            sentence.words.append(token if token in _KEPT_PUNCTUATION else ":")
        elif token != "." or not any(previous.lower() in language.titles for language in languages()):
            if sentence.words:
                sentence.text = text[start : match.end()].strip()
                sentence.is_question = token == "?"
                yield sentence
            sentence = Sentence(is_list_item=sentence.is_list_item and token != "\n")
            start = match.end()
    if sentence.words:
        sentence.text = text[start:].strip()
        yield sentence


def _unwrap(answer: str) -> str:
    """Remove the quotation marks that quote nobody: those of a JSON answer, and a pair around the whole answer."""
    if _STARTS_LIKE_JSON.match(answer):
        return _JSON_SYNTAX.sub(lambda match: _JSON_REPLACEMENTS.get(match[0], "\n"), answer)
    stripped = answer.strip()
    is_enclosed = len(stripped) > 2 and stripped[0] in '"“«' and stripped[-1] in '"”»'
    if is_enclosed and not re.search('["“«]', stripped[1:-1]):
        return stripped[1:-1]
    return answer
