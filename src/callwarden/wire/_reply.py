"""One shape for a model's reply, whichever API or compatible server it came from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from callwarden.tools._calls import Api, Call

Item: TypeAlias = dict[str, Any]
Ending: TypeAlias = Literal["stop", "length", "content_filter", "cut", "failed", "unfinished"]

# Any other finish reason, or none, is a normal end: servers disagree on how to name it, so calls are told by presence.
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(["length", "model_length", "max_tokens", "max_output_tokens"], "length"),
    **dict.fromkeys(["content_filter", "sensitive"], "content_filter"),
    **dict.fromkeys(["error", "failed", "cancelled", "abort", "insufficient_system_resource"], "failed"),
    **dict.fromkeys(["queued", "in_progress"], "unfinished"),
}
PARAGRAPH = "\n\n"


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens, as the server counted them. Cached tokens are part of the input, reasoning tokens of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass(kw_only=True)
class Reply:
    """A reply's items in its API's shape, each call with an id and its arguments as text, and what they say."""

    api: Api
    items: list[Item]
    ending: Ending = "stop"
    id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    error: Any = None
    """What the server says of a failed reply."""
    kept: bool = True
    """False when the server says that it does not store the reply, so that no request can refer to it."""
    calls: list[Call] = field(init=False)
    text: str = field(init=False)
    """The answer or the refusal."""
    said: str = field(init=False)
    """All its text, commentary included."""
    refused: bool = field(init=False)

    def __post_init__(self) -> None:
        self.calls = [
            Call(id=call_id, name=function["name"], arguments=function["arguments"])
            for call_id, function in functions_of(self.api, self.items)
        ]
        messages = [(item, *text_of(item)) for item in self.items if is_message(item)]
        self.said = PARAGRAPH.join(text for _, text, _ in messages if text)
        self.text = PARAGRAPH.join(text for item, text, _ in messages if text and item.get("phase") != "commentary")
        self.refused = any(refused for _, _, refused in messages)

    @property
    def whole(self) -> bool:
        """False when it was cut, filtered, failed or is unfinished: none of its calls may run."""
        return self.ending == "stop"


def read_reply(reply: object) -> Reply:
    """Read an SDK reply of either API, or its dict. The original is left as it is."""
    to_dict = getattr(reply, "to_dict", None)
    body = to_dict(warnings=False) if callable(to_dict) else reply
    if isinstance(body, Mapping):
        if isinstance(body.get("choices"), list) and body.get("object") != "chat.completion.chunk":
            return _read_chat(body)
        if isinstance(body.get("output"), list) or body.get("object") == "response":
            return _read_response(body)
        if body.get("error"):
            return Reply(api="chat", items=[], ending="failed", error=body["error"])
    raise TypeError(
        f"A {type(reply).__name__} is not a model's reply. Give all that responses.create or chat.completions.create "
        "returned, or its dict: a part of it cannot tell whether the reply was cut."
    )


def _read_chat(body: Mapping[str, Any]) -> Reply:
    choice = next(iter(objects(body["choices"])), {})
    message = {key: value for key, value in mapping(choice.get("message")).items() if value is not None}
    message["role"] = "assistant"
    message.pop("type", None)
    calls = [call for call in objects(message.pop("tool_calls", None)) if call.get("type") != "custom"]
    if (legacy := mapping(message.pop("function_call", None))).get("name") and not calls:
        calls = [{"function": legacy}]
    if calls:
        message["tool_calls"] = [_chat_call(call, body, position) for position, call in enumerate(calls)]
    error = body.get("error") or choice.get("error")
    ending = _ENDINGS.get(str(choice.get("finish_reason")).lower(), "stop" if "message" in choice else "failed")
    return Reply(
        api="chat",
        items=[message],
        ending="failed" if error else ending,
        id=string(body.get("id")) or None,
        model=string(body.get("model")) or None,
        usage=_usage(body, "prompt_tokens", "completion_tokens"),
        error=error,
    )


def _chat_call(call: Item, body: Mapping[str, Any], position: int) -> Item:
    kept = {key: value for key, value in call.items() if value is not None and key != "index"}
    call_id = _call_id(call.get("id"), body, position)
    return kept | {"id": call_id, "type": "function", "function": _function(mapping(call.get("function")))}


def _read_response(body: Mapping[str, Any]) -> Reply:
    items = [
        _function(item) | {"call_id": _call_id(item.get("call_id"), body, position)}
        if item.get("type") == "function_call"
        else item
        for position, item in enumerate(objects(body.get("output")))
    ]
    ending = "failed" if body.get("error") else _ENDINGS.get(str(body.get("status")), "stop")
    cut_call = any(item.get("type") == "function_call" and item.get("status") == "incomplete" for item in items)
    if ending == "stop" and (body.get("status") == "incomplete" or cut_call):
        ending = _ENDINGS.get(str(mapping(body.get("incomplete_details")).get("reason")), "cut")
    return Reply(
        api="responses",
        items=items,
        ending=ending,
        id=string(body.get("id")) or None,
        model=string(body.get("model")) or None,
        usage=_usage(body, "input_tokens", "output_tokens"),
        error=body.get("error"),
        kept=body.get("store") is not False,
    )


def _function(function: Item) -> Item:
    """Servers send the arguments of a call as text, as an object, as an empty string or not at all."""
    arguments = function.get("arguments")
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments, ensure_ascii=False)
    blank = not arguments or arguments.isspace()
    return function | {"name": string(function.get("name")), "arguments": "{}" if blank else arguments}


def _call_id(sent: object, body: Mapping[str, Any], position: int) -> str:
    if isinstance(sent, str) and sent.strip():
        return sent
    return invented_id(body.get("id"), body.get("created") or body.get("created_at"), position)


def invented_id(*seed: object) -> str:
    """Nine letters and digits, the one form that every server and chat template accepts. Equal seeds, equal ids."""
    return hashlib.sha256(ascii(seed).encode()).hexdigest()[:9]


def _usage(body: Mapping[str, Any], read: str, written: str) -> Usage:
    usage = mapping(body.get("usage"))
    return Usage(
        input_tokens=_count(usage.get(read)),
        output_tokens=_count(usage.get(written)),
        cached_tokens=_count(mapping(usage.get(f"{read}_details")).get("cached_tokens")),
        reasoning_tokens=_count(mapping(usage.get(f"{written}_details")).get("reasoning_tokens")),
    )


def _count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def functions_of(api: Api, items: list[Item]) -> list[tuple[str, Item]]:
    """Each function call among these items: its id, and the object that holds its name and arguments."""
    if api == "responses":
        return [(string(item.get("call_id")), item) for item in items if item.get("type") == "function_call"]
    calls = (call for item in items for call in objects(item.get("tool_calls")))
    return [(string(call.get("id")), mapping(call.get("function"))) for call in calls]


def is_message(item: Item) -> bool:
    return item.get("type") == "message" or ("role" in item and not item.get("type"))


def text_of(message: Item) -> tuple[str, bool]:
    """The text of a message of either API, without its reasoning, and whether it is a refusal."""
    content, refusal = message.get("content"), string(message.get("refusal"))
    parts = objects(content)
    texts = (string(part.get("text")) for part in parts if part.get("type") in ("text", "output_text", "input_text"))
    refusal += "".join(string(part.get("refusal")) for part in parts)
    return string(content) + "".join(texts) + refusal, bool(refusal)


# The SDK validates no reply, so any field may be missing, null or of another type.


def mapping(value: object) -> Item:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Item]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""
