"""Rebuilds a Messages reply from its stream.

The message starts empty. Each block is announced, and then filled by deltas that name it by its index. The reason for
the end and the final usage come last.
"""

from collections import defaultdict
from typing import Any

from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse
from callwarden.wire._json import as_count, as_dict, as_dicts, as_text, without_nulls
from callwarden.wire._stream import StreamReader, join_fragments
from callwarden.wire._types import Item

# By the type of a delta, the field that holds its fragment.
_FRAGMENT_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicStreamReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._message: dict[str, Any] = {"stop_reason": None}
        self._blocks: dict[int, Item] = {}
        self._fragments: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        """By the index of their block and the name of their field."""

    def _read_event(self, event: dict[str, Any]) -> str:
        index = as_count(event.get("index"))
        match event.get("type"):
            case "content_block_delta":
                return self._read_delta(index, as_dict(event.get("delta")))
            case "content_block_start":
                if index in self._blocks:
                    raise ValueError("Two blocks have one index.")
                block = self._blocks[index] = as_dict(event.get("content_block"))
                return as_text(block.get("text")) if block.get("type") == "text" else ""
            case "message_start":
                self._message |= as_dict(event.get("message"))
            case "message_delta":
                # These counts are totals, and replace those that the message started with.
                usage = as_dict(self._message.get("usage")) | without_nulls(as_dict(event.get("usage")))
                self._message |= without_nulls(as_dict(event.get("delta"))) | {"usage": usage}
            case "message_stop":
                self.closed = True
        return ""

    def _read_delta(self, index: int, delta: dict[str, Any]) -> str:
        block = self._blocks.get(index)
        if block is None:
            raise ValueError("A delta names a block that has not started.")
        if delta.get("type") == "citations_delta":
            block["citations"] = [*as_dicts(block.get("citations")), delta.get("citation")]
        field = _FRAGMENT_FIELDS.get(as_text(delta.get("type")))
        if field is None:
            return ""
        fragment = as_text(delta.get(field))
        self._fragments[index, field].append(fragment)
        return fragment if field == "text" else ""

    def _body(self) -> dict[str, Any] | None:
        if not self.closed:
            return None
        for (index, field), fragments in self._fragments.items():
            block = self._blocks[index]
            text = join_fragments(fragments)
            if field != "partial_json":
                block[field] = as_text(block.get(field)) + text
            elif text.strip():  # A call without arguments streams one empty fragment.
                block["input"] = _parse_input(text)
        self._fragments.clear()
        return self._message | {"content": [*as_dicts(self._message.get("content")), *self._blocks.values()]}


def _parse_input(text: str) -> object:
    """A call's arguments as an object. If they are cut or malformed they stay text, which validation then refuses."""
    try:
        value = parse(text)
    except (Invalid, TooLarge):
        return text
    return ordinary(value) if isinstance(value, dict) else text
