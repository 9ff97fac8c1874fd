"""Runs on Temporal's real development server, with a scripted model."""

import asyncio
import contextlib
import gc
import json
import os
import sys
import threading
import time
import uuid
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import temporal_worker
from support.agent_tools import ANA, LOOKUP, REFUND, codes, get_order, outputs, refunder
from temporalio.client import Client, WorkflowFailureError, WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Replayer

from callwarden import (
    Accepted,
    Agent,
    Call,
    Caller,
    Context,
    DefinitionError,
    Limit,
    ModelError,
    Read,
    Rejected,
    Retry,
    Runtime,
    ToolError,
    Write,
    tool,
)
from callwarden.integrations.temporal import TemporalAgent
from callwarden.integrations.temporal._workflow import RunWorkflow
from callwarden.testing import ScriptedModel, Step

pytestmark = pytest.mark.slow

HISTORIES = sorted(Path(__file__).parent.glob("histories/*.json"))
LONG_HISTORY = 100  # events, past which the test server suggests a new history
NEVER = 3600  # a poll that no test waits for


@pytest.fixture(scope="module")
def server(temporal_cli):
    settings = ["--dynamic-config-value", f"limit.historyCount.suggestContinueAsNew={LONG_HISTORY}"]
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        environment = runner.run(
            WorkflowEnvironment.start_local(
                dev_server_existing_path=temporal_cli, ip="127.0.0.1", dev_server_extra_args=settings
            )
        )
        yield environment.client.service_client.config.target_host
        runner.run(environment.shutdown())


@pytest.fixture
def converter():
    return DataConverter.default


@pytest.fixture
async def make(server, converter):
    """Gives a `TemporalAgent` and its scripted model, on a task queue of the test's own."""
    client, queue = await Client.connect(server, data_converter=converter), uuid.uuid4().hex
    async with contextlib.AsyncExitStack() as stack:

        def make(runtime, *turns, always=None, **options):
            stack.push_async_callback(runtime.aclose)
            model = stack.enter_context(ScriptedModel(*turns, always=always))
            return TemporalAgent(model.agent(runtime, **options), client=client, task_queue=queue), model

        yield make


async def until(holds):
    async with asyncio.timeout(90):
        while not (await seen if asyncio.iscoroutine(seen := holds()) else seen):
            await asyncio.sleep(0.05)


async def activities(handle):
    scheduled = [event.activity_task_scheduled_event_attributes async for event in handle.fetch_history_events()]
    return [each.activity_type.name.removeprefix("callwarden.") for each in scheduled if each.activity_type.name]


async def stored_by_temporal(handle):
    return b"".join([event.SerializeToString() async for event in handle.fetch_history_events()])


async def test_each_turn_is_an_activity_and_no_text_enters_the_history(make, ledger, api):
    paid = []
    agent, model = make(Runtime([get_order, refunder(paid)], ledger=ledger), LOOKUP, REFUND, "Remboursée.", api=api)
    async with agent.worker():
        handle = await agent.start("Rembourse Hélène.", caller=ANA, run_id="r")
        assert await handle.result() == "completed"
    run = await agent.run("Rembourse Hélène.", caller=ANA, run_id="r")  # a finished run needs no worker
    assert (run.status, run.text, codes(run), paid) == ("completed", "Remboursée.", [None, None], [("O-1", 900)])
    assert await activities(handle) == ["model_turn", "tool_turn", "model_turn", "tool_turn", "model_turn"]
    history = await stored_by_temporal(handle)
    assert b"acme" in history
    assert [word for word in (b"Rembours", b"O-1", b"shipped", b"refund") if word in history] == []
    model.assert_finished()


async def test_the_same_request_at_once_is_one_run_and_another_prompt_is_refused(make, sqlite):
    paid = []
    agent, model = make(Runtime([refunder(paid)], ledger=sqlite), REFUND, "Done.")
    async with agent.worker():
        runs = await asyncio.gather(*(agent.run("Refund.", caller=ANA, run_id="r") for _ in range(4)))
    assert ({run.text for run in runs}, len(paid), len(model.requests)) == ({"Done."}, 1, 2)
    with pytest.raises(ValueError, match="another prompt"):
        await agent.run("Refund twice.", caller=ANA, run_id="r")
    with pytest.raises(ValueError, match="not part of conversation"):
        await agent.run("Refund.", caller=ANA, run_id="r", conversation_id="other")
    with pytest.raises(LookupError):
        await agent.resume("r", caller=Caller(tenant="acme", user="bob"))
    with pytest.raises(TypeError, match="needs caller"):
        await agent.run("Refund.")


