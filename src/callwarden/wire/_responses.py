"""The translator for OpenAI's Responses API.

A history is a flat list of items, each with a `type`: messages, reasoning, function calls and their outputs. A reply
is a list of such items. The server may keep replies, so that a request can name one instead of resending the history.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.schema._strict import Strict
from callwarden.tools._calls import Call, Result
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._json import as_dict, as_dicts, as_text
from callwarden.wire._openai import (
    OpenAITranslator,
    is_message,
    normalize_function,
    read_call,
    read_usage,
    sanitize_function,
    usable_call_id,
)
from callwarden.wire._responses_stream import ResponsesStreamReader
from callwarden.wire._stream import StreamReader
from callwarden.wire._translator import FieldReader, Fields, Request
from callwarden.wire._types import Item, PastCall, Reply


class ResponsesTranslator(OpenAITranslator):
    api = "responses"
    title = "Responses"
    path = "/responses"
    history_field = b"input"
    max_call_id_length = 64
    previous_id_field = "previous_response_id"

    # Requests

    def _wrap_function(self, function: dict[str, Any]) -> dict[str, Any]:
        return {"type": "function", **function}

    def output_fields(self, name: str, conversion: Strict, settings: Mapping[str, Any]) -> Fields:
        text_format = {"type": "json_schema", "name": name, "schema": conversion.schema, "strict": True}
        # The format goes inside `text`, where the user may have settings of their own, such as verbosity.
        return {"text": as_dict(settings.get("text")) | {"format": text_format}}

    def request_body(self, request: Request, history: Sequence[bytes], *, stream: bool) -> bytes:
        fields, instructions, tools = request
        if stream:
            fields = fields | {"stream": True}
        if instructions:
            fields = fields | {"instructions": instructions}
        return self._join_request(fields, history, tools, stream)

    # Replies

    def is_reply(self, body: Mapping[str, Any]) -> bool:
        if isinstance(body.get("choices"), list):
            return False  # This is a Chat Completions reply, whatever else a gateway has added to it.
        return isinstance(body.get("output"), list) or body.get("object") == "response"

    def read_reply(self, body: Mapping[str, Any]) -> Reply:
        items = as_dicts(body.get("output"))
        for position, item in enumerate(items):
            if _is_call(item):
                call_id = usable_call_id(item.get("call_id"), body, position)
                items[position] = normalize_function(item) | {"call_id": call_id}
        previous_id = as_text(body.get("previous_response_id")) or None
        return Reply(
            translator=self,
            items=items,
            ending=_ending(body, items),
            id=as_text(body.get("id")) or None,
            model=as_text(body.get("model")) or None,
            usage=read_usage(body, "input_tokens", "output_tokens"),
            error=body.get("error"),
            stored_on_server=body.get("store") is not False,
            previous_id=previous_id,
            history_on_server=bool(previous_id or body.get("conversation")),
        )

    def stream_reader(self) -> StreamReader:
        return ResponsesStreamReader()

    # Histories

    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        return [read_call(item.get("call_id"), item) for item in items if _is_call(item)]

    def results_in(self, field: FieldReader, unanswered: Sequence[PastCall] = ()) -> Sequence[tuple[object, object]]:
        if field("type") not in ("function_call_output", "custom_tool_call_output"):
            return ()
        return [(field("call_id"), field("output"))]

    def past_calls_in(self, field: FieldReader) -> Sequence[PastCall]:
        if field("type") != "function_call":
            return ()
        return [PastCall(field("call_id"), field("name"), field("arguments"))]

    def result_item(self, result: Result) -> Item:
        return {"type": "function_call_output", "call_id": result.call_id, "output": result.output}

    def reply_items(self, text: str, calls: Sequence[Call]) -> list[Item]:
        items = [self.assistant_message(text)] if text else []
        for call in calls:
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
        return items

    def without_reasoning(self, items: list[Item]) -> list[Item]:
        kept = [item for item in items if item.get("type") != "reasoning"]
        if len(kept) == len(items):
            return items
        # The server knows by an item's id which reasoning led to it, and refuses the item without that reasoning.
        return [_without_id(item) if _is_call(item) or is_message(item) else item for item in kept]

    def _reply_with_results(self, reply: Reply, result_items: list[Item], text: str | None) -> list[Item]:
        items = [sanitize_function(item) if _is_call(item) else item for item in reply.items]
        # A reply that was cut can end in reasoning. The server refuses reasoning without the item that it led to.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        if text is not None:
            _replace_text(items, text)
        # A call that a program made on the model's behalf names it in `caller`, and its result must name it too.
        for call, result_item in zip(filter(_is_call, items), result_items, strict=True):
            if call.get("caller"):
                result_item["caller"] = call["caller"]
        return items + result_items

    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        return [item | {"call_id": next(call_ids)} if _is_call(item) else item for item in items]


def _is_call(item: Item) -> bool:
    return item.get("type") == "function_call"


def _without_id(item: Item) -> Item:
    return {name: value for name, value in item.items() if name != "id"}


def _ending(body: Mapping[str, Any], items: list[Item]) -> Ending:
    if body.get("error"):
        return "failed"
    has_incomplete_call = any(_is_call(item) and item.get("status") == "incomplete" for item in items)
    reason = as_dict(body.get("incomplete_details")).get("reason")
    return read_ending(body.get("status"), reason, "incomplete" if has_incomplete_call else None)


def _replace_text(items: list[Item], text: str) -> None:
    """Put `text` in the first message and empty the others.

    Every message stays where it is, because the reasoning before it would be refused without it.
    """
    for position, item in enumerate(items):
        if is_message(item):
            items[position] = item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
            text = ""
