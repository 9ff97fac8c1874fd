"""Checks the options of a tool that hold names or callbacks, when the tool is declared.

`key=["order_id"]` and `resource="order:{order_id}"` are shorthands. Each is turned into a callback of `(ctx, args)`
here, so that the runtime has one form to call. Every function raises `DefinitionError`, naming the option.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

from callwarden.tools._effects import Callback
from callwarden.tools._errors import DefinitionError
from callwarden.tools._values import as_text

Has = Callable[[list[str]], bool]
"""Tells whether a path such as `["order", "id"]` leads to one of the tool's parameters, or into one."""


def names(option: str, given: Any) -> tuple[str, ...]:
    """The names that an option lists, in order and each once."""
    if isinstance(given, str):
        raise DefinitionError(f"{option} is a list of names; write {option}=[{given!r}].")
    is_collection = isinstance(given, list | tuple | set | frozenset)
    if not is_collection or not all(name and isinstance(name, str) for name in given):
        raise DefinitionError(f"{option} is {given!r}; give a list of names.")
    return tuple(dict.fromkeys(given))


def callback(option: str, given: Any) -> Any:
    """Return `given` if it can be called with `(ctx, args)`. Otherwise it would only fail in the middle of a write."""
    try:
        inspect.signature(given).bind(None, None)
    except TypeError:
        raise DefinitionError(f"{option} is {given!r}; give a function of (ctx, args).") from None
    except ValueError:  # A built-in with no signature to check.
        pass
    return given


def field_path(option: str, field: str, has: Has) -> list[str]:
    """The steps to a field such as "order.id". A parameter whose own name holds the dot comes first."""
    for path in ([field], field.split(".")):
        if has(path):
            return path
    raise DefinitionError(f"{option} names {field!r}, which is not a parameter; correct it or add the parameter.")


def key_of(key: Any, has: Has) -> Callback | None:
    """A callback that gives a call's key, from a `key` option: a list of fields, a callback already, or None."""
    if key is None:
        return None
    if callable(key):
        checked: Callback = callback("key", key)
        return checked
    paths = [field_path("key", field, has) for field in key]

    def key_of_fields(ctx: Any, args: Mapping[str, Any]) -> str:
        # Ledgers store this text, so its form cannot change. A list keeps ("a,b", "c") apart from ("a", "b,c").
        return json.dumps([_text_at(args, path) for path in paths], separators=(",", ":"))

    return key_of_fields


def resource_of(resource: Any, has: Has) -> Callback | None:
    """A callback that gives a call's resource, from a `resource` option: a template, a callback already, or None."""
    if resource is None:
        return None
    if not isinstance(resource, str):
        checked: Callback = callback("resource", resource)
        return checked
    try:
        pieces = list(Formatter().parse(resource))
    except ValueError:
        pieces = []
    has_formatting = any(spec or conversion for _, _, spec, conversion in pieces)
    if not pieces or has_formatting:
        raise DefinitionError(f'resource is {resource!r}; give a plain template such as "order:{{order_id}}".')
    # Each part is some literal text, and the path of the field that follows it, if one does.
    parts = [(text, None if field is None else field_path("resource", field, has)) for text, field, _, _ in pieces]

    def fill_template(ctx: Any, args: Mapping[str, Any]) -> str:
        return "".join(text + _text_at(args, path) if path else text for text, path in parts)

    return fill_template


def value_at(value: Any, path: list[str]) -> Any:
    """Follow a path through mappings and attributes. None if it leads nowhere."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _text_at(value: Any, path: list[str]) -> str:
    return as_text(value_at(value, path))
