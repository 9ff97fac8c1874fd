"""The translator for Gemini's generateContent API.

A history is a list of contents, each with the role "user" or "model" and a list of parts. A reply is one content, whose
calls are `functionCall` parts. Their results are `functionResponse` parts, all in the next content.

A call often has no id, and the server then pairs the results with the calls by their order. The library needs an id,
so one is derived from the call itself, and is never sent. The same call gives the same id in a reply and in a history.

The API takes each field's name in camelCase, as its replies have it, or in snake_case, as the SDK's objects do.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from callwarden.schema._dialects import for_gemini
from callwarden.schema._names import wire_name
from callwarden.schema._strict import Strict
from callwarden.tools._calls import Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._calls import arguments_text, derive_id, valid_arguments, valid_name
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._gemini_stream import GeminiStreamReader
from callwarden.wire._json import as_count, as_dict, as_dicts, as_text, join_request, without_nulls
from callwarden.wire._stream import StreamReader
from callwarden.wire._translator import (
    NO_REPLY,
    FieldReader,
    Fields,
    Request,
    Translator,
    field_reader,
    schema_in_words,
)
from callwarden.wire._types import Feature, Item, Message, PastCall, Reply, Usage

_DERIVED_ID_PREFIX = "no-id-"
# Gemini 3 refuses a call without a signature. For a call that it did not make, Google documents this value in its
# place: "skip_thought_signature_validator", in base64.
_NO_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
_SIGNATURE_FIELDS = ("thoughtSignature", "thought_signature")
_GO_ON = "(Go on.)"

# Any other setting belongs in `generationConfig`. The SDK's own `config` mixes the two kinds in the same way.
_REQUEST_FIELDS = frozenset(
    {"toolConfig", "safetySettings", "cachedContent", "labels", "serviceTier", "modelArmorConfig", "store"}
)
_MODES = {"none": "NONE", "required": "ANY"}

# A name must start with a letter or `_`. One that does not gets a `_` in front, and so does any that looks as if it
# had, so that two tools never share a name.
_NEEDS_PREFIX = re.compile(r"_*[0-9-]")


class GeminiTranslator(Translator):
    api = "gemini"
    title = "Gemini"
    sdk = "gemini"
    path = ":generateContent"
    keeps_tools_when_correcting = True
    takes_bare_text = True
    reserved_settings = {  # noqa: RUF012 (it is never changed)
        "contents": "give the prompt to run()",
        **dict.fromkeys(["systemInstruction", "system_instruction"], "give it to Agent as instructions"),
        **dict.fromkeys(["toolConfig", "tool_config"], "give tool_choice to run()"),
        **dict.fromkeys(["candidateCount", "candidate_count"], "the agent reads one reply a turn"),
        "automatic_function_calling": "the runtime runs the calls",
        "http_options": "set it on the client",
        "config": "put its fields in settings itself",
    }

    # Requests

    def tool_definitions(self, tools: Sequence[Tool[..., Any]]) -> list[dict[str, Any]]:
        return [{"functionDeclarations": [_declaration(tool) for tool in tools]}] if tools else []

    def sent_schemas(self, conversion: Strict) -> list[dict[str, Any]]:
        return [for_gemini(conversion)]

    def tool_name(self, sent: str) -> str:
        return _read_name(sent)

    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool, all_strict: bool) -> Fields:
        config: dict[str, Any]
        if isinstance(choice, Tool):
            config = {"mode": "ANY", "allowedFunctionNames": [_sent_name(choice._wire_name)]}
        elif choice != "auto":
            config = {"mode": _MODES[choice]}
        elif all_strict:
            config = {"mode": "VALIDATED"}  # This is Gemini's strict mode, which holds for all the tools or for none.
        else:
            return {}
        return {"toolConfig": {"functionCallingConfig": config}}

    def output_fields(self, name: str, conversion: Strict, settings: Mapping[str, Any]) -> Fields:
        return {"responseMimeType": "application/json", "responseJsonSchema": for_gemini(conversion)}

    def request_body(self, request: Request, history: Sequence[bytes], *, stream: bool) -> bytes:
        """The model's name, and whether to stream, go in the URL."""
        given = _with_camel_case_keys(request.fields | {"model": None})
        texts = [text for text in (request.instructions, given.pop("systemInstruction", None)) if text]
        generation = _with_camel_case_keys(as_dict(given.pop("generationConfig", None)))
        fields: Fields = {}
        for name, value in given.items():
            (fields if name in _REQUEST_FIELDS else generation)[name] = value
        if generation:
            fields["generationConfig"] = generation
        if texts:
            fields["systemInstruction"] = {"parts": [{"text": text} for text in texts]}
        return join_request(fields, request.tools, b"contents", history)

    def without_feature(self, request: Request, feature: Feature) -> Request | None:
        fields = dict(request.fields)
        if feature == "constrained_output" and "responseJsonSchema" in fields:
            # Models before Gemini 3 refuse a JSON answer in a request that has tools.
            fields.pop("responseMimeType", None)
            fields["systemInstruction"] = schema_in_words(fields.pop("responseJsonSchema"))
            return request._replace(fields=fields)
        config = as_dict(as_dict(fields.pop("toolConfig", None)).get("functionCallingConfig"))
        return request._replace(fields=fields) if config.get("mode") in ("ANY", "VALIDATED") else None

    # Replies

    def is_reply(self, body: Mapping[str, Any]) -> bool:
        field = _reader(body)
        return isinstance(field("candidates"), list) or bool(field("promptFeedback") or field("usageMetadata"))

    def read_reply(self, body: Mapping[str, Any]) -> Reply:
        field = _reader(body)
        candidates = as_dicts(field("candidates"))
        candidate = _reader(candidates[0] if candidates else {})
        parts = [_with_camel_case_keys(part) for part in _parts(as_dict(candidate("content")))]
        is_blocked = not candidates and bool(_reader(field("promptFeedback"))("blockReason"))

        ending: Ending = read_ending(candidate("finishReason"))
        error = None
        if is_blocked:
            ending = "content_filter"
        elif not candidates:
            ending = "failed"
        elif candidate("finishReason") == "MISSING_THOUGHT_SIGNATURE":
            ending = "failed"
            error = {"code": "missing_thought_signature", "message": "A call lacks its thought signature."}
        elif any(call("partialArgs") or call("willContinue") for call in _members(parts, "functionCall")):
            ending = "cut"  # Vertex sends arguments in pieces if it is asked to. No piece is the whole call.
        return Reply(
            translator=self,
            items=[{"role": "model", "parts": parts}],
            ending=ending,
            error=error,
            id=as_text(field("responseId")) or None,
            model=as_text(field("modelVersion")) or None,
            usage=_read_usage(_reader(field("usageMetadata"))),
            input_was_blocked=is_blocked,
        )

    def stream_reader(self) -> StreamReader:
        return GeminiStreamReader()

    # Reading a history

    def is_item(self, value: object) -> bool:
        if isinstance(value, Mapping):
            field = _reader(value)
            return any(map(field, ("parts", "text", "functionCall", "functionResponse", "inlineData", "fileData")))
        # The SDK takes its contents, parts and files alike as members of a history, but not a whole reply.
        return hasattr(value, "to_json_dict") and not (hasattr(value, "candidates") or hasattr(value, "content"))

    def messages_in(self, items: Sequence[Item]) -> list[Message]:
        messages = []
        for item in items:
            parts = _parts(item)
            if parts and len(_members(parts, "functionResponse")) == len(parts):
                continue
            text = "".join([part["text"] for part in parts if _is_spoken(part)])
            messages.append(Message(item.get("role") != "model", text, False, False))
        return messages

    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        return [
            Call(id=str(call.id), name=str(call.name), arguments=arguments_text(call.arguments))
            for item in items
            for call in _calls(_parts(item))
        ]

    def results_in(self, field: FieldReader, unanswered: Sequence[PastCall] = ()) -> Sequence[tuple[object, object]]:
        responses = _members(_parts_of_any(field), "functionResponse")
        if not responses:
            return ()
        named_ids = {response("id") for response in responses}
        waiting = [call for call in unanswered if call.id not in named_ids]
        results = []
        for response in responses:
            call_id = response("id")
            if not call_id:
                name = _read_name(as_text(response("name")))
                call = next((call for call in waiting if wire_name(str(call.name)) == wire_name(name)), None)
                call_id = _DERIVED_ID_PREFIX if call is None else waiting.pop(waiting.index(call)).id
            results.append((call_id, _output_text(response("response"))))
        return results

    def past_calls_in(self, field: FieldReader) -> Sequence[PastCall]:
        return _calls(_parts_of_any(field))

    # Building a history

    def prompt_item(self, item: Item) -> Item:
        if "parts" in item:
            return item
        if "role" not in item:
            return {"role": "user", "parts": [item]}  # The SDK takes a bare part as the user's.
        content = item.get("content")
        blocks = [{"text": content}] if isinstance(content, str) else as_dicts(content)
        if not blocks or not all(map(_is_spoken, blocks)):
            raise TypeError('A message for Gemini has "parts", or else only text as its "content".')
        role = "model" if item["role"] in ("assistant", "model") else "user"
        return {"role": role, "parts": [{"text": block["text"]} for block in blocks]}

    def user_message(self, text: str) -> Item:
        return {"role": "user", "parts": [{"text": text}]}

    def assistant_message(self, text: str) -> Item:
        return {"role": "model", "parts": [{"text": text}]}

    def result_item(self, result: Result) -> Item:
        name = result.tool if result.code == "UNKNOWN_TOOL" else _sent_name(wire_name(result.tool))
        return _response_part(name, result)

    def reply_items(self, text: str, calls: Sequence[Call]) -> list[Item]:
        functions = [{"name": _sent_name(valid_name(call.name)), "args": call.arguments} for call in calls]
        return [{"role": "model", "parts": [{"text": text}, *({"functionCall": each} for each in functions)]}]

    def turn_items(self, reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
        parts = [_valid_call(part) if "functionCall" in part else part for item in reply.items for part in _parts(item)]
        if text is not None:
            parts = [part for part in parts if "functionCall" in part or not _is_spoken(part)]
            first_call = next((index for index, part in enumerate(parts) if "functionCall" in part), len(parts))
            parts.insert(first_call, {"text": text})
        # The server refuses a content or a part that is empty. An empty text that carries a signature is not.
        parts = [part for part in parts if any(part.values())]
        has_substance = reply.calls or any("text" not in part or (_is_spoken(part) and part["text"]) for part in parts)

        items = [{"role": "model", "parts": parts}] if has_substance else []
        if results:
            names = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
            items.append({"role": "user", "parts": list(map(_response_part, names, results))})
        return items

    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        [content] = items
        parts = []
        for part in content["parts"]:
            call_id = next(call_ids) if "functionCall" in part else None
            has_own_id = call_id is not None and part["functionCall"].get("id")
            parts.append(part | {"functionCall": part["functionCall"] | {"id": call_id}} if has_own_id else part)
        return [content | {"parts": parts}]

    def items_between(self, before: Item, after: Item) -> list[Item]:
        # Results must be followed by the model's reply, and a call must follow the user's message or results.
        if after.get("role") == "model":
            return [self.user_message(_GO_ON)] if before.get("role") == "model" else []
        return [self.assistant_message(NO_REPLY)] if _members(_parts(before), "functionResponse") else []

    def without_reasoning(self, items: list[Item]) -> list[Item]:
        kept = []
        for item in items:
            parts = [_unsigned(part) for part in _parts(item) if not part.get("thought")]
            parts = [part for part in parts if any(part.values())]
            first_call = next((part for part in parts if _reader(part)("functionCall")), None)
            if first_call is not None:
                first_call["thoughtSignature"] = _NO_SIGNATURE
            if parts:
                kept.append(item | {"parts": parts})
        return kept

    def count_attachments(self, item: Item) -> int:
        return sum(map(_is_attachment, _parts(item))) if item.get("role") != "model" else 0

    def without_attachments(self, item: Item, notice: str) -> Item:
        if not self.count_attachments(item):
            return item
        return item | {"parts": [*(part for part in _parts(item) if not _is_attachment(part)), {"text": notice}]}


# Names


def _sent_name(name: str) -> str:
    return f"_{name}" if _NEEDS_PREFIX.match(name) else name


def _read_name(name: str) -> str:
    return name.removeprefix("_") if _NEEDS_PREFIX.match(name) else name


@lru_cache(maxsize=256)
def _camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


@lru_cache(maxsize=256)
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", name)


def _with_camel_case_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """A copy with its own keys in camelCase, and without its nulls."""
    return {_camel_case(name): value for name, value in fields.items() if value is not None}


def _reader(value: object) -> FieldReader:
    """Reads a field of a dict or of an SDK object by its camelCase name, in whichever spelling it has."""
    field = field_reader(value)

    def read(name: str) -> Any:
        found = field(_snake_case(name))
        return field(name) if found is None and isinstance(value, dict | Mapping) else found

    return read


# Parts


def _parts(content: Item) -> list[Item]:
    return as_dicts(content.get("parts"))


def _parts_of_any(field: FieldReader) -> Sequence[object]:
    """The parts of one member of an application's history, which is a content or a single part."""
    parts = field("parts")
    if isinstance(parts, list | tuple):
        return parts
    if field("role") is not None or field("type") is not None:
        return ()  # It is an item of another API.
    return [{name: field(name) or field(_snake_case(name)) for name in ("functionCall", "functionResponse")}]


def _members(parts: Sequence[object], name: str) -> list[FieldReader]:
    """The field of this name, from each part that has it."""
    found = [_reader(part)(name) for part in parts]
    return [_reader(member) for member in found if member is not None]


def _is_spoken(part: Item) -> bool:
    """Whether the part is text for the user, as opposed to a summary of the model's thoughts."""
    return isinstance(part.get("text"), str) and not part.get("thought")


def _is_attachment(part: Item) -> bool:
    field = _reader(part)
    return bool(field("inlineData") or field("fileData"))


def _unsigned(part: Item) -> Item:
    return {name: value for name, value in part.items() if name not in _SIGNATURE_FIELDS}


# Calls and results


def _declaration(tool: Tool[..., Any]) -> dict[str, Any]:
    conversion = tool._conversion
    schema = for_gemini(conversion) if conversion else without_nulls(tool._parameters.wire | {"$schema": None})
    return {"name": _sent_name(tool._wire_name), "description": tool.description, "parametersJsonSchema": schema}


def _calls(parts: Sequence[object]) -> list[PastCall]:
    calls = []
    for position, call in enumerate(_members(parts, "functionCall")):
        name = _read_name(as_text(call("name")))
        arguments = {} if call("args") is None else call("args")
        call_id = as_text(call("id")).strip()
        if not call_id:
            call_id = _DERIVED_ID_PREFIX + derive_id(position, name, json.dumps(arguments, sort_keys=True, default=str))
        calls.append(PastCall(call_id, name, arguments))
    return calls


def _valid_call(part: Item) -> Item:
    call = as_dict(part["functionCall"])
    name = _sent_name(valid_name(_read_name(as_text(call.get("name")))))
    valid = {"id": as_text(call.get("id")).strip() or None, "name": name, "args": valid_arguments(call.get("args"))}
    return part | {"functionCall": without_nulls(valid)}


def _response_part(name: str, result: Result) -> Item:
    # The envelope stays text. As an object, its numbers would become doubles, and a "$ref" key would name a file.
    # An unknown outcome is not put under "error", or the model would report it as a failure.
    response = {"name": name, "response": {"error" if result.status == "failed" else "output": result.output}}
    if not result.call_id.startswith(_DERIVED_ID_PREFIX):
        response["id"] = result.call_id
    return {"functionResponse": response}


def _output_text(response: object) -> str:
    """A result as text, whether `to_item` wrote it or the application put the envelope there in a way of its own."""
    if isinstance(response, Mapping) and len(response) == 1:
        [response] = response.values()
    return response if isinstance(response, str) else json.dumps(response, default=str)


def _read_usage(field: FieldReader) -> Usage:
    """The server counts thoughts apart from the reply, and the results of its own tools apart from the prompt."""
    thoughts = as_count(field("thoughtsTokenCount"))
    return Usage(
        input_tokens=as_count(field("promptTokenCount")) + as_count(field("toolUsePromptTokenCount")),
        output_tokens=as_count(field("candidatesTokenCount")) + thoughts,
        cached_tokens=as_count(field("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )
