"""Writes the envelope: the JSON text that a model reads as the result of a call.

    {"ok":true,"data":{"status":"paid"}}
    {"ok":false,"error":{"code":"DECLINED","message":"Card refused.","retryable":false}}

An envelope is never longer than its `limit`, in characters. If it would be, its data or its message is shortened and it
gets `"truncated":true`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from callwarden.schema._errors import quote
from callwarden.tools._errors import ToolError
from callwarden.tools._hide import hide
from callwarden.tools._serialize import serialize
from callwarden.tools._truncate import truncate

MAX_OUTPUT = 32_000
"""The limit of a tool that sets no `max_output`."""

_MAX_CODE_LENGTH = 100
_REPLAYED_ENDING = ',"replayed":true}'
_TRUNCATED_SUCCESS = '{"ok":true,"truncated":true,"data":%s}'


def success(data: Any, limit: int = MAX_OUTPUT, hidden: Sequence[str] = ()) -> str:
    """The envelope for what a handler returned, with the `hidden` paths masked. Raises if it has no JSON form."""
    room = limit - len(_REPLAYED_ENDING)  # It must still fit if it is stored and replayed later.
    text = serialize(data)
    if hidden:
        text = quote(hide(json.loads(text), hidden))
    envelope = f'{{"ok":true,"data":{text}}}'
    if len(envelope) <= room:
        return envelope
    return _TRUNCATED_SUCCESS % truncate(json.loads(text), room - len(_TRUNCATED_SUCCESS))


def success_of_write(data: Any, limit: int = MAX_OUTPUT, hidden: Sequence[str] = ()) -> str:
    """Like `success`, but it never raises. The write has happened, so it is reported even if its data cannot be."""
    try:
        return success(data, limit, hidden)
    except Exception:
        return without_data("Done, but the result could not be serialized.")


def without_data(note: str) -> str:
    """A success whose data cannot be shown. The note tells the model why."""
    return quote({"ok": True, "data": None, "note": note})


def with_fields(output: str, fields: Mapping[str, Any]) -> str:
    """An envelope with more fields at its end."""
    return f"{output[:-1]},{quote(fields)[1:]}" if fields else output


def replayed(output: str) -> str:
    """A stored success, marked to tell the model that this call did not run the tool again."""
    without_closing_brace = output[:-1]
    return without_closing_brace + _REPLAYED_ENDING


def failure(error: ToolError, limit: int = MAX_OUTPUT, details: Mapping[str, Any] | None = None) -> str:
    """The envelope for an error that the model may read."""
    fields = {
        "code": error.code[:_MAX_CODE_LENGTH],
        "message": error.message,
        "retryable": error.retryable,
        **(details or {}),
    }
    envelope = quote({"ok": False, "error": fields})
    if len(envelope) <= limit:
        return envelope

    def with_message(message: str) -> str:
        return quote({"ok": False, "truncated": True, "error": fields | {"message": message}})

    room = max(limit - len(with_message("")), len('""'))
    return with_message(json.loads(truncate(error.message, room)))
