"""Finds the figures in a text: its amounts of money, dates, times of day and references.

A figure can often be read in more than one way. "3:30" is in the morning or the afternoon, and "03/04" is in
March or in April. Each figure keeps all its *readings*, and it is right if any of them is.

The same reader serves for an answer and for the text values in a call's arguments and result.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from callwarden.claims._language import languages
from callwarden.claims._words import PLAIN_CHARACTERS

FigureKind: TypeAlias = Literal["amount", "date", "time", "reference"]


class Day(NamedTuple):
    """A date. Answers often leave the year out, and sometimes the month."""

    month: int | None
    day: int
    year: int | None = None

    def may_be(self, other: "Day") -> bool:
        """Whether they agree in every part that both have."""
        return all(None in parts or parts[0] == parts[1] for parts in zip(self, other, strict=True))


Reading: TypeAlias = Decimal | Day | int | str
"""An amount in major units, a date, a time in minutes since midnight, or a reference without its punctuation."""


class Figure(NamedTuple):
    kind: FigureKind
    readings: frozenset[Reading]
    start: int
    end: int
    currency: str = ""
    """The ISO codes that an amount's sign or word can stand for, between spaces."""


_MARKUP = str.maketrans({"*": "", "`": "", "–": "-", "—": " - ", "’": "'", "\u02bc": "'"})
_NUMBER = r"(?:\d{1,3}(?:[ ,.']\d{3}){1,4}(?:[.,]\d{1,3})?|\d{1,15}(?:[.,]\d{1,3})?)(?!\d)"
_THREE_DECIMALS = frozenset({"kwd", "tnd"})  # In any other currency, "1,250" is over a thousand.
_IN_THOUSANDS = re.compile(r"\d ?k(?![a-z])")  # As in "$1.5k".
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]")


def plain_text(text: str) -> str:
    """The text in lower case, without accents, Markdown or special spaces."""
    if text.isascii():
        return text.lower().replace("*", "").replace("`", "")
    return text.translate(_MARKUP).translate(PLAIN_CHARACTERS)


def without_punctuation(text: str) -> str:
    """A plain text as references are compared: "ord-1042" becomes "ord1042"."""
    return _NOT_ALPHANUMERIC.sub("", text)


def figures_in(text: str) -> Iterator[Figure]:
    """The figures in a plain text: those in digits, in order, and then the amounts that are spelt out."""
    yield from _figures_in_digits(text)
    if has_spelt_amount(text):
        for match in _spelt_pattern().finditer(text):
            amount = _spelt_number(match["number"])
            readings = {amount, amount + _spelt_number(match["fraction"] or "") / 100}
            yield Figure("amount", frozenset(readings), *match.span(), _currencies()[match["unit"]])


def has_spelt_amount(text: str) -> bool:
    """A quick test for the likes of "fifty dollars": whether a currency's name follows a word."""
    return any(name in text for name in _currency_names())


@cache
def _currency_names() -> tuple[str, ...]:
    return tuple(f" {name}" for name in _currencies() if len(name) > 3)


@cache
def _number_words() -> dict[str, int]:
    entries = (entry.partition("=") for language in languages() for entry in language.figures["numbers"].split(","))
    return {word.strip(): int(value) for word, _, value in entries}


@cache
def _spelt_pattern() -> re.Pattern[str]:
    word = rf"(?:{_any_of(_number_words())})\b"
    joiner = rf"[ -](?:(?:{_listed('joiners')})[ -])?"
    number = f"{word}(?:{joiner}{word}){{0,9}}"
    unit = _any_of(name.strip() for name in _currency_names())
    return re.compile(rf"\b(?P<number>{number}) (?P<unit>{unit})\b(?:{joiner}(?P<fraction>{word}(?:-{word}){{0,2}}))?")


def _spelt_number(text: str) -> Decimal:
    thousands = rest = 0
    for word in re.findall(rf"\b(?:{_any_of(_number_words())})\b", text):
        value = _number_words()[word]
        if value == 1000:
            thousands = 1000 * (rest or 1)
            rest = 0
        elif value == 100:
            rest = 100 * (rest or 1)
        else:
            rest += value
    return Decimal(thousands + rest)


