"""Cut an answer into sentences of plain words, keeping only the punctuation that means something."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from callwarden.claims._words import WORD, fold, name_words, words

_TOKEN = re.compile(
    r"""(?P<quote>["“”][^"“”\n]{1,400}+["“”]|«[^«»\n]{1,400}+»"""
    r"""|(?<![\w*])['‘’](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,200}+['’](?!\w))"""
    r"|(?P<item>^[^\S\n]{0,12}(?:[-*+•]|\d{1,3}[.)])[^\S\n])"
    rf"|(?P<word>{WORD})"
    r"|(?P<end>[.!?…\n])"
    r"|(?P<pause>[,;:()|—–\U0001f300-\U0001faff]|(?<=\s)-(?=\s))",
    re.MULTILINE,
)
_JSON = re.compile(r"\s*+(?:```\w*+\s*+)?(?:\[\s*+)?\{\s*+\"")
_JSON_SYNTAX = re.compile(r'\\[n"]|",|[{}\[\]"]|,(?=\s{0,40}")')
_JSON_MEANING = {'"': "", '\\"': '"'}  # The rest ends a line.
_PAUSES = {",": ",", ":": ":", "|": ":", ";": ";", "(": "(", ")": ")"}
_TICKS = frozenset("✅✔✓☑❌✗")
QUOTE = '"'
TOOL = "`"


@dataclass(slots=True)
class Sentence:
    text: str = ""
    words: list[str] = field(default_factory=list)
    """Pauses are words too: `,`, `:`, `;` and brackets. A quotation is one word, `QUOTE`, and a tool's name `TOOL`."""
    quotes: list[list[str]] = field(default_factory=list)
    question: bool = False
    item: bool = False
    """Whether it is on a line of a list."""


def sentences(answer: str, tools: Container[str]) -> Iterator[Sentence]:
    text = _unwrap(answer.removeprefix("\ufeff"))
    sentence, start = Sentence(), 0
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup, match[0]
        if kind == "word" and token.lower() in tools:
            sentence.words.append(TOOL)
            sentence.quotes.append(name_words(token))
        elif kind == "word":
            # A tick ends its clause, unless it is a bullet.
            sentence.words += [token, ";"] if token in _TICKS and sentence.words else fold(token)
        elif kind == "quote":
            sentence.words.append(QUOTE)
            sentence.quotes.append(words(token))
        elif kind == "item":
            sentence.item = True
        elif kind == "pause":
            sentence.words.append(_PAUSES.get(token, ":"))
        else:
            if sentence.words:
                sentence.text, sentence.question = text[start : match.end()].strip(), token == "?"
                yield sentence
            sentence, start = Sentence(item=sentence.item and token != "\n"), match.end()
    if sentence.words:
        sentence.text = text[start:].strip()
        yield sentence


def _unwrap(answer: str) -> str:
    """Quotation marks around the whole answer, or those of a JSON answer, quote nobody."""
    if _JSON.match(answer):
        return _JSON_SYNTAX.sub(lambda match: _JSON_MEANING.get(match[0], "\n"), answer)
    inner = answer.strip()
    if len(inner) > 2 and inner[0] in '"“«' and inner[-1] in '"”»' and not re.search('["“«]', inner[1:-1]):
        return inner[1:-1]
    return answer
