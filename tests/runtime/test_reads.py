"""A read, from the registry to its event."""

import asyncio
import contextvars
import dataclasses
import json
import logging
import subprocess
import sys
import threading

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from support.bank import ANA, QUICK, call, envelope, eventually, execute

from callwarden import Call, Caller, Context, DefinitionError, Read, Retry, Runtime, Tool, ToolError, Write, tool
from callwarden.tools import _envelope


def reader(handler, effect=None, **options):
    schema = {"name": "get", "description": "Get.", "parameters": {"type": "object", "properties": {"id": {}}}}
    return Tool.from_schema(schema, handler, effect or Read(retry=QUICK), strict=False, **options)


def raising(error):
    def handler(ctx, args):
        raise error

    return handler


async def test_an_invented_name_is_recoverable_and_its_sibling_runs():
    made_up, known = await execute(Runtime([reader(lambda ctx, args: 1)]), call("gett"), call("get"))
    assert (made_up.code, envelope(made_up)["error"]["retryable"], known.status) == ("UNKNOWN_TOOL", True, "succeeded")


async def test_a_thousand_calls_run_nothing():
    ran = []
    results = await execute(Runtime([reader(lambda ctx, args: ran.append(1))]), *(call("get") for _ in range(1000)))
    assert ({r.code for r in results}, len(results), ran) == ({"LIMIT_EXCEEDED"}, 1000, [])


@pytest.mark.parametrize(
    ("error", "code", "attempts"),
    [
        (TimeoutError(), "TIMEOUT", 3),
        (httpx2.ReadTimeout("slow"), "TIMEOUT", 3),
        (ConnectionResetError(), "DEPENDENCY_FAILED", 3),
        (httpx2.ConnectError("down"), "DEPENDENCY_FAILED", 3),
        (KeyError(), "DEPENDENCY_FAILED", 3),
        (ToolError("LATER", "Later.", retryable=True), "LATER", 3),
        (ToolError("NO", "No."), "NO", 1),
        (ValueError(), "INTERNAL_ERROR", 1),
        (SystemExit(), "INTERNAL_ERROR", 1),
        (asyncio.CancelledError(), "INTERNAL_ERROR", 1),
    ],
)
async def test_only_passing_faults_are_retried(error, code, attempts):
    events = []
    get = reader(raising(error), Read(retry=Retry(wait=0.001, on=[KeyError])))
    result = await execute(Runtime([get], on_event=events.append), call("get"))
    assert (result.code, events[0].attempts) == (code, attempts)


def test_backoff_doubles_up_to_its_cap_less_the_jitter():
    retry = Retry(wait=1, max_wait=5)
    assert [retry._delay(n, 0) for n in (1, 2, 3, 4, 5000)] == [1, 2, 4, 5, 5]
    assert retry._delay(2, 0.5) == 1.75


async def test_a_retry_gets_untouched_arguments_and_is_authorized_again():
    seen, rights = [], [True, True, False]

    def handler(ctx, args):
        seen.append(list(args["id"]))
        args["id"].append("spoilt")
        raise ConnectionError

    result = await execute(Runtime([reader(handler)], authorize=lambda c, a: rights.pop(0)), call("get", id=[1]))
    assert (result.code, seen) == ("FORBIDDEN", [[1], [1]])


async def test_scopes_are_needed_even_with_no_caller():
    runtime = Runtime([reader(lambda ctx, args: ctx.caller.user, scopes=["orders"])])
    assert [(await execute(runtime, call("get"), caller=who)).code for who in (None, ANA)] == ["FORBIDDEN"] * 2
    allowed = Caller(tenant="acme", user="ana", scopes=["orders"])
    assert envelope(await execute(runtime, call("get"), caller=allowed))["data"] == "ana"


@pytest.mark.parametrize(("answer", "code"), [(True, None), (1, "FORBIDDEN"), ("yes", "FORBIDDEN")])
async def test_an_awaitable_from_authorize_is_awaited(answer, code):
    runtime = Runtime([reader(lambda ctx, args: 1)], authorize=lambda ctx, args: asyncio.sleep(0, answer))
    assert (await execute(runtime, call("get"))).code == code


async def test_an_authorize_that_hangs_forbids():
    runtime = Runtime([reader(lambda ctx, args: 1, timeout=0.05)], authorize=lambda ctx, args: asyncio.Event().wait())
    assert (await execute(runtime, call("get"))).code == "FORBIDDEN"


