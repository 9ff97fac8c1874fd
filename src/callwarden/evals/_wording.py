"""Whether an answer has the words and the numbers that a case asks for. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from callwarden.claims._words import _PLAIN
from callwarden.harness._input import shown

if TYPE_CHECKING:
    from callwarden.evals._cases import Answer

_QUOTES = str.maketrans("’‘ʼ“”", "'''\"\"")
_EMPHASIS = re.compile(r"[*`]|\b_+|(?<!_)_+\b")
# A comma before exactly three digits groups thousands; before one or two, it is the decimal mark.
_NUMBER = re.compile(
    r"(?<![0-9])(?<![0-9][.,])(?P<whole>[1-9][0-9]{0,2}(?:[ ,][0-9]{3}){1,5}|[0-9]+)"
    r"(?:(?:\.|,(?=[0-9]{1,2}(?![0-9])))(?P<fraction>[0-9]+))?(?![.,]?[0-9])"
)
_DOTTED = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}(?:\.[0-9]{3}){1,5}(?=,[0-9]{1,2}(?![0-9]))")  # as in 1.990,50
_BEFORE_SIGN = re.compile(" (?=[€$£%!?:;])")  # French puts a space there, and many leave it out
_POINT = "\u066b"  # stands for the decimal mark, which a full stop or the dot of a date is not


def misworded(answer: Answer, text: str) -> Iterator[str]:
    readings = _folded(text), _folded(_EMPHASIS.sub("", text))

    def holds(wanted: str) -> bool:
        return any(map(_pattern(wanted).search, readings))

    for choices in answer.contains:
        if not any(map(holds, choices)):
            yield f"answer: lacks {' or '.join(map(shown, choices))}; got {shown(text)}"
    for unwanted in filter(holds, answer.excludes):
        yield f"answer: holds {shown(unwanted)}; got {shown(text)}"
    for expression in answer.matches:
        if not expression.search(text):
            yield f"answer: does not match {shown(expression.pattern)}; got {shown(text)}"


def _folded(text: str) -> str:
    plain = _BEFORE_SIGN.sub("", " ".join(text.translate(_QUOTES).translate(_PLAIN).split()))
    return _NUMBER.sub(_one_spelling, _DOTTED.sub(lambda whole: whole[0].replace(".", ""), plain))


def _one_spelling(number: re.Match[str]) -> str:
    fraction = (number["fraction"] or "").rstrip("0")
    return re.sub("[ ,]", "", number["whole"]) + (fraction and _POINT + fraction)


def _pattern(wanted: str) -> re.Pattern[str]:
    """From the start of a word, so "possible" is not in "impossible". A number must end too: 12 is not in 120."""
    folded, digit = _folded(wanted) or wanted, f"[0-9{_POINT}]"
    before = r"(?<![^\W_])" if folded[0].isalpha() else f"(?<!{digit})" if folded[0].isdigit() else ""
    return re.compile(before + re.escape(folded) + f"(?!{digit})" * folded[-1].isdigit())
