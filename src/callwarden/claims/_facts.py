"""Reads the figures that a call's arguments and result hold, which an answer's figures are compared with.

There are no declarations to go by, so a field's name says what its value is: `fee_cents` is an amount, in minor units,
with the *label* `fee`. A fact without a label is one of the call's main figures, such as the amount of a refund. The
`[labels]` section of the language files gives the words for each label, in names and in answers alike.
"""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from callwarden.claims._figures import (
    Day,
    FigureKind,
    Reading,
    currency_codes,
    figures_in,
    plain_text,
    without_punctuation,
)
from callwarden.claims._language import label_kinds
from callwarden.claims._outcomes import Outcome
from callwarden.claims._words import name_words

# A call with more than this is not read to its end, and then nothing can be said to be missing from it.
_MAX_FIELDS = 2000
_MAX_TEXT_LENGTH = 4000
_MAX_NAME_LENGTH = 100

_IN_LIST = "[]"  # In the name of a field that is inside a list.
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,20})?")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_HAS_DIGIT = re.compile(r"\d")
_NO_MINOR_UNIT = frozenset({"jpy", "krw", "xof", "xaf", "xpf", "clp", "vnd", "isk"})

SIDE_LABELS = frozenset({"fee", "balance", "limit", "former", "deadline", "card", "stamp"})
"""The labels of figures that stand beside a write's main ones."""


class Fact(NamedTuple):
    """One figure of a call."""

    kind: FigureKind
    readings: frozenset[Reading]
    labels: frozenset[str]
    field: str
    is_argument: bool


class CallFacts:
    """The figures of one call."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.tool_labels = _labels_of(outcome.tool[:_MAX_NAME_LENGTH])
        self.facts: list[Fact] = []
        self.numbers: set[Decimal] = set()
        """Every number, whatever its field. One of them may be a quantity, or an amount under an unusual name."""
        self.list_lengths: set[Decimal] = set()
        """These are quantities too: a fare is paid once for each passenger in a list."""
        self.currencies: set[str] = set()
        self.is_whole = True
        """Whether all of the call was read."""

        arguments = _decoded(outcome.arguments)
        result = _decoded(outcome.detail)
        if isinstance(result, str) and (result.startswith(("{", "[")) or result.endswith(("…", "..."))):
            self.is_whole = False  # It was cut short, and the model may have seen the rest.
            result = None
        replaced = {}
        if isinstance(result, dict) and isinstance(result.get("edited"), dict) and isinstance(arguments, Mapping):
            edited = result.pop("edited")
            replaced = {name: value for name, value in arguments.items() if edited.get(name, value) != value}
            arguments = {**arguments, **edited}

        argument_fields = self._fields(arguments)
        result_fields = self._fields(result)
        replaced_fields = self._fields(replaced)
        fields = argument_fields + result_fields + replaced_fields
        self._texts = [value for _, value in fields]
        short_texts = [text.lower() for text in self._texts if len(text) == 3]
        name_parts = {part for name, _ in fields for part in _parts_of(name)}
        self.currencies |= currency_codes().intersection([*short_texts, *name_parts])

        for name, value in argument_fields:
            self._add_field(name, value, _labels_of(name), is_argument=True)
        for name, value in result_fields:
            self._add_field(name, value, _labels_of(name), is_argument=False)
        for name, value in replaced_fields:
            # What the model proposed never ran. An answer may recall it, but not give it as what was done.
            self._add_field(name, value, _labels_of(name) | {"former"}, is_argument=False)

    @cached_property
    def text(self) -> str:
        """All its values, as references are compared."""
        return " ".join(without_punctuation(plain_text(text)) for text in self._texts)

    def _fields(self, data: object) -> list[tuple[str, Any]]:
        """Each text and number, with its field's name. A vague name such as `amount` follows that of its parent."""
        fields: list[tuple[str, Any]] = []
        queue: list[tuple[str, Any]] = [("", data)]
        for name, value in queue:
            if len(queue) > _MAX_FIELDS:
                self.is_whole = False
                break
            if isinstance(value, Mapping):
                parent = name if _labels_of(name) & (SIDE_LABELS | {"money", "total"}) - {"card"} else ""
                parent += _IN_LIST if name.endswith(_IN_LIST) else ""
                queue += [(f"{parent} {key}"[-_MAX_NAME_LENGTH:], member) for key, member in value.items()]
            elif isinstance(value, list | tuple):
                self.list_lengths.add(Decimal(len(value)))
                queue += [(name[-_MAX_NAME_LENGTH:] + _IN_LIST, member) for member in value]
            elif isinstance(value, str):
                self.is_whole &= len(value) <= _MAX_TEXT_LENGTH
                fields.append((name, value[:_MAX_TEXT_LENGTH]))
            elif value is not None and not isinstance(value, bool):
                is_huge = isinstance(value, int) and value.bit_length() > 200
                fields.append((name, "" if is_huge else str(value)))
        return fields

    def _add_field(self, name: str, text: str, labels: frozenset[str], *, is_argument: bool) -> None:
        for kind, readings in self._figures_of(name, text, labels):
            self.facts.append(Fact(kind, readings, labels, name, is_argument))

    def _figures_of(
        self, name: str, text: str, labels: frozenset[str]
    ) -> Iterator[tuple[FigureKind, frozenset[Reading]]]:
        if _NUMBER.fullmatch(text):
            number = abs(Decimal(text))
            kind = _kind_of_number(name, has_decimals="." in text)
            if kind == "reference":
                yield "reference", frozenset({text})
            elif kind == "amount":
                yield "amount", self._in_major_units(number, name, labels)
            else:
                self.numbers.add(number)
        elif _TIMESTAMP.match(text):
            yield from _timestamp_figures(text)
        elif _HAS_DIGIT.search(text):
            for figure in figures_in(plain_text(text)):
                self.currencies.update(figure.currency.split())
                yield figure.kind, figure.readings
        elif "reference" in labels and text.isalpha() and text.isupper():
            yield "reference", frozenset({text.lower()})

    def _in_major_units(self, number: Decimal, name: str, labels: frozenset[str]) -> frozenset[Reading]:
        """What an amount may be. A whole number in a field that names no unit is often in cents."""
        if "minor" in labels:
            if self.currencies & _NO_MINOR_UNIT:
                return frozenset({number})
            return frozenset({number / 100, number / 1000} if "minor" in _parts_of(name) else {number / 100})
        has_decimals = number.as_tuple().exponent != 0
        if has_decimals or currency_codes() & _parts_of(name):
            return frozenset({round(number, 3)})
        return frozenset({number, number / 100})


