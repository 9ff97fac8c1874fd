"""What was said, made valid to send again. Items go back unchanged and in order, except where a server would refuse."""

import json
import re
from collections.abc import Container, Sequence
from typing import Any, NoReturn

from callwarden.tools._calls import Api, Result
from callwarden.wire._reply import Item, Reply, functions_of, invented_id, is_message, mapping, objects, string

MAX_ID = {"responses": 64, "chat": 40}
_CALLS_IN_A_MESSAGE = 128  # Chat refuses to take back more, although a model can emit more
_MAX_ARGUMENTS = 1_000_000  # characters; anything longer was refused, and would only fill the context
_NOT_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")
_ONLY_IN_REPLIES = frozenset({"annotations", "channel", "index", "tool_calls"})


def user_message(text: str) -> Item:
    return {"role": "user", "content": text}


def assistant_message(text: str) -> Item:
    return {"role": "assistant", "content": text}


def with_distinct_ids(reply: Reply) -> list[Item]:
    """The reply's items, where no two calls share an id. Every usable id is kept: a model may need its own back."""
    if len({call.id for call in reply.calls}) == len(reply.calls):
        return reply.items
    seen: set[str] = set()

    def distinct(call: Item, key: str) -> Item:
        call_id = call[key] if call[key] not in seen else invented_id(reply.id, call[key], len(seen))
        seen.add(call_id)
        return call | {key: call_id}

    if reply.api == "chat":
        return [item | {"tool_calls": [distinct(call, "id") for call in item["tool_calls"]]} for item in reply.items]
    return [distinct(item, "call_id") if item.get("type") == "function_call" else item for item in reply.items]


def turn_items(reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
    """A reply followed by the results of its calls. `text` takes the place of what the model said."""
    if text is not None and not reply.calls:
        return [assistant_message(text)] if text else []
    outputs = [result.to_item(reply.api) for result in results]
    return (_chat_turn if reply.api == "chat" else _responses_turn)(reply, outputs, text)


def _chat_turn(reply: Reply, outputs: list[Item], text: str | None) -> list[Item]:
    [sent] = reply.items
    message = {key: value for key, value in sent.items() if key not in _ONLY_IN_REPLIES}
    if text is not None:
        message["content"] = text
    if "audio" in message:
        message["audio"] = {"id": mapping(message["audio"]).get("id")}
    if not reply.calls:
        return [{"content": reply.said} | message] if reply.said else []
    calls = [call | {"function": _sendable(call["function"])} for call in sent["tool_calls"]]
    items: list[Item] = []
    for start in range(0, len(calls), _CALLS_IN_A_MESSAGE):
        part = slice(start, start + _CALLS_IN_A_MESSAGE)
        items += [{"content": None} | message | {"tool_calls": calls[part]}, *outputs[part]]
        message = {"role": "assistant"}
    return items


def _responses_turn(reply: Reply, outputs: list[Item], text: str | None) -> list[Item]:
    items = [_sendable(item) if item.get("type") == "function_call" else item for item in reply.items]
    while items and items[-1].get("type") == "reasoning":  # a cut reply: refused without the item that follows it
        items.pop()
    if text is not None:
        # The message stays in its place, as the reasoning before it needs it there.
        for position, item in enumerate(items):
            if is_message(item):
                items[position] = item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
                text = ""
    for (_, call), output in zip(functions_of(reply.api, items), outputs, strict=True):
        if call.get("caller"):
            output["caller"] = call["caller"]
    return items + outputs


def _sendable(function: Item) -> Item:
    """Some servers parse the calls that are sent back, and refuse the whole request for the model's own mistake."""
    name = _NOT_IN_A_NAME.sub("_", function["name"][:64]) or "_"
    arguments = function["arguments"] if _is_object(function["arguments"]) else "{}"
    return function | {"name": name, "arguments": arguments}


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT_JSON = json.JSONDecoder(parse_constant=_refuse)


def _is_object(text: str) -> bool:
    try:
        return len(text) <= _MAX_ARGUMENTS and isinstance(_STRICT_JSON.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def long_ids(api: Api, items: list[Item]) -> list[str]:
    """The call ids that OpenAI would refuse. Other providers keep signatures in theirs, and need them back."""
    return [call_id for call_id, _ in functions_of(api, items) if len(call_id) > MAX_ID[api]]


def with_short_ids(item: Item, long: Container[str]) -> Item:
    """The item with a stable short id for each long one, the same on a call and on its result."""

    def shorten(holder: Item) -> dict[str, Any]:
        keys = [key for key in ("id", "call_id", "tool_call_id") if string(holder.get(key)) in long]
        return holder | {key: invented_id(holder[key]) for key in keys}

    calls = objects(item.get("tool_calls"))
    return shorten(item) | ({"tool_calls": [shorten(call) for call in calls]} if calls else {})
