"""Reaching the model: clients, retries, and failures before and after HTTP 200."""

import asyncio
import json
import socket
import time
import traceback

import httpx2
import openai
import pytest
from google import genai
from support.agent_tools import LOOKUP, codes, finish, get_order, outputs, watch

from callwarden import Agent, DefinitionError, ModelError, Retry, Runtime
from callwarden.testing import ScriptedModel, Step

SHOP = Runtime([get_order])


@pytest.mark.parametrize("stream", [False, True])
async def test_passing_failures_are_retried_and_no_tool_runs_again(api, stream):
    failures = [
        Step.error(429, code="rate_limit_exceeded"),
        Step.error(503),
        Step.drop(),
        Step.drop(LOOKUP),
        Step.raw("<html>Proxy</html>", headers={"content-type": "text/html"}),
        Step.raw('{"choi'),
        Step.raw({"error": {"code": "server_error"}}),
        Step.events(['{"broken']),
        Step.events([{"type": "response.created"}]),
        Step.events([{"type": "error", "code": "server_error"}]),
    ]
    events = []
    with ScriptedModel(LOOKUP, *failures, "Voilà.") as model:
        agent = model.agent(Runtime([get_order], on_event=events.append), api=api, retry=Retry(attempts=11, wait=0))
        shown, run = await finish(agent, "?", stream=stream)
    assert (shown, run.status, len(events)) == ("Voilà.", "completed", 1)


def client_that_retries(model, api):
    if api != "gemini":
        return model.client(api).with_options(max_retries=5)
    options = {"base_url": model.base_url, "retry_options": {"attempts": 5}}
    return genai.Client(vertexai=False, api_key="scripted", http_options=options)


async def test_the_sdk_adds_no_retries_of_its_own_and_the_error_keeps_the_run(api):
    failure = Step.error(500, code="server_error", message="Template error.", headers={"x-request-id": "req_1"})
    with ScriptedModel(LOOKUP, always=failure) as model, pytest.raises(ModelError, match="Template error") as caught:
        await model.agent(SHOP, api=api, client=client_that_retries(model, api)).run("?")
    error = caught.value
    assert (len(model.requests), error.status, error.code, error.request_id) == (4, 500, "server_error", "req_1")
    assert (error.run.status, codes(error.run), len(outputs(error.run.history))) == ("interrupted", [None], 1)


@pytest.mark.parametrize(
    "failure",
    [
        Step.error(429, code="insufficient_quota"),
        Step.error(403, code="misalignment_policy_violation"),
        Step.error(429, headers={"retry-after": "3600"}),
        Step.raw({"status": "failed", "output": [], "error": {"code": "invalid_prompt", "message": "No."}}),
        Step.raw({"status": "queued", "output": []}),
    ],
)
async def test_what_no_short_wait_mends_is_not_retried(failure):
    with ScriptedModel(always=failure) as model, pytest.raises(ModelError):
        await model.agent(SHOP).run("?")
    assert len(model.requests) == 1


async def test_retry_after_is_waited_for():
    asked = []

    def turn(request):
        asked.append(time.monotonic())
        return "Voilà." if asked[1:] else Step.error(429, headers={"retry-after-ms": "300"})

    with ScriptedModel(always=turn) as model:
        await model.agent(SHOP).run("?")
    assert asked[1] - asked[0] >= 0.29


async def test_the_calls_of_a_failed_reply_do_not_run():
    call = {"type": "function_call", "call_id": "a", "name": "get_order", "arguments": '{"order_id": "O-1"}'}
    failed = {"status": "failed", "output": [call], "error": {"code": "misalignment_policy_violation"}}
    with ScriptedModel(Step.raw(failed)) as model, pytest.raises(ModelError) as caught:
        await model.agent(SHOP).run("?")
    assert (caught.value.code, caught.value.run.results) == ("misalignment_policy_violation", [])


def broken_after(api, text):
    if api == "anthropic":
        return Step.events([{"type": "content_block_start", "content_block": {"type": "text", "text": text}}])
    if api == "gemini":
        return Step.events([{"candidates": [{"content": {"parts": [{"text": text}]}}]}])
    piece = {"type": "response.output_text.delta", "delta": text}
    return Step.events([{"choices": [{"delta": {"content": text}}]} if api == "chat" else piece])


async def test_a_stream_tried_again_shows_no_text_twice(api):
    with ScriptedModel(broken_after(api, "Il fait 1"), broken_after(api, "Il f"), "Il fait 12 °C.") as model:
        shown, run = await watch(model.agent(SHOP, api=api).stream("?"))
    assert shown == run.text == "Il fait 12 °C."


