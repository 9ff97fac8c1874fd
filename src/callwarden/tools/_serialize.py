"""Writes what a handler returned as JSON text.

pydantic does the work, so models, dataclasses, dates and the like all have a form. Collections, database rows and
the values of numpy and pandas, which it does not know, are added here. Any other object is an error, because its
attributes could hold anything.
"""

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

from callwarden.schema._errors import quote
from callwarden.tools import _arrays

_SCALARS = (str, int, float, type(None), bytes, bytearray, memoryview, range)


def serialize(data: Any) -> str:
    """Compact JSON for the data, with null for NaN and Infinity. Raises if the data has no JSON form.

    UTF-8 cannot hold binary data or a lone surrogate. If the data has either, all its bytes are written in base64 and
    its surrogates are escaped.
    """
    try:
        return _to_json(data)
    except Exception:
        if _holds_iterator(data) or not any(map(_arrays.is_missing_time, _all_values(data))):
            raise
        return _to_json(_arrays.without_missing_times(data))


def expired_fields(data: Any) -> list[str]:
    """The fields, such as "Ticket.id", that `serialize` leaves out because their SQLModel row has expired.

    A commit expires a row: its values are dropped, to be loaded again on their next use. They are not loaded here,
    because the row's session may be closed, or in use on another thread.
    """
    if "sqlmodel" not in sys.modules:  # This spares other applications a walk through each result.
        return []
    import sqlalchemy

    names: set[str] = set()
    for value in _all_values(data):
        cls = type(value)
        if hasattr(cls, "__table__") and hasattr(cls, "__pydantic_fields__"):
            expired = sqlalchemy.inspect(value).expired_attributes
            shown = [name for name, field in cls.__pydantic_fields__.items() if not field.exclude]
            names.update(f"{cls.__name__}.{name}" for name in shown if name in expired)
    return sorted(names)


def _to_json(data: Any) -> str:
    from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

    try:
        return to_json(data, inf_nan_mode="null", fallback=_contents).decode()
    except PydanticSerializationError:
        # The first try may have read part of an iterator. A second would send the rest as if it were the whole.
        if _holds_iterator(data) or not _holds_invalid_unicode(data):
            raise
        return quote(to_jsonable_python(data, bytes_mode="base64", inf_nan_mode="null", fallback=_contents))


def _contents(value: Any) -> Any:
    """What to write for a value that pydantic does not know. Raises TypeError unless it is known to be plain data."""
    if isinstance(value, ValuesView | Set | range):
        return list(value)
    if isinstance(value, memoryview):  # Some database drivers give binary columns in this form.
        return value.tobytes()
    if _arrays.is_numpy(value):
        return _arrays.from_numpy(value)
    if _arrays.is_pandas(value):
        return _arrays.without_missing_times(_arrays.from_pandas(value))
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
    return any(isinstance(value, Iterator) for value in _all_values(data))


def _all_values(data: Any) -> Iterator[Any]:
    """The data and each value inside it, but for text and numbers. It may have cycles. No iterator is read."""
    visited: dict[int, Any] = {}  # Holding each value keeps Python from reusing its `id()`.
    unvisited = [data]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, _SCALARS) or id(value) in visited:
            continue
        visited[id(value)] = value
        yield value
        unvisited.extend(_members(value))


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, Sequence | Set | ValuesView):
        return value
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if hasattr(type(value), "__pydantic_fields__"):
        return [*vars(value).values(), getattr(value, "model_extra", None)]
    return ()
