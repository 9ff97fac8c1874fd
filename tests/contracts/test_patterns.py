"""The text that `check` makes for a pattern fits that pattern, as `re` judges it."""

import math
import re
from random import Random

import pytest

from callwarden.contracts.check._patterns import text_matching


def texts(pattern, min_length=0, max_length=math.inf):
    return [text_matching(pattern, Random(seed), min_length=min_length, max_length=max_length) for seed in range(20)]


@pytest.mark.parametrize(
    "pattern",
    [
        r"^ORD-[0-9]{4}$",
        r"^FR\d{2}(?: ?[0-9A-Z]{4}){5} ?[0-9A-Z]{3}$",
        r"^[\w.+-]+@[\w-]+\.(com|fr|)$",
        r"\A(a|b(c|d))+?x*+y{,2}z{2,}\Z",
        r"^[]a][^]a][\]\\][^\w\s][^ -~]\W\S\D\s$",
        r"^[а-я]{3}[\u4e00-\u9fa5]\x41\u00e9\t\.\(\|$",
        r"^(['\"])(?P<word>[a-z]+)\1-(?P=word)$",
        r"(?i)^(?#a comment)(?>ab)(?s:.)\b$",
        "(?x) ^ [a b]{2} \\  # two letters and a space\n \\d $",
        r"^(?!0)(?=[1-9])[1-9]\d(?<!x)$",
        r"^a{b}{}$",
        "",
    ],
)
def test_the_text_fits_the_pattern(pattern):
    assert [text for text in texts(pattern) if not re.fullmatch(pattern, text)] == []


def test_the_spellings_of_json_schema_that_python_lacks_are_read():
    assert set(texts(r"^(?<initial>\p{Lu})[\p{Nd}]\z")) == {"A1"}


@pytest.mark.parametrize("pattern", [r"^[a-z]+$", r"^id-"])
def test_the_text_keeps_within_the_bounds_on_its_length(pattern):
    assert all(20 <= len(text) <= 40 and re.search(pattern, text) for text in texts(pattern, 20, 40))


@pytest.mark.parametrize("pattern", ["*a", "[z-a]", "((a{999}){999}){999}", "(" * 5000, "^a{9}$"])
def test_a_pattern_that_is_broken_or_cannot_be_met_gives_no_text(pattern):
    assert text_matching(pattern, Random(0), min_length=0, max_length=8) is None
