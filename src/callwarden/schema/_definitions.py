"""Tool definitions as Chat Completions, Responses and MCP write them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from callwarden.schema._errors import SchemaError

_OUTPUT = re.compile("output|response|return|result", re.IGNORECASE)


class Definition(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool | None
    annotations: dict[str, Any]


def read_definition(definition: Any) -> Definition:
    """One function tool of any of the three shapes. `parameters` is the caller's own object, not a copy."""
    if not isinstance(definition, Mapping):
        raise SchemaError("", f"is a {type(definition).__name__}, not a tool definition", "give a dict with a name")
    if definition.get("type", "function") != "function":
        raise SchemaError("type", f"is {definition['type']!r}", 'give a tool of type "function", with a name')
    inner = definition["function"] if isinstance(definition.get("function"), Mapping) else definition
    name, description = inner.get("name"), inner.get("description") or ""
    if not isinstance(name, str) or not name.strip():
        raise SchemaError("name", "is missing or is not text", "name the tool")
    if not isinstance(description, str):
        raise SchemaError("description", "is not text", "give a string")
    key = next((key for key in ("parameters", "inputSchema", "input_schema") if inner.get(key) is not None), None)
    if key is None and (stray := _stray_schema(definition, inner)):
        raise SchemaError(stray, "holds a schema where none is read", 'put it under "parameters", beside the name')
    parameters = inner[key] if key else {"type": "object", "properties": {}}
    if not isinstance(parameters, dict):
        raise SchemaError(str(key), "is not a JSON Schema object", 'write {"type": "object", "properties": {...}}')
    if _is_bare_fields(parameters):
        raise SchemaError(str(key), "lists fields but is no schema", 'put them under "properties"')
    strict, annotations = inner.get("strict", definition.get("strict")), inner.get("annotations")
    return Definition(
        name,
        description,
        parameters,
        strict if isinstance(strict, bool) else None,
        dict(annotations) if isinstance(annotations, Mapping) else {},
    )


def _stray_schema(*levels: Mapping[Any, Any]) -> str | None:
    """A misspelled or misplaced key, which would leave the tool with no parameter and nothing to review."""
    schemas = (key for level in levels for key, one in level.items() if isinstance(one, dict) and one.get("properties"))
    return next((str(key) for key in schemas if not _OUTPUT.search(str(key))), None)


def _is_bare_fields(parameters: dict[str, Any]) -> bool:
    """As a schema, {"city": {"type": "string"}} says nothing at all."""
    if not parameters or parameters.keys() & {"properties", "additionalProperties"}:
        return False
    return all(isinstance(one, dict) and isinstance(one.get("type"), str) for one in parameters.values())
