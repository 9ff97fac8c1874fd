"""Declaring a limit: a total that the writes of one or more tools may not pass."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, Literal

from callwarden.tools._effects import Callback, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._options import callback

_COUNTED_PER = ("user", "tenant", "resource", "conversation")


@dataclass(frozen=True)
class Limit:
    """A total over the writes of every tool that carries a limit of this name, within one tenant.

    It is checked and taken in the transaction that commits a write's intent, so it holds across processes. Running,
    unknown, accepted and succeeded writes count, and one that fails gives its share back. Raises `DefinitionError`.

    Attributes:
        name: Names the total, and is shown to the model in `error.limit`.
        at_most: The highest total, or a function of `(ctx, args)` that gives it.
        of: The numeric argument that is added up, or a function of `(ctx, args)` that gives the amount. Without it,
            writes are counted. A negative amount counts as zero.
        per: "user", "tenant", "resource" or "conversation", or a function of `(ctx, args)` that gives text. Each has
            a total of its own. A call that lacks what it is counted by is refused.
        within: A rolling window, in seconds. Without it, the total never goes down with time.
        then: What happens to a call that would pass the limit. With "refuse" it gets `LIMIT_EXCEEDED`, and with
            "approval" it waits for a person.
    """

    name: str
    _: KW_ONLY
    at_most: float | Decimal | Callback
    of: str | Callback | None = None
    per: Literal["user", "tenant", "resource", "conversation"] | Callback
    within: float | None = None
    then: Literal["refuse", "approval"] = "refuse"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and self.name.isprintable()):
            raise DefinitionError(f'Limit: name is {self.name!r}; give one, as in Limit("refunds a day", ...).')
        where = f"Limit {self.name!r}:"
        for option, value in (("at_most", self.at_most), ("of", self.of), ("per", self.per)):
            if callable(value):
                callback(f"{where} {option}", value)
        at_most = exact_number(self.at_most)
        if not callable(self.at_most) and (at_most is None or at_most < 0):
            raise DefinitionError(f"{where} at_most is {self.at_most!r}; give a number from 0, or a function.")
        if not (self.of is None or isinstance(self.of, str) or callable(self.of)):
            raise DefinitionError(f"{where} of is {self.of!r}; give the name of an argument, or a function.")
        if not callable(self.per) and self.per not in _COUNTED_PER:
            raise DefinitionError(f"{where} per is {self.per!r}; give one of {', '.join(_COUNTED_PER)}, or a function.")
        if self.within is not None:
            check_seconds(f"{where} within", self.within)
        if self.then not in ("refuse", "approval"):
            raise DefinitionError(f'{where} then is {self.then!r}; give "refuse" or "approval".')


def exact_number(value: object) -> Decimal | None:
    """The value as a decimal, or None if it is not a finite number. A float counts as it is written: 0.1 is a tenth."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(repr(float(value))) if isinstance(value, float) else Decimal(value)
    return number if number.is_finite() else None


def limits_of(given: object) -> tuple[Limit, ...]:
    """A tool's `limits` option, checked."""
    if not isinstance(given, list | tuple) or not all(isinstance(limit, Limit) for limit in given):
        raise DefinitionError(f"limits is {given!r}; give a list, as in limits=[Limit(...)].")
    return tuple(dict.fromkeys(given))  # A limit that is listed twice must not be taken twice.


def alternatives(node: Any, schema: Mapping[str, Any], depth: int = 0) -> list[Mapping[str, Any]]:
    """A node of this JSON Schema, and all that it refers to or is a union of."""
    if not isinstance(node, Mapping) or depth > 8:
        return []
    inner = [each for keyword in ("anyOf", "oneOf", "allOf") for each in node.get(keyword, ())]
    if "$ref" in node:
        definitions = {**schema.get("definitions", {}), **schema.get("$defs", {})}
        inner.append(definitions.get(str(node["$ref"]).rpartition("/")[2]))
    return [node, *(found for each in inner for found in alternatives(each, schema, depth + 1))]


def can_be_number(schema: Mapping[str, Any], path: list[str]) -> bool:
    """Whether the argument at this path of a tool's JSON Schema may be a number."""
    nodes = alternatives(schema, schema)
    for name in path:
        nodes = [found for node in nodes for found in alternatives(node.get("properties", {}).get(name), schema)]
    for node in nodes:
        types = node.get("type", ())
        if {"integer", "number"} & ({types} if isinstance(types, str) else set(types)):
            return True
    return False
