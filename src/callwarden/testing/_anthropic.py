"""How the scripted model imitates Anthropic's Messages API.

If a request turns thinking on, each reply starts with a thinking block. Its signature is a digest of the request, so
the block is refused once anything before it has changed, as Claude's are.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.testing._api import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Json,
    OpenCalls,
    ScriptedApi,
    arguments_value,
    stream_fragments,
)
from callwarden.testing._steps import HttpReply, Message

_MAX_CACHE_MARKS = 4
_STRICT_LIMITS = {"strict tools": 20, "optional parameters": 24, "parameters with union types": 16}
_NOT_IN_STRICT_MODE = (
    *("oneOf", "not", "minLength", "maxLength", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)


class ScriptedAnthropic(ScriptedApi):
    def serves(self, route: str) -> bool:
        return route.endswith("/v1/messages")

    def history_problems(self, request: Mapping[str, Any], inherited_call_ids: Sequence[str]) -> Iterator[str]:
        """The results must come first in the message that directly follows their calls."""
        if "max_tokens" not in request:
            yield "max_tokens: Field required"
        yield from _tool_problems(request)
        if _count_cache_marks(request) > _MAX_CACHE_MARKS:
            yield f"A maximum of {_MAX_CACHE_MARKS} blocks with cache_control may be provided."

        messages = request.get("messages") or []
        if not messages or messages[-1].get("role") == "assistant":
            yield "messages: The conversation must end with a user message."
        open_calls = OpenCalls()
        for index, message in enumerate(messages):
            for problem in _message_problems(message):
                yield f"messages.{index}: {problem}"
            for block in _blocks(message):
                kind = block.get("type")
                if kind == "tool_result":
                    yield from open_calls.answer(block.get("tool_use_id"))
                elif kind == "tool_use":
                    open_calls.add(block.get("id"))
                elif kind == "thinking" and block.get("signature") != _signature(request, messages[:index]):
                    yield (
                        f"messages.{index}: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation."
                    )
                elif message.get("role") == "user":
                    yield from open_calls.unanswered()
        yield from open_calls.unanswered()

    def reply_id(self, number: int) -> str:
        return f"msg_{number}"

    def render(self, message: Message, request: Mapping[str, Any], reply_id: str) -> HttpReply:
        reply = {
            "id": reply_id,
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": list(_content(message, request)),
            "stop_reason": _stop_reason(message),
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }
        return HttpReply.stream(_events(reply), named=True) if request.get("stream") else HttpReply.whole(reply)


# Requests


def _blocks(message: Mapping[str, Any]) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _message_problems(message: Json) -> Iterator[str]:
    if message.keys() != {"role", "content"} or message["role"] not in ("user", "assistant", "system"):
        yield "a message has a role, which is user or assistant, and content."
    blocks = _blocks(message)
    if not blocks:
        yield "all messages must have non-empty content."
    if any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
        yield "text content blocks must contain non-whitespace text."
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    if len({call["id"] for call in calls}) < len(calls):
        yield "`tool_use` ids must be unique."
    for call in calls:
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"]):
            yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
        if not isinstance(call.get("input"), dict):
            yield "tool_use.input: Input should be a valid dictionary"


def _tool_problems(request: Mapping[str, Any]) -> Iterator[str]:
    tools = request.get("tools") or []
    if "tool_choice" in request and not tools:
        yield "tool_choice may only be specified while providing tools."
    for tool in tools:
        schema = tool.get("input_schema", {})
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool.get("name", "")):
            yield "tools: name should match pattern '^[a-zA-Z0-9_-]{1,128}$'"
        if any(keyword in schema for keyword in ("oneOf", "anyOf", "allOf")):
            yield "tools: input_schema does not support oneOf, allOf, or anyOf at the top level"
        if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties", ())):
            yield "tools: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"

    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    output_format = (request.get("output_config") or {}).get("format")
    roots = [*strict, output_format["schema"]] if output_format else strict
    schemas = [schema for root in roots for schema in _subschemas(root)]
    for schema in schemas:
        refused = [keyword for keyword in _NOT_IN_STRICT_MODE if keyword in schema]
        if refused or schema.get("minItems", 0) > 1:
            yield f"In a strict schema, {refused[0] if refused else 'minItems above 1'} is not supported."
        if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
            yield "In a strict schema, additionalProperties must be false."
    if any(map(_is_recursive, roots)):
        yield "A strict schema may not be recursive."
    optional = sum(len(schema.get("properties", {}).keys() - set(schema.get("required", ()))) for schema in schemas)
    unions = sum("anyOf" in schema or isinstance(schema.get("type"), list) for schema in schemas)
    for (what, limit), count in zip(_STRICT_LIMITS.items(), (len(strict), optional, unions), strict=True):
        if count > limit:
            yield f"Schemas contain too many {what} ({count}, where the limit is {limit})."


def _subschemas(schema: Json) -> Iterator[Json]:
    yield schema
    for keyword in ("properties", "$defs"):
        for child in schema.get(keyword, {}).values():
            yield from _subschemas(child)
    for child in [*schema.get("anyOf", ()), schema.get("items")]:
        if isinstance(child, dict):
            yield from _subschemas(child)


def _is_recursive(root: Json) -> bool:
    uses = {
        f"#/$defs/{name}": {each["$ref"] for each in _subschemas(definition) if "$ref" in each}
        for name, definition in root.get("$defs", {}).items()
    }
    # Remove the definitions that use no other, for as long as there are any. Only a cycle remains.
    while True:
        leaves = [name for name, used in uses.items() if used.isdisjoint(uses)]
        if not leaves:
            return bool(uses)
        for name in leaves:
            del uses[name]


def _count_cache_marks(request: Mapping[str, Any]) -> int:
    blocks = [block for message in request.get("messages") or () for block in _blocks(message)]
    places = [request, *(request.get("tools") or ()), *_blocks({"content": request.get("system")}), *blocks]
    return sum("cache_control" in place for place in places)


def _signature(request: Mapping[str, Any], earlier_messages: list[Json]) -> str:
    """A digest of all that a thinking block is bound to. A cache mark may move without changing that."""

    def unmarked(blocks: list[Json]) -> list[Json]:
        return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]

    system = _blocks({"content": request.get("system")})
    messages = [[message.get("role"), unmarked(_blocks(message))] for message in earlier_messages]
    bound = [unmarked(system), unmarked(request.get("tools") or []), messages]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()[:32]


# Replies


def _content(message: Message, request: Mapping[str, Any]) -> Iterator[Json]:
    if (request.get("thinking") or {}).get("type") in ("enabled", "adaptive"):
        signature = _signature(request, request["messages"])
        yield {"type": "thinking", "thinking": "Scripted thinking.", "signature": signature}
    text = message.text or message.refusal
    if text:
        yield {"type": "text", "text": text}
    for call in message.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_value(call.arguments)}


def _stop_reason(message: Message) -> str:
    if message.cut:
        return "max_tokens"
    if message.refusal is not None:
        return "refusal"
    return "tool_use" if message.calls else "end_turn"


def _events(reply: Json) -> Iterator[Json]:
    """The stream that builds up a reply. Each block is announced empty, and then filled in fragments."""
    usage = reply["usage"]
    started: Json = {**reply, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": started}
    for index, block in enumerate(reply["content"]):
        empty, deltas = _block_in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _block_in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, each with its empty value, and the deltas that fill them."""
    if block["type"] == "tool_use":
        text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"], ensure_ascii=False)
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": each} for each in stream_fragments(text)]
    kind = block["type"]
    deltas = [{"type": f"{kind}_delta", kind: fragment} for fragment in stream_fragments(block[kind])]
    if kind == "text":
        return {"text": ""}, deltas
    return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]
