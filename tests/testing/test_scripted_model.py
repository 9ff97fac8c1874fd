import asyncio
import json
import sys
import threading

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from support.agent_tools import on_openai
from support.command import execute

from callwarden import Call
from callwarden.testing import ScriptedModel, Step

HELLO = [{"role": "user", "content": "Bonjour"}]
LOOKUP = [("lookup", {"order_id": "ORD-1042", "ville": "Besançon"})]


async def ask(client, api, history=HELLO, **options):
    if api == "chat":
        return await client.chat.completions.create(model="m", messages=history, **options)
    return await client.responses.create(model="m", input=history, **options)


async def assembled(client, api):
    """The reply as the SDK's own stream helpers put it together."""
    if api == "chat":
        async with client.chat.completions.stream(model="m", messages=HELLO) as stream:
            return await stream.get_final_completion()
    async with client.responses.stream(model="m", input=HELLO) as stream:
        return await stream.get_final_response()


def text_of(reply):
    return reply.output_text if isinstance(reply, Response) else reply.choices[0].message.content


def calls_of(reply):
    if isinstance(reply, Response):
        return [(i.call_id, i.name, i.arguments) for i in reply.output if i.type == "function_call"]
    return [(c.id, c.function.name, c.function.arguments) for c in reply.choices[0].message.tool_calls]


def call_item(api, call_id):
    call = {"name": "lookup", "arguments": "{}"}
    if api == "chat":
        return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": call}]}
    return {"type": "function_call", "call_id": call_id, **call}


def output_item(api, call_id):
    if api == "chat":
        return {"role": "tool", "tool_call_id": call_id, "content": "{}"}
    return {"type": "function_call_output", "call_id": call_id, "output": "{}"}


@pytest.mark.parametrize("fetch", [ask, assembled])
@on_openai
async def test_text_and_calls_reach_the_sdk_whole_or_streamed(api, fetch):
    both = Step.reply("Je  vérifie.\n", [*LOOKUP, Call(id="mine", name="ping", arguments='{"cut')])
    with ScriptedModel(both) as model:
        reply = await fetch(model.client(), api)
    assert text_of(reply) == "Je  vérifie.\n"
    assert calls_of(reply) == [
        ("call_1_1", "lookup", '{"order_id": "ORD-1042", "ville": "Besançon"}'),
        ("mine", "ping", '{"cut'),
    ]
    model.assert_finished()


@pytest.mark.parametrize("turn", ["Oui.", LOOKUP, Step.refusal("Non."), Step.cut(Step.reply("Je", LOOKUP))])
@on_openai
async def test_every_reply_and_event_is_valid_for_the_sdks_types(api, turn):
    whole, event = (ChatCompletion, ChatCompletionChunk) if api == "chat" else (Response, ResponseStreamEvent)
    with ScriptedModel(always=turn) as model:
        client = model.client()
        whole.model_validate((await ask(client, api)).to_dict())
        events = [item.to_dict() async for item in await ask(client, api, stream=True)]
    assert len(TypeAdapter(list[event]).validate_python(events)) > 2


async def test_a_refusal_and_a_cut_are_marked_as_each_api_marks_them():
    with ScriptedModel(*[Step.refusal("Non."), Step.cut("Je")] * 2) as model:
        client = model.client()
        assert (await ask(client, "chat")).choices[0].message.refusal == "Non."
        assert (await ask(client, "chat")).choices[0].finish_reason == "length"
        assert (await ask(client, "responses")).output[0].content[0].refusal == "Non."
        assert (await ask(client, "responses")).incomplete_details.reason == "max_output_tokens"


@on_openai
async def test_an_error_has_its_status_code_and_headers(api):
    step = Step.error(429, code="slow_down", headers={"Retry-After": "7"})
    with ScriptedModel(step) as model, pytest.raises(openai.RateLimitError) as raised:
        await ask(model.client(), api)
    assert (raised.value.code, raised.value.response.headers["retry-after"]) == ("slow_down", "7")


async def test_raw_bodies_and_events_are_sent_as_written():
    page = Step.raw("<html>", headers={"Content-Type": "text/html"})
    with ScriptedModel(page, Step.events([{"type": "odd"}, '{"type": "odder"}'])) as model:
        client = model.client()
        assert await ask(client, "responses") == "<html>"
        assert [event.type async for event in await ask(client, "responses", stream=True)] == ["odd", "odder"]


