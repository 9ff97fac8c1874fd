"""The JSON that a model reads: a success or a failure, never longer than the tool allows."""

import json
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

from callwarden.schema._errors import quote
from callwarden.tools._errors import ToolError

MAX_OUTPUT = 32_000
_REPLAYED = ',"replayed":true}'
_CUT = '{"ok":true,"truncated":true,"data":%s}'


def _serialize(data: Any) -> str:
    from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

    try:
        return to_json(data, inf_nan_mode="null", fallback=_contents).decode()
    except PydanticSerializationError as error:
        # A lone surrogate, or bytes that are no text, can be spelled otherwise. But an iterator is spent by now, and
        # what is left of it would pass for the whole.
        if "utf-8" not in str(error) or _holds_iterator(data):
            raise
        return quote(to_jsonable_python(data, bytes_mode="base64", inf_nan_mode="null", fallback=_contents))


def _contents(value: Any) -> Any:
    """The rows of database drivers and the collections that pydantic does not know. Other objects stay closed."""
    if isinstance(value, ValuesView | Set | range):
        return list(value)
    if hasattr(type(value), "_asdict"):
        return value._asdict()
    if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} has no JSON form.")


def _holds_iterator(value: Any) -> bool:
    members = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return isinstance(value, Iterator) or any(map(_holds_iterator, members))


def success(data: Any, limit: int = MAX_OUTPUT) -> str:
    """Raises if the data cannot be serialized. Leaves room for the mark of a replay."""
    text, room = _serialize(data), limit - len(_REPLAYED)
    if len(whole := f'{{"ok":true,"data":{text}}}') <= room:
        return whole
    return _CUT % _fit(json.loads(text), room - len(_CUT))


def success_of_write(data: Any, limit: int = MAX_OUTPUT) -> str:
    """The effect has happened, whatever becomes of its data."""
    try:
        return success(data, limit)
    except Exception:
        return without_data("Done, but the result could not be serialized.")


def without_data(note: str) -> str:
    return quote({"ok": True, "data": None, "note": note})


def replayed(output: str) -> str:
    return output[:-1] + _REPLAYED


def failure(error: ToolError, limit: int = MAX_OUTPUT) -> str:
    fields = {"code": error.code[:100], "message": error.message, "retryable": error.retryable}
    if len(whole := quote({"ok": False, "error": fields})) <= limit:
        return whole
    cut = {"ok": False, "truncated": True, "error": fields}
    fields["message"] = ""
    fields["message"] = json.loads(_fit(error.message, max(limit - len(quote(cut)), 2)))
    return quote(cut)


def _fit(value: Any, room: int) -> str:
    """JSON for as much of the value as fits: the first members of a list, the start of a text, every short field."""
    if isinstance(value, list):
        return _fit_list(value, room)
    if isinstance(value, dict):
        return _fit_object(value, room)
    if not isinstance(value, str):
        return text if len(text := quote(value)) <= room else "null"  # half a number would be a wrong number
    keep = room
    while len(text := quote(value if len(value) <= keep else value[:keep] + "…")) > room and keep > 0:
        keep = min(keep - 1, keep * room // len(text))
    return text


def _fit_list(members: list[Any], room: int) -> str:
    kept: list[str] = []
    room -= 2
    for member in members:
        if len(text := quote(member)) > room:
            if not kept and room > 4:
                kept.append(_fit(member, room))
            break
        kept.append(text)
        room -= len(text) + 1
    return f"[{','.join(kept)}]"


def _fit_object(fields: dict[str, Any], room: int) -> str:
    texts = {name: quote(value) for name, value in fields.items()}
    kept: dict[str, str] = {}
    room -= 2
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        label = quote(name) + ":"
        share = min(max(room // (len(texts) - done), 200), room) - len(label) - 1
        if share < 4:
            break
        kept[name] = label + (texts[name] if len(texts[name]) <= share else _fit(fields[name], share))
        room -= len(kept[name]) + 1
    return "{" + ",".join(kept[name] for name in fields if name in kept) + "}"
