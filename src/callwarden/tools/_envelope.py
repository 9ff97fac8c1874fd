"""Writes the envelope: the JSON text that a model reads as the result of a call.

    {"ok":true,"data":{"status":"paid"}}
    {"ok":true,"data":{"units":417},"note":"Counted a week ago."}
    {"ok":false,"error":{"code":"DECLINED","message":"Card refused.","retryable":false}}

An envelope is never longer than its `limit`, in characters. If it would be, its data or its message is shortened and it
gets `"truncated":true`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from callwarden.schema._errors import quote
from callwarden.tools._errors import ToolError
from callwarden.tools._hide import hide
from callwarden.tools._serialize import expired_fields, serialize
from callwarden.tools._truncate import truncate

MAX_OUTPUT = 32_000
"""The limit of a tool that sets no `max_output`."""

_MAX_CODE_LENGTH = 100
_REPLAYED_ENDING = ',"replayed":true}'
_TRUNCATED_SUCCESS = '{"ok":true,"truncated":true,"data":%s%s}'
_NOTE_FIELD = ',"note":'


@dataclass(frozen=True)
class WithNote:
    """A handler's data, and words that the model must read with it. The data keeps its usual shape."""

    data: Any
    note: str


def _with_note(value: Any) -> WithNote:
    """A returned value's data, and all that must be said beside it. The note is empty if there is nothing to say."""
    data, note = (value.data, value.note) if isinstance(value, WithNote) else (value, "")
    if isinstance(data, Iterator):  # It can be read only once.
        data = list(data)
    expired = expired_fields(data)
    if not expired:
        return WithNote(data, note)
    is_empty_row = hasattr(type(data), "__table__") and serialize(data) == "{}"
    missing = f"These values are missing, because their database row was not loaded again: {', '.join(expired)}."
    return WithNote(None if is_empty_row else data, f"{missing}\n{note}".strip())


def success(data: Any, limit: int = MAX_OUTPUT, hidden: Sequence[str] = ()) -> str:
    """The envelope for what a handler returned, with the `hidden` paths masked. Raises if it has no JSON form."""
    room = limit - len(_REPLAYED_ENDING)  # It must still fit if it is stored and replayed later.
    returned = _with_note(data)
    text = serialize(returned.data)
    if hidden:
        text = quote(hide(json.loads(text), hidden))
    note_text = hide(returned.note, hidden)
    note = _NOTE_FIELD + quote(note_text) if note_text else ""
    envelope = f'{{"ok":true,"data":{text}{note}}}'
    if len(envelope) <= room:
        return envelope

    room -= len(_TRUNCATED_SUCCESS) - len("%s")
    if note:
        room_for_note = max(room // 2, room - len(text))
        note = _NOTE_FIELD + truncate(note_text, room_for_note - len(_NOTE_FIELD))
    room -= len(note)
    if len(text) > room:
        text = truncate(json.loads(text), room)
    return _TRUNCATED_SUCCESS % (text, note)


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
    """An envelope with more fields at its end. A note is put before the one that it may have already."""
    if "note" in fields and _NOTE_FIELD in output:
        envelope = json.loads(output)
        notes = [fields["note"], envelope.pop("note", "")]
        return quote({**envelope, **fields, "note": " ".join(filter(None, notes))})
    return f"{output[:-1]},{quote(fields)[1:]}" if fields else output


def read(output: str) -> dict[str, Any]:
    """One of our own envelopes, as JSON values. An integer that is too long for Python to read comes back as text."""
    envelope: dict[str, Any] = _decoder.decode(output)
    return envelope


def _integer_or_text(digits: str) -> int | str:
    try:
        return int(digits)
    except ValueError:  # Python refuses more than 4,300 digits by default, but pydantic writes them.
        return digits


_decoder = json.JSONDecoder(parse_int=_integer_or_text)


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
