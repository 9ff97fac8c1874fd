"""Anthropic's and Gemini's replies, streams, errors and histories, and an application's own loop on their SDKs."""

import json

import anthropic
import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st
from support.agent_tools import ANA, LOOKUP, raw_reply

from callwarden import Result, Runtime, Usage, Write, tool
from callwarden.testing import ScriptedModel, Step
from callwarden.wire._apis import translator_for
from callwarden.wire._errors import read_failure
from callwarden.wire._history import read_history
from callwarden.wire._reply import read_reply

on_both = pytest.mark.parametrize("api", ["anthropic", "gemini"])


def read_stream(api, *events):
    """The text that is shown and the reply, or None for it, when the stream arrives one byte at a time."""
    reader = translator_for(api).stream_reader()
    data = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()
    shown = "".join(text for position in range(len(data)) for text in reader.feed(data[position : position + 1]))
    body = reader.finish()
    return shown, body and read_reply(body)


def test_usage_counts_cached_and_thinking_tokens_once():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 9}
    claude = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens_details": {"thinking_tokens": 4}}}
    counts = {"promptTokenCount": 123, "cachedContentTokenCount": 100, "candidatesTokenCount": 5}
    gemini = {"candidates": [{}], "usageMetadata": counts | {"thoughtsTokenCount": 4}}
    expected = Usage(input_tokens=123, output_tokens=9, cached_tokens=100, reasoning_tokens=4)
    assert read_reply(claude).usage == read_reply(gemini).usage == expected


def test_an_sdk_object_and_each_of_its_dicts_read_alike():
    body = raw_reply("gemini", [("f", {"a": None, "snake_case": 1})] * 2, "STOP")
    reply = types.GenerateContentResponse.model_validate_json(json.dumps(body))
    forms = [reply, reply.model_dump(), reply.to_json_dict(), reply.model_dump(by_alias=True, mode="json")]
    expected = read_reply(body).calls
    assert [(read_reply(form).calls, read_reply(form).ending) for form in forms] == [(expected, "stop")] * 4
    assert len({call.id for call in expected}) == 2 and json.loads(expected[0].arguments) == {
        "a": None,
        "snake_case": 1,
    }

    body = raw_reply("anthropic", LOOKUP, "tool_use")
    assert read_reply(anthropic.types.Message.construct(**body)).calls == read_reply(body).calls


def test_a_gemini_stream_keeps_each_signature_on_its_own_part_and_hides_thoughts():
    parts = [
        *({"text": text, "thought": True} for text in ("Hm", "m.")),
        *({"text": text} for text in ("Expé", "diée.")),
        {"text": "", "thoughtSignature": "c2ln"},
    ]
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    assert read_stream("gemini", *events) == ("Expédiée.", None)
    _, reply = read_stream("gemini", *events, {"candidates": [{"finishReason": "STOP"}]})
    [content] = reply.translator.turn_items(reply)
    assert content["parts"] == [{"text": "Hmm.", "thought": True}, {"text": "Expédiée."}, parts[-1]]


@pytest.mark.parametrize(
    ("fragments", "arguments"),
    [([""], "{}"), (['{"n"', ": 1}"], '{"n": 1}'), (['{"n": 1'], '{"n": 1'), (['{"n":1,"n":2}'], '{"n":1,"n":2}')],
)
def test_streamed_arguments_are_never_repaired(fragments, arguments):
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in fragments]
    events = [
        {"type": "content_block_start", "index": 0, "content_block": call},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    assert read_stream("anthropic", *events) == ("", None)
    assert read_stream("anthropic", *events, {"type": "message_stop"})[1].calls[0].arguments == arguments


KEYS = st.sampled_from(["type", "id", "name", "input", "text", "args", "functionCall", "thought", "functionResponse"])
LEAVES = st.none() | st.booleans() | st.floats() | st.sampled_from(["", " ", "text", "tool_use", "thinking", "a b"])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)