async def test_an_approval_outlives_its_worker_and_pays_once_when_sent_twice(make, sqlite):
    paid = []
    agent, _ = make(Runtime([refunder(paid, approval=True)], ledger=sqlite), REFUND, "Done.")
    async with agent.worker(poll=NEVER):
        handle = await agent.start("Refund.", caller=ANA, run_id="r")
        paused = await agent.resume("r", caller=ANA)
        await handle.signal("wake")  # decides nothing
        assert (await agent.resume("r", caller=ANA)).status == paused.status == "awaiting_approval"
    [operation] = paused.pending
    for _ in range(2):
        await agent.approve(operation.id, tenant="acme", by="lead")
    assert paid == []
    async with agent.worker(poll=NEVER):
        assert await handle.result() == "completed"
    assert (await agent.approve(operation.id, tenant="acme", by="lead")).state == "succeeded"
    assert paid == [("O-1", 900)]


async def test_a_denial_reaches_the_model_and_a_false_claim_is_still_stopped(make, sqlite):
    paid, script = [], [REFUND, "Your refund has been issued.", "The refund was refused."]
    agent, model = make(Runtime([refunder(paid, approval=True)], ledger=sqlite), *script)
    async with agent.worker(poll=NEVER):
        run = await agent.run("Refund.", caller=ANA)
        with pytest.raises(LookupError):
            await agent.deny(run.pending[0].id, tenant="rival", by="lead")
        await agent.deny(run.pending[0].id, tenant="acme", by="lead", reason="Too late.")
        run = await agent.resume(run.id, caller=ANA)
    assert (run.text, run.revision, codes(run), paid) == (script[2], "corrected", ["APPROVAL_DENIED"], [])
    assert "Too late." in outputs(model.requests[1]["input"])[0]["error"]["message"]


async def test_a_decision_made_in_the_ledger_is_noticed_and_waiting_adds_no_event(make, sqlite):
    paid = []
    runtime = Runtime([refunder(paid, approval=True)], ledger=sqlite)
    agent, _ = make(runtime, REFUND, "Done.")

    async def looked(times):
        return any(each.attempt > times for each in (await handle.describe()).raw_description.pending_activities)

    async with agent.worker(poll=0.05):
        handle = await agent.start("Refund.", caller=ANA, run_id="r")
        await until(lambda: looked(1))
        events = (await handle.describe()).history_length
        await until(lambda: looked(3))
        assert (await handle.describe()).history_length == events
        [operation] = await runtime.operations(tenant="acme")
        await runtime.approve(operation.id, tenant="acme", by="lead")
        assert await handle.result() == "completed"
    assert paid == [("O-1", 900)]


async def test_an_approval_that_nobody_gives_expires(make, sqlite):
    paid = []
    agent, _ = make(Runtime([refunder(paid, approval=True)], ledger=sqlite, approval_ttl=0.5), REFUND, "It expired.")
    async with agent.worker(poll=0.05):
        await (await agent.start("Refund.", caller=ANA, run_id="r")).result()
    assert (codes(await agent.resume("r", caller=ANA)), paid) == (["APPROVAL_EXPIRED"], [])


async def test_scopes_withdrawn_during_the_pause_count(make, sqlite):
    paid = []
    runtime = Runtime([refunder(paid, approval=True, scopes=["refunds"])], ledger=sqlite)
    agent, _ = make(runtime, REFUND, "I am not allowed to.")
    async with agent.worker(poll=NEVER):
        run = await agent.run("Refund.", caller=Caller(tenant="acme", user="ana", scopes=["refunds"]))
        assert run.status == "awaiting_approval"
        assert (codes(await agent.resume(run.id, caller=ANA)), paid) == (["FORBIDDEN"], [])


