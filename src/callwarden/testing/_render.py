"""A scripted message as each API sends it, whole or streamed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from callwarden.testing._steps import Message, Step
from callwarden.tools._calls import Api

Json: TypeAlias = dict[str, Any]

INPUT_TOKENS, OUTPUT_TOKENS = 10, 5  # the same for every reply, so that totals can be predicted
_CREATED = 1_700_000_000


def render(message: Message, api: Api, request: Mapping[str, Any], reply_id: str) -> Step:
    """The raw step that carries the message in the form that the request asks for."""
    if api == "responses":
        body = _response(message, request, reply_id)
        if not request.get("stream"):
            return Step.raw(body)
        return Step.events([{**event, "sequence_number": n} for n, event in enumerate(_response_events(body))])
    body = _completion(message, request, reply_id)
    if not request.get("stream"):
        return Step.raw(body)
    with_usage = bool((request.get("stream_options") or {}).get("include_usage"))
    return Step.events([*_completion_chunks(body, with_usage), "[DONE]"])


def _pieces(text: str) -> list[str]:
    """A stream's fragments: words, and never longer than a real token, so that JSON is split too."""
    return re.findall(r"\S{1,8}\s*|\s+", text)


def _response(message: Message, request: Mapping[str, Any], reply_id: str) -> Json:
    status = "incomplete" if message.cut else "completed"
    parts: list[Json] = []
    if message.text is not None:
        parts.append({"type": "output_text", "text": message.text, "annotations": [], "logprobs": []})
    if message.refusal is not None:
        parts.append({"type": "refusal", "refusal": message.refusal})
    output: list[Json] = []
    if parts:
        output.append({"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": parts})
    for n, call in enumerate(message.calls):
        fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        output.append({"type": "function_call", "id": f"fc_{reply_id}_{n}", **fields})
    return {
        "id": reply_id,
        "object": "response",
        "created_at": _CREATED,
        "model": request.get("model"),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if message.cut else None,
        "output": [{**item, "status": status} for item in output],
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


def _response_events(body: Json) -> Iterator[Json]:
    begun: Json = {**body, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(body["output"]):
        place = {"item_id": item["id"], "output_index": index}
        is_call = item["type"] == "function_call"
        empty = {**item, "status": "in_progress", **({"arguments": ""} if is_call else {"content": []})}
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        if is_call:
            yield from _field_events("function_call_arguments", "arguments", item["arguments"], place)
        for position, part in enumerate(item.get("content", ())):
            yield from _part_events(part, {**place, "content_index": position})
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _part_events(part: Json, place: Json) -> Iterator[Json]:
    field, extra = ("text", {"logprobs": part["logprobs"]}) if part["type"] == "output_text" else ("refusal", {})
    yield {"type": "response.content_part.added", **place, "part": {**part, field: ""}}
    yield from _field_events(part["type"], field, part[field], {**place, **extra})
    yield {"type": "response.content_part.done", **place, "part": part}


def _field_events(kind: str, field: str, text: str, place: Json) -> Iterator[Json]:
    for piece in _pieces(text):
        yield {"type": f"response.{kind}.delta", **place, "delta": piece}
    yield {"type": f"response.{kind}.done", **place, field: text}


def _completion(message: Message, request: Mapping[str, Any], reply_id: str) -> Json:
    said: Json = {"role": "assistant", "content": message.text, "refusal": message.refusal}
    if message.calls:
        said["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    finish = "length" if message.cut else "tool_calls" if message.calls else "stop"
    return {
        "id": reply_id,
        "object": "chat.completion",
        "created": _CREATED,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": said, "finish_reason": finish, "logprobs": None}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _completion_chunks(body: Json, with_usage: bool) -> Iterator[Json]:
    [choice] = body["choices"]
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": body["created"], "model": body["model"]}
    for delta in _deltas(choice["message"]):
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {**head, "choices": [], "usage": body["usage"]}


def _deltas(said: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if said["content"] is None else ""}
    for field in ("content", "refusal"):
        for piece in _pieces(said[field] or ""):
            yield {field: piece}
    for index, call in enumerate(said.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
