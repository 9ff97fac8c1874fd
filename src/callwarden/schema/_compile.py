"""From a normal schema to its graph of nodes.

A value is governed by its parts: the schemas that reach it through `$ref`, `allOf` and its parents' parts. Equal
sets of parts give one node, which is how recursion ends and why shared definitions are compiled once.
"""

import re
from typing import Any

from callwarden.schema._containers import NO_DEFAULT, Array, Map, Object, Property
from callwarden.schema._errors import SchemaError, child
from callwarden.schema._json import identity, kind_of
from callwarden.schema._leaves import Exact, Free, Never, Node, Scalar, Slot
from callwarden.schema._normal import NOTES, TYPES, Schema, target
from callwarden.schema._rules import FORMATS, is_plain_pattern
from callwarden.schema._unions import Union
from callwarden.schema._words import annotations, rule, sentences

MAX_NODES = 20_000

_STRUCTURE = NOTES | {"$ref", "$defs", "allOf"}
_NUMBER = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_CARRIED = {"string": ("minLength", "maxLength", "pattern", "format"), "number": _NUMBER, "integer": _NUMBER}
_IN_WORDS = {
    "array": ("uniqueItems", "contains"),
    "object": ("minProperties", "maxProperties", "dependentRequired", "dependentSchemas"),
}
_IMPLIED = {
    "object": {"properties", "additionalProperties", "patternProperties", "propertyNames", "required"},
    "array": {"items", "prefixItems"},
}
_SHAPING = {"type", "enum", "const", "properties", "items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}
_OPEN = ("additionalProperties", "unevaluatedProperties")


class Compiler:
    """`typed` says that the schema comes from Python types, whose own validator has the last word."""

    def __init__(self, schema: Schema, *, typed: bool) -> None:
        self.schema = schema
        self.typed = typed
        self.names = {id(definition): name for name, definition in schema["$defs"].items()}
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self.rests: dict[tuple[int, str], Schema] = {}
        self.kept: list[Any] = []  # Nodes are found by the id of their parts, so no part may be freed.

    def run(self) -> Object:
        parts = self.expand([self.schema])
        if "object" not in self.kinds(parts, default=["object"]):
            raise SchemaError("", "is not an object", 'put the value in a property of a {"type": "object"} schema')
        root = self.nodes["root",] = Object()
        if isinstance(found := self.fill_object(root, parts, "", is_root=True), Never):
            raise SchemaError(found.field, "is required, yet no value satisfies it", "correct its type or constraints")
        root.words = sentences(*map(annotations, parts), self.rules(parts, "object"))
        for kind in (Union, Object):
            for node in dict.fromkeys(self.nodes.values()):
                if isinstance(node, kind):
                    node.settle()
        return root

    def expand(self, schemas: list[Any]) -> list[Schema]:
        parts: dict[int, Schema] = {}
        waiting = schemas[::-1]
        while waiting:
            schema = waiting.pop()
            if schema is False or (schema is not True and schema.get("not") in (True, {})):
                schema = _NOTHING
            if schema is not True and id(schema) not in parts:
                parts[id(schema)] = schema
                waiting += schema.get("allOf", [])[::-1]
                waiting += [target(self.schema, schema["$ref"])] if "$ref" in schema else []
        return list(parts.values())

    def slot(self, schemas: list[Any], field: str) -> Slot:
        every = self.expand(schemas)
        parts = [part for part in every if part.keys() - _STRUCTURE]
        words = sentences(*(annotations(part) for part in every if not part.keys() - _STRUCTURE))
        key = tuple(sorted(map(id, parts)))
        if key not in self.nodes:
            if len(self.nodes) > MAX_NODES:
                raise SchemaError(field, f"takes the schema past {MAX_NODES:,} parts", "split the tool")
            self.kept.append(parts)
            node = self.nodes[key] = self.build(key, parts, field)
            node.name = next((self.names[id(part)] for part in every if id(part) in self.names), node.name)
            node.words = sentences(*map(annotations, parts), node.words)
        return Slot(self.nodes[key], words)

    def build(self, key: tuple[int, ...], parts: list[Schema], field: str) -> Node:
        # Alternatives beside `properties` mostly say which of them go together: they stay one object.
        if not any(part.get("properties") for part in parts):
            for part in parts:
                for keyword in ("anyOf", "oneOf"):
                    if any(sub.keys() & _SHAPING for sub in self.expand(part.get(keyword, []))):
                        return self.distribute(key, parts, part, keyword, field)
        kinds, values = self.kinds(parts, default=[]), _values(parts)
        if values is not None:
            kinds = [kind for kind in kinds or TYPES if any(_is(kind, value) for value in values)]
            if "number" in kinds and "integer" in kinds:
                kinds.remove("integer" if any(not _is("integer", v) and _is("number", v) for v in values) else "number")
            if {"object", "array"} & set(kinds):
                return Free([value for value in values if any(_is(kind, value) for kind in kinds)])
        if not kinds:
            return Never(field) if values is not None or any("type" in part for part in parts) else self.free(parts)
        if len(kinds) == 1:
            return self.of_kind(key, kinds[0], parts, field)
        union = self.nodes[key] = Union(typed=self.typed)
        for kind in kinds:
            node = self.nodes[*key, kind] = self.of_kind((*key, kind), kind, parts, field)
            union.branches.append(Slot(node))
        return union

    def kinds(self, parts: list[Schema], *, default: list[str]) -> list[str]:
        declared = [part["type"] for part in parts if "type" in part]
        if not declared:
            return [kind for kind, signs in _IMPLIED.items() if any(signs & part.keys() for part in parts)] or default
        allowed = set.intersection(*({*types, "integer"} if "number" in types else set(types) for types in declared))
        return [kind for kind in TYPES if kind in allowed and (kind != "integer" or "number" not in allowed)]

    def distribute(self, key: tuple[int, ...], parts: list[Schema], owner: Schema, keyword: str, field: str) -> Node:
        """A union whose branches each take the other parts along."""
        union = self.nodes[key] = Union(typed=self.typed)
        shared = [self.without(part, keyword if part is owner else "") for part in parts]
        union.branches = [self.slot([*shared, branch], field) for branch in owner[keyword]]
        if all(isinstance(slot.node, Never) for slot in union.branches):
            return Never(field)
        if keyword == "oneOf" and not self.typed and not self.are_apart(owner[keyword]):
            union.words = "Must match exactly one of these forms."
        return union

    def without(self, part: Schema, keyword: str) -> Schema:
        rest = {key: value for key, value in part.items() if key != keyword and key not in _STRUCTURE}
        return self.rests.setdefault((id(part), keyword), rest)

    def are_apart(self, branches: list[Any]) -> bool:
        groups = [self.expand([branch]) for branch in branches]
        kinds = [kind for parts in groups if _values(parts) is None for kind in self.kinds(parts, default=["", ""])]
        return len(kinds) == len(set(kinds)) and not {"number", "integer"} <= set(kinds)

    def of_kind(self, key: tuple[Any, ...], kind: str, parts: list[Schema], field: str) -> Node:
        node: Node
        if kind == "array":
            node = self.array(key, parts, field)
        elif kind != "object":
            node = self.scalar(kind, parts)
        elif self.is_map(parts):
            node = self.nodes[key] = Map()
            self.fill_map(node, parts, field)
            if required := [name for part in parts for name in part.get("required", ())]:
                node.words = f"Needs the keys {', '.join(required)}."
        else:
            node = self.nodes[key] = Object()
            node = self.fill_object(node, parts, field)
        node.words = sentences(node.words, self.rules(parts, kind))
        return node

    def rules(self, parts: list[Schema], kind: str) -> str:
        keywords = ("not", "if", "anyOf", "oneOf", *_IN_WORDS.get(kind, ()))
        return sentences(*(rule(key, part, self.schema) for part in parts for key in keywords if key in part))

    def free(self, parts: list[Schema]) -> Node:
        node = Free()
        keywords = [(key, part) for part in parts for key in part if key not in _STRUCTURE | {"then", "else"}]
        node.words = sentences(*(rule(key, part, self.schema) for key, part in keywords))
        return node

    def scalar(self, kind: str, parts: list[Schema]) -> Node:
        if self.typed and any(part.get("format") == "decimal" for part in parts):
            return Exact()
        carried: Schema = {}
        words = []
        for keyword, part in ((key, part) for part in parts for key in _CARRIED.get(kind, ()) if key in part):
            value = part[keyword]
            if not self.can_carry(keyword, value) or carried.setdefault(keyword, value) != value:
                words.append(rule(keyword, part, self.schema))
        if (values := _values(parts)) is not None and kind != "null":
            carried["enum"] = [value for value in values if _is(kind, value)]
        node = Scalar(kind, carried, typed=self.typed)
        node.words = sentences(*words)
        return node

    def can_carry(self, keyword: str, value: Any) -> bool:
        if keyword == "pattern":
            # For pydantic \w matches "é". In a JSON Schema it does not, and would keep the model from writing one.
            return is_plain_pattern(value) and not (self.typed and re.search(r"\\[wWbB]", value))
        return keyword != "format" or value in FORMATS

    def array(self, key: tuple[Any, ...], parts: list[Schema], field: str) -> Node:
        node = self.nodes[key] = Array(
            least=int(max(part.get("minItems", 0) for part in parts)),
            most=min((int(part["maxItems"]) for part in parts if "maxItems" in part), default=None),
            unique=any(part.get("uniqueItems") for part in parts),
        )
        length = max(len(part.get("prefixItems", ())) for part in parts)
        for index in range(length + 1):
            if node.most is not None and index >= node.most:
                break
            schemas = [[*part.get("prefixItems", ())[index:], part.get("items", True)][0] for part in parts]
            if index == length and not any("items" in part for part in parts):
                schemas = [part.get("unevaluatedItems", True) for part in parts]
            slot = self.slot(schemas, f"{field}[]")
            if isinstance(slot.node, Never):
                node.most = index
            elif index < length:
                node.first.append(slot)
            else:
                node.rest = slot
        return node if node.most is None or node.least <= node.most else Never(field)

    def is_map(self, parts: list[Schema]) -> bool:
        if any(part.get("properties") for part in [*parts, *self.conditional(parts)]):
            return False
        if any(part.get("patternProperties") for part in parts):
            return True
        stated = [part[keyword] for part in parts for keyword in _OPEN if keyword in part]
        # A Python class with no field is closed. Elsewhere, an object that names no key can only mean free keys.
        return False not in stated and bool(stated or not (self.typed and any("properties" in p for p in parts)))

    def conditional(self, parts: list[Schema]) -> list[Schema]:
        """The parts that apply to the same value in some cases only."""
        found: dict[int, Schema] = {}
        waiting = list(parts)
        for part in waiting:  # Grows as it goes.
            members = [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("dependentSchemas", {}).values()]
            members += [part[keyword] for keyword in ("if", "then", "else") if keyword in part]
            waiting += [found.setdefault(id(sub), sub) for sub in self.expand(members) if id(sub) not in found]
        return list(found.values())

    def required(self, parts: list[Schema]) -> set[str]:
        """The names that these parts require, whichever of their alternatives applies."""
        names = {name for part in parts for name in part.get("required", ())}
        for branches in (part[keyword] for part in parts for keyword in ("anyOf", "oneOf") if part.get(keyword)):
            names |= set.intersection(*(self.required(self.expand([branch])) for branch in branches))
        return names

    def fill_object(self, node: Object, parts: list[Schema], field: str, *, is_root: bool = False) -> Node:
        cases, required = self.conditional(parts), self.required(parts)
        node.title = next((part["title"] for part in parts if "title" in part), "")
        named = [name for part in [*parts, *cases] for name in part.get("properties", ())]
        needed = [name for part in [*parts, *cases] for name in part.get("required", ())]
        for name in dict.fromkeys([*named, *needed]):
            schemas = _governing(parts, name)
            alternatives = [case["properties"][name] for case in cases if name in case.get("properties", ())]
            if alternatives and not any(name in part.get("properties", ()) for part in parts):
                schemas.append({"anyOf": alternatives} if len(alternatives) > 1 else alternatives[0])
            slot = self.slot(schemas, child(field, name))
            if name in required and isinstance(slot.node, Never):
                return slot.node
            default = next((part["default"] for part in self.expand(schemas) if "default" in part), NO_DEFAULT)
            node.properties[name] = Property(slot, name in required, default)
        openers = [*parts, *cases] if is_root else parts
        if any(part.get("patternProperties") for part in parts) or (
            any(part.get(keyword, False) is not False for part in openers for keyword in _OPEN)
            and not any(part.get("additionalProperties") is False for part in parts)
        ):
            node.extra = Map()
            self.fill_map(node.extra, parts, field)
        return node

    def fill_map(self, node: Map, parts: list[Schema], field: str) -> None:
        keys = [_STRING, *(part["propertyNames"] for part in parts if "propertyNames" in part)]
        values = [part[keyword] for part in parts for keyword in _OPEN if keyword in part]
        words = ""
        if patterns := {key: sub for part in parts for key, sub in part.get("patternProperties", {}).items()}:
            others = [] if not values or False in values else [{"allOf": values}]
            values = [{"anyOf": [*patterns.values(), *others]}]
            if not others:
                keys.append({"pattern": "|".join(patterns)})
            if others or len(patterns) > 1:
                words = rule("patternProperties", {"patternProperties": patterns}, self.schema)
        node.keys, node.values = self.slot(keys, f"{field}[]"), self.slot(values, f"{field}[]")
        node.values.words = sentences(node.values.words, words)


_NOTHING: Schema = {"type": []}
_STRING: Schema = {"type": ["string"]}


def _governing(parts: list[Schema], name: str) -> list[Any]:
    """The schemas that these parts give to one property."""
    schemas = []
    for part in parts:
        if name in part.get("properties", ()):
            schemas.append(part["properties"][name])
        elif not part.get("patternProperties") and "additionalProperties" in part:
            schemas.append(part["additionalProperties"])
    return schemas


def _values(parts: list[Schema]) -> list[Any] | None:
    """The values that every `enum` and `const` allows; None when there is neither."""
    lists = [part["enum"] for part in parts if "enum" in part] + [[part["const"]] for part in parts if "const" in part]
    if not lists:
        return None
    common = set.intersection(*(set(map(identity, values)) for values in lists))
    return list({identity(value): value for value in lists[0] if identity(value) in common}.values())


def _is(kind: str, value: Any) -> bool:
    return kind_of(value) == kind or (kind == "integer" and kind_of(value) == "number" and value == int(value))
