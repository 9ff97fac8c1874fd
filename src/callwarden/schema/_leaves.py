"""The nodes that hold no other node: scalars, decimals, "any value" and "no value".

Each gives its schema for strict mode (`wire_schema`), and checks what the model sent and returns it in the shape that
the developer declared (`decode`).
"""

import operator
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from callwarden.schema._errors import Invalid, quote
from callwarden.schema._json import FloatWithDigits, equality_key, ordinary, parse
from callwarden.schema._node import Memo, Node, WriteChild
from callwarden.schema._normal import Schema
from callwarden.schema._validator import pattern_matcher
from callwarden.schema._words import TYPE_PHRASES, choices_phrase, constraint_phrase

DECIMAL_PATTERN = r"^-?[0-9]+(\.[0-9]+)?$"
_MAX_DECIMAL_LENGTH = 400

_PYTHON_TYPES: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_BOUND_CHECKS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "minLength": lambda text, limit: len(text) >= limit,
    "maxLength": lambda text, limit: len(text) <= limit,
}


class _Format(NamedTuple):
    pattern: str
    expected: str


# pydantic is too lenient with these formats. It reads a count of seconds as a date, and in `date | int` it gives "5"
# to the integer. So the text must first look like its format. pydantic then does the full check.
_PYDANTIC_FORMATS = {
    "date": _Format(r"\d{4}-\d\d-\d\d\Z", "a date such as 2026-05-01"),
    "date-time": _Format(r"\d{4}-\d\d-\d\d[Tt ]\d\d:", "a date and time such as 2026-05-01T09:30:00Z"),
    "time": _Format(r"\d\d:\d\d", "a time such as 09:30:00"),
    "duration": _Format(r"[-+]?P", "a duration such as PT1H30M"),
    "uuid": _Format(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z", "a UUID"),
}


class Scalar(Node):
    """A string, number, integer, boolean or null. It is the same on the wire as in its declared shape.

    `constraints` are the keywords that strict mode takes, such as `enum` and `minimum`. `typed` says that the schema
    comes from a Python type, so that pydantic validates the value next.
    """

    def __init__(self, json_type: str, constraints: Schema, *, typed: bool) -> None:
        self.json_type = json_type
        self.enum: list[Any] | None = constraints.get("enum")
        self._enum_set = None if self.enum is None else set(self.enum)
        self._constraints = constraints
        self._typed = typed
        self._python_type = _PYTHON_TYPES[json_type]
        self._format = _PYDANTIC_FORMATS.get(constraints.get("format", "")) if typed else None

    @property
    def expected(self) -> str:
        if self.enum is not None:
            return choices_phrase(self.enum)
        return self._format.expected if self._format else TYPE_PHRASES[self.json_type]

    def wire_schema(self, write_child: WriteChild) -> Schema:
        return {"type": self.json_type, **self._constraints}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if type(value) is not self._python_type:  # Not `isinstance`, for which True is an integer.
            value = self._convert_number(value)
        if self._constraints:
            self._check_constraints(value)
        return value

    def _convert_number(self, value: Any) -> Any:
        """JSON has one kind of number, so 5 is a valid number and 5.0 a valid integer. Nothing else is converted."""
        if self.json_type == "number" and type(value) is FloatWithDigits:
            return float(value)
        if self.json_type == "number" and type(value) is int and abs(value) <= sys.float_info.max:
            return value
        if self.json_type == "integer" and isinstance(value, float) and _is_exact_integer(value):
            return int(value)
        raise Invalid(f"expected {self.expected}")

    def _check_constraints(self, value: Any) -> None:
        if self._enum_set is not None and value not in self._enum_set:
            raise Invalid(f"expected {self.expected}")
        if self._format and not re.match(self._format.pattern, value):
            raise Invalid(f"expected {self.expected}")
        for keyword, constraint in self._constraints.items():
            if keyword in _BOUND_CHECKS and not _BOUND_CHECKS[keyword](value, constraint):
                raise Invalid(f"expected {constraint_phrase(keyword, constraint)}")
            if keyword == "pattern" and not pattern_matcher(constraint, self._typed)(value):
                raise Invalid(f"expected {constraint_phrase(keyword, constraint)}")


class DecimalText(Node):
    """A `Decimal`. It is sent as text, since a float would round it. One that comes as a number keeps its digits."""

    json_type = "string"
    expected = 'a decimal in plain digits, such as "19.90"'

    def wire_schema(self, write_child: WriteChild) -> Schema:
        return {"type": "string", "pattern": DECIMAL_PATTERN}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        text = _digits(value) if type(value) in (int, float, FloatWithDigits) else value
        if type(text) is not str or len(text) > _MAX_DECIMAL_LENGTH or not re.fullmatch(DECIMAL_PATTERN, text):
            raise Invalid(f"expected {self.expected}")
        return text


class AnyValue(Node):
    """A value of any type. Strict mode needs a type, so it is sent as JSON text: `[1]` is the string "[1]".

    `enum` limits it to the listed values. That is how an enum that holds objects or arrays is sent.
    """

    nullable = True
    is_json_text = True
    expected = "JSON text"

    def __init__(self, enum: list[Any] | None = None) -> None:
        self._enum = enum
        self._enum_keys = None if enum is None else set(map(equality_key, enum))

    def wire_schema(self, write_child: WriteChild) -> Schema:
        if self._enum is not None:
            return {"type": "string", "enum": list(map(quote, self._enum)), "description": "Written as JSON text."}
        return {"type": "string", "description": 'Any value, written as JSON text: 12, "text", {"a":[true]}.'}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if wire and type(value) is str:
            try:
                return self.decode(parse(value), False, memo)
            except Invalid:
                pass  # The string is not JSON text for an allowed value, so it is read as the value itself.
        if self._enum_keys is not None and equality_key(value) not in self._enum_keys:
            raise Invalid(f"expected {choices_phrase(self._enum or ())}")
        return ordinary(value)

    def encode(self, value: Any) -> Any:
        return quote(value)


class NoValue(Node):
    """A schema that no value satisfies, such as `false`. An optional property of this kind can only be left out.

    `field` says where it was declared, for the error that is raised if it turns out to be required.
    """

    expected = "no value"

    def __init__(self, field: str = "") -> None:
        self.field = field

    def wire_schema(self, write_child: WriteChild) -> Schema:
        return {"type": "null", "description": "No value is allowed here."}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        raise Invalid("no value is allowed here")


def _digits(number: float) -> str:
    """A number as the model wrote it."""
    return number.digits if isinstance(number, FloatWithDigits) else repr(number)


def _is_exact_integer(number: float) -> bool:
    """Whether the model wrote a whole number. A float also reads 5.00000000000000000001 as 5.0, and that is not one."""
    if not number.is_integer() or abs(number) >= 2**53:  # From 2**53, a float no longer holds every integer.
        return False
    digits = _digits(number)
    exponent = digits.lower().partition("e")[2]
    if len(exponent) >= 5:  # `Decimal` raises on a huge exponent, and no honest integer needs a long one.
        return False
    return Decimal(digits) == int(number)
