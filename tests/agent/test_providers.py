"""What differs on Anthropic and Gemini: signed reasoning, cache marks, missing features, and changing API."""

import json
from itertools import pairwise, permutations

import pytest
from pydantic import BaseModel
from support.agent_tools import (
    ANA,
    LOOKUP,
    REFUND,
    calls_in,
    choice,
    codes,
    finish,
    get_order,
    history,
    list_orders,
    outputs,
    raw_reply,
    refunder,
    text_of,
)

from callwarden import DefinitionError, ModelError, Read, Runtime, Tool, Write, tool
from callwarden.testing import ScriptedModel, Step
from callwarden.wire._apis import API_NAMES

CHAT = {"caller": ANA, "conversation_id": "c"}
THINKING = {"api": "anthropic", "settings": {"thinking": {"type": "adaptive"}}}
DECLINED = [("create_refund", {"order_id": "O-BAD", "cents": 900})]
SHOP = Runtime([get_order, list_orders])
either_way = pytest.mark.parametrize("stream", [False, True])
on_both = pytest.mark.parametrize("api", ["anthropic", "gemini"])


def thinking_blocks(request):
    return json.dumps(request["messages"]).count("Scripted thinking.")


class Parcel(BaseModel):
    city: str


# Signed reasoning. The scripted model refuses a thinking block whose request has changed, and `assert_finished` tells.


@either_way
async def test_thinking_goes_back_for_as_long_as_it_is_valid_also_through_a_correction(stream, sqlite):
    with ScriptedModel(LOOKUP, DECLINED, "Done.", "The bank declined.", "You are welcome.") as model:
        runtime = Runtime([get_order, refunder([])], ledger=sqlite)
        shown, _ = await finish(model.agent(runtime, **THINKING), "Refund it.", stream=stream, **CHAT)
        await model.agent(runtime, **THINKING).run("Thanks.", **CHAT)
    model.assert_finished()
    # The corrected answer's thinking followed a correction that later requests no longer hold.
    assert (shown, list(map(thinking_blocks, model.requests))) == ("The bank declined.", [0, 1, 2, 3, 2])
    assert model.requests[3]["tools"] == model.requests[2]["tools"] and choice(model.requests[3]) == "none"


@pytest.mark.parametrize(
    ("agent_change", "run_change"), [({"instructions": "Be brief."}, {}), ({}, {"allowed": [get_order]})]
)
async def test_thinking_is_left_out_once_the_instructions_or_the_tools_change(sqlite, agent_change, run_change):
    runtime = Runtime([get_order, list_orders], ledger=sqlite)
    with ScriptedModel(LOOKUP, "Shipped.", LOOKUP, "Still shipped.", "Yes.") as model:
        await model.agent(runtime, **THINKING).run("Where?", **CHAT)
        await model.agent(runtime, **THINKING, **agent_change).run("Now?", **CHAT, **run_change)
        await model.agent(runtime, **THINKING).run("Sure?", **CHAT)
    model.assert_finished()
    assert list(map(thinking_blocks, model.requests)) == [0, 1, 0, 1, 2]


async def test_thinking_after_an_updated_result_is_left_out_and_earlier_thinking_is_kept(sqlite):
    async def lose_reply():
        raise ConnectionError

    runtime = Runtime([refunder([], fault=lose_reply)], ledger=sqlite)
    with ScriptedModel(REFUND, "I cannot tell yet.", "It went through.") as model:
        agent = model.agent(runtime, **THINKING)
        run = await agent.run("Refund it.", **CHAT)
        await runtime.resolve(run.results[0].operation_id, tenant="acme", by="lead", happened=True)
        await agent.run("Well?", **CHAT)
    model.assert_finished()
    assert thinking_blocks(model.requests[2]) == 1 and outputs(history(model.requests[2]))[0]["ok"]


async def test_trimming_never_sends_thinking_that_it_has_made_invalid(sqlite):
    with ScriptedModel(*[LOOKUP, "word " * 200] * 8) as model:
        agent = model.agent(Runtime([get_order], ledger=sqlite), max_history_tokens=1800, **THINKING)
        runs = [await agent.run("Where?", **CHAT) for _ in range(8)]
    model.assert_finished()
    assert runs[-1].left_out == ["old_turns"] and all(map(thinking_blocks, model.requests[1::2]))


