"""What can be wrong with a schema, and with a value."""

import json
from typing import Any

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class SchemaError(Exception):
    """A schema that cannot be used. `field` is a dotted path, empty for the schema as a whole."""

    def __init__(self, field: str, problem: str, fix: str) -> None:
        super().__init__(field, problem, fix)
        self.field = field
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{f'field {self.field}' if self.field else 'the schema'} {self.problem}; {self.fix}."


class Invalid(Exception):
    """A value that does not fit its schema. The text names the place and never quotes the value."""

    def __init__(self, problem: str, path: tuple[str | int, ...] = ()) -> None:
        self.problem = problem
        self.path = path

    def under(self, step: str | int) -> "Invalid":
        return Invalid(self.problem, (step, *self.path))

    def __str__(self) -> str:
        steps = (f"[{s}]" if isinstance(s, int) else f".{clip(quote(s)[1:-1], 60)}" for s in self.path)
        place = "".join(steps).removeprefix(".")
        if len(place) > 160:
            place = f"{place[:60]}…{place[-100:]}"
        return f"{place or 'arguments'}: {clip(self.problem, 400)}"


class TooLarge(Exception):
    """A value past a limit of size, depth or work."""


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(value: Any) -> str:
    """Compact JSON that is safe to send and to print: a lone surrogate, which UTF-8 refuses, becomes its escape."""
    return _compact(value).encode(errors="backslashreplace").decode()


def child(field: str, name: str) -> str:
    return f"{field}.{name}" if field else name
