"""How the scripted model imitates Gemini's generateContent API, on its own server or on Vertex.

Like Gemini 2, it gives a call no id unless the script does. Like Gemini 3, it signs the first call of each reply, and
refuses a history in which a call since the user's last message has lost its signature.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.testing._api import INPUT_TOKENS, OUTPUT_TOKENS, Json, ScriptedApi, arguments_value, stream_fragments
from callwarden.testing._steps import HttpReply, Message

_ROUTE = re.compile(r"/(?P<model>[^/]+):(?P<method>generateContent|streamGenerateContent)$")
_REQUEST_FIELDS = frozenset(
    {
        *("model", "stream", "contents", "tools", "toolConfig", "systemInstruction", "generationConfig"),
        *("safetySettings", "cachedContent", "labels", "serviceTier", "modelArmorConfig", "store"),
    }
)


class ScriptedGemini(ScriptedApi):
    gives_call_ids = False

    def serves(self, route: str) -> bool:
        return _ROUTE.search(route) is not None

    def fields_in_route(self, route: str) -> Json:
        match = _ROUTE.search(route)
        assert match is not None
        return {"model": match["model"]} | ({"stream": True} if match["method"] != "generateContent" else {})

    def history_problems(self, request: Mapping[str, Any], inherited_call_ids: Sequence[str]) -> Iterator[str]:
        """The content that follows a reply's calls must answer them all, in order."""
        for name in request.keys() - _REQUEST_FIELDS:
            yield f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
        for tool in request.get("tools") or ():
            for declaration in tool.get("functionDeclarations") or ():
                if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", declaration["name"]):
                    yield "Invalid function name. Must start with a letter or an underscore."

        contents = request.get("contents") or []
        if not contents or contents[-1].get("role") == "model":
            yield "contents: Requests ending with a model turn are not supported."
        previous: Json = {"role": "model", "parts": []}
        unsigned = None
        for index, content in enumerate(contents):
            for problem in _content_problems(content, previous):
                yield f"contents[{index}]: {problem}"
            calls = [part for part in content.get("parts") or () if _field(part, "functionCall", "function_call")]
            if calls and not _field(calls[0], "thoughtSignature", "thought_signature"):
                unsigned = index
            elif content.get("role") != "model" and not _responses(content):
                unsigned = None  # The user has spoken since, and only the current turn is checked.
            previous = content
        if unsigned is not None:
            yield f"contents[{unsigned}]: Function call is missing a thought_signature in functionCall parts."

    def reply_id(self, number: int) -> str:
        return f"response-{number}"

    def render(self, message: Message, request: Mapping[str, Any], reply_id: str) -> HttpReply:
        common = {"modelVersion": request.get("model"), "responseId": reply_id}
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }

        def reply(parts: list[Json], *, is_last: bool) -> Json:
            candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
            if not is_last:
                return {"candidates": [candidate], **common}
            candidate["finishReason"] = _finish_reason(message)
            return {"candidates": [candidate], "usageMetadata": usage, **common}

        text = message.text or message.refusal or ""
        calls = _call_parts(message, reply_id)
        if not request.get("stream"):
            return HttpReply.whole(reply([{"text": text}, *calls] if text else calls, is_last=True))
        parts = [*({"text": fragment} for fragment in stream_fragments(text)), *calls]
        events = [reply([part], is_last=False) for part in parts]
        return HttpReply.stream([*events, reply([{"text": ""}], is_last=True)])


def _field(part: Json, camel_case: str, snake_case: str) -> Any:
    return part.get(camel_case) or part.get(snake_case)


def _calls(content: Json) -> list[Json]:
    return list(filter(None, (_field(part, "functionCall", "function_call") for part in content.get("parts") or ())))


def _responses(content: Json) -> list[Json]:
    parts = content.get("parts") or ()
    return list(filter(None, (_field(part, "functionResponse", "function_response") for part in parts)))


def _content_problems(content: Json, previous: Json) -> Iterator[str]:
    if content.get("role", "user") not in ("user", "model"):
        yield "Please use a valid role: user, model."
    if not content.get("parts") or not all(any(part.values()) for part in content["parts"]):
        yield "parts must not be empty."
    if _calls(content) and previous.get("role") == "model":
        yield "Please ensure that function call turn comes immediately after a user turn or a function response turn."
    if not all(isinstance(call.get("args", {}), dict) for call in _calls(content)):
        yield "Invalid value at function_call.args: it must be an object."
    if not all(isinstance(response.get("response"), dict) for response in _responses(content)):
        yield "Invalid value at function_response.response: it must be an object."
    asked = [(call.get("id"), call.get("name")) for call in _calls(previous)]
    answered = [(response.get("id"), response.get("name")) for response in _responses(content)]
    if asked != answered:
        yield "Please ensure that the function response parts match the function call parts of the function call turn."


def _call_parts(message: Message, reply_id: str) -> list[Json]:
    parts: list[Json] = []
    for call in message.calls:
        function = {"name": call.name, "args": arguments_value(call.arguments)}
        parts.append({"functionCall": function if call.id is None else {"id": call.id, **function}})
    if parts:
        parts[0]["thoughtSignature"] = base64.b64encode(f"signature of {reply_id}".encode()).decode()
    return parts


def _finish_reason(message: Message) -> str:
    if message.cut:
        return "MAX_TOKENS"
    return "STOP" if message.refusal is None else "SAFETY"  # The API has no other way to mark a refusal.
