"""The loop: what is sent, what runs, and where it stops."""

import asyncio
import json
import subprocess
import sys

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field
from support.agent_tools import (
    ANA,
    LOOKUP,
    calls_in,
    can_call,
    choice,
    codes,
    finish,
    get_order,
    history,
    list_orders,
    offered,
    on_openai,
    outputs,
    text_of,
    watch,
)

from callwarden import Agent, Call, DefinitionError, Read, Retry, Runtime, Tool, tool
from callwarden.testing import ScriptedModel, Step

SHOP = Runtime([get_order, list_orders])
LIST = [("list_orders", {})]
either_way = pytest.mark.parametrize("stream", [False, True])


@either_way
async def test_calls_are_answered_and_the_history_can_be_sent_again(api, stream):
    with ScriptedModel(LOOKUP + LIST, "Expédiée.", "De rien.") as model:
        agent = model.agent(SHOP, api=api, instructions="Be brief.")
        shown, run = await finish(agent, "Où est O-1 ?", stream=stream)
        later = await agent.run([*run.history, {"role": "user", "content": "Merci"}])
    model.assert_finished()
    assert (run.status, run.text, shown, later.text) == ("completed", "Expédiée.", "Expédiée.", "De rien.")
    assert [output["data"] for output in outputs(run.history)] == [{"id": "O-1", "status": "shipped"}, ["O-1"]]
    assert (run.reason, run.revision, run.output, run.pending, run.unsettled) == (None, None, None, [], [])
    assert all(json.dumps(request).count("Be brief.") == 1 for request in model.requests)
    assert run.usage.total_tokens > 0


async def test_a_stream_tells_each_thing_in_order(api):
    with ScriptedModel(Step.reply("Je regarde.", LOOKUP), "Expédiée.") as model:
        events = [event async for event in model.agent(SHOP, api=api).stream("?")]
    kinds = [event.type for event in events]
    assert [kind for kind, before in zip(kinds, ["", *kinds], strict=False) if kind != before] == [
        *("text", "call", "result", "text", "done")
    ]
    assert "".join(event.text for event in events if event.type == "text") == "Je regarde.\n\nExpédiée."
    assert events[-1].run.text == "Expédiée."


def test_sync_code_gets_the_same_runs(api):
    with ScriptedModel(LOOKUP, "One.", "Two.") as model:
        agent = model.agent(SHOP, api=api)
        assert agent.run_sync("?").text == "One."
        assert list(agent.stream_sync("?"))[-1].run.text == "Two."


async def test_settings_and_images_pass_through_and_nothing_else_is_sent():
    prompt = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]}]
    with ScriptedModel("A parcel.") as model:
        await model.agent(Runtime([]), settings={"store": False, "temperature": None}).run(prompt, tool_choice="none")
    assert model.requests == [{"model": "scripted", "store": False, "input": prompt}]


async def test_a_mistake_of_the_model_is_a_result_and_is_not_sent_back_as_it_came(api):
    turn = [("functions.refund order", {}), ("get_order", '{"order_id": O-1}'), ("list_orders", ""), *LOOKUP]
    with ScriptedModel(turn, "Voilà.") as model:
        run = await model.agent(SHOP, api=api).run("?")
    assert (run.status, codes(run)) == ("completed", ["UNKNOWN_TOOL", "INVALID_ARGUMENTS", None, None])
    assert calls_in(history(model.requests[1]))[:3] == [
        ("functions_refund_order", {}),
        ("get_order", {}),
        ("list_orders", {}),
    ]


@either_way
async def test_missing_and_repeated_ids_are_made_distinct_and_usable_ones_are_kept(api, stream):
    calls = [Call(id=each, name="get_order", arguments={"order_id": str(n)}) for n, each in enumerate(["x", "x", ""])]
    with ScriptedModel(calls, calls[:1], "Voilà.") as model:
        _, run = await finish(model.agent(SHOP, api=api), "?", stream=stream)
    ids = [result.call_id for result in run.results]
    assert ids[0] == ids[3] == "x" and len(set(ids)) == 3 and all(ids)
    assert [output["data"]["id"] for output in outputs(history(model.requests[-1]))] == ["0", "1", "2", "0"]


