"""The translator for Anthropic's Messages API.

A history is a list of user and assistant messages, each a list of blocks. A reply is one assistant message, whose
calls are `tool_use` blocks. Their results are `tool_result` blocks, all at the start of the next user message.

A thinking block is signed over everything that came before it in its request. See `binds_reasoning`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.schema._dialects import all_for_anthropic, for_anthropic
from callwarden.schema._strict import Strict
from callwarden.tools._calls import Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire import _anthropic_tools
from callwarden.wire._anthropic_stream import AnthropicStreamReader
from callwarden.wire._calls import arguments_text, derive_id, valid_arguments, valid_name
from callwarden.wire._endings import read_ending
from callwarden.wire._json import as_count, as_dict, as_dicts, as_text, encode, join_request, without_nulls
from callwarden.wire._stream import StreamReader
from callwarden.wire._translator import FieldReader, Fields, Request, Translator, field_reader, schema_in_words
from callwarden.wire._types import Feature, Item, Message, PastCall, Reply, Usage

# The API requires `max_tokens`. This leaves room for thinking, and can still be written within the SDK's timeout.
_DEFAULT_MAX_TOKENS = 16_384
_CACHE_MARK = {"type": "ephemeral"}
_THINKING_BLOCKS = ("thinking", "redacted_thinking")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class AnthropicTranslator(Translator):
    api = "anthropic"
    title = "Anthropic's Messages API"
    sdk = "anthropic"
    path = "/v1/messages"
    keeps_tools_when_correcting = True
    binds_reasoning = True
    reserved_settings = {"system": "give it to Agent as instructions"}  # noqa: RUF012 (it is never changed)

    # Requests

    def tool_definitions(self, tools: Sequence[Tool[..., Any]]) -> list[dict[str, Any]]:
        return _anthropic_tools.definitions(tools)

    def sent_schemas(self, conversion: Strict) -> list[dict[str, Any]]:
        return [_anthropic_tools.schema_with_wire_keys(schema) for schema in all_for_anthropic(conversion)]

    def strict_exceptions(self, conversions: Sequence[Strict]) -> list[str | None]:
        return [each.not_strict_because for each in for_anthropic(conversions)]

    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool, all_strict: bool) -> Fields:
        if choice == "auto" and parallel:
            return {}
        written: dict[str, Any]
        written = (
            {"type": "tool", "name": choice._wire_name} if isinstance(choice, Tool) else {"type": _CHOICES[choice]}
        )
        if not parallel and choice != "none":
            written["disable_parallel_tool_use"] = True
        return {"tool_choice": written}

    def output_fields(self, name: str, conversion: Strict, settings: Mapping[str, Any]) -> Fields:
        [(schema, not_strict_because)] = for_anthropic([conversion])
        if not_strict_because:
            return {"system": schema_in_words(schema)}
        # The format goes inside `output_config`, where the user may have settings of their own, such as effort.
        output_format = {"type": "json_schema", "schema": schema}
        return {"output_config": as_dict(settings.get("output_config")) | {"format": output_format}}

    def request_body(self, request: Request, history: Sequence[bytes], *, stream: bool) -> bytes:
        thinking_budget = as_count(as_dict(request.fields.get("thinking")).get("budget_tokens"))
        defaults = {"max_tokens": _DEFAULT_MAX_TOKENS + thinking_budget, "cache_control": _CACHE_MARK}
        fields = without_nulls(defaults | request.fields)
        if stream:
            fields["stream"] = True

        # The marks go on blocks, because Bedrock refuses the request's own `cache_control` field on some models.
        mark = fields.pop("cache_control", None)
        if any(b'"cache_control"' in item for item in history):
            mark = None  # The prompt has marks of its own, and a request may have only four.

        # The server reads the tools, the system prompt and the messages, in that order. One mark after the first two
        # serves every conversation, and one after the last message serves the next turn of this one.
        tools = request.tools
        texts = [text for text in (request.instructions, fields.pop("system", None)) if text and text.strip()]
        if texts:
            fields["system"] = _marked([_text_block(text) for text in texts], mark)
        elif tools and mark:
            tools = b'%b,"cache_control":%b}]' % (tools.removesuffix(b"}]"), encode(mark))
        if history and mark:
            last = json.loads(history[-1])
            history = [*history[:-1], encode(last | {"content": _marked(_blocks(last), mark)})]
        return join_request(fields, tools, b"messages", history)

    def without_feature(self, request: Request, feature: Feature) -> Request | None:
        fields = request.fields
        if feature == "forced_call":
            choice = as_dict(fields.get("tool_choice"))
            if choice.get("type") not in ("any", "tool"):
                return None
            free_choice = without_nulls(choice | {"type": "auto", "name": None})
            return request._replace(fields=fields | {"tool_choice": free_choice})

        # The strict tools and the answer's format share one set of limits. The tools give way first.
        tools = request.tools and _anthropic_tools.without_strict(request.tools)
        if tools != request.tools:
            return request._replace(tools=tools)
        config = dict(as_dict(fields.get("output_config")))
        schema = as_dict(config.pop("format", None)).get("schema")
        if schema is None:
            return None
        return request._replace(fields=fields | {"output_config": config or None, "system": schema_in_words(schema)})

    # Replies

    def is_reply(self, body: Mapping[str, Any]) -> bool:
        return isinstance(body.get("content"), list) and "stop_reason" in body

    def read_reply(self, body: Mapping[str, Any]) -> Reply:
        blocks = [without_nulls(block) for block in as_dicts(body["content"])]
        calls = [block for block in blocks if _is_call(block)]
        for position, call in enumerate(calls):
            call["id"] = as_text(call.get("id")).strip() or derive_id(body.get("id"), position)
        message = {"role": "assistant", "content": blocks}
        ending = read_ending(body["stop_reason"])
        is_refusal = body["stop_reason"] == "refusal" and not calls
        if is_refusal:
            # A stored reply is its items, so the message must say that it is a refusal. `turn_items` leaves this out.
            message["stop_reason"] = "refusal"
            ending = "stop"
        return Reply(
            translator=self,
            items=[message],
            ending=ending,
            id=as_text(body.get("id")) or None,
            model=as_text(body.get("model")) or None,
            usage=_read_usage(as_dict(body.get("usage"))),
            input_was_blocked=is_refusal and not blocks,
        )

    def stream_reader(self) -> StreamReader:
        return AnthropicStreamReader()

    # Reading a history

    def messages_in(self, items: Sequence[Item]) -> list[Message]:
        messages = []
        for item in items:
            blocks = _blocks(item)
            if blocks and all(block.get("type") == "tool_result" for block in blocks):
                continue
            text = "".join([as_text(block.get("text")) for block in blocks if block.get("type") == "text"])
            messages.append(Message(item.get("role") == "user", text, item.get("stop_reason") == "refusal", False))
        return messages

    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        return [
            Call(
                id=as_text(block.get("id")),
                name=as_text(block.get("name")),
                arguments=arguments_text(_anthropic_tools.with_declared_keys(block.get("input"))),
            )
            for item in items
            for block in _blocks(item)
            if _is_call(block)
        ]

    def results_in(self, field: FieldReader, unanswered: Sequence[PastCall] = ()) -> Sequence[tuple[object, object]]:
        return [(block("tool_use_id"), block("content")) for block in _blocks_of_type(field, "tool_result")]

    def past_calls_in(self, field: FieldReader) -> Sequence[PastCall]:
        return [
            PastCall(block("id"), block("name"), _anthropic_tools.with_declared_keys(block("input")))
            for block in _blocks_of_type(field, "tool_use")
        ]

    # Building a history

    def prompt_item(self, item: Item) -> Item:
        # Only a block can carry a cache mark, and a message must not change its form when the mark moves on.
        return item | {"content": _blocks(item)} if isinstance(item.get("content"), str) else item

    def user_message(self, text: str) -> Item:
        return {"role": "user", "content": [_text_block(text)]}

    def assistant_message(self, text: str) -> Item:
        return {"role": "assistant", "content": [_text_block(text)]}

    def result_item(self, result: Result) -> Item:
        block: Item = {"type": "tool_result", "tool_use_id": result.call_id, "content": result.output}
        if result.status == "failed":  # An unknown outcome is not marked, or the model would report it as a failure.
            block["is_error"] = True
        return block

    def reply_items(self, text: str, calls: Sequence[Call]) -> list[Item]:
        blocks = [_text_block(text)]
        for call in calls:
            arguments = _anthropic_tools.with_wire_keys(valid_arguments(call.arguments))
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        return [{"role": "assistant", "content": blocks}]

    def turn_items(self, reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
        blocks = [_valid_call(block) if _is_call(block) else block for item in reply.items for block in _blocks(item)]
        if text is not None:
            blocks = [block for block in blocks if block.get("type") != "text"]
            first_call = next((index for index, block in enumerate(blocks) if _is_call(block)), len(blocks))
            blocks.insert(first_call, _text_block(text))
        # The server refuses blank text, and a message that ends in thinking, as one that was cut can.
        blocks = [block for block in blocks if block.get("type") != "text" or as_text(block.get("text")).strip()]
        while blocks and blocks[-1].get("type") in _THINKING_BLOCKS:
            blocks.pop()

        items = [{"role": "assistant", "content": blocks}] if blocks else []
        if results:
            items.append({"role": "user", "content": [self.result_item(result) for result in results]})
        return items

    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        [message] = items
        blocks = [block | {"id": next(call_ids)} if _is_call(block) else block for block in message["content"]]
        return [message | {"content": blocks}]

    def without_reasoning(self, items: list[Item]) -> list[Item]:
        kept = []
        for item in items:
            blocks = _blocks(item)
            others = [block for block in blocks if block.get("type") not in _THINKING_BLOCKS]
            if len(others) == len(blocks):
                kept.append(item)
            elif others:
                kept.append(item | {"content": others})
        return kept

    def count_attachments(self, item: Item) -> int:
        return sum(map(_is_attachment, _blocks(item))) if item.get("role") == "user" else 0

    def without_attachments(self, item: Item, notice: str) -> Item:
        if not self.count_attachments(item):
            return item
        return item | {"content": [*(each for each in _blocks(item) if not _is_attachment(each)), _text_block(notice)]}


def _text_block(text: str) -> Item:
    return {"type": "text", "text": text}


def _blocks(message: Item) -> list[Item]:
    """A message's content is a list of blocks, or text that stands for one block."""
    content = message.get("content")
    return [_text_block(content)] if isinstance(content, str) else as_dicts(content)


