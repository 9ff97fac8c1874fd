"""Rebuilds a generateContent reply from its stream.

Each event has the shape of a whole reply, and holds the next parts. Text comes in fragments, and a call comes whole.
No event closes the stream, so only a finish reason shows that it was not cut.
"""

from itertools import groupby
from typing import Any

from callwarden.wire._json import as_dict, as_dicts, as_text, without_nulls
from callwarden.wire._stream import StreamReader, join_fragments
from callwarden.wire._types import Item


class GeminiStreamReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._fields: dict[str, Any] = {}
        """The latest value of each top-level field, such as the usage."""
        self._parts: list[Item] = []
        self._finish_reason: object = None

    def _read_event(self, event: dict[str, Any]) -> str:
        candidates = as_dicts(event.pop("candidates", None))
        self._fields |= without_nulls(event)
        text = ""
        for candidate in candidates:
            if candidate.get("index"):
                continue  # Only the first candidate is read.
            parts = as_dicts(as_dict(candidate.get("content")).get("parts"))
            self._parts += parts
            text += "".join([as_text(part.get("text")) for part in parts if not part.get("thought")])
            if self._finish_reason in (None, "STOP"):  # A later "STOP" does not take back an early end.
                self._finish_reason = candidate.get("finishReason") or self._finish_reason
        return text

    def _body(self) -> dict[str, Any] | None:
        if as_dict(self._fields.get("promptFeedback")).get("blockReason"):
            return self._fields
        if not self._finish_reason:
            return None
        content = {"role": "model", "parts": _with_text_joined(self._parts)}
        return self._fields | {"candidates": [{"content": content, "finishReason": self._finish_reason}]}


def _with_text_joined(parts: list[Item]) -> list[Item]:
    """Join the fragments of each text. A part with a signature must go back as it came, so it is left alone."""
    joined: list[Item] = []
    for kind, group in groupby(parts, key=_kind_of_text):
        members = list(group)
        if kind is None:
            joined += members
        else:
            joined.append(members[0] | {"text": join_fragments([member["text"] for member in members])})
    return joined


def _kind_of_text(part: Item) -> str | None:
    if not isinstance(part.get("text"), str) or not part.keys() <= {"text", "thought"}:
        return None
    return "thought" if part.get("thought") else "answer"
