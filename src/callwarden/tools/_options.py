"""A tool's options: checked, and turned into what the runtime calls."""

import inspect
import json
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

from callwarden.tools._effects import Callback
from callwarden.tools._errors import DefinitionError
from callwarden.tools._values import as_text

Has = Callable[[list[str]], bool]


def names(option: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, str):
        raise DefinitionError(f"{option} is a list of names; write {option}=[{given!r}].")
    if not isinstance(given, list | tuple | set | frozenset) or not all(n and isinstance(n, str) for n in given):
        raise DefinitionError(f"{option} is {given!r}; give a list of names.")
    return tuple(dict.fromkeys(given))


def callback(option: str, given: Any) -> Any:
    """Refuse now what would fail in the middle of a write."""
    try:
        inspect.signature(given).bind(None, None)
    except TypeError:
        raise DefinitionError(f"{option} is {given!r}; give a function of (ctx, args).") from None
    except ValueError:  # A built-in with no signature to check.
        pass
    return given


def field_path(option: str, field: str, has: Has) -> list[str]:
    """A parameter, or a dotted way into one. A parameter's own name may hold a dot."""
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


def _text_at(value: Any, path: list[str]) -> str:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return as_text(value)