@pytest.mark.parametrize("second", ["Il pleut.", "Il fait", LOOKUP])
async def test_a_second_try_that_says_something_else_is_not_glued_to_the_first(api, second):
    shown = []
    with ScriptedModel(broken_after(api, "Il fait 1"), second) as model, pytest.raises(ModelError) as caught:
        async for event in model.agent(SHOP, api=api).stream("?"):
            shown.append(event.text)
    assert ("".join(shown), caught.value.code, caught.value.run.results) == ("Il fait 1", "stream_interrupted", [])


async def test_a_server_that_does_not_stream_still_gives_its_text():
    with ScriptedModel(Step.raw({"choices": [{"message": {"content": "Voilà."}}]})) as model:
        shown, _ = await watch(model.agent(SHOP, api="chat").stream("?"))
    assert shown == "Voilà."


async def test_a_dead_server_is_named_without_its_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
        secret = "canary".upper()
        client = openai.AsyncOpenAI(
            api_key=f"sk-{secret}", base_url=f"http://u:{secret}@{address}/v1", http_client=http
        )
        with pytest.raises(ModelError, match=address) as caught:
            await Agent(SHOP, model="m", client=client, retry=Retry(wait=0)).run("?")
    assert secret not in "".join(traceback.format_exception(caught.value))


async def test_a_key_that_the_server_quotes_is_hidden():
    with ScriptedModel(Step.error(401, message="Bad key sk-CANARY.")) as model, pytest.raises(ModelError) as caught:
        await model.agent(SHOP, client=model.client().with_options(api_key="sk-CANARY")).run("?")
    assert "Bad key ***" in str(caught.value)


def test_the_client_comes_from_the_environment_and_serves_any_event_loop(monkeypatch):
    agent = Agent(SHOP, model="m")
    with ScriptedModel(always="Voilà.") as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        with pytest.raises(ModelError, match="OPENAI_API_KEY"):
            agent.run_sync("?")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        runs = [asyncio.run(agent.run("?")), asyncio.run(agent.run("?")), agent.run_sync("?")]
    assert [run.text for run in runs] == ["Voilà."] * 3 and len(model.requests) == 3


def test_a_given_client_recovers_from_the_connection_of_a_closed_event_loop():
    with ScriptedModel(always="Voilà.") as model:
        agent = model.agent(SHOP)
        assert [asyncio.run(agent.run("?")).text for _ in range(3)] == ["Voilà."] * 3


async def test_runs_that_start_together_share_one_client(monkeypatch):
    with ScriptedModel(always="Voilà.") as model:
        client, made = model.client(), []
        monkeypatch.setattr(openai, "AsyncOpenAI", lambda **_: made.append(1) or client)
        agent = Agent(SHOP, model="m")
        runs = await asyncio.gather(*(agent.run("?") for _ in range(5)))
    assert ([run.text for run in runs], made) == (["Voilà."] * 5, [1])


def test_a_sync_client_is_refused():
    with pytest.raises(DefinitionError, match="AsyncOpenAI"):
        Agent(SHOP, model="m", client=openai.OpenAI(api_key="none", base_url="http://127.0.0.1:9"))


@pytest.mark.parametrize(
    ("api", "path"), [("chat", "/openai/deployments/shop/chat/completions"), ("responses", "/openai/responses")]
)
async def test_azure_routes_to_the_deployment(api, path):
    seen = []

    async def note(request):
        seen.append((request.url.path, request.url.params["api-version"], request.headers["api-key"]))

    with ScriptedModel("Voilà.") as model:
        http = httpx2.AsyncClient(event_hooks={"request": [note]}, trust_env=False, verify=False)
        endpoint = model.base_url.removesuffix("/v1")
        client = openai.AsyncAzureOpenAI(azure_endpoint=endpoint, api_version="v", api_key="k", http_client=http)
        run = await Agent(SHOP, model="shop", client=client, api=api).run("?")
    assert (run.text, seen) == ("Voilà.", [(path, "v", "k")])


async def test_every_recorded_failure_is_a_model_error_that_quotes_the_server(outside_data):
    rows = [json.loads(line) for line in (outside_data / "wire.jsonl").read_bytes().splitlines()]
    for row in (row for row in rows if row["status"] != 200):
        with ScriptedModel(Step.raw(row["body"], status=row["status"])) as model, pytest.raises(ModelError) as caught:
            await model.agent(SHOP, api=row["api"]).run("?")
        assert json.loads(row["body"])["error"]["message"][:100] in str(caught.value)
