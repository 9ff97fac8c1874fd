"""Flattens a schema into the list of forms that it accepts, so that lint and diff need not know how it was spelled.

Each form is an *alternative*: a schema whose `type` is one name, or missing, and that has no `$ref`, `allOf`, `anyOf`,
`oneOf` or `const` at its top. These two schemas:

    {"type": ["string", "null"], "maxLength": 5}
    {"maxLength": 5, "anyOf": [{"$ref": "#/$defs/Text"}, {"type": "null"}]}

both give `[{"type": "string", "maxLength": 5}, {"type": "null", "maxLength": 5}]`.

Only the top is flattened. The caller flattens a property or an item when it gets there, which is what lets a recursive
schema through. The same schema always gives the very same objects, so a caller can detect a cycle by `id()`.
"""

from collections.abc import Callable
from typing import Any

from callwarden.schema._errors import SchemaError
from callwarden.schema._json import equality_key
from callwarden.schema._normal import Schema, normalise, target
from callwarden.schema._words import join_sentences

ANY: Schema = {}
"""The schema that accepts any value."""

_MAX_ALTERNATIVES = 2_000  # Unions under `allOf` multiply, so a short schema could otherwise give millions.
_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_FLATTENED_KEYWORDS = frozenset({"$ref", "$defs", "allOf", "anyOf", "oneOf", "const", "type"})


class Flattener:
    """Flattens the subschemas of one schema, starting from `root`. Raises `SchemaError`."""

    def __init__(self, schema: Schema) -> None:
        self.root = normalise(schema)
        # Each entry also holds its schema, because Python would reuse the `id()` of a freed one.
        self._flattened: dict[int, tuple[object, list[Schema]]] = {}
        self._all_ofs: dict[tuple[int, int], Schema] = {}

    def alternatives(self, schema: object) -> list[Schema]:
        """The alternatives of `root` or of a schema inside it. The result is shared, and must not be changed."""
        if id(schema) not in self._flattened:
            self._flattened[id(schema)] = schema, self._flatten(schema)
        _, alternatives = self._flattened[id(schema)]
        return alternatives

    def _flatten(self, schema: object) -> list[Schema]:
        if not isinstance(schema, dict):
            return [] if schema is False else [ANY]

        # A value must match one alternative from each of these groups, as well as the schema's own keywords.
        groups = [self.alternatives(part) for part in schema.get("allOf", ())]
        if "$ref" in schema:
            groups.append(self.alternatives(target(self.root, schema["$ref"])))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                of_branches = [found for branch in schema[keyword] for found in self.alternatives(branch)]
                groups.append(_distinct(of_branches))

        alternatives = _split_by_type(schema)
        for group in groups:
            merged = [self._merge(outer, inner) for outer in alternatives for inner in group]
            alternatives = _distinct([alternative for alternative in merged if alternative is not None])
        return alternatives

    def _merge(self, outer: Schema, inner: Schema) -> Schema | None:
        """The alternative that asks for all that both ask for, or None if their types exclude each other.

        Where both have a keyword that cannot be merged, such as `default`, the outer one wins.
        """
        if not outer:
            return inner
        merged = inner | outer
        for keyword in outer.keys() & inner.keys():
            first = outer[keyword]
            second = inner[keyword]
            if keyword == "type" and first != second:
                if {first, second} != {"integer", "number"}:
                    return None
                merged[keyword] = "integer"
            elif keyword == "properties":
                in_both = {name: self._all_of(first[name], second[name]) for name in first if name in second}
                merged[keyword] = second | first | in_both
            elif keyword == "items":
                merged[keyword] = self._all_of(first, second)
            elif keyword in _MERGE_FUNCTIONS:
                merged[keyword] = _MERGE_FUNCTIONS[keyword](first, second)
        return merged

    def _all_of(self, first: object, second: object) -> Schema:
        """Always the same object for the same two schemas, so that a cycle through it can be detected."""
        return self._all_ofs.setdefault((id(first), id(second)), {"allOf": [first, second]})


def type_of(value: object) -> str:
    """The JSON Schema type of a value. A Python int is an "integer"."""
    return _TYPE_NAMES.get(type(value), "object")


def description_of(alternatives: list[Schema]) -> str:
    """Their distinct descriptions, as one text."""
    descriptions = [alternative.get("description", "").strip() for alternative in alternatives]
    return " ".join(dict.fromkeys(filter(None, descriptions)))


def enum_values(alternatives: list[Schema]) -> list[Any]:
    """The values of all their enums."""
    return [value for alternative in alternatives for value in alternative.get("enum", ())]


def without_null(alternatives: list[Schema]) -> list[Schema]:
    return [alternative for alternative in alternatives if alternative.get("type") != "null"]


def accepts_null(alternatives: list[Schema]) -> bool:
    """Whether null is one of their types."""
    return any(alternative.get("type") == "null" for alternative in alternatives)


def _split_by_type(schema: Schema) -> list[Schema]:
    """A schema's own keywords, once for each of its types."""
    own = {keyword: value for keyword, value in schema.items() if keyword not in _FLATTENED_KEYWORDS}
    types = schema.get("type", [])
    if "const" in schema:
        own["enum"] = [schema["const"]]
    if "enum" in own:
        return _split_enum(own, types)
    if not types and "anyOf" not in schema and "oneOf" not in schema:
        if "properties" in own:
            types = ["object"]
        elif "items" in own:
            types = ["array"]
    return [own | {"type": name} for name in types] or [own]


def _split_enum(own: Schema, types: list[str]) -> list[Schema]:
    """One alternative for each type among the values of an enum."""
    values_by_type: dict[str, list[Any]] = {}
    if "null" in types:  # OpenAI's guide makes an enum nullable by listing null in `type` only.
        values_by_type["null"] = [None]
    for value in own["enum"]:
        values_by_type.setdefault(type_of(value), []).append(value)
    if "array" in types and "array" not in values_by_type:
        # A common slip is to write the enum of the items on the array. The declared types are then the right ones.
        return [own | {"type": name} for name in types]
    return [own | {"type": name, "enum": values} for name, values in values_by_type.items()]


def _distinct(alternatives: list[Schema]) -> list[Schema]:
    """Each object once. Raises `SchemaError` if that still leaves too many."""
    distinct = list({id(alternative): alternative for alternative in alternatives}.values())
    if len(distinct) > _MAX_ALTERNATIVES:
        raise SchemaError("", f"a union has more than {_MAX_ALTERNATIVES:,} branches", "split the tool")
    return distinct


def _common_values(first: list[Any], second: list[Any]) -> list[Any]:
    allowed = set(map(equality_key, second))
    return [value for value in first if equality_key(value) in allowed]


def _all_names(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))


def _both_patterns(first: str, second: str) -> str:
    """A pattern that matches when both do, each anywhere in the text."""
    return first if first == second else rf"^(?=[\s\S]*(?:{first}))(?=[\s\S]*(?:{second}))"


# How two values of a keyword become one that asks for both.
_MERGE_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"), max),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"), min),
    "required": _all_names,
    "enum": _common_values,
    "description": join_sentences,
    "pattern": _both_patterns,
}
