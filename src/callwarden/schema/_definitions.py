"""Reads a tool definition, in any of the shapes that people have at hand.

    Chat Completions   {"type": "function", "function": {"name": ..., "parameters": {...}}}
    Responses          {"type": "function", "name": ..., "parameters": {...}}
    MCP                {"name": ..., "inputSchema": {...}}
    Anthropic          {"name": ..., "input_schema": {...}}
    Gemini             {"name": ..., "parametersJsonSchema": {...}}

A definition may have no schema, which means that the tool takes no arguments. A misplaced schema would silently mean
the same, so the two common ways of misplacing one are refused.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from callwarden.schema._errors import SchemaError

SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema")

# A key with one of these words, such as MCP's `outputSchema`, holds the schema of the result.
_ABOUT_OUTPUT = re.compile("output|response|return|result", re.IGNORECASE)


class Definition(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema of the arguments. It is the caller's own object, not a copy."""
    strict: bool | None
    """None when the definition does not say."""
    annotations: dict[str, Any]
    """MCP's hints, such as `readOnlyHint`."""


def read_definition(definition: Any) -> Definition:
    """Read one function tool. Raises `SchemaError`."""
    if not isinstance(definition, Mapping):
        raise SchemaError("", f"is a {type(definition).__name__}, not a tool definition", "give a dict with a name")
    if definition.get("type", "function") != "function":
        raise SchemaError("type", f"is {definition['type']!r}", 'give a tool of type "function", with a name')
    function = definition["function"] if isinstance(definition.get("function"), Mapping) else definition

    name = function.get("name")
    if not isinstance(name, str) or not name.strip():
        raise SchemaError("name", "is missing or is not text", "name the tool")
    description = function.get("description") or ""
    if not isinstance(description, str):
        raise SchemaError("description", "is not text", "give a string")
    strict = function.get("strict", definition.get("strict"))
    annotations = function.get("annotations")
    return Definition(
        name=name,
        description=description,
        parameters=_read_parameters(definition, function),
        strict=strict if isinstance(strict, bool) else None,
        annotations=dict(annotations) if isinstance(annotations, Mapping) else {},
    )


def _read_parameters(definition: Mapping[Any, Any], function: Mapping[Any, Any]) -> dict[str, Any]:
    key = next((key for key in SCHEMA_KEYS if function.get(key) is not None), None)
    if key is None:
        misplaced = _key_of_misplaced_schema(definition, function)
        if misplaced:
            fix = 'put it under "parameters", beside the name'
            raise SchemaError(misplaced, "holds a schema where none is read", fix)
        return {"type": "object", "properties": {}}

    parameters = function[key]
    if not isinstance(parameters, dict):
        raise SchemaError(key, "is not a JSON Schema object", 'write {"type": "object", "properties": {...}}')
    if _lists_fields_without_properties(parameters):
        raise SchemaError(key, "lists fields but is no schema", 'put them under "properties"')
    return parameters


def _key_of_misplaced_schema(*levels: Mapping[Any, Any]) -> str | None:
    """A key that seems to hold the schema of the arguments, but is misspelled or on the wrong level."""
    for level in levels:
        for key, value in level.items():
            if isinstance(value, dict) and value.get("properties") and not _ABOUT_OUTPUT.search(str(key)):
                return str(key)
    return None


def _lists_fields_without_properties(parameters: dict[str, Any]) -> bool:
    """Whether it looks like `{"city": {"type": "string"}}`. That is a valid JSON Schema, but it constrains nothing."""
    if not parameters or "properties" in parameters or "additionalProperties" in parameters:
        return False
    return all(isinstance(value, dict) and isinstance(value.get("type"), str) for value in parameters.values())
