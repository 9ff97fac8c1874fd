"""The errors for a bad schema and for a bad value, and the helpers that keep their messages short and printable."""

import json
from typing import Any, TypeAlias

ValuePath: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value: `("lines", 0, "sku")` is shown as `lines[0].sku`."""

_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class SchemaError(Exception):
    """A schema that cannot be used, which is the developer's mistake.

    It reads as one sentence: "field order.id has no type; give it one." `field` is a dotted path, and is empty when
    the problem is with the schema as a whole.
    """

    def __init__(self, field: str, problem: str, fix: str) -> None:
        super().__init__(field, problem, fix)
        self.field = field
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        subject = f"field {self.field}" if self.field else "the schema"
        return f"{subject} {self.problem}; {self.fix}."


class Invalid(Exception):
    """A value that does not fit its schema, which is the model's mistake.

    It reads as "lines[0].sku: expected a string". It never quotes the value, which may be private.
    """

    def __init__(self, problem: str, path: ValuePath = ()) -> None:
        self.problem = problem
        self.path = path

    def under(self, step: str | int) -> "Invalid":
        """The same error, seen from the object or array that holds the value at this key or index."""
        return type(self)(self.problem, (step, *self.path))

    def __str__(self) -> str:
        place = "".join(map(_format_step, self.path)).removeprefix(".")
        if len(place) > 160:
            place = f"{place[:60]}…{place[-100:]}"
        return f"{place or 'arguments'}: {clip(self.problem, 400)}"


class UnknownKey(Invalid):
    """An object has a key that its schema does not declare."""


class TooLarge(Exception):
    """A value that is too long, too deep or too costly to check."""


def _format_step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    # The model chooses the keys, so they may be very long or hold control characters.
    escaped = quote(step)[1:-1]
    return f".{clip(escaped, 60)}"


def clip(text: str, length: int) -> str:
    """The text, cut to at most `length` characters. An ellipsis marks the cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(value: Any) -> str:
    """Compact JSON that is safe to send and to print. A lone surrogate, which UTF-8 refuses, is written escaped."""
    return _compact_json(value).encode(errors="backslashreplace").decode()


def join_field(parent: str, name: str) -> str:
    """The dotted path of a property. The root's own path is empty."""
    return f"{parent}.{name}" if parent else name
