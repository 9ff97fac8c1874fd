"""The translator for OpenAI's Chat Completions API.

A history is a list of messages. A reply is one assistant message, which holds its calls in `tool_calls`. Each result
is a message with the role "tool", and must directly follow the message that holds its call.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.schema._strict import Strict
from callwarden.tools._calls import Call, Result
from callwarden.wire._chat_stream import ChatStreamReader
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._json import as_dict, as_dicts, as_text, encode, without_nulls
from callwarden.wire._openai import (
    OpenAITranslator,
    normalize_function,
    read_call,
    read_usage,
    sanitize_function,
    usable_call_id,
)
from callwarden.wire._stream import StreamReader
from callwarden.wire._translator import NO_REPLY, FieldReader, Fields, Request, field_reader
from callwarden.wire._types import Item, PastCall, Reply

_MAX_CALLS_IN_A_MESSAGE = 128  # A model can make more, but the server refuses to take more back in one message.
_ONLY_IN_REPLIES = frozenset({"annotations", "channel", "index"})  # Fields of a message that requests do not have.
_REASONING_FIELDS = frozenset(
    {"reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content"}
)


class ChatTranslator(OpenAITranslator):
    api = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    history_field = b"messages"
    max_call_id_length = 40
    max_tools = 128
    azure_routes_by_model = True

    # Requests

    def _wrap_function(self, function: dict[str, Any]) -> dict[str, Any]:
        return {"type": "function", "function": function}

    def output_fields(self, name: str, conversion: Strict, settings: Mapping[str, Any]) -> Fields:
        json_schema = {"name": name, "schema": conversion.schema, "strict": True}
        return {"response_format": {"type": "json_schema", "json_schema": json_schema}}

    def request_body(self, request: Request, history: Sequence[bytes], *, stream: bool) -> bytes:
        fields, instructions, tools = request
        if stream:
            # A stream reports its usage only when asked to. The user's own `stream_options` take precedence.
            fields = {"stream_options": {"include_usage": True}, **fields, "stream": True}
        if instructions:
            history = [encode({"role": "system", "content": instructions}), *history]
        return self._join_request(fields, history, tools, stream)

    # Replies

    def is_reply(self, body: Mapping[str, Any]) -> bool:
        return isinstance(body.get("choices"), list) and body.get("object") != "chat.completion.chunk"

    def read_reply(self, body: Mapping[str, Any]) -> Reply:
        choices = as_dicts(body["choices"])
        choice = choices[0] if choices else {}
        error = body.get("error") or choice.get("error")
        return Reply(
            translator=self,
            items=[_normalize_message(as_dict(choice.get("message")), body)],
            ending="failed" if error else _ending(choice),
            id=as_text(body.get("id")) or None,
            model=as_text(body.get("model")) or None,
            usage=read_usage(body, "prompt_tokens", "completion_tokens"),
            error=error,
        )

    def stream_reader(self) -> StreamReader:
        return ChatStreamReader()

    # Histories

    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        return [
            read_call(call.get("id"), as_dict(call.get("function")))
            for message in items
            for call in as_dicts(message.get("tool_calls"))
        ]

    def results_in(self, field: FieldReader, unanswered: Sequence[PastCall] = ()) -> Sequence[tuple[object, object]]:
        if field("role") != "tool":
            return ()
        return [(field("tool_call_id"), field("content"))]

    def past_calls_in(self, field: FieldReader) -> Sequence[PastCall]:
        calls = field("tool_calls")
        if not isinstance(calls, list | tuple):
            return ()
        readers = [(call, field_reader(call("function"))) for call in map(field_reader, calls)]
        return [PastCall(call("id"), function("name"), function("arguments")) for call, function in readers]

    def reply_items(self, text: str, calls: Sequence[Call]) -> list[Item]:
        tool_calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
        return [{"role": "assistant", "content": text or None, "tool_calls": tool_calls}]

    def result_item(self, result: Result) -> Item:
        return {"role": "tool", "tool_call_id": result.call_id, "content": result.output}

    def items_between(self, before: Item, after: Item) -> list[Item]:
        # Mistral refuses anything but a reply after results, and many chat templates refuse two user messages in a row.
        follows_results = before.get("role") == "tool" and after.get("role") not in ("tool", "assistant")
        follows_user = before.get("role") == after.get("role") == "user"
        return [self.assistant_message(NO_REPLY)] if follows_results or follows_user else []

    def without_reasoning(self, items: list[Item]) -> list[Item]:
        messages = [_without_reasoning_fields(message) for message in items]
        for message in messages:
            if message.get("tool_calls"):
                message["tool_calls"] = [_without_reasoning_fields(call) for call in as_dicts(message["tool_calls"])]
        return messages

    def _reply_with_results(self, reply: Reply, result_items: list[Item], text: str | None) -> list[Item]:
        [received] = reply.items
        message = {name: value for name, value in received.items() if name not in _ONLY_IN_REPLIES}
        received_calls = message.pop("tool_calls", [])
        if text is not None:
            message["content"] = text
        if "audio" in message:
            message["audio"] = {"id": as_dict(message["audio"]).get("id")}  # A request refers to audio by id alone.
        if not reply.calls:
            # A message without calls must have content. A refusal has none, so its text is given as the content.
            return [{"content": reply.full_text} | message] if reply.full_text else []

        calls = [call | {"function": sanitize_function(call["function"])} for call in received_calls]
        items: list[Item] = []
        for start in range(0, len(calls), _MAX_CALLS_IN_A_MESSAGE):
            end = start + _MAX_CALLS_IN_A_MESSAGE
            items.append({"content": None, **message, "tool_calls": calls[start:end]})
            items += result_items[start:end]
            message = {"role": "assistant"}  # Only the first message carries the text and the reasoning.
        return items

    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        [message] = items
        calls = [call | {"id": next(call_ids)} for call in message["tool_calls"]]
        return [message | {"tool_calls": calls}]


def _ending(choice: Item) -> Ending:
    ending = read_ending(choice.get("finish_reason"))
    if ending not in ("stop", "unstated"):
        return ending
    # OpenRouter also passes on the provider's own word, and may report a normal end where that word does not. As it
    # speaks for many providers, a word that we do not know leaves its own report standing.
    native_ending = read_ending(choice.get("native_finish_reason"))
    if native_ending not in ("stop", "unstated", "cut"):
        return native_ending
    return ending if "message" in choice else "failed"


def _without_reasoning_fields(fields: Item) -> Item:
    return {name: value for name, value in fields.items() if name not in _REASONING_FIELDS}


def _normalize_message(received: Item, body: Mapping[str, Any]) -> Item:
    """A copy of the reply's message in the standard form, with `tool_calls` only if it has function calls."""
    message = without_nulls(received)
    message["role"] = "assistant"
    message.pop("type", None)
    tool_calls = as_dicts(message.pop("tool_calls", None))
    legacy_call = as_dict(message.pop("function_call", None))  # The API's older form, which some servers still use.

    calls = [call for call in tool_calls if call.get("type") != "custom"]  # A custom tool is not a function.
    if not calls and legacy_call.get("name"):
        calls = [{"function": legacy_call}]
    if calls:
        message["tool_calls"] = [_normalize_call(call, body, position) for position, call in enumerate(calls)]
    return message


def _normalize_call(received: Item, body: Mapping[str, Any], position: int) -> Item:
    """A copy with every standard field filled in. Other fields are kept, as they may hold a signature."""
    call = without_nulls(received)
    call.pop("index", None)
    call["id"] = usable_call_id(received.get("id"), body, position)
    call["type"] = "function"
    call["function"] = normalize_function(as_dict(received.get("function")))
    return call