@on_openai
async def test_a_long_id_goes_back_whole_to_its_own_server_and_short_to_another(api, sqlite):
    long_id, runtime = "x" * 900, Runtime([get_order], ledger=sqlite)
    turn = [Call(id=long_id, name="get_order", arguments={"order_id": "O-1"})]
    with ScriptedModel(turn, "One.") as own, ScriptedModel("Two.", "Three.") as other:
        run = await own.agent(runtime, api=api).run("?", conversation_id="c")
        await other.agent(runtime, api=api).run("?", conversation_id="c")
        await other.agent(runtime, api=api).run([*run.history, {"role": "user", "content": "?"}])
    assert json.dumps(own.requests[1]).count(long_id) == 2
    assert long_id not in json.dumps(other.requests)
    assert history(other.requests[0]) == history(other.requests[1])


async def test_a_thousand_calls_are_all_answered_in_messages_that_chat_takes_back():
    with ScriptedModel(LIST * 1000, "Voilà.") as model:
        run = await model.agent(SHOP, api="chat").run("?")
    assert run.status == "completed" and codes(run) == ["LIMIT_EXCEEDED"] * 1000
    assert max(len(item.get("tool_calls", [])) for item in history(model.requests[1])) == 128


async def test_chat_takes_128_tools_and_says_so():
    def numbered(n):
        return Tool.from_schema({"name": f"t{n}", "description": "A tool.", "parameters": {}}, lambda *_: 1, Read())

    with ScriptedModel("Fine.") as model:
        agent = model.agent(Runtime([numbered(n) for n in range(129)]), api="chat")
        with pytest.raises(DefinitionError, match="at most 128 tools"):
            await agent.run("?")
        assert (await agent.run("?", allowed=["t5"])).text == "Fine."


@either_way
async def test_lone_surrogates_never_stop_a_run(api, stream, sqlite):
    with ScriptedModel([("get_order", '{"order_id": "\\ud83d"}')], "Voilà.") as model:
        _, run = await finish(model.agent(Runtime([get_order], ledger=sqlite), api=api), "a\ud800\0", stream=stream)
    assert run.status == "completed" and text_of(history(model.requests[0])[0]) == "a?\0"


async def test_a_character_split_between_chunks_is_shown_whole():
    halves = [json.dumps({"choices": [{"delta": {"content": half}}]}) for half in ("Hi \ud83d", "\ude00")]
    with ScriptedModel(Step.events([*halves, "[DONE]"])) as model:
        shown, run = await watch(model.agent(SHOP, api="chat").stream("?"))
    assert shown == run.text == "Hi 😀"


def said(text, phase):
    return {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}


async def test_every_item_goes_back_unchanged_and_in_order_even_from_the_ledger(sqlite):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "list_orders", "arguments": "{}"}
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        said("Looking.", "commentary"),
        {"type": "invented_next_year", "async": True},
        call | {"namespace": "shop", "caller": {"type": "program", "caller_id": "p1"}},
    ]
    with ScriptedModel(Step.raw({"output": output}), "One.", "Two.") as model:
        for prompt in ("1", "2"):
            await model.agent(Runtime([list_orders], ledger=sqlite)).run(prompt, conversation_id="c")
    items = history(model.requests[2])
    assert items[1:5] == output and items[5]["caller"] == output[3]["caller"]


async def test_fields_that_a_chat_server_needs_back_are_kept():
    call = {"id": "a", "index": 0, "function": {"name": "list_orders"}, "extra_content": {"signature": "s"}}
    message = {"content": "", "reasoning_content": "Hm.", "refusal": None, "annotations": [], "tool_calls": [call]}
    with ScriptedModel(Step.raw({"choices": [{"message": message}]}), "Voilà.") as model:
        await model.agent(SHOP, api="chat").run("?")
    sent = {"id": "a", "type": "function", "function": {"name": "list_orders", "arguments": "{}"}}
    assert history(model.requests[1])[1] == {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Hm.",
        "tool_calls": [sent | {"extra_content": {"signature": "s"}}],
    }


