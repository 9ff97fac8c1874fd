"""Checks the values that people write in evaluation cases and in samples.

Each `read_` function takes a JSON value and returns it in the form that the code needs. A wrong value raises
`UnusableInput`, with the fix where one can be told, because a typing mistake must not quietly turn a test off.
"""

import difflib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from callwarden._internals import ToolView
from callwarden.harness._errors import UnusableInput, quoted
from callwarden.harness._schema_walker import SchemaWalker, with_value
from callwarden.schema._errors import Invalid, SchemaError, TooLarge
from callwarden.schema._strict import Reader
from callwarden.tools._context import Caller
from callwarden.tools._parameters import _as_json
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

# With one of these keywords, a schema may take parameters that its `properties` do not list.
_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "anyOf", "oneOf")


def read_choice(value: Any, choices: Collection[str], *, kind: str) -> str:
    """One of `choices`. The error calls the value an "unknown `kind`", and names the nearest choice."""
    if isinstance(value, str) and value in choices:
        return value
    nearest = difflib.get_close_matches(str(value)[:100].lower(), choices, n=1, cutoff=0)
    advice = f"the nearest is {quoted(nearest[0])}" if nearest else "there is none"
    raise UnusableInput(f"unknown {kind} {quoted(value, 80)}; {advice}")


def read_mapping(value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A mapping. If `keys` are given, it may have no others."""
    if not isinstance(value, Mapping):
        wanted = f" with keys among {', '.join(keys)}" if keys else ""
        raise UnusableInput(f"expected a mapping{wanted}, not {quoted(value, 60)}")
    if keys is not None:
        for key in value:
            read_choice(key, keys, kind="key")
    return dict(value)


def read_list(value: Any) -> list[Any]:
    """A list. A single value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def read_string(value: Any) -> str:
    """Text that is not blank. A number counts as the text that it was written with: 19.90 stays "19.90"."""
    if _is_number(value):
        return str(getattr(value, "text", value))  # The file readers keep a float's own digits in `text`.
    if value is None:
        raise UnusableInput("a value is missing")
    if not isinstance(value, str):
        raise UnusableInput(f"expected text, not {quoted(value, 60)}; put it in quotes")
    if not value.strip():
        raise UnusableInput("the text is empty")
    return value


def read_count(value: Any, *, least: int) -> int:
    if type(value) is not int or value < least:
        raise UnusableInput(f"expected a whole number from {least}, not {quoted(value, 60)}")
    return value


def read_boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise UnusableInput(f"expected true or false, not {quoted(value, 60)}")
    return value


def read_caller(value: Any) -> Caller:
    """A `Caller`, or a mapping of its fields."""
    if isinstance(value, Caller):
        return value
    fields = read_mapping(value, ("tenant", "user", "scopes"))
    tenant = fields.get("tenant")
    user = fields.get("user")
    scopes = fields.get("scopes")
    if tenant is None:
        raise UnusableInput("tenant is missing")
    if isinstance(scopes, str):
        names = re.findall(r"[^\s,;]+", scopes)
        if len(names) > 1:
            raise UnusableInput(f"scopes would be the one scope {quoted(scopes)}; write a list, as in {quoted(names)}")
    return Caller(
        tenant=read_string(tenant),
        user=None if user is None else read_string(user),
        scopes=[read_string(scope) for scope in read_list(scopes or [])],
    )


def read_tool(value: Any, registry: Registry) -> Tool:
    """The target's tool that is given as a `Tool`, by its declared name, or by the name that the model sees."""
    name = value.name if isinstance(value, Tool) else value
    tool = registry.get(name) if isinstance(name, str) else None
    if tool is None:
        read_choice(name, [known.name for known in registry], kind="tool")  # This raises, and names the nearest.
    assert tool is not None
    return tool


def read_arguments(value: Any, tool: Tool) -> dict[str, Any]:
    """Some or all of a call's arguments, in the declared shape. Each one that is given must fit its parameter."""
    view = ToolView(tool)
    walker = SchemaWalker(view.schema)
    arguments = read_mapping(value)
    if not any(walker.root.get(keyword) for keyword in _OPEN_KEYWORDS):
        parameters = walker.merge(walker.root).get("properties", {})
        for name in arguments:
            read_choice(name, parameters, kind=f"{tool.name} parameter")

    # In `order_id: 1042`, YAML sees a number. Where the parameter takes only text, the writer meant text.
    for field in list(walker.fields(arguments)):
        takes_only_text = set(field.schema.get("type", ())) - {"null"} == {"string"}
        if takes_only_text and _is_number(field.value):
            arguments = with_value(arguments, field.path, read_string(field.value))

    try:
        arguments = json.loads(_as_json(arguments))
        _validate_partial(arguments, walker, typed=view.typed)
    except (Invalid, TooLarge) as error:
        raise UnusableInput(f"{tool.name} cannot take {quoted(arguments)}: {error}") from None
    except SchemaError:
        pass  # These parameters mean nothing apart from the rest of the schema. They are judged with their whole call.
    return arguments


def _validate_partial(arguments: dict[str, Any], walker: SchemaWalker, *, typed: bool) -> None:
    """Validate the arguments against a schema that does not require the parameters that were left out."""
    schema = walker.merge(walker.root)
    properties = schema.get("properties", {})
    required = [name for name in schema.get("required", ()) if name in arguments]
    # For an optional parameter, null stands for its default, so there is nothing to validate.
    given = {
        name: value
        for name, value in arguments.items()
        if name in required or (name in properties and value is not None)
    }
    partial_schema = {"type": "object", "properties": properties, "required": required, "$defs": walker.root["$defs"]}
    Reader(partial_schema, typed=typed).decode(given)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