async def test_the_application_sees_a_writes_data_once_the_run_has_ended_as_it_cannot_ask_authorize(make, sqlite):
    refund = refunder([], approval=lambda ctx, args: args["cents"] > 900)
    runtime = Runtime([refund], ledger=sqlite, authorize=lambda ctx, args: ctx.deps == "shop")
    agent, _ = make(runtime, REFUND, [("create_refund", {"order_id": "O-2", "cents": 901})], "Done.")
    async with agent.worker(deps=lambda caller: "shop", poll=NEVER):
        paused = await agent.run("Refund.", caller=ANA)
        await agent.approve(paused.pending[0].id, tenant="acme", by="lead")
        ended = await agent.resume(paused.id, caller=ANA)
    seen = [(run.results[0].status, json.loads(run.results[0].output)["data"]) for run in (paused, ended)]
    assert seen == [("succeeded", None), ("succeeded", {"refunded": 900})]


async def test_erasing_a_user_ends_their_waiting_workflow(make, sqlite):
    runtime = Runtime([refunder([], approval=True)], ledger=sqlite)
    agent, _ = make(runtime, REFUND)
    async with agent.worker(poll=0.05):
        handle = await agent.start("Refund.", caller=ANA, run_id="r")
        await agent.resume("r", caller=ANA)
        await runtime.erase(tenant="acme", user="ana")
        with pytest.raises(WorkflowFailureError) as failure:
            await handle.result()
    assert failure.value.cause.cause.type == "LookupError"
    assert await runtime.operations(tenant="acme") == []


async def test_a_worker_killed_in_the_middle_of_a_write_pays_once(make, server, postgres, tmp_path):
    (bank := tmp_path / "bank").touch()
    runtime = temporal_worker.shop(postgres, bank)
    agent, model = make(runtime, REFUND, "Done.")
    command = [sys.executable, temporal_worker.__file__, server, agent._task_queue, postgres, bank]
    settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "scripted", "NO_PROXY": "127.0.0.1"}
    doomed = await asyncio.create_subprocess_exec(*command, env=os.environ | settings)
    try:
        waiting = asyncio.create_task(agent.run("Refund.", caller=ANA))
        await until(bank.read_text)
    finally:
        doomed.kill()
        await doomed.wait()
    async with agent.worker():
        run = await waiting
    [operation] = await runtime.operations(tenant="acme")
    assert bank.read_text().split() == [operation.id]
    assert [decision.action for decision in operation.decisions] == ["reconciled"]
    assert (run.text, codes(run), len(model.requests)) == ("Done.", [None], 2)


async def test_a_worker_that_shuts_down_finishes_its_write(make, sqlite):
    paid, answered = [], asyncio.Event()
    runtime = Runtime([refunder(paid, fault=answered.wait)], ledger=sqlite)
    agent, _ = make(runtime, REFUND, "Done.")
    async with agent.worker():
        await agent.start("Refund.", caller=ANA, run_id="r")
        await until(lambda: paid)
        asyncio.get_running_loop().call_later(0.5, answered.set)
    assert [operation.state for operation in await runtime.operations(tenant="acme")] == ["succeeded"]


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_a_stopped_workflow_leaves_a_run_that_can_be_resumed(make, sqlite, how):
    agent, model = make(Runtime([get_order], ledger=sqlite), Step.delay(NEVER, "Never."), "Hello.")
    async with agent.worker():
        waiting = asyncio.create_task(agent.run("Hi.", run_id="r"))
        await until(lambda: model.requests)
        await getattr(await agent.start("Hi.", run_id="r"), how)()
        assert (await waiting).status == "interrupted"
        assert (await agent.resume("r")).text == "Hello."


async def test_a_permanent_model_error_is_not_retried_and_its_text_stays_out(make, sqlite, caplog):
    paid, quota = [], Step.error(429, code="insufficient_quota", message="hunter2")
    agent, model = make(Runtime([refunder(paid)], ledger=sqlite), REFUND, quota, "Done.")
    async with agent.worker():
        with pytest.raises(ModelError) as failure:
            await agent.run("Refund.", caller=ANA, run_id="r")
        error = failure.value
        assert (error.code, error.status, codes(error.run)) == ("insufficient_quota", 429, [None])
        with pytest.raises(WorkflowFailureError):
            await (handle := agent._handle(ANA, "r")).result()
        assert b"hunter2" not in await stored_by_temporal(handle)
        assert "hunter2" in caplog.text
        assert ((await agent.resume("r", caller=ANA)).text, len(paid)) == ("Done.", 1)
    model.assert_finished()


