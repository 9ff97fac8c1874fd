"""Valid arguments for a tool, made from its schema. Seeded, so the same in every run."""

import math
import uuid
from collections import Counter
from decimal import Decimal
from random import Random
from typing import Any

from callwarden.contracts.check._patterns import matching
from callwarden.harness._places import Outline
from callwarden.schema._errors import Invalid
from callwarden.schema._normal import Schema
from callwarden.tools._tool import Tool

_TRIES = 60
_MAX_VALUES = 5000  # in one try, since references and minItems multiply
_OPTIONAL_DEPTH = 4
_IMPLIED = {
    "object": ("properties", "additionalProperties", "required"),
    "array": ("items", "prefixItems"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_UUID_VERSIONS = {"uuid1": 1, "uuid3": 3, "uuid5": 5}
_FORMATS = {
    "date": "{year}-03-{n}",
    "date-time": "{year}-03-{n}T10:00:00Z",
    "time": "10:{n}:00Z",
    "duration": "PT{n}M",
    "email": "user{n}@example.com",
    "idn-email": "user{n}@example.com",
    "name-email": "User <user{n}@example.com>",
    "hostname": "host{n}.example.com",
    "idn-hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipvanyaddress": "192.0.2.{n}",
    "ipv4network": "192.0.2.{n}/32",
    "ipvanynetwork": "192.0.2.{n}/32",
    "ipv6": "2001:db8::{n}",
    "json-pointer": "/item{n}",
    "relative-json-pointer": "0/item{n}",
    "json-string": "{n}",
    "base64": "QU{n}",
    **dict.fromkeys(("uri", "iri", "url", "uri-reference", "iri-reference"), "https://example.com/{n}"),
}


def on_wire(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Valid arguments as a model sends them."""
    return tool._conversion.encode(arguments) if tool._conversion else arguments


def is_valid(tool: Tool, arguments: dict[str, Any]) -> bool:
    return _blame(tool, arguments) is None


def _blame(tool: Tool, arguments: dict[str, Any]) -> str | None:
    """The parameter that is not valid, empty when the fault is in no single one, and None when there is no fault."""
    try:
        tool._validate(arguments)
        tool._validate(on_wire(tool, arguments))
    except Exception as error:
        path = error.__context__.path if isinstance(error.__context__, Invalid) else ()
        return str(path[0]) if path and path[0] in arguments else ""
    return None


def generate(tool: Tool, *, variant: int = 0) -> dict[str, Any] | None:
    """In the declared shape, with as many optional fields as will validate. Variants differ wherever they can."""
    outline, tries = Outline(tool._declared), Counter[str]()
    made: dict[str, Any] = {}
    blamed: str | None = ""
    while blamed is not None:
        if tries[blamed] == _TRIES:
            return None
        try:
            new = dict(_Maker(outline, variant, tries[blamed]).value(outline.root | {"type": ["object"]}, 0))
        except (OverflowError, RecursionError, TypeError, ValueError):
            new = {}
        tries[blamed] += 1
        if blamed:  # what is right is kept, or many demanding parameters would have to be lucky all at once
            kept = {name: value for name, value in made.items() if name != blamed}
            new = kept | {name: value for name, value in new.items() if name == blamed}
        made, blamed = new, _blame(tool, new)
    return made


class _Maker:
    """The first try takes the schema's examples and all optional fields. Later ones leave more to chance."""

    def __init__(self, outline: Outline, variant: int, attempt: int) -> None:
        self._outline, self._variant, self._attempt = outline, variant, attempt
        self._random = Random(f"{variant} {attempt}")
        self._optional = 1.0 if attempt < _TRIES // 3 else (0.8, 0.5, 0.2, 0.0)[attempt % 4]
        self._made = 0

    def value(self, schema: Any, depth: int, nth: int = 0) -> Any:
        """`nth` sets the members of a list apart."""
        self._made += 1
        if self._made > _MAX_VALUES:
            raise OverflowError
        shape, nth = self._outline.merged(schema), nth + self._variant
        while branches := self._outline.branches(shape):
            nullable = any(option == {"type": ["null"]} for option in shape.get("anyOf", ()))
            if nullable and depth > _OPTIONAL_DEPTH:
                return None
            shape = self._random.choice(branches) if self._attempt else branches[0]
        if "const" in shape:
            return shape["const"]
        if shape.get("enum"):
            return self._pick([member for member in shape["enum"] if member is not None] or [None], nth)
        if depth and self._attempt % 2 == 0 and nth < len(examples := shape.get("examples", ())):
            return examples[nth]
        implied = [kind for kind, keywords in _IMPLIED.items() if shape.keys() & set(keywords)]
        kinds = [kind for kind in shape.get("type", implied or ["string"]) if kind != "null"] or ["null"]
        return self._of_kind(self._pick(kinds, 0), shape, depth, nth)

    def _pick(self, options: list[Any], nth: int) -> Any:
        return self._random.choice(options) if self._attempt else options[nth % len(options)]

    def _of_kind(self, kind: str, shape: Schema, depth: int, nth: int) -> Any:
        match kind:
            case "object":
                return self._object(shape, depth, nth - self._variant)
            case "array":
                return self._array(shape, depth)
            case "string":
                return self._string(shape, nth)
            case "integer" | "number":
                return self._number(shape, nth, whole=kind == "integer")
            case "boolean":
                return self._pick([False, True], nth)
        return None

    def _object(self, shape: Schema, depth: int, nth: int) -> dict[str, Any]:
        properties, share = shape.get("properties", {}), self._optional * (depth <= _OPTIONAL_DEPTH)
        names = [name for name, sub in properties.items() if sub is not False and self._random.random() < share]
        names = list(dict.fromkeys([*names, *shape.get("required", ())]))
        other = shape.get("additionalProperties", {})
        made = {name: self.value(properties.get(name, other), depth + 1, nth) for name in names}
        for n in range(shape.get("minProperties", 0) - len(made)):
            pattern, sub = next(iter(shape.get("patternProperties", {}).items()), (None, other))
            keys = {"pattern": pattern} if pattern else shape.get("propertyNames", {})
            made[str(self.value(keys, depth + 1, n))] = self.value(sub, depth + 1, n)
        return made

    def _array(self, shape: Schema, depth: int) -> list[Any]:
        first = [*shape.get("prefixItems", ()), *([shape["contains"]] if "contains" in shape else ())]
        rest = shape.get("items", {})
        least = max(int(shape.get("minItems", 0)), len(first), int(depth <= _OPTIONAL_DEPTH and rest is not False))
        size = min(least, int(shape.get("maxItems", least)))
        return [self.value(first[n] if n < len(first) else rest, depth + 1, n) for n in range(size)]

    def _string(self, shape: Schema, nth: int) -> str:
        form, least = shape.get("format", ""), int(shape.get("minLength", 0))
        if least > 100_000:
            raise OverflowError
        if form == "decimal":  # its bounds are given in words alone
            return str(self._pick([1, 2, 3, 10, 100, 1000, 0.5, 0.05, -1], nth))
        if "pattern" in shape and (form not in _FORMATS or self._attempt % 2):
            text = matching(shape["pattern"], self._random, least=least, most=shape.get("maxLength", math.inf))
            if text is not None:
                return text
        if form.startswith("uuid"):
            return str(uuid.UUID(int=self._random.getrandbits(128), version=_UUID_VERSIONS.get(form, 4)))
        if form in _FORMATS:
            return _FORMATS[form].format(n=10 + nth % 19, year=self._pick([2099, 2001], 0))
        return f"{chr(ord('a') + nth % 26)}sample".ljust(least, "a")[: int(shape.get("maxLength", least + 7))]

    def _number(self, shape: Schema, nth: int, *, whole: bool) -> int | float:
        low = max(shape.get("minimum", -math.inf), shape.get("exclusiveMinimum", -math.inf))
        high = min(shape.get("maximum", math.inf), shape.get("exclusiveMaximum", math.inf))
        step = Decimal(str(shape.get("multipleOf") or (1 if whole or high - low > 2 else (high - low) / 4 or 1)))
        near = int(Decimal(str(min(max(1, low), high))) / step)
        options = [step * n for n in (*range(near, near + 12), *range(near - 1, near - 12, -1))]
        inside = [
            number
            for number in (int(n) if n == int(n) else float(n) for n in options if not whole or n == int(n))
            if low <= number <= high and number not in (shape.get("exclusiveMinimum"), shape.get("exclusiveMaximum"))
        ]
        chosen: int | float = self._pick(inside or [low if math.isfinite(low) else 0], nth)
        return chosen
