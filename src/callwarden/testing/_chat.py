"""How the scripted model imitates OpenAI's Chat Completions API."""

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


class ScriptedChat(ScriptedApi):
    def serves(self, route: str) -> bool:
        return route.endswith("/chat/completions")

    def history_problems(self, request: Mapping[str, Any], inherited_call_ids: Sequence[str]) -> Iterator[str]:
        """The outputs must directly follow the message that holds their calls."""
        history = request.get("messages") or []
        messages = [] if isinstance(history, str) else history
        open_calls = OpenCalls()
        for message in messages:
            if message.get("role") == "tool":
                yield from open_calls.answer(message.get("tool_call_id"))
                continue
            yield from open_calls.unanswered()
            if message.get("tool_calls") == []:
                yield "tool_calls is an empty array."
            open_calls = OpenCalls(call.get("id") for call in message.get("tool_calls") or ())
        yield from open_calls.unanswered()

    def reply_id(self, number: int) -> str:
        return f"chatcmpl-{number}"

    def render(self, message: Message, request: Mapping[str, Any], reply_id: str) -> HttpReply:
        completion = _completion(message, request, reply_id)
        if not request.get("stream"):
            return HttpReply.whole(completion)
        stream_options = request.get("stream_options") or {}
        chunks = _chunks(completion, include_usage=bool(stream_options.get("include_usage")))
        return HttpReply.stream([*chunks, "[DONE]"])


def _completion(message: Message, request: Mapping[str, Any], reply_id: str) -> Json:
    assistant: Json = {"role": "assistant", "content": message.text, "refusal": message.refusal}
    if message.calls:
        assistant["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return {
        "id": reply_id,
        "object": "chat.completion",
        "created": CREATED_AT,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": assistant, "finish_reason": _finish_reason(message), "logprobs": None}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _finish_reason(message: Message) -> str:
    if message.cut:
        return "length"
    return "tool_calls" if message.calls else "stop"


def _chunks(completion: Json, *, include_usage: bool) -> Iterator[Json]:
    """The stream that builds up a completion: its fragments, then the reason for its end, then its usage."""
    [choice] = completion["choices"]
    common = {
        "id": completion["id"],
        "object": "chat.completion.chunk",
        "created": completion["created"],
        "model": completion["model"],
    }
    for delta in _deltas(choice["message"]):
        yield {**common, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**common, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if include_usage:
        yield {**common, "choices": [], "usage": completion["usage"]}


def _deltas(assistant: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if assistant["content"] is None else ""}
    for field in ("content", "refusal"):
        for fragment in stream_fragments(assistant[field] or ""):
            yield {field: fragment}
    for index, call in enumerate(assistant.get("tool_calls", ())):
        # Only a call's first delta has its id and name. The later ones refer to it by its index.
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for fragment in stream_fragments(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}