async def test_sync_handlers_overlap_off_the_loop_and_see_context_variables():
    request, together = contextvars.ContextVar("request"), threading.Barrier(20)
    request.set("r-7")
    runtime = Runtime([reader(lambda ctx, args: (together.wait(30), request.get())[1])])
    assert {envelope(r)["data"] for r in await execute(runtime, *(call("get") for _ in range(20)))} == {"r-7"}


async def test_overlap_within_a_turn_is_bounded():
    inside, peaks = set(), []

    async def handler(ctx, args):
        inside.add(ctx.call_id)
        await asyncio.sleep(0.01)
        peaks.append(len(inside))
        inside.remove(ctx.call_id)

    await execute(Runtime([reader(handler)]), *(call("get") for _ in range(128)))
    assert (max(peaks), len(peaks)) == (32, 128)


async def test_an_abandoned_thread_keeps_its_slot_and_a_further_call_is_refused():
    release = threading.Event()
    get = reader(lambda ctx, args: release.wait(60), Read(retry=Retry(attempts=1)), timeout=0.3)
    runtime = Runtime([get], max_concurrency=1)
    assert [(await execute(runtime, call("get"))).code for _ in range(2)] == ["TIMEOUT", "BUSY"]
    release.set()

    async def served():
        return (await execute(runtime, call("get"))).code is None

    await eventually(served)


async def test_a_cancelled_turn_stops_its_handlers_and_reports_each_call():
    started, stopped, events = asyncio.Barrier(3), [], []

    async def handler(ctx, args):
        try:
            await started.wait()
            await asyncio.Event().wait()
        finally:
            stopped.append(ctx.call_id)

    turn = asyncio.create_task(execute(Runtime([reader(handler)], on_event=events.append), call("get"), call("get")))
    await started.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    await eventually(lambda: len(stopped) == 2)
    assert [event.code for event in events] == ["CANCELLED"] * 2


async def test_sync_wrappers_work_inside_a_running_loop_as_in_a_notebook():
    request = contextvars.ContextVar("request")
    request.set("r-7")
    with Runtime([reader(lambda ctx, args: request.get())]) as runtime:
        assert envelope(runtime.execute_sync([call("get")])[0])["data"] == "r-7"


