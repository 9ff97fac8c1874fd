"""Walks a call's arguments together with the tool's JSON Schema, and makes changed copies of arguments. No I/O.

The contract checks use it to find, say, each required field at any depth, and to make a call that lacks that field.
It does not validate, so it may simplify a schema: whoever builds arguments with it validates them afterwards.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from callwarden.schema._normal import Schema, normalise, target

FieldPath: TypeAlias = tuple[str | int, ...]
"""The keys and list indexes that lead to a value, such as `("lines", 0, "sku")`."""


class ArgumentField(NamedTuple):
    """One value inside the arguments, at any depth, with the part of the schema that describes it."""

    path: FieldPath
    value: Any
    schema: Schema
    required: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_property(self) -> bool:
        """True for a member of an object, and False for an item of a list."""
        return isinstance(self.path[-1], str)


class SchemaWalker:
    """Reads one tool's schema through its `$ref`, `allOf`, `anyOf` and `oneOf`.

    Attributes:
        root: The whole schema in normal form, where `type` is always a list.
    """

    def __init__(self, schema: Schema) -> None:
        self.root = normalise(schema)

    def merge(self, *schemas: Any) -> Schema:
        """One schema for all that these say, with `$ref` and `allOf` followed. Where they differ, the first wins."""
        merged: Schema = {}
        for schema in schemas:
            if not isinstance(schema, dict):  # The schemas `true` and `false` have no keywords.
                continue
            own_keywords = {keyword: value for keyword, value in schema.items() if keyword not in ("$ref", "allOf")}
            merged = _merge_two(merged, own_keywords)
            if "$ref" in schema:
                merged = _merge_two(merged, self.merge(target(self.root, schema["$ref"])))
            for part in schema.get("allOf", ()):
                merged = _merge_two(merged, self.merge(part))
        return merged

    def alternatives(self, schema: Schema) -> list[Schema]:
        """For a merged schema that is a union, one whole schema for each alternative but null. Otherwise none."""
        union_keyword = "anyOf" if "anyOf" in schema else "oneOf"
        common = {keyword: value for keyword, value in schema.items() if keyword != union_keyword}
        return [
            self.merge(common, option)
            for option in schema.get(union_keyword, ())
            if option is not False and self.merge(option).get("type") != ["null"]
        ]

    def fields(self, arguments: dict[str, Any]) -> Iterator[ArgumentField]:
        """Each value in the arguments that the schema describes, a container before its members.

        It does not go inside a union of several types, because what one alternative refuses another may take.
        """
        return self._fields_inside(arguments, self._simplify(self.root), ())

    def _fields_inside(self, container: Any, schema: Schema, path: FieldPath) -> Iterator[ArgumentField]:
        for key, declared in _member_schemas(container, schema):
            field = ArgumentField(
                path=(*path, key),
                value=container[key],
                schema=self._simplify(declared),
                required=key in schema.get("required", ()),
            )
            yield field
            yield from self._fields_inside(field.value, field.schema, field.path)

    def _simplify(self, schema: Any) -> Schema:
        """The merged schema, with a union of one alternative, such as "X or null", replaced by that alternative."""
        merged = self.merge(schema)
        while True:
            alternatives = self.alternatives(merged)
            if len(alternatives) != 1:
                return merged
            merged = alternatives[0]


def _member_schemas(container: Any, schema: Schema) -> list[tuple[str | int, Any]]:
    """The keys of an object or the indexes of a list, each with the schema of the value there."""
    if isinstance(container, dict):
        return [(name, declared) for name, declared in schema.get("properties", {}).items() if name in container]
    if isinstance(container, list):
        leading = schema.get("prefixItems", [])
        rest = schema.get("items", {})
        return [(index, leading[index] if index < len(leading) else rest) for index in range(len(container))]
    return []


def _merge_two(first: Schema, second: Schema) -> Schema:
    merged = second | first
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    if "properties" in first and "properties" in second:
        of_first = first["properties"]
        of_second = second["properties"]
        of_both = {name: {"allOf": [of_second[name], of_first[name]]} for name in of_first if name in of_second}
        merged["properties"] = of_first | of_second | of_both
    return merged


def with_value(container: Any, path: FieldPath, value: Any) -> Any:
    """A copy of the container that has this value at the path."""
    key = path[0]
    rest = path[1:]
    changed = copy.copy(container)
    changed[key] = with_value(container[key], rest, value) if rest else value
    return changed


def without(container: Any, path: FieldPath) -> Any:
    """A copy of the container that lacks the value at the path."""
    key = path[0]
    rest = path[1:]
    changed = copy.copy(container)
    if rest:
        changed[key] = without(container[key], rest)
    else:
        del changed[key]
    return changed
