"""Checks a schema against the rules and limits of strict mode, as OpenAI's guide to structured outputs gives them.

It checks the schemas that callwarden writes, so that a tool that the API would refuse fails when it is declared. Lint
also runs it on schemas that others wrote. So it assumes nothing about its input: any keyword may hold any value.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from callwarden.schema._errors import SchemaError, join_field
from callwarden.schema._keywords import JSON_TYPES, NUMBER_CONSTRAINTS

MAX_PROPERTIES = 5_000
MAX_LEVELS = 10  # Of objects inside objects.
MAX_CHARACTERS = 120_000  # Of property names, definition names, enum values and constants together.
MAX_ENUM_VALUES = 1_000  # Of all enums together.
LONG_ENUM = 250  # An enum with more values than this also has a limit on its characters.
MAX_LONG_ENUM_CHARACTERS = 15_000
FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})

_DEFINITION_KEYWORDS = ("$defs", "definitions")
_COMBINING_KEYWORDS = ("anyOf", "oneOf", "allOf")
_NESTING_KEYWORDS = frozenset({"properties", "items", *_COMBINING_KEYWORDS, *_DEFINITION_KEYWORDS})
_KEYWORDS_GIVING_A_TYPE = frozenset({"type", "$ref", "enum", "const", *_COMBINING_KEYWORDS})
_ALLOWED_KEYWORDS = frozenset(
    {
        *("type", "anyOf", "$ref", "enum", "const", "description", "title", "$schema", *_DEFINITION_KEYWORDS),
        *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
        *("pattern", "format", "minLength", "maxLength", *NUMBER_CONSTRAINTS),
    }
)
_LOOK_AROUND = re.compile(r"\(\?<?[=!]")
# Any "(?" group but "(?:", a back-reference, a Unicode property, or an anchor other than ^ and $.
_ADVANCED_SYNTAX = re.compile(r"\(\?(?!:)|\\[1-9kpPAzZ]")
_SIZE_FIX = "make it smaller, or pass strict=False"


class _Subschema(NamedTuple):
    schema: Any
    field: str
    level: int
    """How many objects it is inside, counting itself if it is one. Each definition counts from zero again."""


def is_plain_pattern(pattern: str) -> bool:
    """Whether a pattern is safe to send in strict mode: no look-around, back-reference, inline flag or the like."""
    without_escaped_backslashes = pattern.replace("\\\\", "")
    return not _ADVANCED_SYNTAX.search(without_escaped_backslashes)


def strict_faults(schema: Any) -> list[SchemaError]:
    """Each way in which a schema, sent as it is, would break the rules and limits of strict mode."""
    if not isinstance(schema, dict):
        return [SchemaError("", "is not an object", 'write {"type": "object", ...}')]
    faults = []
    if schema.get("type") != "object" or "anyOf" in schema or "enum" in schema:
        faults.append(SchemaError("", "is not a plain object at its root", "put the value in a property"))

    valid_references = {"#"}
    for keyword in _DEFINITION_KEYWORDS:
        valid_references.update(f"#/{keyword}/{name}" for name in _as_dict(schema, keyword))
    subschemas = list(_walk(schema))
    for subschema, field, level in subschemas:
        for problem, fix in _keyword_faults(subschema, level, valid_references):
            faults.append(SchemaError(field, problem, fix))
    faults += _size_faults([found for found in subschemas if isinstance(found.schema, dict)])
    return faults


def _as_dict(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    """A keyword's value, or an empty dict if it is missing or is not one."""
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def _as_list(schema: dict[str, Any], keyword: str) -> list[Any]:
    """A keyword's value as a list, which is empty if it is missing."""
    value = schema.get(keyword, [])
    return value if isinstance(value, list) else [value]


def _is_object(schema: dict[str, Any]) -> bool:
    return "object" in _as_list(schema, "type") or "properties" in schema


def _walk(root: dict[str, Any]) -> Iterator[_Subschema]:
    """The root and every schema inside it, depth first. It does not recurse, so any depth is safe."""
    stack: list[tuple[Any, str, int]] = [(root, "", 0)]
    while stack:
        schema, field, level = stack.pop()
        if isinstance(schema, dict) and _is_object(schema):
            level += 1
        yield _Subschema(schema, field, level)
        if not isinstance(schema, dict) or _NESTING_KEYWORDS.isdisjoint(schema):
            continue
        inner = [(sub, join_field(field, name), level) for name, sub in _as_dict(schema, "properties").items()]
        inner += [(sub, f"{field}[]", level) for sub in _as_list(schema, "items")]
        for keyword in _COMBINING_KEYWORDS:
            inner += [(sub, field, level) for sub in _as_list(schema, keyword)]
        for keyword in _DEFINITION_KEYWORDS:
            inner += [(sub, name, 0) for name, sub in _as_dict(schema, keyword).items()]
        stack += reversed(inner)


