"""What OpenAI's two APIs, Chat Completions and Responses, have in common.

Many other servers imitate these APIs, each with its own departures. So replies are read leniently, and what is sent
back keeps to what the strictest server accepts.
"""

from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar

from callwarden.tools._calls import Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._calls import arguments_object, arguments_text, derive_id, valid_name
from callwarden.wire._json import as_count, as_dict, as_dicts, as_text, join_request, without_nulls
from callwarden.wire._translator import Fields, Translator
from callwarden.wire._types import Item, Message, Reply, Usage

_TEXT_PARTS = ("text", "output_text", "input_text")
_ID_FIELDS = ("id", "call_id", "tool_call_id")


class OpenAITranslator(Translator):
    """The base of the Chat Completions and Responses translators."""

    sdk = "openai"
    history_field: ClassVar[bytes]
    """The request field that holds the history."""

    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool, all_strict: bool) -> Fields:
        fields: Fields = {}
        if not parallel:
            fields["parallel_tool_calls"] = False
        if isinstance(choice, Tool):
            fields["tool_choice"] = self._wrap_function({"name": choice._wire_name})
        elif choice != "auto":
            fields["tool_choice"] = choice
        return fields

    def tool_definitions(self, tools: Sequence[Tool[..., Any]]) -> list[dict[str, Any]]:
        return [self._wrap_function(tool._definition()) for tool in tools]

    def messages_in(self, items: Sequence[Item]) -> list[Message]:
        return [read_message(item) for item in items if is_message(item)]

    def user_message(self, text: str) -> Item:
        return {"role": "user", "content": text}

    def assistant_message(self, text: str) -> Item:
        return {"role": "assistant", "content": text}

    def turn_items(self, reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
        if text is not None and not reply.calls:
            # Without its text and without calls, nothing of the model's reply needs to go back.
            return [self.assistant_message(text)] if text else []
        result_items = [self.result_item(result) for result in results]
        return self._reply_with_results(reply, result_items, text)

    def with_short_ids(self, item: Item, long_ids: Container[str]) -> Item:
        shortened = _shorten_own_ids(item, long_ids)
        nested_calls = as_dicts(item.get("tool_calls"))
        if nested_calls:
            shortened["tool_calls"] = [_shorten_own_ids(call, long_ids) for call in nested_calls]
        return shortened

    def count_attachments(self, item: Item) -> int:
        if item.get("role") != "user":
            return 0
        return sum(part.get("type") not in _TEXT_PARTS for part in as_dicts(item.get("content")))

    def without_attachments(self, item: Item, notice: str) -> Item:
        if not self.count_attachments(item):
            return item
        text, _ = read_text(item)
        return item | {"content": f"{text}\n{notice}".strip()}

    def _join_request(self, fields: Fields, history: Sequence[bytes], tools: bytes | None, stream: bool) -> bytes:
        fields = without_nulls(fields)  # Servers refuse null, so a setting of None is a way to drop a field.
        if not stream:
            fields.pop("stream_options", None)  # Servers refuse it on a request that is not streamed.
        return join_request(fields, tools, self.history_field, history)

    @abstractmethod
    def _wrap_function(self, function: dict[str, Any]) -> dict[str, Any]:
        """A function's fields as they stand in `tools` and in `tool_choice`."""

    @abstractmethod
    def _reply_with_results(self, reply: Reply, result_items: list[Item], text: str | None) -> list[Item]:
        """The part of `turn_items` that differs between the two APIs."""


# Messages and usage


def is_message(item: Item) -> bool:
    return item.get("type") == "message" or ("role" in item and not item.get("type"))


def read_message(item: Item) -> Message:
    text, is_refusal = read_text(item)
    return Message(item.get("role") == "user", text, is_refusal, item.get("phase") == "commentary")


def read_text(message: Item) -> tuple[str, bool]:
    """The text of a message, without its reasoning, and whether it is a refusal. Content is text or a list of parts."""
    content = message.get("content")
    text = as_text(content)
    refusal = as_text(message.get("refusal"))
    for part in as_dicts(content):
        if part.get("type") in _TEXT_PARTS:
            text += as_text(part.get("text"))
        refusal += as_text(part.get("refusal"))
    return text + refusal, bool(refusal)


def read_usage(body: Mapping[str, Any], input_field: str, output_field: str) -> Usage:
    """The two APIs count the same things, under different names."""
    usage = as_dict(body.get("usage"))
    input_details = as_dict(usage.get(f"{input_field}_details"))
    output_details = as_dict(usage.get(f"{output_field}_details"))
    return Usage(
        input_tokens=as_count(usage.get(input_field)),
        output_tokens=as_count(usage.get(output_field)),
        cached_tokens=as_count(input_details.get("cached_tokens")),
        reasoning_tokens=as_count(output_details.get("reasoning_tokens")),
    )


# A call's function: the object that holds its name and its arguments


def read_call(call_id: object, function: Item) -> Call:
    return Call(id=as_text(call_id), name=as_text(function.get("name")), arguments=as_text(function.get("arguments")))


def normalize_function(function: Item) -> Item:
    """A copy whose name and arguments are text."""
    return function | {"name": as_text(function.get("name")), "arguments": arguments_text(function.get("arguments"))}


def sanitize_function(function: Item) -> Item:
    """A copy with a valid name and valid arguments, to send back in the history."""
    arguments = "{}" if arguments_object(function["arguments"]) is None else function["arguments"]
    return function | {"name": valid_name(function["name"]), "arguments": arguments}


# Call ids


def usable_call_id(sent: object, body: Mapping[str, Any], position: int) -> str:
    """The id that the server sent. If it sent none, one that is the same each time that this reply is read."""
    if isinstance(sent, str) and sent.strip():
        return sent
    created = body.get("created") or body.get("created_at")
    return derive_id(body.get("id"), created, position)


def _shorten_own_ids(fields: Item, long_ids: Container[str]) -> Item:
    short_ids = {name: derive_id(fields[name]) for name in _ID_FIELDS if as_text(fields.get(name)) in long_ids}
    return fields | short_ids
