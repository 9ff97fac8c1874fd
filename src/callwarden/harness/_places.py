"""The places of a value, each with the part of the schema that describes it. Pure."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from callwarden.schema._normal import Schema, normalise, target

Path: TypeAlias = tuple[str | int, ...]
ABSENT: Any = object()


class Place(NamedTuple):
    path: Path
    value: Any
    schema: Schema
    required: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


class Outline:
    def __init__(self, declared: Schema) -> None:
        self.root = normalise(declared)

    def merged(self, *schemas: Any) -> Schema:
        """One schema for all that these say, with references followed. Where they differ, the first one wins."""
        whole: Schema = {}
        for schema in schemas:
            if not isinstance(schema, dict):
                continue
            parts = [target(self.root, schema["$ref"])] if "$ref" in schema else []
            own = {keyword: value for keyword, value in schema.items() if keyword not in ("$ref", "allOf")}
            for part in [own, *map(self.merged, [*parts, *schema.get("allOf", ())])]:
                whole = _joined(whole, part)
        return whole

    def branches(self, schema: Schema) -> list[Schema]:
        """What a merged schema becomes with each alternative of its union, null aside."""
        keyword = "anyOf" if "anyOf" in schema else "oneOf"
        rest = {name: value for name, value in schema.items() if name != keyword}
        options = [option for option in schema.get(keyword, ()) if option is not False]
        return [self.merged(rest, option) for option in options if self.merged(option).get("type") != ["null"]]

    def places(self, value: Any, schema: Any = None, path: Path = ()) -> Iterator[Place]:
        """Stops at a union, where what one branch refuses another may take."""
        shape = self._plain(self.root if schema is None else schema)
        inner: list[tuple[str | int, Any, Any]] = []
        if isinstance(value, dict):
            inner = [(name, value[name], sub) for name, sub in shape.get("properties", {}).items() if name in value]
        elif isinstance(value, list):
            first = shape.get("prefixItems", [])
            inner = [(n, item, first[n] if n < len(first) else shape.get("items", {})) for n, item in enumerate(value)]
        for step, member, sub in inner:
            yield Place((*path, step), member, self._plain(sub), step in shape.get("required", ()))
            yield from self.places(member, sub, (*path, step))

    def _plain(self, schema: Any) -> Schema:
        shape = self.merged(schema)
        while len(branches := self.branches(shape)) == 1:
            [shape] = branches
        return shape


def _joined(first: Schema, second: Schema) -> Schema:
    whole = second | first
    if "required" in whole:
        whole["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        whole["properties"] = ours | theirs | {n: {"allOf": [theirs[n], ours[n]]} for n in ours if n in theirs}
    return whole


def changed(value: Any, path: Path, new: Any = ABSENT) -> Any:
    """A copy with another value at the path, or with none."""
    whole = copy.copy(value)
    step, *rest = path
    if rest or new is not ABSENT:
        whole[step] = changed(value[step], tuple(rest), new) if rest else new
    else:
        del whole[step]
    return whole