async def test_commentary_is_not_taken_for_the_answer():
    first, second = [said("Thinking.", "commentary")], [said("Nearly.", "commentary"), said("12 °C.", "final_answer")]
    with ScriptedModel(Step.raw({"output": first}), Step.raw({"output": second})) as model:
        run = await model.agent(SHOP).run("?")
    assert (run.status, run.text, run.history[1:]) == ("completed", "12 °C.", first + second)


@either_way
async def test_a_refusal_ends_the_run(api, stream):
    with ScriptedModel(Step.refusal("I can't help with that.")) as model:
        shown, run = await finish(model.agent(SHOP, api=api), "?", stream=stream, tool_choice="required")
    assert run.text == shown == "I can't help with that."
    assert (run.status, run.reason) == (("incomplete", "content_filter") if api == "gemini" else ("refused", None))


@either_way
async def test_a_cut_reply_runs_nothing_and_leaves_a_valid_history(api, stream):
    with ScriptedModel(Step.cut([*LOOKUP, ("get_order", '{"order_id": "O')]), "Fine.") as model:
        agent = model.agent(SHOP, api=api)
        _, run = await finish(agent, "?", stream=stream)
        await agent.run([*run.history, {"role": "user", "content": "Go on."}])
    model.assert_finished()
    assert (run.status, run.reason, [r.status for r in run.results]) == ("incomplete", "length", ["failed"] * 2)


async def test_cut_json_labelled_complete_is_never_repaired(api):
    with ScriptedModel([("get_order", '{"order_id": "O-12')], "Sorry.") as model:
        _, run = await watch(model.agent(SHOP, api=api).stream("?"))
    assert codes(run) == ["INVALID_ARGUMENTS"]


async def test_reasoning_with_nothing_after_it_is_not_kept():
    body = {"status": "incomplete", "output": [{"type": "reasoning", "id": "rs_1", "summary": []}]}
    with ScriptedModel(Step.raw(body)) as model:
        run = await model.agent(SHOP).run("?")
    assert (run.status, run.history) == ("incomplete", [{"role": "user", "content": "?"}])


async def test_required_returns_to_auto_once_a_real_tool_is_called(api):
    with ScriptedModel([("invented", {})], LOOKUP, "Voilà.") as model:
        await model.agent(SHOP, api=api).run("?", tool_choice="required")
    assert [choice(request) for request in model.requests] == ["required", "required", "auto"]


@either_way
async def test_prose_in_the_place_of_a_forced_call_is_never_shown(api, stream):
    with ScriptedModel("I guess it shipped.", LOOKUP, "Shipped.") as model:
        shown, run = await finish(model.agent(SHOP, api=api), "?", stream=stream, tool_choice=get_order)
    assert shown == run.text == "Shipped." and "guess" not in json.dumps(run.history)
    assert can_call(model.requests[1]) == ["get_order"] and choice(model.requests[1]) != "auto"
    assert offered(model.requests[2]) == ["get_order", "list_orders"]


async def test_a_server_that_calls_another_tool_is_then_offered_the_forced_one_alone(api):
    with ScriptedModel(LIST, LOOKUP, "Shipped.") as model:
        run = await model.agent(SHOP, api=api).run("?", tool_choice=get_order)
    assert codes(run) == ["TOOL_NOT_ALLOWED", None]
    assert [offered(request) for request in model.requests[1:]] == [["get_order"], ["get_order", "list_orders"]]


@either_way
async def test_a_model_that_will_not_call_leaves_the_run_incomplete(api, stream):
    with ScriptedModel("No.", "Still no.") as model:
        shown, run = await finish(model.agent(SHOP, api=api), "?", stream=stream, tool_choice="required")
    assert (run.status, run.reason, run.text, shown) == (
        "incomplete",
        "tool_choice",
        *["No action was carried out."] * 2,
    )