def _blocks_of_type(field: FieldReader, kind: str) -> list[FieldReader]:
    """Like `_blocks`, for a message or a single block, which may be an object of the SDK."""
    content = field("content")
    if field("type") == kind:
        return [field]
    if not isinstance(content, list | tuple):
        return []
    return [block for block in map(field_reader, content) if block("type") == kind]


def _is_call(block: Item) -> bool:
    return block.get("type") == "tool_use"


def _is_attachment(block: Item) -> bool:
    return block.get("type") not in ("text", "tool_result")


def _valid_call(block: Item) -> Item:
    return block | {"name": valid_name(as_text(block.get("name"))), "input": valid_arguments(block.get("input"))}


def _marked(blocks: list[Item], mark: object) -> list[Item]:
    """The blocks, with a mark that asks the server to cache the request up to the last of them."""
    if not (mark and blocks):
        return blocks
    return [*blocks[:-1], blocks[-1] | {"cache_control": mark}]


def _read_usage(usage: Item) -> Usage:
    """The server's `input_tokens` leaves out those that it read from its cache or wrote to it."""
    cached = as_count(usage.get("cache_read_input_tokens"))
    return Usage(
        input_tokens=as_count(usage.get("input_tokens")) + as_count(usage.get("cache_creation_input_tokens")) + cached,
        output_tokens=as_count(usage.get("output_tokens")),
        cached_tokens=cached,
        reasoning_tokens=as_count(as_dict(usage.get("output_tokens_details")).get("thinking_tokens")),
    )