@given(st.lists(st.dictionaries(KEYS, JUNK, max_size=4), max_size=3))
def test_any_reply_is_read_and_each_of_its_calls_goes_back_with_a_result(junk):
    for body in ({"content": junk, "stop_reason": "tool_use"}, {"candidates": [{"content": {"parts": junk}}]}):
        reply = read_reply(body)
        results = [Result(call_id=call.id, tool=call.name, status="failed", output="{}") for call in reply.calls]
        items = reply.translator.turn_items(reply, results)
        assert len(reply.translator.calls_in(items)) == len(results)


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (529, {"type": "overloaded_error"}, (True, None)),
        (None, {"type": "api_error"}, (True, None)),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, (False, None)),
        (400, {"message": "prompt is too long: 210000 tokens > 200000 maximum"}, (False, "too_long")),
        (400, {"message": "messages.1.content.0: Invalid `signature` in `thinking` block"}, (False, "reasoning")),
        (400, {"code": 400, "message": "The input token count (9) exceeds the maximum"}, (False, "too_long")),
        (None, {"code": 503, "status": "UNAVAILABLE"}, (True, None)),
    ],
)
def test_errors(status, error, expected):
    failure = read_failure({"error": error}, status=status, headers={}, now=0)
    assert (failure.transient, failure.objection) == expected


@pytest.mark.parametrize(("status", "is_flagged"), [("failed", True), ("unknown", False), ("succeeded", False)])
def test_only_a_failure_is_flagged_as_an_error(status, is_flagged):
    result = Result(call_id="a", tool="f", status=status, output="{}")
    assert ("is_error" in result.to_item("anthropic")) == is_flagged
    assert ("error" in result.to_item("gemini")["functionResponse"]["response"]) == is_flagged


def test_results_without_ids_are_paired_with_their_calls_by_name_and_order():
    reply = raw_reply("gemini", [("f", {"n": 1}), ("g", {"n": 2}), ("f", {"n": 3})], "STOP")
    parts = [{"function_response": {"name": name, "response": {"ok": True, "data": 1}}} for name in "gff"]
    found = read_history([reply["candidates"][0]["content"], {"parts": parts}])
    assert [result.arguments["n"] for result in found] == [2, 1, 3] and json.loads(found[0].output)["ok"]
    assert {result.call_id for result in found} == {call.id for call in read_reply(reply).calls}


def test_a_whole_gemini_reply_in_a_history_is_refused_with_the_fix():
    with pytest.raises(TypeError, match=r"reply\.candidates\[0\]\.content"):
        read_history([types.GenerateContentResponse(candidates=[])])


async def ask(client, api, history, tools, *, stream):
    if api == "gemini":
        return await client.aio.models.generate_content(model="m", contents=history, config={"tools": tools})
    request = {"model": "m", "max_tokens": 99, "messages": history, "tools": tools, "thinking": {"type": "adaptive"}}
    if not stream:
        return await client.messages.create(**request)
    async with client.messages.stream(**request) as events:
        return await events.get_final_message()


def turn(api, reply, results, *, as_objects):
    items = [result.to_item(api) for result in results]
    if api == "anthropic":
        blocks = reply.content if as_objects else [block.to_dict() for block in reply.content]
        return [{"role": "assistant", "content": blocks}, {"role": "user", "content": items}]
    if as_objects:
        return [reply.candidates[0].content, types.Content(role="user", parts=items)]
    return [reply.candidates[0].content.model_dump(), {"role": "user", "parts": items}]


@on_both
@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize("has_seen", [False, True])
async def test_an_own_loop_pays_a_second_time_only_if_its_history_shows_the_first(api, as_objects, has_seen):
    @tool(Write(), resource="order:{order_id}")
    def refund(order_id: str, cents: int) -> None:
        """Refund part of an order."""
        paid.append(cents)

    paid, runtime = [], Runtime([refund], ledger=":memory:")
    script = [Step.reply("Oui.", [("refund", {"order_id": "O-1", "cents": cents})]) for cents in (1, 2)]
    history = ["Rembourse."] if api == "gemini" else [{"role": "user", "content": "Rembourse."}]
    with ScriptedModel(*script) as model:
        client = model.client(api)
        for _ in script:
            reply = await ask(client, api, history, runtime.definitions(api), stream=as_objects)
            for _delivery in range(2):
                results = await runtime.execute(reply, caller=ANA, run_id="r", history=history)
            if has_seen:
                history += turn(api, reply, results, as_objects=as_objects)
    model.assert_finished()
    assert (paid, results[0].code) == (([1, 2], None) if has_seen else ([1], "CONFLICT"))
