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
    if key is None or callable(key):
        return key and callback("key", key)  # type: ignore[no-any-return]
    paths = [field_path("key", field, has) for field in key]
    # Ledgers store this text. A list keeps ("a,b", "c") apart from ("a", "b,c").
    return lambda ctx, args: json.dumps([_text_at(args, path) for path in paths], separators=(",", ":"))


def resource_of(resource: Any, has: Has) -> Callback | None:
    if not isinstance(resource, str):
        return None if resource is None else callback("resource", resource)
    try:
        pieces = list(Formatter().parse(resource))
    except ValueError:
        pieces = []
    if not pieces or any(spec or conversion for _, _, spec, conversion in pieces):
        raise DefinitionError(f'resource is {resource!r}; give a plain template such as "order:{{order_id}}".')
    parts = [(text, None if field is None else field_path("resource", field, has)) for text, field, _, _ in pieces]
    return lambda ctx, args: "".join(text + _text_at(args, path) if path else text for text, path in parts)


def value_at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _text_at(value: Any, path: list[str]) -> str:
    return as_text(value_at(value, path))