def _keyword_faults(schema: Any, level: int, valid_references: set[str]) -> Iterator[tuple[str, str]]:
    """The problem and the fix for each fault in one subschema's own keywords."""
    if not isinstance(schema, dict) or _KEYWORDS_GIVING_A_TYPE.isdisjoint(schema):
        yield "has no type", "give it one"
    if not isinstance(schema, dict):
        return
    for keyword in schema:
        if keyword not in _ALLOWED_KEYWORDS:
            fix = "use anyOf" if keyword == "oneOf" else "say it in words"
            yield f"uses {keyword}, which strict mode refuses", fix
    types = _as_list(schema, "type")
    for name in types:
        if name not in JSON_TYPES:
            yield f"has the unknown type {name!r}", f"use one of {', '.join(JSON_TYPES)}"
    if "$ref" in schema and str(schema["$ref"]) not in valid_references:
        yield f"refers to {schema['$ref']}", "refer to # or to an entry of the root's $defs"
    if "$ref" in schema and len(schema) > 1:
        yield "has keywords beside $ref", "wrap the $ref in a one-branch anyOf"
    if "format" in schema and str(schema["format"]) not in FORMATS:
        yield f"has the format {schema['format']}, which strict mode refuses", "say it in words"
    if "pattern" in schema and _LOOK_AROUND.search(str(schema["pattern"])):
        yield "has a pattern with look-around", "use a plain pattern"
    if "array" in types and not isinstance(schema.get("items"), dict):
        yield "is an array without one schema for its items", "give it items"
    if _is_object(schema):
        yield from _object_faults(schema, level)


def _object_faults(schema: dict[str, Any], level: int) -> Iterator[tuple[str, str]]:
    properties = _as_dict(schema, "properties")
    required = set(map(str, _as_list(schema, "required")))
    optional = [name for name in properties if name not in required]
    undeclared = sorted(required - properties.keys())
    if schema.get("additionalProperties") is not False:
        yield "is an open object", "set additionalProperties to false"
    if not isinstance(schema.get("properties"), dict):
        yield "has no properties", "list them, even if there is none"
    if optional:
        yield f"does not require {', '.join(optional)}", "require every property and make optional ones nullable"
    if properties and undeclared:
        yield f"requires {', '.join(undeclared)} without declaring it", "add it to properties"
    if level == MAX_LEVELS + 1:  # Only the first level that is too deep is reported.
        yield f"is nested more than {MAX_LEVELS} objects deep", "flatten it, or pass strict=False"


def _size_faults(subschemas: list[_Subschema]) -> Iterator[SchemaError]:
    """The limits that count over the whole schema."""
    schemas = [found.schema for found in subschemas]
    property_names = [name for schema in schemas for name in _as_dict(schema, "properties")]
    if len(property_names) > MAX_PROPERTIES:
        problem = f"has {len(property_names):,} properties, over the limit of {MAX_PROPERTIES:,}"
        yield SchemaError("", problem, _SIZE_FIX)

    enums = [(field, _as_list(schema, "enum")) for schema, field, _ in subschemas if "enum" in schema]
    yield from _enum_size_faults(enums)

    texts = list(property_names)
    texts += [name for schema in schemas for keyword in _DEFINITION_KEYWORDS for name in _as_dict(schema, keyword)]
    texts += [str(value) for _, values in enums for value in values]
    texts += [str(schema["const"]) for schema in schemas if "const" in schema]
    characters = sum(map(len, texts))
    if characters > MAX_CHARACTERS:
        yield SchemaError("", f"has {characters:,} characters of names and values, over {MAX_CHARACTERS:,}", _SIZE_FIX)


def _enum_size_faults(enums: list[tuple[str, list[Any]]]) -> Iterator[SchemaError]:
    """`enums` holds the field and the values of each enum."""
    total = sum(len(values) for _, values in enums)
    if total > MAX_ENUM_VALUES:
        field_of_largest, _ = max(enums, key=lambda enum: len(enum[1]))
        problem = f"takes the enum values to {total:,}, over the limit of {MAX_ENUM_VALUES:,}"
        yield SchemaError(field_of_largest, problem, _SIZE_FIX)
    for field, values in enums:
        if len(values) <= LONG_ENUM:
            continue
        characters = sum(len(value) for value in values if isinstance(value, str))
        if characters > MAX_LONG_ENUM_CHARACTERS:
            problem = f"has over {LONG_ENUM} values and {MAX_LONG_ENUM_CHARACTERS:,} characters"
            yield SchemaError(field, problem, _SIZE_FIX)
