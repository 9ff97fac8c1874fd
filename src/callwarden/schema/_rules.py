"""The API's rules and limits for strict schemas and for tool names."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from callwarden.schema._errors import SchemaError, child

MAX_PROPERTIES = 5_000
MAX_LEVELS = 10
MAX_CHARACTERS = 120_000
MAX_ENUM_VALUES = 1_000
MAX_LONG_ENUM_CHARACTERS = 15_000  # For a string enum of over 250 values.
FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})

_NESTING = frozenset({"properties", "items", "anyOf", "oneOf", "allOf", "$defs", "definitions"})
_TYPING = frozenset({"type", "anyOf", "$ref", "enum", "const"})
_KEYWORDS = _TYPING | {
    *("properties", "required", "additionalProperties", "items", "$defs", "definitions", "description", "title"),
    *("pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "$schema"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_SHRINK = "make it smaller, or pass strict=False"


def wire_name(name: str) -> str:
    """The name itself if the API takes it; else a likeness with a digest, which depends on no other tool."""
    if re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        return name
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{re.sub(r'[^a-zA-Z0-9_-]+', '_', letters)[:55]}_{digest}"


def is_plain_pattern(pattern: str) -> bool:
    """Whether it does without look-around, back-references, inline flags and the like."""
    return not re.search(r"\(\?(?!:)|\\[1-9kpPAzZ]", pattern.replace("\\\\", ""))


def strict_faults(schema: Any) -> list[SchemaError]:
    """How a schema, as it stands, breaks the rules and limits of strict mode."""
    if not isinstance(schema, dict):
        return [SchemaError("", "is not an object", 'write {"type": "object", ...}')]
    faults = []
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "enum"}:
        faults.append(SchemaError("", "is not a plain object at its root", "put the value in a property"))
    targets = {"#"} | {f"#/{key}/{name}" for key in ("$defs", "definitions") for name in _members(schema, key)}
    nodes = list(_walk(schema))
    for node, field, level in nodes:
        faults += [SchemaError(field, problem, fix) for problem, fix in _node_faults(node, level, targets)]
    return faults + list(_size_faults([(node, field) for node, field, _ in nodes if isinstance(node, dict)]))


def _members(node: dict[str, Any], keyword: str) -> dict[str, Any]:
    return members if isinstance(members := node.get(keyword), dict) else {}


def _listed(node: dict[str, Any], keyword: str) -> list[Any]:
    value = node.get(keyword, [])
    return value if isinstance(value, list) else [value]


def _is_object(node: dict[str, Any]) -> bool:
    return "object" in _listed(node, "type") or "properties" in node


def _walk(root: dict[str, Any]) -> Iterator[tuple[Any, str, int]]:
    """Each subschema with its field and its level. Only objects count as levels, and each definition starts anew."""
    waiting: list[tuple[Any, str, int]] = [(root, "", 0)]
    while waiting:
        node, field, level = waiting.pop()
        level += isinstance(node, dict) and _is_object(node)
        yield node, field, level
        if isinstance(node, dict) and not _NESTING.isdisjoint(node):
            inner = [(sub, child(field, name), level) for name, sub in _members(node, "properties").items()]
            inner += [(sub, f"{field}[]", level) for sub in _listed(node, "items")]
            inner += [(sub, field, level) for key in ("anyOf", "oneOf", "allOf") for sub in _listed(node, key)]
            inner += [(sub, name, 0) for key in ("$defs", "definitions") for name, sub in _members(node, key).items()]
            waiting += inner[::-1]


def _node_faults(node: Any, level: int, targets: set[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(node, dict) or not node.keys() & (_TYPING | {"oneOf", "allOf"}):
        yield "has no type", "give it one"
    if not isinstance(node, dict):
        return
    for keyword in (keyword for keyword in node if keyword not in _KEYWORDS):
        yield f"uses {keyword}, which strict mode refuses", "use anyOf" if keyword == "oneOf" else "say it in words"
    for name in (name for name in _listed(node, "type") if name not in _TYPES):
        yield f"has the unknown type {name!r}", f"use one of {', '.join(_TYPES)}"
    if "$ref" in node and str(node["$ref"]) not in targets:
        yield f"refers to {node['$ref']}", "refer to # or to an entry of the root's $defs"
    if "$ref" in node and len(node) > 1:
        yield "has keywords beside $ref", "wrap the $ref in a one-branch anyOf"
    if "format" in node and str(node["format"]) not in FORMATS:
        yield f"has the format {node['format']}, which strict mode refuses", "say it in words"
    if "pattern" in node and re.search(r"\(\?<?[=!]", str(node["pattern"])):
        yield "has a pattern with look-around", "use a plain pattern"
    if "array" in _listed(node, "type") and not isinstance(node.get("items"), dict):
        yield "is an array without one schema for its items", "give it items"
    if _is_object(node):
        yield from _object_faults(node, level)


def _object_faults(node: dict[str, Any], level: int) -> Iterator[tuple[str, str]]:
    properties, required = _members(node, "properties"), set(map(str, _listed(node, "required")))
    if node.get("additionalProperties") is not False:
        yield "is an open object", "set additionalProperties to false"
    if not isinstance(node.get("properties"), dict):
        yield "has no properties", "list them, even if there is none"
    if optional := [name for name in properties if name not in required]:
        yield f"does not require {', '.join(optional)}", "require every property and make optional ones nullable"
    if properties and (unknown := sorted(required - properties.keys())):
        yield f"requires {', '.join(unknown)} without declaring it", "add it to properties"
    if level == MAX_LEVELS + 1:
        yield f"is nested more than {MAX_LEVELS} objects deep", "flatten it, or pass strict=False"


def _size_faults(nodes: list[tuple[dict[str, Any], str]]) -> Iterator[SchemaError]:
    names = [name for node, _ in nodes for name in _members(node, "properties")]
    if len(names) > MAX_PROPERTIES:
        yield SchemaError("", f"has {len(names):,} properties, over the limit of {MAX_PROPERTIES:,}", _SHRINK)
    enums = [(_listed(node, "enum"), field) for node, field in nodes if "enum" in node]
    if (count := sum(len(values) for values, _ in enums)) > MAX_ENUM_VALUES:
        field = max(enums, key=lambda enum: len(enum[0]))[1]
        yield SchemaError(field, f"takes the enum values to {count:,}, over the limit of {MAX_ENUM_VALUES:,}", _SHRINK)
    for values, field in enums:
        if len(values) > 250 and sum(len(v) for v in values if isinstance(v, str)) > MAX_LONG_ENUM_CHARACTERS:
            yield SchemaError(field, f"has over 250 values and {MAX_LONG_ENUM_CHARACTERS:,} characters", _SHRINK)
    names += [name for node, _ in nodes for key in ("$defs", "definitions") for name in _members(node, key)]
    names += [str(value) for values, _ in enums for value in values]
    names += [str(node["const"]) for node, _ in nodes if "const" in node]
    if (size := sum(map(len, names))) > MAX_CHARACTERS:
        yield SchemaError("", f"has {size:,} characters of names and values, over {MAX_CHARACTERS:,}", _SHRINK)
