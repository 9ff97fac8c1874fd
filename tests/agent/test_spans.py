"""Spans and metrics, through the real OpenTelemetry SDK. Its providers are global, so they live in another process."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import json
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from callwarden import ModelError, Call, Caller, Read, Runtime, Write, tool
from callwarden.testing import ScriptedModel, Step

exporter, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
metrics.set_meter_provider(MeterProvider(metric_readers=[reader]))

@tool(Read())
def lookup(word: str) -> str:
    "Look up a word."
    raise RuntimeError("CANARY")

@tool(Write())
def pay(card: str) -> None:
    "Pay."
    with trace.get_tracer("app").start_as_current_span("bank"):
        pass
    raise TimeoutError("CANARY")

turn = [Call(id="call_7", name="pay", arguments={"card": "CANARY"}), Call(id="call_8", name="CANARY", arguments="")]
Runtime([pay], ledger=":memory:").execute_sync(turn, caller=Caller(tenant="acme"), run_id="r")

call = [("lookup", {"word": "CANARY"})]
with ScriptedModel(call, "CANARY?", call, "CANARY?", Step.error(400, message="CANARY")) as model:
    agent = model.agent(Runtime([lookup], ledger=":memory:"), instructions="CANARY")
    with trace.get_tracer("app").start_as_current_span("request"):
        run = agent.run_sync("CANARY", conversation_id="c1")
        list(agent.stream_sync("CANARY"))
        try:
            agent.run_sync("CANARY")
        except ModelError:
            pass
spans = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
print(json.dumps([spans, json.loads(reader.get_metrics_data().to_json()), vars(run.usage)]))
"""


@pytest.fixture(scope="module")
def exported():
    return json.loads(subprocess.run([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, check=True).stdout)


def children(spans, parent):
    return [span for span in spans if span["parent_id"] == parent["context"]["span_id"]]


def test_requests_and_calls_nest_in_their_run(exported):
    spans, _, usage = exported
    plain, streamed, failed = children(spans, spans[-1])
    for run in (plain, streamed):
        assert [s["name"] for s in children(spans, run)] == ["chat scripted", "execute_tool lookup", "chat scripted"]
    expected = {"gen_ai.conversation.id": "c1", "gen_ai.usage.input_tokens": usage["input_tokens"]}
    assert plain["name"] == "invoke_agent" and plain["attributes"].items() >= expected.items()
    assert "gen_ai.conversation.id" not in streamed["attributes"]
    chat = children(spans, plain)[0]
    assert (chat["kind"], chat["attributes"]["gen_ai.response.finish_reasons"]) == ("SpanKind.CLIENT", ["tool_calls"])
    assert [span["attributes"]["error.type"] for span in (failed, *children(spans, failed))] == ["ModelError"] * 2


def test_runs_tokens_and_durations_are_measured(exported):
    [resource] = exported[1]["resource_metrics"]
    points = {m["name"]: m["data"]["data_points"] for scope in resource["scope_metrics"] for m in scope["metrics"]}
    runs = {point["attributes"]["callwarden.run.status"]: point["value"] for point in points["callwarden.runs"]}
    assert runs == {"completed": 2, "interrupted": 1}
    tokens = {point["attributes"]["gen_ai.token.type"]: point["count"] for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 4, "output": 4}
    durations = points["gen_ai.client.operation.duration"]
    assert sum(point["count"] for point in durations if point["attributes"]["gen_ai.operation.name"] == "chat") == 5


def test_an_unknown_write_shows_in_its_span_and_in_the_metrics(exported):
    [span] = [span for span in exported[0] if span["name"] == "execute_tool pay"]
    expected = {"gen_ai.tool.call.id": "call_7", "error.type": "OUTCOME_UNKNOWN", "callwarden.attempts": 1}
    assert span["attributes"].items() >= expected.items()
    assert [child["name"] for child in children(exported[0], span)] == ["bank"]
    [scope] = exported[1]["resource_metrics"][0]["scope_metrics"]
    points = {metric["name"]: metric["data"]["data_points"] for metric in scope["metrics"]}
    for name, count in (("callwarden.calls", "value"), ("callwarden.call.duration", "count")):
        assert [p[count] for p in points[name] if p["attributes"]["callwarden.status"] == "unknown"] == [1]


def test_no_prompt_value_answer_or_exception_text_is_exported(exported):
    assert "CANARY" not in json.dumps(exported)


@pytest.mark.parametrize(
    ("client", "provider"),
    [
        ("AsyncAzureOpenAI(azure_endpoint='http://127.0.0.1:9', api_version='v', **options)", "azure.ai.openai"),
        ("AsyncOpenAI(base_url='http://127.0.0.1:9/v1', **options)", "openai"),
    ],
)
def test_a_request_names_its_provider(client, provider):
    program = f"""
import httpx2, openai, callwarden
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

trace.set_tracer_provider(TracerProvider())
exporter = export.ConsoleSpanExporter(formatter=lambda span: span.attributes.get("gen_ai.provider.name", ""))
trace.get_tracer_provider().add_span_processor(export.SimpleSpanProcessor(exporter))
reply = dict(choices=[dict(message=dict(content="Hi."), finish_reason="stop")])
transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
options = dict(api_key="none", http_client=httpx2.AsyncClient(transport=transport))
callwarden.Agent(callwarden.Runtime([]), model="m", client=openai.{client}, api="chat").run_sync("Hi.")
"""
    assert (
        subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout.decode() == provider
    )