@pytest.mark.parametrize("step", [Step.drop(), Step.drop("Half of this is sent.")])
@on_openai
async def test_a_dropped_connection_is_a_connection_error_and_the_script_goes_on(api, step):
    with ScriptedModel(step, "Me revoilà.") as model:
        client = model.client()
        with pytest.raises(openai.APIConnectionError):
            await ask(client, api)
        assert text_of(await ask(client, api)) == "Me revoilà."


@on_openai
async def test_a_stream_can_be_dropped_halfway(api):
    seen = []
    with ScriptedModel(Step.drop("un deux trois quatre")) as model, pytest.raises(openai.APIConnectionError):
        async for event in await ask(model.client(), api, stream=True):
            seen.append(event.to_json())
    assert '"un "' in "".join(seen) and "quatre" not in "".join(seen)


async def test_a_delay_times_a_client_out_and_ends_with_the_model():
    before = set(threading.enumerate())
    with ScriptedModel(Step.delay(3600, "Trop tard.")) as model, pytest.raises(openai.APITimeoutError):
        await ask(model.client(), "chat", timeout=0.2)
    for thread in set(threading.enumerate()) - before:
        if "process_request" in thread.name:
            thread.join(30)
            assert not thread.is_alive()


async def test_a_function_of_the_request_serves_many_runs_at_once():
    with ScriptedModel(always=lambda request: request["input"].upper()) as model:
        client = model.client()
        replies = await asyncio.gather(*(ask(client, "responses", f"run {n}") for n in range(30)))
    assert [reply.output_text for reply in replies] == [f"RUN {n}" for n in range(30)]
    assert len({reply.id for reply in replies}) == len(model.requests) == 30


async def test_a_failed_assertion_in_a_function_reaches_the_test():
    def picky(request):
        raise AssertionError(json.dumps(request["input"]))

    with ScriptedModel(picky) as model, pytest.raises(openai.BadRequestError):
        await ask(model.client(), "responses")
    with pytest.raises(AssertionError, match="Bonjour"):
        model.assert_finished()


@pytest.mark.parametrize(
    ("items", "complaint"),
    [
        ([call_item], "No tool output"),
        ([output_item], "No tool call"),
        ([output_item, call_item], "No tool call"),
        ([call_item, output_item, output_item], "No tool call"),
    ],
)
@on_openai
async def test_a_history_that_does_not_pair_is_refused_and_takes_no_turn(api, items, complaint):
    with ScriptedModel("Oui.") as model:
        client = model.client()
        with pytest.raises(openai.BadRequestError, match=complaint):
            await ask(client, api, [*HELLO, *(item(api, "c1") for item in items)])
        assert text_of(await ask(client, api, [*HELLO, *[call_item(api, "c1"), output_item(api, "c1")] * 2])) == "Oui."


async def test_on_chat_an_output_must_directly_follow_its_call():
    with ScriptedModel("Oui.") as model, pytest.raises(openai.BadRequestError, match="No tool output"):
        await ask(model.client(), "chat", [call_item("chat", "c1"), *HELLO, output_item("chat", "c1")])


async def test_a_chained_request_must_answer_the_previous_responses_calls():
    with ScriptedModel(LOOKUP, "Oui.") as model:
        client = model.client()
        first = await ask(client, "responses")
        outputs = [output_item("responses", first.output[0].call_id)]
        with pytest.raises(openai.BadRequestError, match="No tool output"):
            await ask(client, "responses", previous_response_id=first.id)
        with pytest.raises(openai.BadRequestError, match="No response has id"):
            await ask(client, "responses", outputs, previous_response_id="resp_lost")
        assert (await ask(client, "responses", outputs, previous_response_id=first.id)).output_text == "Oui."


@on_openai
async def test_surplus_and_unused_turns_are_reported(api):
    with ScriptedModel() as model, pytest.raises(openai.BadRequestError, match="no turn left"):
        await ask(model.client(), api)
    with pytest.raises(AssertionError, match="no turn left for request 1"):
        model.assert_finished()
    with pytest.raises(AssertionError, match="2 turn"):
        ScriptedModel("a", "b").assert_finished()


def test_a_mistake_in_the_script_is_explained():
    with pytest.raises(TypeError, match=r"list of Call or of \(name, arguments\)"):
        ScriptedModel(("lookup", {}))
    with pytest.raises(TypeError, match="each turn as an argument of its own"):
        ScriptedModel([[("lookup", {})], "Done."])
    with pytest.raises(RuntimeError, match="with ScriptedModel"):
        ScriptedModel("Oui.").client()


def test_the_kit_loads_neither_pytest_nor_the_sdk():
    loaded = "import sys, callwarden.testing; print({'pytest', 'openai'} & set(sys.modules))"
    assert execute([sys.executable, "-c", loaded]).stdout == "set()\n"