async def test_tool_search_never_sends_thinking_that_it_has_made_invalid():
    tools = [Tool.from_schema({"name": f"tool_{n}"}, lambda *_: 1, Read()) for n in range(30)]
    with ScriptedModel([("search_tools", {"query": "look up an order"})], LOOKUP, LOOKUP, "Shipped.") as model:
        run = await model.agent(Runtime([*tools, get_order]), tool_search=True, **THINKING).run("?")
    model.assert_finished()
    assert codes(run) == [None] * 3 and list(map(thinking_blocks, model.requests)) == [0, 0, 1, 2]


async def test_stale_thinking_in_a_prompt_is_left_out_once_the_server_has_refused_it():
    with ScriptedModel("Hello.", "Bye.") as model:
        first = await model.agent(SHOP, **THINKING).run("Hi.")
        prompt = [*first.history, {"role": "user", "content": "Bye."}]
        second = await model.agent(SHOP, instructions="Be brief.", **THINKING).run(prompt)
    assert (second.text, second.left_out) == ("Bye.", ["reasoning"])


async def test_a_call_without_a_signature_gets_googles_stand_in_once_gemini_asks_for_one():
    unsigned = raw_reply("gemini", LOOKUP, "STOP")
    del unsigned["candidates"][0]["content"]["parts"][0]["thoughtSignature"]
    with ScriptedModel(Step.raw(unsigned), "Shipped.") as model:
        run = await model.agent(SHOP, api="gemini").run("?")
    assert run.text == "Shipped." and len(model.requests) == 3


# The prompt cache


@pytest.mark.parametrize("instructions", [None, "Be brief."])
async def test_each_request_starts_like_the_last_and_is_marked_for_the_cache(instructions):
    with ScriptedModel(LOOKUP, LOOKUP, "Shipped.") as model:
        await model.agent(SHOP, api="anthropic", instructions=instructions).run([{"role": "user", "content": "?"}])
    for request in model.requests:
        marked = [request["system" if instructions else "tools"][-1], request["messages"][-1]["content"][-1]]
        assert [block["cache_control"] for block in marked] == [{"type": "ephemeral"}] * 2
        assert json.dumps(request).count("cache_control") == 2
    assert all(history(after)[:-2] == history(before) for before, after in pairwise(model.requests))


async def test_the_application_can_change_the_mark_turn_it_off_or_place_its_own():
    hour = {"type": "ephemeral", "ttl": "1h"}
    own = [{"role": "user", "content": [{"type": "text", "text": "?", "cache_control": hour}] * 4}]
    with ScriptedModel(always="Hi.") as model:
        await model.agent(SHOP, api="anthropic", settings={"cache_control": hour}).run("?")
        await model.agent(SHOP, api="anthropic", settings={"cache_control": None}).run("?")
        await model.agent(SHOP, api="anthropic").run(own)
    assert [json.dumps(request).count("cache_control") for request in model.requests] == [2, 0, 4]
    assert model.requests[0]["tools"][-1]["cache_control"] == hour


# Features that a model lacks


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", 'tool_choice: type "tool" and "any" are not supported for this model.'),
        ("anthropic", "Thinking may not be enabled when tool_choice forces tool use."),
        ("gemini", "Function calling mode `ANY` is not enabled for this model."),
    ],
)
async def test_a_forced_call_holds_on_a_model_that_refuses_to_be_forced(api, message):
    with ScriptedModel(Step.error(400, message=message), "I guess.", LOOKUP, "Shipped.", LOOKUP, "Yes.") as model:
        agent = model.agent(SHOP, api=api)
        runs = [await agent.run("?", tool_choice=get_order) for _ in range(2)]
    model.assert_finished()
    assert [(run.text, codes(run)) for run in runs] == [("Shipped.", [None]), ("Yes.", [None])]
    assert list(map(choice, model.requests)) == ["get_order", *["auto"] * 5]


async def test_a_grammar_that_is_too_large_costs_strict_mode_and_then_the_answers_format():
    too_large = Step.error(400, message="The compiled grammar is too large.")
    with ScriptedModel(too_large, too_large, [("get_order", {"order_id": 1})], '{"city": "Lyon"}') as model:
        run = await model.agent(SHOP, api="anthropic", output=Parcel, instructions="Be brief.").run("?")
    assert (run.output, codes(run)) == (Parcel(city="Lyon"), ["INVALID_ARGUMENTS"])
    asked = [("strict" in request["tools"][0], "output_config" in request) for request in model.requests]
    assert asked == [(True, True), (False, True), (False, False), (False, False)]
    assert [block["text"][:9] for block in model.requests[-1]["system"]] == ["Be brief.", "Your fina"]


