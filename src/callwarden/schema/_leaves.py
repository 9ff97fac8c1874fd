"""The nodes that hold no other node, and what all nodes share.

A node stands for one declared value. It writes its wire schema, reads a value back (`decode`) and writes one
(`encode`). With `wire=False`, `decode` takes the declared shape only.
"""

import operator
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

from callwarden.schema._errors import Invalid, quote
from callwarden.schema._json import Written, identity, ordinary, parse
from callwarden.schema._normal import Schema
from callwarden.schema._validator import matcher
from callwarden.schema._words import KINDS, choices, phrase, sentences

DECIMAL = r"^-?[0-9]+(\.[0-9]+)?$"
Seen: TypeAlias = dict[tuple[int, int, bool], Any]
Emit: TypeAlias = Callable[["Slot"], Schema]


class Node:
    kind = ""
    """The declared JSON type, where there is just one."""
    name = "Value"
    words = ""

    @property
    def nullable(self) -> bool:
        return self.kind == "null"

    @property
    def expected(self) -> str:
        return KINDS[self.kind]

    def slots(self) -> Sequence["Slot"]:
        return ()

    def wire(self, emit: Emit) -> Schema:
        raise NotImplementedError

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        raise NotImplementedError

    def encode(self, value: Any) -> Any:
        return value

    def attempt(self, value: Any, wire: bool, seen: Seen) -> Any:
        """`decode`, giving back its `Invalid`. Remembering it keeps nested second readings linear."""
        key = (id(self), id(value), wire)
        if key not in seen:
            try:
                seen[key] = self.decode(value, wire, seen)
            except Invalid as error:
                seen[key] = error.with_traceback(None)
        return seen[key]


@dataclass
class Slot:
    """One use of a node, with what is said about it there."""

    node: Node
    words: str = ""


class Never(Node):
    """What no value satisfies. As an optional property, it can only be left out."""

    expected = "no value"

    def __init__(self, field: str) -> None:
        self.field = field

    def wire(self, emit: Emit) -> Schema:
        return {"type": "null", "description": "No value is allowed here."}

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        raise Invalid("no value is allowed here")


class Free(Node):
    """A value of any type, which travels as JSON text."""

    nullable = True
    expected = "JSON text"

    def __init__(self, values: list[Any] | None = None) -> None:
        self.values = values
        self.allowed = None if values is None else set(map(identity, values))

    def wire(self, emit: Emit) -> Schema:
        if self.values is not None:
            return {"type": "string", "enum": list(map(quote, self.values)), "description": "Written as JSON text."}
        return {"type": "string", "description": 'Any value, written as JSON text: 12, "text", {"a":[true]}.'}

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if wire and type(value) is str:
            try:
                return self.decode(parse(value), False, seen)
            except Invalid:
                pass
        if self.allowed is not None and identity(value) not in self.allowed:
            raise Invalid(f"expected {choices(self.values or ())}")
        return ordinary(value)

    def encode(self, value: Any) -> Any:
        return quote(value)


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "minLength": lambda text, limit: len(text) >= limit,
    "maxLength": lambda text, limit: len(text) <= limit,
}
# pydantic would also read these from a count of seconds, or hand the text to a number beside them in a union.
_SPELLINGS = {
    "date": (r"\d{4}-\d\d-\d\d\Z", "a date such as 2026-05-01"),
    "date-time": (r"\d{4}-\d\d-\d\d[Tt ]\d\d:", "a date and time such as 2026-05-01T09:30:00Z"),
    "time": (r"\d\d:\d\d", "a time such as 09:30:00"),
    "duration": (r"[-+]?P", "a duration such as PT1H30M"),
    "uuid": (r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z", "a UUID"),
}
_CLASSES: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}


class Scalar(Node):
    """A string, number, boolean or null. `keywords` are the constraints that strict mode carries."""

    def __init__(self, kind: str, keywords: Schema, *, typed: bool) -> None:
        self.kind = kind
        self.keywords = keywords
        self.typed = typed
        self.exact = _CLASSES[kind]
        self.values: list[Any] | None = keywords.get("enum")
        self.allowed = None if self.values is None else set(self.values)
        self.spelling = _SPELLINGS.get(keywords.get("format", "")) if typed else None

    @property
    def expected(self) -> str:
        if self.values is not None:
            return choices(self.values)
        return self.spelling[1] if self.spelling else KINDS[self.kind]

    def wire(self, emit: Emit) -> Schema:
        return {"type": self.kind, **self.keywords}

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if type(value) is not self.exact:
            value = self._convert(value)
        if self.keywords:
            self._check(value)
        return value

    def _convert(self, value: Any) -> Any:
        if self.kind == "number" and type(value) is Written:
            return float(value)
        if self.kind == "number" and type(value) is int and abs(value) <= sys.float_info.max:
            return value
        # JSON has one kind of number: 5.0 is the integer 5, provided that no digit was lost on the way.
        if self.kind == "integer" and isinstance(value, float) and value.is_integer():
            digits = _digits(value)
            if abs(value) < 2**53 and len(digits.lower().partition("e")[2]) < 5 and Decimal(digits) == int(value):
                return int(value)
        raise Invalid(f"expected {self.expected}")

    def _check(self, value: Any) -> None:
        if self.allowed is not None and value not in self.allowed:
            raise Invalid(f"expected {self.expected}")
        if self.spelling and not re.match(self.spelling[0], value):
            raise Invalid(f"expected {self.expected}")
        for keyword, limit in self.keywords.items():
            if keyword in _TESTS and not _TESTS[keyword](value, limit):
                raise Invalid(f"expected {phrase(keyword, limit)}")
            if keyword == "pattern" and not matcher(limit, self.typed)(value):
                raise Invalid(f"expected {phrase(keyword, limit)}")


class Exact(Node):
    """A decimal. It travels as text; one sent as a number keeps the digits that were written."""

    kind = "string"
    expected = 'a decimal in plain digits, such as "19.90"'

    def wire(self, emit: Emit) -> Schema:
        return {"type": "string", "pattern": DECIMAL}

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        text = _digits(value) if type(value) in (int, float, Written) else value
        if type(text) is not str or len(text) > 400 or not re.fullmatch(DECIMAL, text):
            raise Invalid(f"expected {self.expected}")
        return text


def _digits(number: float) -> str:
    return number.text if isinstance(number, Written) else repr(number)


def described(schema: Schema, *, before: str = "", after: str = "") -> Schema:
    """A copy with more said about it. A `$ref` takes no sibling, so it is wrapped."""
    text = sentences(before, schema.get("description", ""), after)
    if not text:
        return schema
    return {**({"anyOf": [schema]} if "$ref" in schema else schema), "description": text}


def closed(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def any_of(schemas: list[Schema]) -> Schema:
    """The shortest schema for these alternatives."""
    spread = [part for schema in schemas for part in (schema["anyOf"] if schema.keys() == {"anyOf"} else [schema])]
    apart = len({str(schema.get("type")) for schema in spread}) == len(spread)
    distinct = spread if apart else list({quote(schema): schema for schema in spread}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def or_null(schema: Schema) -> Schema:
    bare = {keyword: value for keyword, value in schema.items() if keyword != "description"}
    return described(any_of([bare, {"type": "null"}]), before=schema.get("description", ""))
