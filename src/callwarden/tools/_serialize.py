"""Writes what a handler returned as JSON text.

pydantic does the work, so models, dataclasses, dates and the like all have a form. Collections and database rows that
it does not know are added here. Any other object is an error, because its attributes could hold anything.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from typing import Any

from callwarden.schema._errors import quote


def serialize(data: Any) -> str:
    """Compact JSON for the data, with null for NaN and Infinity. Raises if the data has no JSON form.

    UTF-8 cannot hold binary data or a lone surrogate. If the data has either, all its bytes are written in base64 and
    its surrogates are escaped.
    """
    from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

    try:
        return to_json(data, inf_nan_mode="null", fallback=_contents).decode()
    except PydanticSerializationError:
        # The first try may have read part of an iterator. A second would send the rest as if it were the whole.
        if _holds_iterator(data) or not _holds_invalid_unicode(data):
            raise
        return quote(to_jsonable_python(data, bytes_mode="base64", inf_nan_mode="null", fallback=_contents))


def _contents(value: Any) -> Any:
    """A list or a dict for a value that pydantic does not know. Raises TypeError unless it is a collection or a row."""
    if isinstance(value, ValuesView | Set | range):
        return list(value)
    if hasattr(type(value), "_asdict"):  # A row of SQLAlchemy.
        return value._asdict()
    if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):  # A mapping, or a row of sqlite3.
        return dict(value)
    raise TypeError(f"A {type(value).__name__} has no JSON form.")


def _holds_invalid_unicode(data: Any) -> bool:
    """Whether the data fails because of UTF-8.

    `to_json` raises the same class for every failure. Doing its two steps apart lets the original error through.
    """
    from pydantic_core import to_jsonable_python

    try:
        json_values = to_jsonable_python(data, fallback=_contents)
        json.dumps(json_values, ensure_ascii=False).encode()
    except Exception as error:
        return isinstance(error, UnicodeError)
    return False


def _holds_iterator(data: Any) -> bool:
    """Whether there is an iterator at any depth. The data may have cycles."""
    visited: dict[int, Any] = {}  # Holding each value keeps Python from reusing its `id()`.
    unvisited = [data]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, Iterator):
            return True
        if id(value) not in visited:
            visited[id(value)] = value
            unvisited.extend(_members(value))
    return False


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple | deque | Set | ValuesView):
        return value
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if hasattr(type(value), "__pydantic_fields__"):
        return [*vars(value).values(), value.model_extra]
    return ()