@lru_cache(maxsize=4096)
def _kind_of_number(name: str, *, has_decimals: bool) -> FigureKind | None:
    """What a number in this field is. The last word weighs most: `refund_id` and `total_bags` are no amounts."""
    labels = _labels_of(name)
    last_labels = label_kinds(name_words(name)[-1:])
    if "reference" in last_labels or "card" in labels:
        return "reference"
    if "count" in labels and not last_labels & {"money", "minor"}:
        return None
    if labels & {"money", "minor", "fee", "balance"} or currency_codes() & _parts_of(name):
        return "amount"
    if "total" in last_labels or ("total" in labels and has_decimals):
        return "amount"
    return "reference" if "reference" in labels else None


def _timestamp_figures(text: str) -> Iterator[tuple[FigureKind, frozenset[Reading]]]:
    try:
        moment = datetime.fromisoformat(text)
        # A time in UTC is told in the customer's own zone, which we do not know. Any other is taken to be local.
        shifts = range(-10, 13) if moment.utcoffset() == timedelta(0) else [0]
        local = [moment + timedelta(hours=shift) for shift in shifts]
    except (ValueError, OverflowError):
        for figure in figures_in(plain_text(text).replace("t", " ", 1)):
            yield figure.kind, figure.readings
        return
    yield "date", frozenset(Day(each.month, each.day, each.year) for each in local)
    if moment.hour or moment.minute:  # Midnight often stands for a whole day.
        yield "time", frozenset(60 * each.hour + each.minute for each in local)


def _decoded(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value  # A result may be plain text.


@lru_cache(maxsize=4096)
def _parts_of(name: str) -> frozenset[str]:
    return frozenset(name_words(name))


@lru_cache(maxsize=4096)
def _labels_of(name: str) -> frozenset[str]:
    labels = label_kinds(name_words(name))
    # The price of one item in a list is a detail, which an answer need not give.
    return labels | {"detail"} if "unit" in labels and _IN_LIST in name else labels