async def test_a_passing_model_error_is_retried_a_bounded_number_of_times(make, sqlite):
    agent, model = make(Runtime([get_order], ledger=sqlite), always=Step.error(503), retry=Retry(attempts=1))
    async with agent.worker(retry=Retry(attempts=3, wait=0.01)):
        with pytest.raises(ModelError, match="503"):
            await agent.run("Hi.")
    assert len(model.requests) == 3


async def test_the_model_is_asked_again_no_sooner_than_retry_after(make, sqlite):
    agent, model = make(Runtime([], ledger=sqlite), always=Step.error(429, headers={"Retry-After": "600"}))

    async def next_attempt():
        waiting = (await handle.describe()).raw_description.pending_activities
        return max((each.next_attempt_schedule_time.seconds for each in waiting), default=0)

    began = time.time()
    async with agent.worker(retry=Retry(attempts=3, wait=0.01)):
        handle = await agent.start("Hi.", run_id="r")
        await until(next_attempt)
        assert await next_attempt() >= began + 599
        await handle.terminate()
    assert len(model.requests) == 1


async def test_a_wait_of_more_than_a_day_fails_the_workflow(make, sqlite):
    agent, model = make(Runtime([], ledger=sqlite), always=Step.error(429, headers={"Retry-After": "90000"}))
    async with agent.worker():
        with pytest.raises(ModelError, match="429"):
            await agent.run("Hi.")
    assert len(model.requests) == 1


@pytest.mark.parametrize("converter", [pydantic_data_converter], ids=["pydantic"])
async def test_a_client_with_the_pydantic_converter_can_pause_fail_and_finish(make, sqlite):
    paid = []
    runtime = Runtime([refunder(paid, approval=True)], ledger=sqlite)
    agent, _ = make(runtime, REFUND, Step.error(429, code="insufficient_quota"), "Done.")
    async with agent.worker(poll=NEVER), asyncio.timeout(90):
        run = await agent.run("Refund.", caller=ANA)
        await runtime.approve(run.pending[0].id, tenant="acme", by="lead")
        with pytest.raises(ModelError, match="insufficient_quota"):
            await agent.resume(run.id, caller=ANA)
        assert ((await agent.resume(run.id, caller=ANA)).text, len(paid)) == ("Done.", 1)


def order_tools(paid):
    """A refund that needs approval and a credit that does not, on one order. The reply to a credit of 1 is lost."""

    def pay(ctx: Context, order_id: str, cents: int) -> dict:
        """Pay a customer."""
        if cents == 1:
            raise ConnectionError
        paid.append((ctx.tool, cents))
        return {"cents": cents}

    order = "order:{order_id}"
    refund = tool(Write(), name="create_refund", resource=order, approval=True)(pay)
    return [refund, tool(Write(), name="credit", resource=order)(pay)]


def credit(cents):
    return [("credit", {"order_id": "O-1", "cents": cents})]


@pytest.mark.parametrize("obstacle", ["a hold", "authorize raises"])
async def test_an_approved_write_waits_out_an_obstacle_without_spinning_and_runs_once(make, sqlite, obstacle):
    paid, outage = [], []

    def authorize(ctx, args):
        if outage:
            raise ConnectionError
        return True

    runtime = Runtime(order_tools(paid), ledger=sqlite, authorize=authorize)
    agent, model = make(runtime, REFUND, "Done.")
    async with agent.worker(poll=NEVER):
        [request] = (await agent.run("Refund.", caller=ANA, run_id="r")).pending
        if obstacle == "a hold":
            lost = Call(id="lost", name="credit", arguments={"order_id": "O-1", "cents": 1})
            await runtime.execute([lost], caller=ANA, run_id="other")
        else:
            outage.append(True)
        await agent.approve(request.id, tenant="acme", by="lead")
        async with asyncio.timeout(60):
            run = await agent.resume("r", caller=ANA)
        assert (run.status, run.pending, paid) == ("awaiting_approval", [], [])
        await asyncio.sleep(1)
        # One for the request, one for the signal, and two for `resume`.
        assert (await activities(agent._handle(ANA, "r"))).count("tool_turn") <= 4

        outage.clear()
        for unknown in await runtime.operations(tenant="acme", state="unknown"):
            await runtime.resolve(unknown.id, tenant="acme", by="lead", happened=False)
        run = await agent.resume("r", caller=ANA)
    assert (run.text, paid, len(model.requests)) == ("Done.", [("create_refund", 900)], 2)


