"""Fills in a receipt's template with a write's arguments and result.

A value can come from the model or from a service. It is put in as one short line of plain text, so it cannot pass for
a second receipt, and it is never read as a template. Babel is imported only when a template asks for money or a date.
"""

import contextlib
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from callwarden.tools._hide import MASK
from callwarden.tools._options import value_at
from callwarden.tools._plain import plain
from callwarden.tools._receipt_options import (
    DEFAULT_LOCALE,
    MONEY_STYLES,
    Field,
    Placeholder,
    Template,
    locale_fallbacks,
)

MISSING = "…"
"""Stands for a value that is absent or may not be shown, such as the result of a write that failed."""

_LONGEST_VALUE = 100  # In characters.
_MOST_DIGITS = 30  # A number such as 1e999999 would take long to write out.
_NO_BREAK_SPACES = "\u00a0\u202f"  # French puts these inside amounts.

# Payment services count minor units by ISO 4217, which gives a currency two decimals unless it is listed here. Babel
# knows only how many are usually written, and that is none for a forint or a rupiah, although each has 100 minor units.
_CURRENCIES_BY_DECIMALS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}
_DECIMALS = {currency: decimals for decimals, listed in _CURRENCIES_BY_DECIMALS.items() for currency in listed.split()}


class Values(NamedTuple):
    """What a template may show of one write."""

    arguments: Mapping[str, Any]
    """Validated arguments. It is empty if the call was refused before they were validated."""
    result: Any
    """The data of a success, with the hidden fields already masked."""
    hidden: Sequence[str] = ()
    """The tool's hidden paths. An argument with such a name is not shown either."""

    def get(self, field: Field) -> Any:
        """The field as a JSON value, or None if there is nothing to show."""
        dotted = ".".join(field.path)
        if any(dotted == path or dotted.startswith(f"{path}.") for path in self.hidden):
            return None
        value = plain(value_at(self.result if field.in_result else self.arguments, list(field.path)))
        return None if value == MASK else value


def fill(template: Template, values: Values, locale: str) -> str:
    """Raises if a value does not suit its style, as when a date is asked of a word."""
    return "".join(part if isinstance(part, str) else _format(part, values, locale) for part in template)


def as_one_line(text: str, longest: int) -> str:
    """The text without line breaks, control characters or marks that change the direction of writing."""
    visible = "".join(map(_visible_character, text[: 10 * longest]))
    line = " ".join(word for word in visible.split(" ") if word)
    return line if len(line) <= longest else line[: longest - 1] + MISSING


def _visible_character(character: str) -> str:
    if character.isspace() and character not in _NO_BREAK_SPACES:
        return " "
    return "" if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character


def _format(placeholder: Placeholder, values: Values, locale: str) -> str:
    value = values.get(placeholder.field)
    style = placeholder.style
    currency = placeholder.currency
    if isinstance(currency, Field):
        currency = values.get(currency)
    if value is None or (style in MONEY_STYLES and currency is None):
        return MISSING
    if style == "":
        text = _as_text(value)
    elif style in MONEY_STYLES:
        text = _as_money(_as_number(value), str(currency).upper(), locale, in_minor_units=style == "minor_units")
    elif style == "number":
        from babel.numbers import format_decimal

        text = format_decimal(_as_number(value), locale=_babel_locale(locale), decimal_quantization=False)
    elif style in ("date", "datetime"):
        text = _as_date(value, locale, with_time=style == "datetime")
    else:
        text = format(value if isinstance(value, int) else _as_number(value), style)
    return as_one_line(text, _LONGEST_VALUE)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    # An object may hold a hidden field, and means nothing to a customer.
    return MISSING if value is None or isinstance(value, dict) or value == MASK else str(value)


def _as_number(value: Any) -> Decimal:
    number = Decimal(str(value))
    if not number.is_finite() or abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError("The number is too large or too small to show.")
    return number


def _as_money(amount: Decimal, currency: str, locale: str, *, in_minor_units: bool) -> str:
    from babel.numbers import format_currency, validate_currency

    validate_currency(currency)
    if in_minor_units:
        amount = amount.scaleb(-_DECIMALS.get(currency, 2))  # A euro has 100 cents, and a yen has none.
    # An amount with more decimals than its currency has is shown whole, since a rounded one would be untrue.
    return format_currency(amount, currency, locale=_babel_locale(locale), decimal_quantization=False)


def _as_date(value: Any, locale: str, *, with_time: bool) -> str:
    """`value` is ISO text, or seconds since 1970 as Stripe gives them. A time stays in the zone that it came in."""
    from babel.dates import format_date, format_time

    moment = datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)
    babel_locale = _babel_locale(locale)
    day = format_date(moment, "long", babel_locale)
    if not with_time:
        return day
    time = format_time(moment.time(), "short", locale=babel_locale)
    return f"{day}, {time} {moment.tzname() or ''}"


def _babel_locale(locale: str) -> Any:
    from babel import Locale, UnknownLocaleError

    for each in locale_fallbacks(locale):
        with contextlib.suppress(UnknownLocaleError, ValueError):
            return Locale.parse(each, sep="-")
    return DEFAULT_LOCALE