async def test_none_allowed_and_one_at_a_time_hold_when_the_server_ignores_them(api):
    with ScriptedModel(*[LOOKUP + LIST, "Hm."] * 3) as model:
        none = await model.agent(SHOP, api=api).run("?", tool_choice="none")
        some = await model.agent(SHOP, api=api).run("?", allowed=[list_orders])
        serial = await model.agent(SHOP, api=api, parallel_tool_calls=False).run("?")
    assert (codes(none), choice(model.requests[0])) == (["TOOL_NOT_ALLOWED"] * 2, "none")
    assert (codes(some), offered(model.requests[2])) == (["TOOL_NOT_ALLOWED", None], ["list_orders"])
    assert codes(serial) == [None, "LIMIT_EXCEEDED"]
    if api == "anthropic":
        assert model.requests[4]["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}
    elif api != "gemini":  # It has no such switch.
        assert model.requests[4]["parallel_tool_calls"] is False


@pytest.mark.parametrize(
    ("limit", "value", "expected"),
    [
        ("max_turns", 2, [None] * 4),
        ("max_calls", 3, [None, None, None, "LIMIT_EXCEEDED"]),
        ("max_total_tokens", 1, [None] * 2),
    ],
)
async def test_each_limit_ends_the_run_with_every_call_answered(api, limit, value, expected):
    with ScriptedModel(always=LIST * 2) as model:
        run = await model.agent(SHOP, api=api, **{limit: value}).run("?")
    assert (run.status, run.reason, codes(run)) == ("incomplete", limit, expected)
    assert len(outputs(run.history)) == len(expected)


async def test_time_cuts_a_request_short_but_never_a_tool():
    @tool(Read())
    async def slow() -> str:
        """Take a while."""
        await asyncio.sleep(1.6)
        return "finished"

    with ScriptedModel("Warm.", Step.delay(60, "Late."), [("slow", {})]) as model:
        agent = model.agent(Runtime([slow]))
        await agent.run("?")
        hurried = agent._replace(max_seconds=1.5)
        waited = asyncio.create_task(hurried.run("?"))
        while len(model.requests) < 2:
            await asyncio.sleep(0.01)
        worked, waited = await hurried.run("?"), await waited
    assert (waited.status, waited.reason, waited.text) == ("incomplete", "max_seconds", "No action was carried out.")
    assert (worked.reason, codes(worked)) == ("max_seconds", [None])


async def test_a_chained_request_holds_only_what_is_new_and_all_the_settings():
    with ScriptedModel(LOOKUP, LIST, "Voilà.") as model:
        run = await model.agent(SHOP, previous_response_id=True, instructions="Be brief.").run("?")
    last = model.requests[-1]
    assert (last["previous_response_id"], last["instructions"], len(last["tools"])) == ("resp_2", "Be brief.", 2)
    assert last["input"] == run.history[-2:-1] and len(outputs(run.history)) == 2


async def test_a_server_that_refuses_to_chain_gets_the_whole_history_from_then_on():
    with ScriptedModel(LOOKUP, Step.error(400, message="Unsupported."), LIST, "Voilà.") as model:
        run = await model.agent(SHOP, previous_response_id=True).run("?")
    assert ["previous_response_id" in request for request in model.requests] == [False, True, False, False]
    assert (run.text, len(outputs(history(model.requests[-1])))) == ("Voilà.", 2)


async def test_a_reply_that_the_server_does_not_store_is_not_chained_to():
    call = {"type": "function_call", "call_id": "c1", "name": "list_orders", "arguments": "{}"}
    with ScriptedModel(Step.raw({"id": "r1", "store": False, "output": [call]}), "Voilà.") as model:
        await model.agent(SHOP, previous_response_id=True).run("?")
    assert ["previous_response_id" in request for request in model.requests] == [False, False]


class Parcel(BaseModel):
    city: str
    kilos: int = Field(1, gt=0)


@either_way
async def test_a_typed_answer_is_validated_and_corrected_once(api, stream):
    good = '{"city": "Lyon", "kilos": null}'
    with ScriptedModel(LOOKUP, '{"city": "Lyon", "kilos": "2"}', good) as model:
        shown, run = await finish(model.agent(SHOP, api=api, output=Parcel), "?", stream=stream)
    assert (run.status, run.output, shown) == ("completed", Parcel(city="Lyon"), good)
    first = model.requests[0]
    if api == "anthropic":
        assert first["output_config"]["format"]["schema"]["required"] == ["city"]
    elif api == "gemini":
        assert first["generationConfig"]["responseJsonSchema"]["required"] == ["city"]
    else:
        asked = first["response_format"]["json_schema"] if api == "chat" else first["text"]["format"]
        assert (asked["name"], asked["strict"], asked["schema"]["required"]) == ("Parcel", True, ["city", "kilos"])
    assert "kilos" in text_of(history(model.requests[2])[-1])


async def test_an_answer_that_stays_invalid_gives_no_output(api):
    with ScriptedModel("Lyon", "Lyon!") as model:
        run = await model.agent(Runtime([]), api=api, output=Parcel).run("?")
    assert (run.status, run.reason, run.output) == ("incomplete", "invalid_output", None)


@either_way
async def test_chat_requests_fit_the_published_specification(outside_data, stream):
    spec = json.loads((outside_data / "openai-openapi.json").read_text("utf-8"))
    schema = {"$ref": "#/components/schemas/CreateChatCompletionRequest", "components": spec["components"]}
    validator = jsonschema_rs.Draft202012Validator(schema)
    with ScriptedModel("No.", Step.reply("Hm.", [*LOOKUP, ("x y", "{")]), "{", '{"city": "Lyon"}') as model:
        options = {"instructions": "Hi.", "output": Parcel, "parallel_tool_calls": False, "settings": {"seed": 1}}
        _, run = await finish(model.agent(SHOP, api="chat", **options), "?", stream=stream, tool_choice="get_order")
    assert run.status == "completed"
    for request in model.requests:
        validator.validate(request)
    assert not validator.is_valid(model.requests[0] | {"tool_choice": {"type": "function", "name": "get_order"}})


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"model": ""}, "model"),
        ({"api": "completions"}, "api"),
        ({"client": "sk-CANARY"}, "client is str"),
        ({"max_turns": 0}, "max_turns"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"retry": 3}, "retry"),
        ({"settings": {"tools": []}}, "tools"),
        ({"settings": {"top_p": float("nan")}}, "top_p"),
        ({"api": "chat", "previous_response_id": True}, "previous_response_id"),
        ({"check_answer": False, "judge": "other"}, "judge"),
    ],
)
def test_a_senseless_option_is_named_at_definition(options, named):
    with pytest.raises(DefinitionError, match=named):
        Agent(SHOP, **{"model": "m"} | options)