async def test_a_workflow_tries_a_held_write_again_by_itself(make, sqlite):
    paid = []
    runtime = Runtime(order_tools(paid), ledger=sqlite)
    agent, _ = make(runtime, REFUND, "Done.")

    async def has_tried_again():
        return (await activities(agent._handle(ANA, "r"))).count("tool_turn") >= 3

    async with agent.worker(poll=0.2):
        [request] = (await agent.run("Refund.", caller=ANA, run_id="r")).pending
        lost = Call(id="lost", name="credit", arguments={"order_id": "O-1", "cents": 1})
        [unknown] = await runtime.execute([lost], caller=ANA, run_id="other")
        await agent.approve(request.id, tenant="acme", by="lead")
        await until(has_tried_again)
        await runtime.resolve(unknown.operation_id, tenant="acme", by="lead", happened=False)
        assert await agent._handle(ANA, "r").result() == "completed"
    assert paid == [("create_refund", 900)]


async def test_a_paused_turn_is_judged_by_what_it_had_seen(make, sqlite):
    paid = []
    script = [REFUND, credit(900), credit(5)]
    agent, _ = make(Runtime(order_tools(paid), ledger=sqlite), *script, always="Here is where things stand.")
    async with agent.worker(poll=NEVER):
        first = await agent.run("Refund.", caller=ANA, conversation_id="c")
        second = await agent.run("A credit instead, and the postage.", caller=ANA, conversation_id="c")
        await agent.approve(first.pending[0].id, tenant="acme", by="lead")
        first = await agent.resume(first.id, caller=ANA)
    assert (codes(second), codes(first)) == ([None, None], ["CONFLICT"])
    assert paid == [("credit", 900), ("credit", 5)]


async def test_a_turn_is_recorded_by_its_model_turn_before_any_worker_executes_it(make, sqlite):
    """Another conversation tells the user of a doubtful credit between the two activities. This model never saw it."""
    paid, turns = [], []
    runtime = Runtime(order_tools(paid), ledger=sqlite)
    lost = Call(id="lost", name="credit", arguments={"order_id": "O-1", "cents": 1})
    [unknown] = await runtime.execute([lost], caller=ANA, run_id="other")

    async def deps(caller):
        turns.append(caller)
        if len(turns) == 2:  # The tool turn is about to begin.
            await runtime.resolve(unknown.operation_id, tenant="acme", by="lead", happened=True)
            await runtime.execute([lost], caller=ANA, run_id="other")

    agent, _ = make(runtime, credit(2), "It had been credited already.")
    async with agent.worker(deps=deps):
        run = await agent.run("Credit me.", caller=ANA)
    assert (codes(run), paid) == (["CONFLICT"], [])


async def test_rules_limits_hidden_fields_and_edited_approvals_apply(make, sqlite):
    def is_refundable(ctx, args):
        if args["order_id"] not in ctx.deps:
            raise ToolError("NOT_PAID", "This order was never paid.")

    limits = [
        Limit("order total", at_most=5000, of="cents", per="resource"),
        Limit("unattended", at_most=500, of="cents", per="user", then="approval"),
    ]
    paid, rules = [], {"require": is_refundable, "limits": limits, "hide": ["refunded"], "editable": ["cents"]}
    runtime = Runtime([refunder(paid, resource="order:{order_id}", **rules)], ledger=sqlite)
    calls = [[("create_refund", {"order_id": order, "cents": cents})] for order, cents in [("O-2", 9), ("O-1", 9000)]]
    agent, _ = make(runtime, *calls, REFUND, always="Here is where things stand.")
    async with agent.worker(deps=lambda caller: {"O-1"}, poll=NEVER):
        run = await agent.run("Refund.", caller=ANA)
        await agent.approve(run.pending[0].id, tenant="acme", by="lead", arguments={"cents": 600})
        run = await agent.resume(run.id, caller=ANA)
    assert (codes(run), paid) == (["NOT_PAID", "LIMIT_EXCEEDED", None], [("O-1", 600)])
    envelope = json.loads(run.results[-1].output)
    assert (envelope["edited"], envelope["data"]) == ({"cents": 600}, {"refunded": "[hidden]"})


