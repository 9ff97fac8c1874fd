"""The scripted model refuses what Anthropic and Gemini are known to refuse. Each case spoils one valid request."""

import copy

import anthropic
import pytest
from google.genai import errors

from callwarden.testing import ScriptedModel

CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "{}"}
TEXT = {"type": "text", "text": "Hi."}


def claude(call=(CALL,), result=(RESULT,), *, name="f", **properties):
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    contents = [("user", [TEXT]), ("assistant", call), ("user", result)]
    messages = [{"role": role, "content": list(blocks)} for role, blocks in contents]
    return {"messages": messages, "tools": [{"name": name, "input_schema": schema, "strict": True}]}


@pytest.mark.parametrize(
    ("spoiled", "complaint"),
    [
        (claude(result=[TEXT]), "No tool output"),
        (claude(result=[TEXT, RESULT]), "No tool output"),
        (claude(call=[TEXT]), "No tool call"),
        (claude(call=[CALL, CALL], result=[RESULT, RESULT]), "must be unique"),
        (claude(call=[{"type": "text", "text": " "}, CALL]), "non-whitespace"),
        (claude(call=[{"type": "thinking", "thinking": "Hm.", "signature": "old"}, CALL]), "different conversation"),
        (claude(result=[RESULT, *[TEXT | {"cache_control": {"type": "ephemeral"}}] * 5]), "maximum of 4"),
        (claude(name="a.b"), "name should match"),
        (claude(numéro={"type": "string"}), "Property keys"),
        (claude(n={"type": "integer", "minimum": 1}), "minimum is not supported"),
        (claude(**{f"p{n}": {"type": "string"} for n in range(25)}), "too many optional"),
        (claude(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)}), "union types"),
    ],
)
async def test_anthropic(spoiled, complaint):
    with ScriptedModel("Oui.") as model:
        create = model.client("anthropic").messages.create
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            await create(model="m", max_tokens=9, **spoiled)
        assert (await create(model="m", max_tokens=9, **claude())).content[0].text == "Oui."


CONTENTS = [
    {"role": "user", "parts": [{"text": "Hi."}]},
    {"role": "model", "parts": [{"function_call": {"name": "f", "args": {}}, "thought_signature": b"signed"}]},
    {"role": "user", "parts": [{"function_response": {"name": "f", "response": {}}}]},
]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda contents: contents[1]["parts"][0].pop("thought_signature"), "missing a thought_signature"),
        (lambda contents: contents[1]["parts"].append(contents[1]["parts"][0]), "response parts match"),
        (lambda contents: contents[2]["parts"][0]["function_response"].update(id="mine"), "response parts match"),
        (lambda contents: contents.pop(0), "immediately after a user turn"),
        (lambda contents: contents.pop(), "ending with a model turn"),
    ],
)
async def test_gemini(spoil, complaint):
    spoil(spoiled := copy.deepcopy(CONTENTS))
    with ScriptedModel("Ça va bien.") as model:
        client = model.client("gemini")
        with pytest.raises(errors.ClientError, match=complaint):
            await client.aio.models.generate_content(model="m", contents=spoiled)
        chunks = await client.aio.models.generate_content_stream(model="m", contents=CONTENTS)
        assert [chunk.text async for chunk in chunks if chunk.text] == ["Ça ", "va ", "bien."]
