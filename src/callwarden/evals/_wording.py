"""Checks that an answer has the words and numbers that a case asks for, and lacks those that it excludes. No I/O.

A model may write one fact in many ways: "Livré" or "**livre**", "1 990,50 €" or "1,990.5€". So the answer and the
wanted text are both normalized before they are compared. That removes letter case, accents, kinds of quotes and of
spaces, and differences in how a number is written. A case's `matches` alone sees the answer as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from callwarden.claims._words import PLAIN_CHARACTERS
from callwarden.harness._errors import quoted

if TYPE_CHECKING:
    from callwarden.evals._cases import ExpectedAnswer

_STRAIGHT_QUOTES = str.maketrans("’‘ʼ“”", "'''\"\"")
_MARKDOWN_EMPHASIS = re.compile(r"[*`]|\b_+|(?<!_)_+\b")
_SPACE_BEFORE_SIGN = re.compile(" (?=[€$£%!?:;])")  # French puts a space there, and many writers leave it out.
_NUMBER = re.compile(
    r"""
    (?<![0-9]) (?<![0-9][.,])                             # It does not start inside another number.
    (?P<whole> [1-9][0-9]{0,2} (?:[ ,][0-9]{3}){1,5}      # A space or a comma before three digits groups thousands.
             | [0-9]+ )
    (?: (?: \. | ,(?=[0-9]{1,2}(?![0-9])) )               # A comma before one or two digits is the decimal mark.
        (?P<fraction> [0-9]+ ) )?
    (?![.,]?[0-9])                                        # More digits would make it a date, such as 12.05.2026.
    """,
    re.VERBOSE,
)
# Dots group thousands only before a decimal comma, as in 1.990,50.
_THOUSANDS_WITH_DOTS = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}(?:\.[0-9]{3}){1,5}(?=,[0-9]{1,2}(?![0-9]))")
# In normalized text, this rare character is the decimal mark, so that a full stop cannot be taken for one.
_DECIMAL_MARK = "\u066b"
_PART_OF_NUMBER = f"[0-9{_DECIMAL_MARK}]"


def wording_problems(expected: ExpectedAnswer, answer: str) -> Iterator[str]:
    """One line for each text that the answer lacks, wrongly holds, or does not match."""
    # The answer is read with its Markdown too, because a case may ask for an asterisk or an underscore.
    readings = (_normalize(answer), _normalize(_MARKDOWN_EMPHASIS.sub("", answer)))

    def holds(text: str) -> bool:
        pattern = _search_pattern(text)
        return any(pattern.search(reading) for reading in readings)

    for alternatives in expected.contains:
        if not any(holds(text) for text in alternatives):
            yield f"answer: lacks {' or '.join(map(quoted, alternatives))}; got {quoted(answer)}"
    for text in expected.excludes:
        if holds(text):
            yield f"answer: holds {quoted(text)}; got {quoted(answer)}"
    for expression in expected.matches:
        if not expression.search(answer):
            yield f"answer: does not match {quoted(expression.pattern)}; got {quoted(answer)}"


def _normalize(text: str) -> str:
    text = text.translate(_STRAIGHT_QUOTES)
    text = text.translate(PLAIN_CHARACTERS)  # This gives lower case with no accents.
    text = " ".join(text.split())
    text = _SPACE_BEFORE_SIGN.sub("", text)
    text = _THOUSANDS_WITH_DOTS.sub(lambda number: number[0].replace(".", ""), text)
    return _NUMBER.sub(_normalize_number, text)


def _normalize_number(number: re.Match[str]) -> str:
    """The number with no grouping and no trailing zeros."""
    whole = re.sub("[ ,]", "", number["whole"])
    fraction = (number["fraction"] or "").rstrip("0")
    return f"{whole}{_DECIMAL_MARK}{fraction}" if fraction else whole


def _search_pattern(wanted: str) -> re.Pattern[str]:
    """Finds the text from the start of a word: "refund" is in "refunded", but "possible" is not in "impossible".

    A number has to be whole at both ends, so 12 is not in 120, nor in 12.50.
    """
    text = _normalize(wanted) or wanted
    if text[0].isalpha():
        before = r"(?<![^\W_])"  # No letter or digit.
    elif text[0].isdigit():
        before = f"(?<!{_PART_OF_NUMBER})"
    else:
        before = ""
    after = f"(?!{_PART_OF_NUMBER})" if text[-1].isdigit() else ""
    return re.compile(before + re.escape(text) + after)
