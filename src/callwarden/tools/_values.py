"""Gives validated arguments a canonical text, which is the same exactly when the arguments mean the same.

This is how a repeated call is recognised. The order of keys does not count, 19.9 equals `Decimal("19.90")`, and one
instant is the same in every time zone:

    {"b": Decimal("19.90"), "a": [1.0]}   has the canonical text   {"a":[1],"b":19.9}

Ledgers store this text and digests of it. The text for a given value must never change, or a write that was stored by
an earlier release would not be recognised, and could run twice.
"""

import hashlib
import json
from collections import deque
from collections.abc import Mapping, Set
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring_ascii
from typing import Any

from callwarden.tools._plain import ascii_json, fields_of, is_root_model, plain_scalar


def fingerprint(args: Mapping[str, Any]) -> str:
    """A digest that is equal for equal arguments."""
    return _digest(args)


def as_text(value: Any) -> str:
    """The text that stands for a value in an operation's key or in the name of a resource.

    A string has no quotes, so that 42 and "42" name the same record even if two tools declare its id differently. NUL
    is escaped, since PostgreSQL cannot store it in text.
    """
    if type(value) is str and value.isascii():  # A shortcut for the common case.
        return _escape_nul(value)
    canonical = _canonical(value)
    if canonical.startswith('"'):
        return _escape_nul(json.loads(canonical))
    return canonical


def _escape_nul(text: str) -> str:
    return text.replace("\0", "\\0")


def _digest(value: Any) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def _canonical(value: Any) -> str:
    # The first two cases are shortcuts for the commonest values.
    if type(value) is str:
        return encode_basestring_ascii(value)
    if type(value) is int and value.bit_length() < 64:
        return str(value)

    if isinstance(value, Enum):
        return _canonical(value.value)
    if value is None or isinstance(value, str | bool):
        return ascii_json(value)
    if isinstance(value, int | float | Decimal):
        return _canonical_number(value)
    if isinstance(value, Mapping):
        members = [f"{_canonical(key)}:{_canonical(member)}" for key, member in value.items()]
        return "{" + ",".join(sorted(members)) + "}"
    if isinstance(value, Set):
        return "[" + ",".join(sorted(map(_canonical, value))) + "]"
    if isinstance(value, list | tuple | deque):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return _canonical_object(value)


def _canonical_number(number: int | float | Decimal) -> str:
    """Plain digits, with no exponent and no trailing zeros after the point."""
    if not number:  # This includes -0.0.
        return "0"
    # `repr` gives a float's shortest digits: 0.1, and not 0.1000000000000000055.
    exact = Decimal(repr(number)) if isinstance(number, float) else Decimal(number)
    digits = format(exact, "f")
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _canonical_object(value: Any) -> str:
    """The text for a value that has no JSON type of its own."""
    if hasattr(value, "get_secret_value"):  # A digest tells two secrets apart without storing either.
        return ascii_json(_digest(value.get_secret_value()))
    # In the first and the last year, converting to UTC could overflow.
    if isinstance(value, datetime) and value.utcoffset() is not None and 1 < value.year < 9999:
        return ascii_json(value.astimezone(UTC).isoformat())
    if isinstance(value, timedelta):
        return ascii_json(f"{value // timedelta(microseconds=1)}us")
    if hasattr(value, "isoformat"):
        return ascii_json(value.isoformat())
    if is_root_model(value):
        return _canonical(value.root)
    fields = fields_of(value)
    return _canonical(plain_scalar(value) if fields is None else fields)