@pytest.mark.parametrize(
    ("outcome", "then"), [({"state": "paid"}, "succeeded"), (Rejected("CLOSED", "The account is closed."), "accepted")]
)
async def test_an_accepted_write_ends_its_workflow_and_is_sent_again_only_if_rejected(make, sqlite, outcome, then):
    runtime = Runtime([refunder([])._replace(handler=lambda ctx, args: Accepted({"state": "sent"}))], ledger=sqlite)
    answer = "Here is where things stand."
    agent, model = make(runtime, REFUND, answer, REFUND, always=answer)
    async with agent.worker():
        first = await agent.run("Refund.", caller=ANA, conversation_id="c")
        [accepted] = first.results
        assert (first.status, accepted.status) == ("completed", "accepted")
        await runtime.complete(accepted.operation_id, tenant="acme", result=outcome)
        [again] = (await agent.run("Refund, please.", caller=ANA, conversation_id="c")).results
    assert (again.status, again.operation_id == accepted.operation_id) == (then, then == "succeeded")
    [updated] = outputs(model.requests[2]["input"])
    assert updated["data"] == outcome if then == "succeeded" else updated["error"]["code"] == "CLOSED"


@pytest.mark.parametrize("when", ["awaiting approval", "asking the model"])
async def test_a_cancelled_run_ends_its_workflow_and_pays_nothing(make, sqlite, when):
    paid, cancelled = [], threading.Event()
    runtime = Runtime([refunder(paid, approval=when == "awaiting approval")], ledger=sqlite)
    agent, model = make(runtime, REFUND if when == "awaiting approval" else lambda _: cancelled.wait(90) and REFUND)
    async with agent.worker(poll=0.05):
        handle = await agent.start("Refund.", caller=ANA, run_id="r")
        if when == "awaiting approval":
            await agent.resume("r", caller=ANA)
        await until(lambda: model.requests)
        await agent._agent.cancel("r", caller=ANA)
        cancelled.set()
        assert await handle.result() == "cancelled"
        assert ((await agent.resume("r", caller=ANA)).status, paid) == ("cancelled", [])


async def test_receipts_are_in_the_locale_that_the_run_was_given(make, sqlite):
    refund = refunder([], receipt={"en": "Refund on {order_id}", "fr": "Remboursement sur {order_id}"})
    runtime = Runtime([refund], ledger=sqlite, authorize=lambda ctx, args: ctx.deps == "shop")
    agent, _ = make(runtime, REFUND, "Done.", REFUND, "Done.")
    async with agent.worker(deps=lambda caller: "shop"):
        first = await agent.run("Please refund my order.", caller=ANA, locale="fr-CA")
        await agent.start("Please refund my order.", caller=ANA, run_id="r", locale="fr")
        second = await agent.resume("r", caller=ANA)
    for run in (first, second):
        [receipt] = run.receipts
        assert receipt.status == "succeeded" and receipt.text.startswith("Remboursement sur O-1")


async def test_a_worker_without_a_key_fails_the_run_at_once(make, sqlite, monkeypatch, caplog):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.delenv(name, raising=False)
    agent, model = make(Runtime([get_order], ledger=sqlite), client=None)
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    async with agent.worker(retry=Retry(attempts=3, wait=0.01)):
        with pytest.raises(ModelError):
            await agent.run("Hi.")
    assert caplog.text.count("set OPENAI_API_KEY") == 1


async def test_deps_are_made_on_the_worker_and_their_errors_stay_there(make, sqlite):
    class Answer(BaseModel):
        owner: str

    @tool(Read())
    def whose(ctx: Context) -> str:
        """Say whose shop this is."""
        return ctx.deps

    async def deps(caller):
        if caller.user == "bob":
            raise ValueError("hunter2")
        return f"shop of {caller.user}"

    runtime = Runtime([whose], ledger=sqlite, authorize=lambda ctx, args: ctx.deps is not None)
    agent, _ = make(runtime, [("whose", {})], '{"owner": "ana"}', output=Answer)
    async with agent.worker(deps=deps):
        run = await agent.run("Whose?", caller=ANA)
        with pytest.raises(RuntimeError, match="ValueError"):
            await agent.run("Whose?", caller=(bob := Caller(tenant="acme", user="bob")), run_id="r")
    assert (json.loads(run.results[0].output)["data"], run.output) == ("shop of ana", Answer(owner="ana"))
    assert b"hunter2" not in await stored_by_temporal(agent._handle(bob, "r"))


