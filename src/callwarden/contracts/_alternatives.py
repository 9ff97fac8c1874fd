"""What a schema accepts, as flat alternatives, so that lint and diff read its many spellings as one."""

import re
from collections.abc import Callable
from typing import Any

from callwarden.schema._errors import SchemaError
from callwarden.schema._json import equality_key
from callwarden.schema._normal import Schema, normalise, target
from callwarden.schema._words import join_sentences

ANY: Schema = {}
_MAX_ALTERNATIVES = 2_000  # unions under `allOf` multiply
_EXPECTS = re.compile(r"\b(?:Expects|Must be(?= in the (?:past|future))) ((?:(?!Expects).){1,300}?)\.(?= |$)")
_LIMIT = re.compile(r"(?:at least|at most|more than|less than|a multiple of|no repeated|in the) \S.*")
_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_SPELLINGS = frozenset({"$ref", "$defs", "allOf", "anyOf", "oneOf", "const", "type"})
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def type_of(value: object) -> str:
    return _TYPES.get(type(value), "object")


class Alternatives:
    """Flattens the parts of one schema. An alternative has at most one `type`, and no reference or union on top."""

    def __init__(self, schema: Schema) -> None:
        self.root = normalise(schema)
        # Each entry keeps its schema alive, so that the ids stay its own.
        self._known: dict[int, tuple[object, list[Schema]]] = {}
        self._joined: dict[tuple[int, int], Schema] = {}

    def of(self, schema: object) -> list[Schema]:
        if id(schema) not in self._known:
            self._known[id(schema)] = schema, self._flatten(schema)
        return self._known[id(schema)][1]

    def _flatten(self, node: object) -> list[Schema]:
        if not isinstance(node, dict):
            return [] if node is False else [ANY]
        factors = [self.of(part) for part in node.get("allOf", ())]
        if "$ref" in node:
            factors.append(self.of(target(self.root, node["$ref"])))
        for union in ("anyOf", "oneOf"):
            if union in node:
                factors.append(_capped([one for branch in node[union] for one in self.of(branch)]))
        found = _by_type(node)
        for factor in factors:
            found = _capped([both for a in found for b in factor if (both := self._both(a, b)) is not None])
        return found

    def _both(self, outer: Schema, inner: Schema) -> Schema | None:
        """One alternative that asks what both ask, or None if nothing fits both."""
        if not outer:
            return inner
        merged = inner | outer
        for keyword in outer.keys() & inner.keys():
            a, b = outer[keyword], inner[keyword]
            if keyword == "type" and a != b:
                if {a, b} != {"integer", "number"}:
                    return None
                merged[keyword] = "integer"
            elif keyword == "properties":
                merged[keyword] = b | {name: self._join(a[name], b[name]) if name in b else a[name] for name in a}
            elif keyword == "items":
                merged[keyword] = self._join(a, b)
            elif keyword in _TIGHTER:
                merged[keyword] = _TIGHTER[keyword](a, b)
        return merged

    def _join(self, a: object, b: object) -> Schema:
        return self._joined.setdefault((id(a), id(b)), {"allOf": [a, b]})


def _common(a: list[Any], b: list[Any]) -> list[Any]:
    allowed = set(map(equality_key, b))
    return [value for value in a if equality_key(value) in allowed]


_TIGHTER: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(_LOWER, max),
    **dict.fromkeys(_UPPER, min),
    "required": lambda a, b: list(dict.fromkeys(a + b)),
    "enum": _common,
    "description": join_sentences,
    "pattern": lambda a, b: a if a == b else rf"^(?=[\s\S]*(?:{a}))(?=[\s\S]*(?:{b}))",
}


def _capped(found: list[Schema]) -> list[Schema]:
    found = list({id(one): one for one in found}.values())
    if len(found) > _MAX_ALTERNATIVES:
        raise SchemaError("", f"a union has more than {_MAX_ALTERNATIVES:,} branches", "split the tool")
    return found


def _by_type(node: Schema) -> list[Schema]:
    own = {keyword: value for keyword, value in node.items() if keyword not in _SPELLINGS}
    types = node.get("type", [])
    if "const" in node:
        own["enum"] = [node["const"]]
    if "enum" in own:
        # OpenAI's guide writes a nullable enum with null in `type` alone.
        groups: dict[str, list[Any]] = {"null": [None]} if "null" in types else {}
        for value in own["enum"]:
            groups.setdefault(type_of(value), []).append(value)
        if "array" in types and "array" not in groups:  # a common slip: the items' enum, written on the list
            return [own | {"type": name} for name in types]
        return [own | {"type": name, "enum": values} for name, values in groups.items()]
    if not types and not own.keys().isdisjoint(("properties", "items")) and node.keys().isdisjoint(("anyOf", "oneOf")):
        types = ["object" if "properties" in own else "array"]
    return [own | {"type": name} for name in types] or [own]


def description_of(alternatives: list[Schema]) -> str:
    return " ".join(dict.fromkeys(text for one in alternatives if (text := one.get("description", "").strip())))


def worded_limits(description: str) -> list[str]:
    """The limits that callwarden enforces but can only state in words, such as a decimal's "at most 500"."""
    clauses = (clause for found in _EXPECTS.findall(description) for clause in found.split(", "))
    return list(filter(_LIMIT.fullmatch, clauses))


def without_limits(description: str) -> str:
    return _EXPECTS.sub(lambda found: "" if worded_limits(found[0]) else found[0], description).strip()
