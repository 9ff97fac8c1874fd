"""The clients of Anthropic's and Google's SDKs, those for Bedrock and Vertex too, on loopback with made-up keys."""

import base64
import json
import struct
import sys
import zlib
from contextlib import contextmanager
from dataclasses import replace

import anthropic
import httpx2
import pytest
from google import genai
from google.oauth2.credentials import Credentials
from support.agent_tools import LOOKUP, codes, finish, get_order
from support.command import execute

from callwarden import Agent, DefinitionError, ModelError, Retry, Runtime
from callwarden.testing import ScriptedModel, Step
from callwarden.testing._server import Server
from callwarden.testing._steps import HttpReply

SHOP = Runtime([get_order])
KEY = "made-up-CANARY"
either_way = pytest.mark.parametrize("stream", [False, True])
on_both = pytest.mark.parametrize("api", ["anthropic", "gemini"])


def aws_frame(payload, **headers):
    """One message of AWS's event stream encoding."""
    encoded = b""
    for name, value in headers.items():
        name = ":" + name.replace("_", "-")
        encoded += struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(encoded) + len(body), len(encoded))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + encoded + body
    return message + struct.pack("!I", zlib.crc32(message))


def aws_event(chunk):
    data = base64.b64encode(chunk.partition(b"data: ")[2].strip()).decode()
    return aws_frame({"bytes": data}, message_type="event", event_type="chunk")


AWS_STREAM = {"content-type": "application/vnd.amazon.eventstream"}


@contextmanager
def cloud(*turns):
    """A scripted Claude behind the routes of Bedrock and Vertex. Gives its URL, and each request's path and body."""
    model, received = ScriptedModel(*turns), []

    def answer(path, body):
        received.append((path, json.loads(body)))
        is_aws_stream = path.endswith("invoke-with-response-stream")
        request = json.loads(body) | ({"stream": True} if is_aws_stream else {})
        action = model._answer("/v1/messages", json.dumps(request))
        if is_aws_stream and action.reply.headers["content-type"] == "text/event-stream":
            return replace(
                action, reply=HttpReply(chunks=list(map(aws_event, action.reply.chunks)), headers=AWS_STREAM)
            )
        return action

    server = Server(answer)
    try:
        yield f"http://127.0.0.1:{server.port}", received
    finally:
        server.stop()
    model.assert_finished()


def recording(headers):
    """An HTTP client that notes the headers of each request."""

    async def note(request):
        headers.append({"url": str(request.url), **request.headers})

    return httpx2.AsyncClient(trust_env=False, verify=False, event_hooks={"request": [note]})


def agent(client, api="anthropic", model="claude"):
    return Agent(SHOP, model=model, client=client, api=api, retry=Retry(wait=0))


@either_way
@pytest.mark.parametrize(
    ("keys", "scheme"),
    [({"aws_access_key": "AKIDEXAMPLE", "aws_secret_key": KEY}, "AWS4-HMAC-SHA256"), ({"api_key": KEY}, "Bearer")],
)
async def test_bedrock(keys, scheme, stream):
    throttled = Step.raw({"message": "Too many requests."}, status=429)
    if stream:
        frame = aws_frame({"message": "Slow down."}, message_type="exception", exception_type="throttlingException")
        throttled = Step.raw(frame, headers=AWS_STREAM)
    with cloud(LOOKUP, throttled, "Expédiée.") as (url, received):
        http = recording(headers := [])
        client = anthropic.AsyncAnthropicBedrock(base_url=url, aws_region="eu-west-3", http_client=http, **keys)
        shown, run = await finish(agent(client, model="eu.anthropic.claude-v1:0"), "?", stream=stream)
    assert (shown, codes(run), run.usage.total_tokens) == ("Expédiée.", [None], 30)
    path, body = received[0]
    assert path == "/model/eu.anthropic.claude-v1:0/" + ("invoke-with-response-stream" if stream else "invoke")
    assert "anthropic_version" in body and "model" not in body and headers[0]["authorization"].startswith(scheme)


@either_way
async def test_claude_on_vertex(stream):
    with cloud(LOOKUP, "Expédiée.") as (url, received):
        place = {"base_url": url, "project_id": "shop", "region": "europe-west1"}
        client = anthropic.AsyncAnthropicVertex(access_token=KEY, http_client=recording(headers := []), **place)
        shown, run = await finish(agent(client), "?", stream=stream)
    assert (shown, codes(run), headers[0]["authorization"]) == ("Expédiée.", [None], f"Bearer {KEY}")
    method = "streamRawPredict" if stream else "rawPredict"
    assert received[0][0] == f"/projects/shop/locations/europe-west1/publishers/anthropic/models/claude:{method}"


@either_way
async def test_gemini_on_vertex(stream):
    with ScriptedModel(LOOKUP, "Expédiée.") as model:
        options = {
            "base_url": model.base_url.removesuffix("/v1"),
            "httpx_async_client": recording(headers := []),
            "extra_body": {"labels": {"team": "shop"}},
        }
        place = {"vertexai": True, "project": "shop", "location": "europe-west1"}
        client = genai.Client(credentials=Credentials(KEY), http_options=options, **place)
        shown, run = await finish(agent(client, "gemini", "gemini"), "?", stream=stream)
    assert (shown, codes(run), headers[0]["authorization"]) == ("Expédiée.", [None], f"Bearer {KEY}")
    assert "/projects/shop/locations/europe-west1/publishers/google/models/gemini:" in headers[0]["url"]
    assert model.requests[0]["labels"] == {"team": "shop"}


@on_both
async def test_an_error_that_quotes_the_key_is_masked(api):
    refusal = Step.error(403, message="The key scripted is not valid.")
    with ScriptedModel(refusal) as model, pytest.raises(ModelError, match=r"HTTP 403.*The key \*\*\* is not valid"):
        await model.agent(SHOP, api=api).run("?")


@pytest.mark.parametrize(("api", "owner"), [("chat", "anthropic"), ("anthropic", "gemini"), ("gemini", "responses")])
def test_a_client_of_another_api_names_both_fixes(api, owner):
    with ScriptedModel() as model, pytest.raises(DefinitionError, match=f'for api="{api}", or give api="{owner}"'):
        model.agent(SHOP, api=api, client=model.client(owner))


def test_anthropics_sync_client_is_refused():
    with pytest.raises(DefinitionError, match=r"give an anthropic\.AsyncAnthropic"):
        agent(anthropic.Anthropic(api_key=KEY, base_url="http://127.0.0.1:9"))


@pytest.mark.parametrize(("api", "package"), [("anthropic", "anthropic"), ("gemini", "google.genai")])
def test_a_missing_extra_is_named(api, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(DefinitionError, match=rf'pip install "\.\[{api}\]"'):
        Agent(SHOP, model="m", api=api)


def test_no_sdk_and_no_other_translator_is_imported_before_it_is_needed():
    code = """
import sys, callwarden as c
c.Agent(c.Runtime([]), model="m")
assert not [name for name in sys.modules if "anthropic" in name or "gemini" in name or "genai" in name]
for api in ("anthropic", "gemini"):
    c.Agent(c.Runtime([]), model="m", api=api)
assert not {"openai", "anthropic", "google.genai"} & sys.modules.keys()
"""
    done = execute([sys.executable, "-c", code])
    assert done.returncode == 0, done.stderr
