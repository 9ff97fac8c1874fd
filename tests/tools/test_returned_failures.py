"""A failure that is returned, however it is wrapped, is never a success, and frees a write only if nothing happened."""

import json
from dataclasses import dataclass

import httpx2
import pytest
from starlette.responses import JSONResponse

from callwarden import Call, Caller, Read, Retry, Runtime, Tool, ToolError, Write

CALLER = Caller(tenant="acme", user="u1")
ONCE = Retry(attempts=1)
NO = {"ok": False, "error": "Sold out."}


@dataclass
class Fetched:
    status_code: int
    headers: dict


def mcp_result(*texts, **fields):
    return {"content": [{"type": "text", "text": text} for text in texts], **fields}


def redirected(status):
    return httpx2.Response(status, history=[httpx2.Response(303)])


DID_NOTHING = [
    NO,
    json.dumps(NO),
    "\n " + json.dumps(NO, indent=2),
    json.dumps(NO).encode(),
    ToolError("NO_STOCK", "Sold out."),
    httpx2.Response(200, json=NO),
    httpx2.Response(402, json=NO),
    JSONResponse(NO),
    *(httpx2.Response(status, text="CANARY") for status in (400, 401, 403, 404, 422, 429)),
]
MAY_HAVE_HAPPENED = [
    ValueError("CANARY"),
    TimeoutError("CANARY"),
    *(httpx2.Response(status, text="CANARY") for status in (303, 408, 409, 499, 500, 502, 503, 504)),
    httpx2.Response(500, json=NO),
    redirected(404),
    {"result": NO},
    json.dumps({"result": json.dumps(NO)}),
    {"ok": False, "error": {"code": "OUTCOME_UNKNOWN", "message": "Check it."}},
    mcp_result("Sold out.", isError=True),
    mcp_result("Looking.", json.dumps(NO)),
    mcp_result('{"ok":', "false}"),
    mcp_result(structuredContent={"result": NO}),
    [{"id": 1}, ValueError("CANARY")],
    (None, ToolError("NO_STOCK", "Sold out.")),
    {"error": ValueError("CANARY")},
    [httpx2.Response(201), httpx2.Response(400)],
]
SUCCESSES = [
    None,
    'The log says {"ok": false}',
    '{"ok": false',
    '{"ok": true}',
    {"ok": 0, "failed": 0},
    {"check": NO},
    {"result": NO, "job": 7},
    [{"ok": True}, NO],
    [],
    Fetched(404, {}),
    mcp_result("Done.", isError=False),
]


async def call(runtime, run_id="r1"):
    [result] = await runtime.execute([Call(id="1", name="act", arguments={})], caller=CALLER, run_id=run_id)
    return result


def runtime_of(handler, effect, **options):
    return Runtime([Tool.from_schema({"name": "act"}, handler, effect, **options)], ledger=":memory:")


@pytest.mark.parametrize(
    ("value", "status"),
    [
        *((value, "failed") for value in DID_NOTHING),
        *((value, "unknown") for value in [*MAY_HAVE_HAPPENED, [NO, NO]]),
        *((value, "succeeded") for value in [*SUCCESSES, httpx2.Response(201)]),
    ],
)
async def test_a_write_is_sent_again_only_if_what_it_returned_proves_that_it_did_nothing(value, status):
    sent = []
    async with runtime_of(lambda ctx, args: sent.append(1) or value, Write(key=lambda *_: "k", retry=ONCE)) as runtime:
        result = await call(runtime)
        operation = await runtime.operation(result.operation_id, tenant="acme")
        await call(runtime, "r2")
    assert (result.status, operation.state) == (status, status)
    assert len(sent) == (2 if status == "failed" else 1)
    assert "CANARY" not in result.output + repr(operation)


@pytest.mark.parametrize(
    ("value", "status"),
    [
        *((value, "failed") for value in DID_NOTHING + MAY_HAVE_HAPPENED),
        *((value, "succeeded") for value in [*SUCCESSES, [NO, NO]]),
    ],
)
async def test_a_read_that_returns_a_failure_has_failed(value, status):
    async with runtime_of(lambda ctx, args: value, Read(retry=ONCE)) as runtime:
        result = await call(runtime)
    assert result.status == status and "CANARY" not in result.output


@pytest.mark.parametrize("fault", [httpx2.Response(503), httpx2.Response(429), ConnectionError()])
async def test_a_read_is_tried_again_after_a_returned_fault_that_may_pass(fault):
    answers = [fault, "Sunny."]
    async with runtime_of(lambda ctx, args: answers.pop(0), Read(retry=Retry(wait=0.001))) as runtime:
        assert (await call(runtime)).status == "succeeded"


@pytest.mark.parametrize("answer", DID_NOTHING + MAY_HAVE_HAPPENED)
async def test_a_failure_that_reconcile_returns_settles_nothing(answer):
    effect = Write(reconcile=lambda ctx, args: answer, settle=0, retry=ONCE)
    async with runtime_of(lambda ctx, args: TimeoutError(), effect) as runtime:
        result = await call(runtime)
        assert (await runtime.reconcile(result.operation_id, tenant="acme")).state == "unknown"


@pytest.mark.parametrize("happened", [True, False])
async def test_the_reason_stays_with_an_unknown_write_until_it_is_settled(ledger, happened):
    allowed = True
    reply = mcp_result("Over 30 kg.\0", isError=True)
    act = Tool.from_schema({"name": "act"}, lambda ctx, args: reply, Write())
    async with Runtime([act], ledger=ledger, authorize=lambda ctx, args: allowed) as runtime:
        first, again = await call(runtime), await call(runtime)
        assert first.code == "OUTCOME_UNKNOWN" and "Over 30 kg." in first.output and again.output == first.output
        operation = await runtime.operation(first.operation_id, tenant="acme")
        assert (operation.state, operation.error["message"]) == ("unknown", "Over 30 kg.\0")

        allowed = False
        hidden = await call(runtime)
        assert hidden.status == "unknown" and "30 kg" not in hidden.output
        assert (await runtime.resolve(operation.id, tenant="acme", by="lead", happened=happened)).error is None


async def test_a_long_reason_does_not_push_out_the_warning():
    async with runtime_of(lambda *_: mcp_result("x" * 9000, isError=True), Write(), max_output=400) as runtime:
        result = await call(runtime)
    assert len(result.output) <= 400 and "Do not send it again" in result.output
