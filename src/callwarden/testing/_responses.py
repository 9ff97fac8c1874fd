"""How the scripted model imitates OpenAI's Responses API."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.testing._api import (
    CREATED_AT,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Json,
    OpenCalls,
    ScriptedApi,
    stream_fragments,
)
from callwarden.testing._steps import HttpReply, Message


class ScriptedResponses(ScriptedApi):
    def serves(self, route: str) -> bool:
        return route.endswith("/responses")

    def history_problems(self, request: Mapping[str, Any], inherited_call_ids: Sequence[str]) -> Iterator[str]:
        """An output may come anywhere after its call."""
        history = request.get("input") or []
        items = [] if isinstance(history, str) else history
        open_calls = OpenCalls(inherited_call_ids)
        for item in items:
            if item.get("type") == "function_call":
                open_calls.add(item.get("call_id"))
            elif item.get("type") == "function_call_output":
                yield from open_calls.answer(item.get("call_id"))
        yield from open_calls.unanswered()

    def reply_id(self, number: int) -> str:
        return f"resp_{number}"

    def render(self, message: Message, request: Mapping[str, Any], reply_id: str) -> HttpReply:
        response = _response(message, request, reply_id)
        if not request.get("stream"):
            return HttpReply.whole(response)
        return HttpReply.stream({**event, "sequence_number": n} for n, event in enumerate(_events(response)))

    def stores_reply(self, request: Mapping[str, Any]) -> bool:
        return request.get("store") is not False


def _response(message: Message, request: Mapping[str, Any], reply_id: str) -> Json:
    status = "incomplete" if message.cut else "completed"
    return {
        "id": reply_id,
        "object": "response",
        "created_at": CREATED_AT,
        "model": request.get("model"),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if message.cut else None,
        "output": [{**item, "status": status} for item in _output_items(message, reply_id)],
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": [],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _output_items(message: Message, reply_id: str) -> Iterator[Json]:
    """One item for the text or the refusal, if there is any, and then one for each call."""
    parts: list[Json] = []
    if message.text is not None:
        parts.append({"type": "output_text", "text": message.text, "annotations": [], "logprobs": []})
    if message.refusal is not None:
        parts.append({"type": "refusal", "refusal": message.refusal})
    if parts:
        yield {"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": parts}
    for index, call in enumerate(message.calls):
        yield {
            "type": "function_call",
            "id": f"fc_{reply_id}_{index}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }


def _events(response: Json) -> Iterator[Json]:
    """The stream that builds up a response. Each item is announced empty, filled in fragments, and sent again whole."""
    started: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        yield from _item_events(item, index)
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json, index: int) -> Iterator[Json]:
    location = {"item_id": item["id"], "output_index": index}
    announcement = {"type": "response.output_item.added", "output_index": index}
    if item["type"] == "function_call":
        yield {**announcement, "item": {**item, "status": "in_progress", "arguments": ""}}
        yield from _text_events("function_call_arguments", "arguments", item["arguments"], location)
    else:
        yield {**announcement, "item": {**item, "status": "in_progress", "content": []}}
        for content_index, part in enumerate(item["content"]):
            yield from _part_events(part, {**location, "content_index": content_index})
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _part_events(part: Json, location: Json) -> Iterator[Json]:
    is_text = part["type"] == "output_text"
    field = "text" if is_text else "refusal"
    logprobs = {"logprobs": part["logprobs"]} if is_text else {}
    yield {"type": "response.content_part.added", **location, "part": {**part, field: ""}}
    yield from _text_events(part["type"], field, part[field], {**location, **logprobs})
    yield {"type": "response.content_part.done", **location, "part": part}


def _text_events(kind: str, field: str, text: str, common: Json) -> Iterator[Json]:
    """The fragments of one field's text, and then the whole text. Each event also has the members of `common`."""
    for fragment in stream_fragments(text):
        yield {"type": f"response.{kind}.delta", **common, "delta": fragment}
    yield {"type": f"response.{kind}.done", **common, field: text}