async def test_the_runs_of_a_conversation_take_turns_in_order(make, sqlite):
    agent, model = make(Runtime([get_order, refunder([])], ledger=sqlite), LOOKUP, REFUND, "Done.", "Yes.")
    for run_id in ("first", "second"):
        await agent.start(f"The {run_id} message.", caller=ANA, run_id=run_id, conversation_id="c")
    async with agent.worker():
        assert (await agent.resume("second", caller=ANA)).text == "Yes."
    assert [envelope["ok"] for envelope in outputs(model.requests[-1]["input"])] == [True, True]


async def test_an_answer_does_not_wait_for_the_next_run_of_its_conversation(make, sqlite):
    runtime = Runtime([refunder([], approval=True)], ledger=sqlite)
    agent, _ = make(runtime, "Hello.", REFUND)
    async with agent.worker(poll=NEVER):
        await agent.run("Hi.", caller=ANA, run_id="first", conversation_id="c")
        paused = await agent.run("Refund.", caller=ANA, run_id="second", conversation_id="c")
    async with runtime._journal(ANA, "second"):  # as a worker holds it during a turn
        assert (await agent.resume("first", caller=ANA)).text == "Hello."
    assert paused.status == "awaiting_approval" and "Hello." in str(paused.history)


async def test_a_wait_that_is_cancelled_raises_as_asyncio_expects_and_the_run_goes_on(make, sqlite, caplog):
    agent, _ = make(Runtime([get_order], ledger=sqlite), "Hello.")

    async def begun():
        with contextlib.suppress(RPCError):
            return await agent._handle(ANA, "r").describe()

    waiting = asyncio.create_task(agent.run("Hi.", caller=ANA, run_id="r"))
    await until(begun)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
    del waiting
    async with agent.worker():
        assert await agent._handle(ANA, "r").result() == "completed"
    gc.collect()
    assert "never retrieved" not in caplog.text


async def test_more_waiters_than_a_workflow_takes_all_get_the_answer(make, sqlite, monkeypatch):
    refused = threading.Event()
    agent, _ = make(Runtime([get_order], ledger=sqlite), lambda request: refused.wait(90) and "Hello.")
    send = agent._client.execute_update_with_start_workflow

    async def watched(*arguments, **options):
        try:
            return await send(*arguments, **options)
        except RPCError:
            refused.set()
            raise

    monkeypatch.setattr(agent._client, "execute_update_with_start_workflow", watched)
    await agent.start("Hi.", run_id="r")
    async with agent.worker():
        runs = await asyncio.gather(*(agent.resume("r") for _ in range(11)))
    assert refused.is_set() and [run.text for run in runs] == ["Hello."] * 11


async def test_a_long_run_goes_on_in_a_new_history(make, sqlite):
    agent, _ = make(Runtime([get_order], ledger=sqlite), *[LOOKUP] * 10, "Shipped.")
    async with agent.worker():
        run = await agent.run("Where is it?", caller=ANA)
    assert (run.text, len(run.results)) == ("Shipped.", 10)
    first = (await agent._handle(ANA, run.id).fetch_history()).events[0]
    assert first.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_mistakes_in_the_set_up_are_named(make, sqlite):
    agent, _ = make(Runtime([get_order], ledger=sqlite))
    for ledger in (None, ":memory:"):
        with pytest.raises(DefinitionError, match="ledger"):
            make(Runtime([get_order], ledger=ledger))
    with pytest.raises(DefinitionError, match=r"Client\.connect"):
        TemporalAgent(Agent(Runtime([]), model="m"), client="127.0.0.1:7233", task_queue="q")
    for name, value in {"deps": object(), "retry": 3, "poll": 0}.items():
        with pytest.raises(DefinitionError, match=name):
            agent.worker(**{name: value})


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
@pytest.mark.parametrize("converter", [DataConverter.default, pydantic_data_converter], ids=["default", "pydantic"])
async def test_a_workflow_begun_by_an_earlier_release_still_replays(path, converter):
    """Never record these again: add new ones."""
    history = WorkflowHistory.from_json(path.stem, path.read_text("utf-8"))
    assert (
        await Replayer(workflows=[RunWorkflow], data_converter=converter).replay_workflow(history)
    ).replay_failure is None