async def test_a_gemini_model_that_takes_no_format_beside_tools_is_asked_in_words():
    refusal = Step.error(400, message="Function calling with a response mime type: 'application/json' is unsupported")
    with ScriptedModel(refusal, LOOKUP, '{"city": "Lyon"}') as model:
        run = await model.agent(SHOP, api="gemini", output=Parcel).run("?")
    assert run.output == Parcel(city="Lyon") and "generationConfig" not in model.requests[-1]
    assert '"city"' in text_of(model.requests[-1]["systemInstruction"])


@on_both
async def test_a_refusal_that_giving_up_a_feature_does_not_mend_is_raised_and_forgotten(api):
    refusal = Step.error(400, message="The schema is invalid.")
    with ScriptedModel(refusal, refusal, "Hi.") as model:
        agent = model.agent(SHOP, api=api)
        with pytest.raises(ModelError, match="schema is invalid"):
            await agent.run("?")
        await agent.run("?")
    assert model.requests[2] == model.requests[0] != model.requests[1]


# Replies that must run nothing


@either_way
@pytest.mark.parametrize(
    ("api", "ending"),
    [
        *(("anthropic", each) for each in ("refusal", "pause_turn", "schema_enforcement_failed")),
        *(("gemini", each) for each in ("SAFETY", "MALFORMED_FUNCTION_CALL", "CONTINUATION", "OTHER")),
    ],
)
async def test_a_refused_blocked_or_malformed_reply_runs_none_of_its_calls(api, ending, stream):
    runtime = Runtime([get_order, refunder(paid := [])], ledger=":memory:")
    body = raw_reply(api, LOOKUP + REFUND, ending)
    with ScriptedModel(Step.raw(body), "Sorry.") as model:
        _, run = await finish(model.agent(runtime, api=api), "?", stream=stream, caller=ANA)
    results = [*run.results, *await runtime.execute(body, caller=ANA, run_id="own loop")]
    assert {result.status for result in results} == {"failed"} and paid == []