def _figures_in_digits(text: str) -> Iterator[Figure]:
    for match in _pattern().finditer(text):
        start, end = match.span()
        if match["amount"]:
            currency = _currencies().get(match["sign"] or match["unit"] or "", "")
            yield Figure("amount", _amount_readings(match), start, end, currency)
        elif match["date"]:
            for readings in _date_readings(match):
                yield Figure("date", readings, start, end)
        elif match["time"]:
            yield Figure("time", _time_readings(match), start, end)
        elif match["reference"]:
            yield Figure("reference", frozenset({without_punctuation(match[0])}), start, end)


@cache
def _months() -> dict[str, int]:
    return {
        plain_text(name): number
        for language in languages()
        for number, names in enumerate(language.figures["months"].split(","), start=1)
        for name in names.split()
    }


@cache
def _currencies() -> dict[str, str]:
    """The ISO codes that each sign, word or code stands for."""
    found: dict[str, str] = {}
    for language in languages():
        for entry in language.figures["currencies"].split(","):
            names, _, codes = plain_text(entry).partition("=")
            found |= {code: code for code in codes.split()}
            found |= dict.fromkeys(names.split(), codes.strip())
    return found


@cache
def currency_codes() -> frozenset[str]:
    return frozenset(" ".join(_currencies().values()).split())


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


def _listed(key: str) -> str:
    """A pattern for the words that the languages list under this key of `[figures]`."""
    return _any_of(word.strip() for language in languages() for word in plain_text(language.figures[key]).split(","))


@cache
def _pattern() -> re.Pattern[str]:
    month = _any_of(_months())
    currency = _any_of(_currencies())
    cents = _listed("cents")
    to = _listed("range")
    of = _listed("joiners")
    ordinal = _listed("ordinals")
    day = rf"[0-3]?\d(?:{ordinal})?"
    # A day of the month is not the start of a time, an amount or a longer number.
    day_end = rf"(?![\w:]|[.,]\d| ?(?:[ap]\.?m\b|h\b|{currency})(?![a-z]))"
    return re.compile(
        rf"""(?<![\w$€£¥])(?=[\w.+-]{{0,64}}[\d@:]|[^\w\s]|[a-z]{{3,9}}\.?\ (?:the\ )?\d)(?:
          https?://\S+ | [\w.+-]{{1,64}}+@[\w.-]+     # A link or an address holds no figure.
        | (?P<date>
            (?P<iso>\d{{4}}[-/]\d\d[-/]\d\d)(?:t(?=\d)|(?![\w-]))
          | (?P<numeric>\d\d?/\d\d(?:/(?:\d{{4}}|\d\d))? | \d\d?[-./]\d\d?[-./]\d{{4}})(?![\w/])
          | (?:(?P<first_day>{day})\ ?(?:{to})\ ?)?(?P<day>{day})\ (?:(?:{of})\ )?(?P<month>{month})\b
            (?:\.?,?\ (?P<year>20\d\d)\b)?
          | (?P<month_first>{month})\.?\ (?:(?:{of})\ )?(?P<day_after>{day}){day_end.replace(" ", "[ ]")}
            (?:\ ?(?:{to})\ ?(?P<last_day>{day}){day_end.replace(" ", "[ ]")})?(?:,?\ (?P<year_after>20\d\d)\b)?
          | (?:(?:{_listed("weekdays")}),?\ (?:(?:{of})\ )?|(?:{of})\ (?=\d\d?(?:{ordinal})))(?P<lone_day>{day})
            (?=[,.!;)](?!\d)|\ (?:at|a)\ \d|$)        # "Tuesday 25", or "on the 25th".
          )
        | (?P<amount>
            (?:(?:us|ca|au|nz|c|a)(?=\$))?(?P<sign>{currency})\ ?(?P<signed>{_NUMBER})k?(?![a-z])
          | (?P<number>{_NUMBER})\ ?k?\ ?(?P<unit>{currency})(?![a-z])
            (?:\ ?(?:(?:{of})\ )?(?P<fraction>\d\d)(?![\w.,]\d|\w))?
          | (?P<in_cents>{_NUMBER})\ (?:{cents})\b
          | (?P<bare>\d{{1,9}}[.,]\d\d)(?![\w%]|[.,]\d|\ (?:%|[ap]\.?m\b))
          )
        | (?P<time>
            (?P<hour>[012]?\d)
            (?:(?:[:.](?=\d\d\ ?[ap])|:|\ ?h\ ?)(?P<minute>[0-5]\d)(?::\d\d)?|\ ?h\b|(?=\ ?[ap]\.?m\b))
            (?:\ ?(?P<half>[ap])\.?m\b)?(?!\d)
          )
        | (?P<reference>(?=[a-z_-]{{0,24}}\d)[a-z0-9]++(?:[-_/][a-z0-9]++){{0,12}})
        )""",
        re.VERBOSE,
    )