def test_a_hung_sync_handler_does_not_keep_the_process_alive_and_little_is_imported():
    script = """
import sys, time
from callwarden import *

@tool(Read(retry=Retry(attempts=1)), timeout=0.05)
def hang() -> None:
    "Hang."
    time.sleep(1000)

runtime = Runtime([hang], ledger="unused.db")
print(sorted({"openai", "sqlalchemy", "typer", "rich", "opentelemetry", "griffe"} & set(sys.modules)))
print(runtime.execute_sync([Call(id="1", name="hang", arguments="")])[0].code)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split() == ["[]", "TIMEOUT"]


@pytest.mark.parametrize("odd", ["\ud800", b"\xff", float("nan"), {1, 2}, {3: "x"}])
async def test_odd_data_still_gives_json_that_can_be_sent(odd):
    result = await execute(Runtime([reader(lambda ctx, args: {"odd": odd})]), call("get"))
    assert json.loads(result.output.encode(), parse_constant=pytest.fail)["ok"]


async def test_data_that_cannot_be_serialized_fails_a_read_but_not_a_write():
    runtime = Runtime(
        [reader(lambda c, a: object()), reader(lambda c, a: object(), Write(), name="put")], ledger=":memory:"
    )
    assert [(r.status, r.code) for r in await execute(runtime, call("get"), call("put"))] == [
        ("failed", "INTERNAL_ERROR"),
        ("succeeded", None),
    ]


class Answer(BaseModel):
    ok: bool
    error: str


@pytest.mark.parametrize("value", [{"ok": False}, {"ok": False, "error": "No."}, Answer(ok=False, error="No.")])
async def test_a_returned_failure_in_any_shape_is_a_failure(value):
    assert (await execute(Runtime([reader(lambda ctx, args: value)]), call("get"))).code == "TOOL_FAILED"


async def test_a_cut_result_keeps_its_short_fields_and_its_first_rows():
    data = {"rows": [{"n": n} for n in range(40_000)], "total": 40_000, "note": "é" * 9000}
    cut = envelope(await execute(Runtime([reader(lambda ctx, args: data, max_output=1000)]), call("get")))
    assert cut["truncated"] and cut["data"]["total"] == 40_000 and cut["data"]["rows"][:2] == [{"n": 0}, {"n": 1}]


_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=300), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
)


@given(_JSON, st.text(max_size=500), st.integers(200, 600))
def test_an_envelope_is_valid_json_within_its_limit(data, text, limit):
    success, failure = (
        _envelope.replayed(_envelope.success(data, limit)),
        _envelope.failure(ToolError("X", text), limit),
    )
    assert len(success) <= limit and len(failure) <= limit and json.loads(failure)["ok"] is False
    assert json.loads(success).get("truncated") or json.loads(success)["data"] == data


async def test_events_and_logs_hide_values_and_exception_text(caplog):
    @tool(Read(), log=["order_id"])
    def lookup(order_id: str, card: str) -> None:
        """Look an order up."""
        raise RuntimeError("db password CANARY")

    events = []
    with caplog.at_level(logging.DEBUG, "callwarden"):
        turn = call("lookup", order_id="O-1\n\x1b[2J", card="CANARY"), call("CANARY"), call("lookup", CANARY=1)
        await execute(Runtime([lookup], on_event=events.append), *turn)
    [event] = [event for event in events if event.attempts]
    assert event.arguments == {"order_id": "O-1\n\x1b[2J", "card": "[hidden]"}
    assert "RuntimeError" in caplog.text and "CANARY" not in caplog.text and "\x1b[2J" not in caplog.text
    assert sum(hasattr(record, "callwarden") for record in caplog.records) == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.status = "succeeded"


@pytest.mark.parametrize("url", ["sqlite:///x.db", "postgresql+asyncpg://app@127.0.0.1/shop"])
def test_a_sqlalchemy_url_is_refused_with_what_to_drop(url):
    with pytest.raises(DefinitionError, match="From a SQLAlchemy URL, drop"):
        Runtime([], ledger=url)


async def test_exception_text_is_logged_on_request(caplog):
    await execute(Runtime([reader(raising(ValueError("CANARY")))]), call("get"))
    assert "log_exceptions=True" in caplog.text and "CANARY" not in caplog.text

    result = await execute(Runtime([reader(raising(ValueError("CANARY")))], log_exceptions=True), call("get"))
    assert "CANARY" in caplog.text and "CANARY" not in result.output


async def test_a_hook_may_be_async_and_one_that_raises_changes_nothing():
    heard = []

    async def hook(event):
        await asyncio.sleep(0.01)
        heard.append(event.status)
        raise RuntimeError

    for on_event in (hook, lambda event: 1 / 0):
        assert (await execute(Runtime([reader(lambda c, a: 1)], on_event=on_event), call("get"))).status == "succeeded"
    assert heard == ["succeeded"]


def test_definitions_can_be_changed_without_changing_the_runtime():
    runtime = Runtime([reader(lambda ctx, args: 1)])
    runtime.definitions("chat")[0]["function"]["parameters"].clear()
    assert runtime.definitions("chat")[0]["function"]["parameters"]["type"] == "object"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Write(key="order_id"),
        lambda: Write(key=[]),
        lambda: Write(key=["a"], dedupe=False),
        lambda: Write(settle=5),
        lambda: Write(idempotent_for=0),
        lambda: Read(retry=3),
        lambda: Retry(attempts=0),
        lambda: Retry(on=["OSError"]),
        lambda: Runtime([], lease=float("nan")),
        lambda: Runtime([], authorize=lambda: True),
        lambda: Runtime([], ledger=""),
        lambda: Runtime([], ledger="sqlite:///x.db"),
    ],
)
def test_a_senseless_declaration_raises(mistake):
    with pytest.raises(DefinitionError):
        mistake()


@pytest.mark.parametrize("calls", ["text", [{"name": "get"}], [Call(id=None, name="get", arguments="{}")], None])
async def test_what_is_no_turn_raises(calls):
    with pytest.raises(TypeError):
        await Runtime([]).execute(calls)


async def test_the_context_names_the_call():
    @tool(Read())
    async def who(ctx: Context) -> list:
        """Say who asks."""
        return [ctx.caller.tenant, ctx.deps, ctx.tool, ctx.call_id, ctx.run_id, ctx.operation_id, ctx.attempt]

    result = await execute(Runtime([who]), Call(id="c1", name="who", arguments={}), deps="shop")
    assert envelope(result)["data"] == ["acme", "shop", "who", "c1", "run-1", None, 1]
