"""Checks the two options that put a tool's action into words, `receipt` and `action_words`, when it is declared.

A receipt's template is text with fields in braces. A field is an argument, or a part of the result:

    "Refund of {cents:minor_units EUR} on order {order_id}, due on {result.arrival_date:date}"

Here a template is only parsed, so that a mistake raises `DefinitionError`. `runtime/receipts/` fills it in.
"""

import contextlib
import re
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from callwarden.tools._effects import Callback
from callwarden.tools._errors import DefinitionError
from callwarden.tools._options import Has, callback, field_path, names

T = TypeVar("T")

DEFAULT_LOCALE = "en"
MONEY_STYLES = ("money", "minor_units")
_OTHER_STYLES = ("", "number", "date", "datetime")
_LOCALE = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{1,8}){0,4}")


class Field(NamedTuple):
    """Where a template's value comes from."""

    in_result: bool
    """Whether the path starts at the result's data. Otherwise it starts at the arguments."""
    path: tuple[str, ...]


class Placeholder(NamedTuple):
    """A pair of braces in a template."""

    field: Field
    style: str
    """One of the styles named above, or a format of Python's own, such as ".2f"."""
    currency: str | Field | None = None
    """For money, a code such as "EUR", or the field that holds it."""


Template: TypeAlias = tuple[str | Placeholder, ...]


def normalize_locale(locale: object) -> str:
    """The one spelling that is stored and compared: "fr_CA" gives "fr-ca". Raises `ValueError` for anything else."""
    if not (isinstance(locale, str) and _LOCALE.fullmatch(locale)):
        raise ValueError(f'locale is {locale!r}; give one language tag, such as "fr" or "fr-CA".')
    return locale.lower().replace("_", "-")


def locale_fallbacks(locale: str) -> list[str]:
    """The locales to try in turn, given a normalized one: "fr-ca", then "fr", then "en"."""
    parts = locale.split("-")
    return [*("-".join(parts[:count]) for count in range(len(parts), 0, -1)), DEFAULT_LOCALE]


def by_locale(option: str, given: Any, read: Callable[[Any], T]) -> dict[str, T]:
    """An option that maps locales to values, with its locales normalized and each value passed through `read`."""
    if not isinstance(given, Mapping):
        raise DefinitionError(f'{option} is {given!r}; give a mapping by language, as in {{"en": ..., "fr": ...}}.')
    try:
        return {normalize_locale(locale): read(value) for locale, value in given.items()}
    except ValueError as error:
        raise DefinitionError(f"{option}: {error}") from None


def parse_receipt(given: Any, has: Has) -> dict[str, Template] | Callback | None:
    """The `receipt` option: its templates by locale, or its callback."""
    if given is None:
        return None
    if callable(given):
        checked: Callback = callback("receipt", given)
        return checked
    texts = {DEFAULT_LOCALE: given} if isinstance(given, str) else given
    templates = by_locale("receipt", texts, lambda text: _parse_template(text, has))
    if not templates:
        raise DefinitionError('receipt is empty; name the action, as in {"en": "Refund on order {order_id}"}.')
    return templates


def parse_action_words(given: Any) -> tuple[str, ...] | dict[str, tuple[str, ...]]:
    """The `action_words` option: a list for every language, or lists by locale."""
    if isinstance(given, Mapping):
        return by_locale("action_words", given, lambda words: names("action_words", words))
    return names("action_words", given)


def _parse_template(text: Any, has: Has) -> Template:
    if not (isinstance(text, str) and text.strip()):
        raise DefinitionError(f'receipt has {text!r}; give a template such as "Refund on order {{order_id}}".')
    parts: list[str | Placeholder] = []
    for literal, name, style, conversion in Formatter().parse(text):
        parts.append(literal)
        if conversion:
            raise DefinitionError(f"receipt has !{conversion} after {name}; drop it.")
        if name is not None:
            parts.append(_parse_placeholder(name, style or "", has))
    return tuple(parts)


def _parse_placeholder(name: str, style: str, has: Has) -> Placeholder:
    field = _parse_field(name, has)
    first_word, _, currency = style.partition(" ")
    if first_word in MONEY_STYLES:
        if currency.startswith("{") and currency.endswith("}"):
            return Placeholder(field, first_word, _parse_field(currency[1:-1], has))
        if re.fullmatch("[A-Z]{3}", currency):
            return Placeholder(field, first_word, currency)
        raise DefinitionError(f"receipt needs a currency for {name}; write {{{name}:{first_word} EUR}}.")
    if style in _OTHER_STYLES or _is_number_format(style):
        return Placeholder(field, style)
    known = ", ".join((*MONEY_STYLES, *_OTHER_STYLES[1:]))
    raise DefinitionError(f'receipt formats {name} as {style!r}; use {known}, or a number format such as ".2f".')


def _parse_field(name: str, has: Has) -> Field:
    first, *rest = name.split(".")
    if first == "result" and not has(["result"]):
        return Field(in_result=True, path=tuple(rest))
    return Field(in_result=False, path=tuple(field_path("receipt", name, has)))


def _is_number_format(style: str) -> bool:
    with contextlib.suppress(ValueError):
        format(0, style)
        return True
    return False
