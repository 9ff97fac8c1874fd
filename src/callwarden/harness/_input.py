"""Reading what people write about a target's tools, in evaluation cases and in samples."""

import difflib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from callwarden.harness._places import Outline, changed
from callwarden.schema._errors import Invalid, SchemaError, TooLarge, clip
from callwarden.schema._strict import Reader
from callwarden.tools._context import Caller
from callwarden.tools._parameters import TypedParameters, _as_json
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool


class Unusable(ValueError):
    """Cases, samples or dependencies that cannot be used."""


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except Unusable as error:
        raise Unusable(f"{place}: {error}") from None


def shown(value: Any, limit: int = 160) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), limit)


def one_of(kind: str, name: Any, known: Collection[str]) -> str:
    if isinstance(name, str) and name in known:
        return name
    nearest = difflib.get_close_matches(str(name)[:100].lower(), known, n=1, cutoff=0)
    advice = f"the nearest is {shown(nearest[0])}" if nearest else "there is none"
    raise Unusable(f"unknown {kind} {shown(name, 80)}; {advice}")


def mapping(value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        wanted = f" with keys among {', '.join(keys)}" if keys else ""
        raise Unusable(f"expected a mapping{wanted}, not {shown(value, 60)}")
    for key in value if keys is not None else ():
        one_of("key", key, keys or ())
    return dict(value)


def several(value: Any) -> list[Any]:
    """A list, for which its one member may stand."""
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def text(value: Any) -> str:
    """A number counts as the text that it was written with: 19.90 stays 19.90."""
    if _is_number(value):
        return str(getattr(value, "text", value))
    if value is None:
        raise Unusable("a value is missing")
    if not isinstance(value, str):
        raise Unusable(f"expected text, not {shown(value, 60)}; put it in quotes")
    if not value.strip():
        raise Unusable("the text is empty")
    return value


def count(value: Any, *, least: int) -> int:
    if type(value) is not int or value < least:
        raise Unusable(f"expected a whole number from {least}, not {shown(value, 60)}")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def read_caller(value: Any) -> Caller:
    if isinstance(value, Caller):
        return value
    fields = mapping(value, ("tenant", "user", "scopes"))
    if fields.get("tenant") is None:
        raise Unusable("tenant is missing")
    if isinstance(joined := fields.get("scopes"), str) and len(names := re.findall(r"[^\s,;]+", joined)) > 1:
        raise Unusable(f"scopes would be the one scope {shown(joined)}; write a list, as in {shown(names)}")
    user, scopes = fields.get("user"), several(fields.get("scopes") or [])
    return Caller(tenant=text(fields["tenant"]), user=None if user is None else text(user), scopes=map(text, scopes))


def read_tool(name: Any, tools: Registry) -> Tool:
    name = name.name if isinstance(name, Tool) else name
    found = (isinstance(name, str) and tools.get(name)) or tools.get(one_of("tool", name, tools.versions))
    assert found is not None
    return found


def read_arguments(value: Any, tool: Tool) -> dict[str, Any]:
    """Some or all of a call's arguments, in the declared shape. A number given for text becomes that text."""
    arguments, outline = mapping(value), Outline(tool._declared)
    whole = outline.merged(outline.root)
    properties, required = whole.get("properties", {}), [n for n in whole.get("required", ()) if n in arguments]
    if not any(map(outline.root.get, ("additionalProperties", "patternProperties", "anyOf", "oneOf"))):
        for name in arguments:
            one_of(f"{tool.name} parameter", name, properties)
    for place in list(outline.places(arguments)):
        if _is_number(place.value) and set(place.schema.get("type", ())) - {"null"} == {"string"}:
            arguments = changed(arguments, place.path, text(place.value))
    try:
        arguments = json.loads(_as_json(arguments))
        # For an optional parameter, null stands for its default.
        given = {n: v for n, v in arguments.items() if n in required or (n in properties and v is not None)}
        some = {"type": "object", "properties": properties, "required": required, "$defs": outline.root["$defs"]}
        Reader(some, typed=isinstance(tool._parameters, TypedParameters)).decode(given)
    except (Invalid, TooLarge) as error:
        raise Unusable(f"{tool.name} cannot take {shown(arguments)}: {error}") from None
    except SchemaError:  # parameters that mean nothing apart from the rest are judged with their call
        pass
    return arguments
