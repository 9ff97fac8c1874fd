"""What OpenAI's two APIs, Chat Completions and Responses, have in common.

Many other servers imitate these APIs, each with its own departures. So replies are read leniently, and what is sent
back keeps to what the strictest server accepts.
"""

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NoReturn

from callwarden.tools._calls import Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._json import as_count, as_dict, as_dicts, as_text, encode, without_nulls
from callwarden.wire._openai_errors import read_failure
from callwarden.wire._translator import Fields, Translator
from callwarden.wire._types import Failure, Item, Message, Reply, Usage

_TEXT_PARTS = ("text", "output_text", "input_text")
_ID_FIELDS = ("id", "call_id", "tool_call_id")
_NOT_ALLOWED_IN_A_NAME = re.compile("[^a-zA-Z0-9_-]")
_MAX_NAME_LENGTH = 64
_MAX_ARGUMENTS_LENGTH = 1_000_000  # Longer arguments were refused by validation, and would only fill the context.


class OpenAITranslator(Translator):
    """The base of the Chat Completions and Responses translators."""

    provider = "openai"
    history_field: ClassVar[bytes]
    """The request field that holds the history."""

    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool) -> Fields:
        fields: Fields = {}
        if not parallel:
            fields["parallel_tool_calls"] = False
        if isinstance(choice, Tool):
            fields["tool_choice"] = self._wrap_function({"name": choice._wire_name})
        elif choice != "auto":
            fields["tool_choice"] = choice
        return fields

    def tool_definition(self, tool: Tool[..., Any]) -> dict[str, Any]:
        return self._wrap_function(tool._definition())

    def read_failure(self, error: object, *, status: int | None, headers: Mapping[str, str], now: float) -> Failure:
        return read_failure(error, status=status, headers=headers, now=now)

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

    def with_distinct_ids(self, reply: Reply) -> list[Item]:
        if len({call.id for call in reply.calls}) == len(reply.calls):
            return reply.items
        return self._with_call_ids(reply.items, _distinct_ids(reply))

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
        """Encode the fields, and splice in the tools and the history, which are already encoded."""
        fields = without_nulls(fields)  # Servers refuse null, so a setting of None is a way to drop a field.
        if not stream:
            fields.pop("stream_options", None)  # Servers refuse it on a request that is not streamed.
        open_object = encode(fields).removesuffix(b"}")
        tools_field = b',"tools":' + tools if tools else b""
        return b'%b%b,"%b":[%b]}' % (open_object, tools_field, self.history_field, b",".join(history))

    @abstractmethod
    def _wrap_function(self, function: dict[str, Any]) -> dict[str, Any]:
        """A function's fields as they stand in `tools` and in `tool_choice`."""

    @abstractmethod
    def _reply_with_results(self, reply: Reply, result_items: list[Item], text: str | None) -> list[Item]:
        """The part of `turn_items` that differs between the two APIs."""

    @abstractmethod
    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        """A copy of a reply's items in which the calls have these ids, in order."""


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
    """A copy whose name and arguments are text. Servers send arguments as text, as an object, blank or not at all."""
    arguments = function.get("arguments")
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments, ensure_ascii=False)
    if not arguments or arguments.isspace():
        arguments = "{}"
    return function | {"name": as_text(function.get("name")), "arguments": arguments}


def sanitize_function(function: Item) -> Item:
    """A copy with a valid name and valid arguments, to send back in the history.

    Some servers parse the calls in a history, and would refuse the whole request over the model's own mistake.
    """
    name = _NOT_ALLOWED_IN_A_NAME.sub("_", function["name"][:_MAX_NAME_LENGTH]) or "_"
    arguments = function["arguments"] if _is_json_object(function["arguments"]) else "{}"
    return function | {"name": name, "arguments": arguments}


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT_JSON = json.JSONDecoder(parse_constant=_reject_constant)  # Python accepts NaN and Infinity, but JSON does not.


def _is_json_object(text: str) -> bool:
    if len(text) > _MAX_ARGUMENTS_LENGTH:
        return False
    try:
        return isinstance(_STRICT_JSON.decode(text), dict)
    except (ValueError, RecursionError):
        return False


# Call ids


def usable_call_id(sent: object, body: Mapping[str, Any], position: int) -> str:
    """The id that the server sent. If it sent none, one that is the same each time that this reply is read."""
    if isinstance(sent, str) and sent.strip():
        return sent
    created = body.get("created") or body.get("created_at")
    return _derive_id(body.get("id"), created, position)


def _derive_id(*seed: object) -> str:
    """A hash of the seed in nine letters and digits, the only form that every server and chat template accepts."""
    return hashlib.sha256(ascii(seed).encode()).hexdigest()[:9]


def _distinct_ids(reply: Reply) -> Iterator[str]:
    """An id for each call of the reply: its own, unless an earlier call has taken that."""
    taken: set[str] = set()
    for call in reply.calls:
        call_id = _derive_id(reply.id, call.id, len(taken)) if call.id in taken else call.id
        taken.add(call_id)
        yield call_id


def _shorten_own_ids(fields: Item, long_ids: Container[str]) -> Item:
    short_ids = {name: _derive_id(fields[name]) for name in _ID_FIELDS if as_text(fields.get(name)) in long_ids}
    return fields | short_ids