@pytest.mark.parametrize(
    ("api", "blocked", "status"),
    [
        ("gemini", {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "incomplete"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refused"),
    ],
)
async def test_a_blocked_prompt_does_not_block_the_rest_of_its_conversation(api, blocked, status, sqlite):
    with ScriptedModel(Step.raw(blocked), "Hello.") as model:
        agent = model.agent(Runtime([], ledger=sqlite), api=api)
        first, second = await agent.run("Something vile.", **CHAT), await agent.run("Hi.", **CHAT)
    model.assert_finished()
    assert (first.status, second.left_out) == (status, ["refused_prompt"]) and first.text
    assert "vile" not in json.dumps(model.requests[1])


# Names and settings


@on_both
@either_way
async def test_names_that_the_api_refuses_reach_the_handler_as_declared(api, stream):
    @tool(Read(), name="3d.aperçu")
    def preview(numéro: int, size_x41_: int, pack_x12_count: int, номер_заказа: int) -> list:
        """Show a part."""
        return [numéro, size_x41_, pack_x12_count, номер_заказа]

    def call_as_shown(request):
        [shown] = request["tools"][0].get("functionDeclarations", request["tools"])
        schema = shown.get("input_schema") or shown["parametersJsonSchema"]
        return [(shown["name"], dict.fromkeys(schema["required"], 7))]

    with ScriptedModel(call_as_shown, "Voilà.") as model:
        _, run = await finish(model.agent(Runtime([preview]), api=api), "?", stream=stream, tool_choice=preview)
    model.assert_finished()
    assert outputs(run.history) == [{"ok": True, "data": [7, 7, 7, 7]}]


@pytest.mark.parametrize("item", [{"text": "Hi."}, {"role": "user", "content": [{"type": "text", "text": "Hi."}]}])
async def test_gemini_takes_a_bare_part_or_blocks_of_text_as_a_prompt(item):
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    with ScriptedModel("Hello.") as model:
        agent = model.agent(Runtime([]), api="gemini")
        await agent.run([item])
        with pytest.raises(TypeError, match='has "parts"'):
            await agent.run([picture])
    assert [request["contents"] for request in model.requests] == [[{"role": "user", "parts": [{"text": "Hi."}]}]]


async def test_gemini_takes_settings_as_its_sdk_or_its_rest_api_spells_them():
    settings = {"temperature": 0, "generationConfig": {"top_p": 1}, "max_output_tokens": 9, "safety_settings": []}
    with ScriptedModel("Hi.") as model:
        await model.agent(Runtime([]), api="gemini", settings=settings).run("?")
    [request] = model.requests
    assert request["generationConfig"] == {"temperature": 0, "topP": 1, "maxOutputTokens": 9}
    assert request["safetySettings"] == []


@pytest.mark.parametrize(("api", "name"), [("anthropic", "system"), ("gemini", "system_instruction")])
def test_a_setting_that_the_agent_writes_itself_is_refused(api, name):
    with ScriptedModel() as model, pytest.raises(DefinitionError, match="as instructions"):
        model.agent(SHOP, api=api, settings={name: "Be brief."})


# Going on with another API


@pytest.mark.parametrize(("first", "second"), list(permutations(API_NAMES, 2)))
async def test_a_conversation_goes_on_with_another_api_and_back(first, second, sqlite):
    @tool(Write(), resource="order:{order_id}")
    def credit(order_id: str, cents: int) -> None:
        """Give a store credit."""
        paid.append(cents)

    def agent(api):
        return model.agent(runtime, **(THINKING if api == "anthropic" else {"api": api}))

    paid, runtime = [], Runtime([get_order, credit], ledger=sqlite)
    one, two = ([("credit", {"order_id": "O-1", "cents": cents})] for cents in (1, 2))
    with ScriptedModel(
        Step.reply("Je regarde.", LOOKUP + one), LOOKUP, "Crédité.", two, "Encore.", "De rien."
    ) as model:
        await agent(first).run("Un avoir.", **CHAT)
        moved = await agent(second).run("Un autre.", **CHAT)
        await agent(first).run("Merci.", **CHAT)
    model.assert_finished()

    sent = history(model.requests[3])
    assert calls_in(sent) == LOOKUP + one + LOOKUP and [output["ok"] for output in outputs(sent)] == [True] * 3
    assert [text for text in map(text_of, sent) if text] == ["Un avoir.", "Je regarde.", "Crédité.", "Un autre."]
    assert "Scripted thinking" not in json.dumps(sent) and moved.history[: len(sent)] == sent
    assert paid == [1, 2]  # The second model had seen the first credit, so its own is not held back.
    before = history(model.requests[2])
    assert history(model.requests[5])[: len(before)] == before  # The first API gets its own items back unchanged.


@pytest.mark.parametrize(("first", "second"), [("anthropic", "gemini"), ("gemini", "responses"), ("chat", "anthropic")])
async def test_a_run_that_an_outage_stopped_is_finished_by_another_api_and_pays_once(first, second, sqlite):
    runtime = Runtime([get_order, refunder(paid := [], approval=True)], ledger=sqlite)
    outage = [Step.error(503)] * 3
    with ScriptedModel(LOOKUP, *outage, REFUND, REFUND, "Remboursé.") as model:
        with pytest.raises(ModelError):
            await model.agent(runtime, api=first).run("Rembourse.", caller=ANA, run_id="r")
        paused = await model.agent(runtime, api=second).run("Rembourse.", caller=ANA, run_id="r")
        await runtime.approve(paused.pending[0].id, tenant="acme", by="lead")
        run = await model.agent(runtime, api=first).resume("r", caller=ANA)
    model.assert_finished()
    assert (run.text, paid, calls_in(run.history)) == ("Remboursé.", [("O-1", 900)], LOOKUP + REFUND * 2)


async def test_calls_that_gemini_gave_no_id_get_distinct_ones_on_anthropic(sqlite):
    runtime = Runtime([get_order], ledger=sqlite)
    photo = [{"role": "user", "parts": [{"text": "Broken."}, {"inlineData": {"data": "AAAA"}}]}]
    with ScriptedModel(LOOKUP * 2, LOOKUP * 2, "Shipped.", "Yes.") as model:
        await model.agent(runtime, api="gemini").run(photo, **CHAT)
        await model.agent(runtime, api="anthropic").run("Sure?", **CHAT)
    sent = history(model.requests[-1])
    assert len({block["id"] for item in sent for block in item["content"] if block["type"] == "tool_use"}) == 4
    assert text_of(sent[0]).startswith("Broken.[The images or files") and "AAAA" not in json.dumps(sent)
