"""The JSON Schema keywords that callwarden knows, in groups, and the check that each holds the right kind of value."""

from typing import Any

from callwarden.schema._errors import SchemaError, clip, quote

JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")

ANNOTATIONS = frozenset({"description", "title", "default", "examples", "deprecated"})
"""Keywords that describe a value and do not constrain it."""

NUMBER_CONSTRAINTS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")

# Keywords that hold subschemas, by how they hold them.
SUBSCHEMA_OF_SELF = ("not", "if", "then", "else")
"""These hold one subschema, which applies to the value itself."""
SUBSCHEMA_OF_MEMBERS = (
    *("items", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
)
"""These hold one subschema, which applies to the value's items, keys or properties."""
SUBSCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
SUBSCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")

_SIZE_CONSTRAINTS = (
    *("minLength", "minItems", "minProperties", "minContains"),
    *("maxLength", "maxItems", "maxProperties", "maxContains"),
)
# The Python types that each keyword's value may have.
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys((*NUMBER_CONSTRAINTS, *_SIZE_CONSTRAINTS), (int, float)),
    **dict.fromkeys((*SUBSCHEMA_LISTS, "enum", "required", "type"), (list,)),
    **dict.fromkeys((*SUBSCHEMA_MAPS, "dependentRequired"), (dict,)),
    **dict.fromkeys((*SUBSCHEMA_OF_SELF, *SUBSCHEMA_OF_MEMBERS), (dict, bool)),
    **dict.fromkeys(("pattern", "format", "$ref"), (str,)),
    "uniqueItems": (bool,),
}
_TYPE_NAMES = {int: "a number", list: "a list", dict: "an object", str: "text", bool: "true or false"}
_ANNOTATION_TYPES = {"description": str, "title": str, "examples": list, "deprecated": bool}


def known_keywords(schema: dict[str, Any], field: str) -> dict[str, Any]:
    """A copy of one level of a draft 2020-12 schema, without unknown keywords. `type` must already be a list.

    A malformed constraint raises `SchemaError`. A malformed annotation is dropped, since no value depends on it.
    """
    known = {key: value for key, value in schema.items() if key in _VALUE_TYPES or key in ("const", "default")}
    _check_values(known, field)
    for keyword in ("required", "type"):
        if keyword in known:
            known[keyword] = list(dict.fromkeys(known[keyword]))  # Validators refuse a name that is listed twice.
    for keyword, expected_type in _ANNOTATION_TYPES.items():
        if isinstance(schema.get(keyword), expected_type):
            known[keyword] = schema[keyword]
    return known


def _check_values(schema: dict[str, Any], field: str) -> None:
    for keyword, value in schema.items():
        if keyword in _VALUE_TYPES and type(value) not in _VALUE_TYPES[keyword]:
            expected = _TYPE_NAMES[_VALUE_TYPES[keyword][0]]
            raise SchemaError(field, f"has {keyword}: {clip(quote(value), 40)}", f"give {expected}")
    for name in schema.get("type", ()):
        if name not in JSON_TYPES:
            raise SchemaError(field, f"has the unknown type {quote(name)}", f"use one of {', '.join(JSON_TYPES)}")
    for names in (schema.get("required", []), *schema.get("dependentRequired", {}).values()):
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise SchemaError(field, f"requires {clip(quote(names), 40)}", "list property names")