def _amount_readings(match: re.Match[str]) -> frozenset[Reading]:
    if match["in_cents"]:
        return frozenset(number / 100 for number in _numbers(match["in_cents"]))
    readings = _numbers(match["signed"] or match["number"] or match["bare"])
    currency = _currencies().get(match["sign"] or match["unit"] or "", "")
    if max(readings) >= 1000 and _THREE_DECIMALS.isdisjoint(currency.split()):
        readings = {max(readings)}
    if _IN_THOUSANDS.search(match[0]):
        readings = {1000 * number for number in readings}
    if match["fraction"]:  # "124 € 50", or "124 dollars and 50 cents".
        readings |= {number + Decimal(match["fraction"]) / 100 for number in readings}
    return frozenset(readings)


def _numbers(text: str) -> set[Decimal]:
    """What a number can mean. Its last point or comma starts the decimals, or before three digits may group them."""
    *groups, last = re.split("[.,]", text.replace(" ", "").replace("'", ""))
    if not groups:
        return {Decimal(last)}
    whole = "".join(groups)
    with_decimals = Decimal(f"{whole}.{last}")
    return {with_decimals, Decimal(whole + last)} if len(last) == 3 else {with_decimals}


def _date_readings(match: re.Match[str]) -> Iterator[frozenset[Reading]]:
    """The readings of each date in the match. A range such as "3 to 5 May" has two dates."""
    if match["iso"]:
        year, month, day = map(int, re.split("[-/]", match["iso"]))
        yield frozenset({Day(month, day, year)})
    elif match["lone_day"]:
        yield frozenset({Day(None, int(re.sub(r"\D", "", match["lone_day"])))})
    elif match["numeric"]:
        first, second, *years = map(int, re.split("[-./]", match["numeric"]))
        full_year = 2000 + years[0] % 100 if years and years[0] < 100 else next(iter(years), None)
        orders = [(month, day) for month, day in ((first, second), (second, first)) if month <= 12 and day <= 31]
        readings: frozenset[Reading] = frozenset(Day(month, day, full_year) for month, day in orders)
        if readings:
            yield readings
    else:
        month = _months()[match["month"] or match["month_first"]]
        written_year = match["year"] or match["year_after"]
        for written_day in filter(None, match.group("first_day", "day", "day_after", "last_day")):
            day = int(re.sub(r"\D", "", written_day))
            yield frozenset({Day(month, day, int(written_year) if written_year else None)})


def _time_readings(match: re.Match[str]) -> frozenset[Reading]:
    hour = int(match["hour"])
    minute = int(match["minute"] or 0)
    if match["half"]:
        hours = {hour % 12 + (12 if match["half"] == "p" else 0)}
    elif hour < 12 and not match["hour"].startswith("0"):
        hours = {hour, hour + 12}  # "At 3:30" can be in the afternoon.
    else:
        hours = {hour}
    return frozenset(60 * hour + minute for hour in hours)