@pytest.mark.parametrize(
    ("prompt", "options", "error", "named"),
    [
        (" ", {}, ValueError, "empty"),
        ({"role": "user"}, {}, TypeError, "list of messages"),
        (b"bytes", {}, TypeError, "bytes"),
        ("?", {"tool_choice": "get_ordr"}, ValueError, "get_ordr"),
        ("?", {"tool_choice": {"type": "function"}}, TypeError, "tool_choice"),
        ("?", {"tool_choice": get_order, "allowed": [list_orders]}, ValueError, "not in allowed"),
        ("?", {"tool_choice": "required", "allowed": []}, ValueError, "no tool"),
        ("?", {"run_id": 7}, TypeError, "run_id"),
        ("?", {"conversation_id": "c", "caller": ANA}, DefinitionError, "ledger="),
    ],
)
async def test_a_bad_argument_is_named_before_the_model_is_asked(prompt, options, error, named):
    with ScriptedModel() as model, pytest.raises(error, match=named):
        await model.agent(SHOP).run(prompt, **options)
    assert model.requests == []


def test_a_copy_keeps_the_other_options():
    with ScriptedModel("Hi.") as model:
        agent = Agent(SHOP, model="first", instructions="Be brief.", retry=Retry(attempts=1), previous_response_id=True)
        copy = agent._replace(model="second", api="chat", client=model.client())
        copy.run_sync("?")
    assert (agent.model, agent.api, copy.model, copy.api, copy.runtime) == (
        "first",
        "responses",
        "second",
        "chat",
        SHOP,
    )
    assert model.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_building_an_agent_needs_no_key_and_does_not_import_the_sdk():
    code = "import sys, callwarden as c; c.Agent(c.Runtime([]), model='m'); assert 'openai' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], env={}, check=True)
