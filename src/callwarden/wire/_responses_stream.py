"""Rebuilds a Responses reply from its stream.

The closing event should hold the whole reply, so the earlier events matter mostly for the text that is shown as it
arrives. But some servers close with an empty output, and some give a call's arguments only in the deltas. The
finished items and those deltas are kept to fill such gaps.
"""

from typing import Any

from callwarden.wire._arguments import reconcile_arguments
from callwarden.wire._json import as_dict, as_dicts, as_text
from callwarden.wire._stream import StreamReader
from callwarden.wire._types import PARAGRAPH_BREAK, Item


class ResponsesStreamReader(StreamReader):
    end_marker = b"[DONE]"

    def __init__(self) -> None:
        super().__init__()
        self._response: dict[str, Any] | None = None
        """The reply in the closing event, once that has come."""
        self._finished_items: list[Item] = []
        self._argument_fragments: dict[str, list[str]] = {}
        """By the id of the call's item."""
        self._current_message: str | None = None
        """Identifies the message that the latest text belonged to."""

    def _read_event(self, event: dict[str, Any]) -> str:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return self._read_text(event)
        if kind == "response.function_call_arguments.delta":
            fragments = self._argument_fragments.setdefault(as_text(event.get("item_id")), [])
            fragments.append(as_text(event.get("delta")))
        elif kind == "response.output_item.done":
            item = as_dict(event.get("item"))
            is_repeat = bool(item.get("id")) and item in self._finished_items
            if not is_repeat:
                self._finished_items.append(item)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.closed = True
            self._response = as_dict(event.get("response"))
            if kind != "response.completed" or not self._response.get("status"):
                # The event's type says how the reply ended, even if the reply inside has no status.
                self._response["status"] = kind.removeprefix("response.")
        return ""

    def _read_text(self, event: dict[str, Any]) -> str:
        """The event's text, after a paragraph break if it starts another message."""
        text = as_text(event.get("delta"))
        if not text:
            return ""
        message = str(event.get("output_index", event.get("item_id")))
        follows_another_message = self._current_message not in (None, message)
        self._current_message = message
        return PARAGRAPH_BREAK + text if follows_another_message else text

    def _body(self) -> dict[str, Any] | None:
        if self._response is None:
            return None
        output = as_dicts(self._response.get("output"))
        if len(output) < len(self._finished_items):
            output = self._finished_items
        for item in output:
            fragments = self._argument_fragments.get(as_text(item.get("id")))
            arguments = item.get("arguments") or ""
            if item.get("type") == "function_call" and item.get("id") and fragments and isinstance(arguments, str):
                item["arguments"] = reconcile_arguments(arguments, fragments)
        return self._response | {"output": output}
