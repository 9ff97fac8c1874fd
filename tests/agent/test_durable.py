"""Runs and conversations that outlive a request, a failure and a process."""

import asyncio
import contextlib
import json
import signal
import sys

import pytest
from support.agent_tools import (
    ANA,
    LOOKUP,
    REFUND,
    codes,
    get_order,
    history,
    offered,
    outputs,
    refunder,
    text_of,
    watch,
)

from callwarden import Caller, DefinitionError, LedgerError, ModelError, Runtime
from callwarden.agent._state import RunLimits, RunState, next_step
from callwarden.agent._timeline import timeline
from callwarden.runtime._journal import HeldJournal
from callwarden.testing import ScriptedModel, Step

VOUCHER = [("send_voucher", {"order_id": "V", "cents": 5})]


@pytest.fixture
async def start():
    """Makes runtimes, as a process does when it starts, and closes them."""
    async with contextlib.AsyncExitStack() as stack:

        def start(ledger, *tools):
            runtime = Runtime([*tools, get_order], ledger=ledger)
            stack.push_async_callback(runtime.aclose)
            return runtime

        yield start


async def entries(runtime, run_id):
    async with runtime._journal(ANA, run_id, create=False) as journal:
        return journal.entries


async def test_an_approval_survives_a_restart_and_two_resumes_at_once(api, ledger, start):
    paid = []
    tools = refunder(paid, name="send_voucher"), refunder(paid, approval=True)
    with ScriptedModel(VOUCHER + REFUND, "Refunded.") as model:
        run = await model.agent(start(ledger, *tools), api=api).run("Refund me.", caller=ANA)
        assert (run.status, paid, len(outputs(run.history))) == ("awaiting_approval", [("V", 5)], 2)
        await start(ledger, *tools).approve(run.pending[0].id, tenant="acme", by="lead")
        agents = [model.agent(start(ledger, *tools), api=api) for _ in range(2)]
        first, second = await asyncio.gather(*(agent.resume(run.id, caller=ANA) for agent in agents))
    model.assert_finished()
    assert first == second and (first.text, codes(first), first.pending) == ("Refunded.", [None, None], [])
    assert paid == [("V", 5), ("O-1", 900)]


async def test_resuming_before_a_decision_asks_nothing_and_stores_nothing(sqlite, start):
    runtime = start(sqlite, refunder([], approval=True))
    with ScriptedModel(REFUND) as model:
        run = await model.agent(runtime).run("Refund me.", caller=ANA)
        before = await entries(runtime, run.id)
        again = await model.agent(runtime).resume(run.id, caller=ANA)
    model.assert_finished()
    assert [p.id for p in again.pending] == [p.id for p in run.pending] and await entries(runtime, run.id) == before


async def test_a_streamed_resume_after_a_denial_shows_no_false_claim(api, sqlite, start):
    runtime = start(sqlite, refunder([], approval=True))
    with ScriptedModel(Step.reply("One moment.", REFUND), "Done.", "The refund was denied.") as model:
        agent = model.agent(runtime, api=api)
        run = await agent.run("Refund me.", caller=ANA)
        await runtime.deny(run.pending[0].id, tenant="acme", by="lead", reason="No.")
        for _ in range(2):
            shown, run = await watch(agent.resume_stream(run.id, caller=ANA))
            assert (shown, run.revision, codes(run)) == ("The refund was denied.", "corrected", ["APPROVAL_DENIED"])


def test_an_approval_that_was_spent_before_an_outage_is_not_spent_again(api, sqlite):
    paid = []
    runtime = Runtime([refunder(paid, approval=True)], ledger=sqlite)
    with ScriptedModel(REFUND, *[Step.error(500)] * 3, "Refunded.") as model:
        agent = model.agent(runtime, api=api)
        run = agent.run_sync("Refund me.", caller=ANA)
        runtime.approve_sync(run.pending[0].id, tenant="acme", by="lead")
        with pytest.raises(ModelError) as caught:
            agent.resume_sync(run.id, caller=ANA)
        *_, done = agent.resume_stream_sync(run.id, caller=ANA)
    assert (codes(caught.value.run), done.run.text, paid) == ([None], "Refunded.", [("O-1", 900)])


async def test_a_known_id_with_the_same_prompt_is_the_same_run(sqlite, start):
    paid = []
    with ScriptedModel(REFUND, "Refunded.") as model:
        agent = model.agent(start(sqlite, refunder(paid)))
        first, again = [await agent.run("Refund me.", caller=ANA, run_id="r1") for _ in range(2)]
        with pytest.raises(ValueError, match="another prompt"):
            await agent.run("Refund me twice.", caller=ANA, run_id="r1")
        assert first == again == await agent.resume("r1", caller=ANA)
    model.assert_finished()
    assert len(paid) == 1


@pytest.mark.parametrize("other", [Caller(tenant="acme", user="ben"), Caller(tenant="globex", user="ana")])
async def test_runs_and_conversations_are_private(sqlite, start, other):
    with ScriptedModel("For Ana.", "For another.") as model:
        agent = model.agent(start(sqlite))
        await agent.run("Secret.", caller=ANA, run_id="r1", conversation_id="c")
        with pytest.raises(LookupError):
            await agent.resume("r1", caller=other)
        run = await agent.run("Hello.", caller=other, run_id="r1", conversation_id="c")
    assert (run.text, history(model.requests[1])) == ("For another.", [{"role": "user", "content": "Hello."}])


async def test_what_cannot_work_is_said_before_the_model_is_asked(sqlite, start):
    with ScriptedModel("Hi.") as model:
        runtime = start(sqlite, refunder([]))
        await model.agent(runtime).run("?", caller=ANA, conversation_id="c")
        with pytest.raises(TypeError, match="caller"):
            await model.agent(runtime).run("?")
        with pytest.raises(DefinitionError, match="ledger="):
            await model.agent(Runtime([])).resume("r1")
    model.assert_finished()


async def test_a_resume_remembers_the_choice_the_tools_allowed_and_the_switch(api, sqlite, start):
    paid = []
    runtime = start(sqlite, refunder(paid))
    with ScriptedModel(Step.error(401), LOOKUP * 2, REFUND, "Shipped.") as model:
        with pytest.raises(ModelError) as caught:
            first = model.agent(runtime, api=api, parallel_tool_calls=False)
            await first.run("?", caller=ANA, tool_choice="required", allowed=[get_order])
        run = await model.agent(runtime, api=api).resume(caught.value.run.id, caller=ANA)
    assert model.requests[1] == model.requests[0] and offered(model.requests[2]) == ["get_order"]
    assert (codes(run), paid) == ([None, "LIMIT_EXCEEDED", "TOOL_NOT_ALLOWED"], [])


async def test_a_call_shaped_by_the_version_before_a_deploy_is_refused(sqlite, start):
    paid = []
    with ScriptedModel(REFUND, "That did not go through.") as model:
        run = await model.agent(start(sqlite, refunder(paid, approval=True))).run("?", caller=ANA)
        deployed = start(sqlite, refunder(paid, approval=True, version=2))
        await deployed.approve(run.pending[0].id, tenant="acme", by="lead")
        run = await model.agent(deployed).resume(run.id, caller=ANA)
    assert (codes(run), paid) == (["UNSUPPORTED_VERSION"], [])


async def test_a_conversation_carries_its_history_and_stores_each_item_once(api, ledger, start):
    with ScriptedModel(LOOKUP, "Shipped.", "Welcome.") as model:
        first = await model.agent(start(ledger), api=api).run("Where?", caller=ANA, conversation_id="c")
        second = await model.agent(runtime := start(ledger), api=api).run("Thanks.", caller=ANA, conversation_id="c")
    *earlier, prompt = history(model.requests[2])
    assert (earlier, text_of(prompt)) == (first.history, "Thanks.")
    assert (second.results, second.history[:-1]) == ([], history(model.requests[2]))
    stored = json.dumps([await entries(runtime, run.id) for run in (first, second)])
    assert [stored.count(text) for text in ("Where?", "order_id", "shipped", "Shipped.")] == [1] * 4


async def test_a_conversation_that_moves_on_from_a_pending_call_learns_its_fate(api, sqlite, start):
    paid = []
    runtime = start(sqlite, refunder(paid, approval=True))
    with ScriptedModel(LOOKUP + REFUND, "Not yet.", "No.") as model:
        agent = model.agent(runtime, api=api)
        run = await agent.run("Refund me.", caller=ANA, conversation_id="c")
        waiting = await agent.run("Well?", caller=ANA, conversation_id="c")
        await runtime.deny(run.pending[0].id, tenant="acme", by="lead", reason="No.")
        denied = await agent.run("And now?", caller=ANA, conversation_id="c")
    for later, code in ((waiting, "APPROVAL_REQUIRED"), (denied, "APPROVAL_DENIED")):
        looked_up, refund = outputs(later.history)
        assert (looked_up["ok"], refund["error"]["code"], paid) == (True, code, [])


async def test_later_runs_claim_no_unknown_write_and_learn_how_it_was_settled(api, sqlite, start):
    async def lose_the_reply():
        raise ConnectionError

    runtime = start(sqlite, refunder([], fault=lose_the_reply))
    claim, doubt = "Your refund has been issued.", "I cannot tell yet whether the refund went through."
    with ScriptedModel(REFUND, doubt, claim, doubt, claim) as model:
        agent = model.agent(runtime, api=api)
        first = await agent.run("Refund me.", caller=ANA, conversation_id="c")
        second = await agent.run("Well?", caller=ANA, conversation_id="c")
        await runtime.resolve(first.results[0].operation_id, tenant="acme", by="ops", happened=True, result="re_1")
        third = await agent.run("And now?", caller=ANA, conversation_id="c")
    assert (second.text, second.revision, second.results, second.unsettled) == (doubt, "corrected", [], [])
    assert (third.text, outputs(history(model.requests[-1]))[0]["data"]) == (claim, "re_1")


async def test_a_refund_whose_result_could_not_be_stored_is_not_forgotten(api, sqlite, start, monkeypatch):
    paid, append = [], HeldJournal.append

    async def fail_once_paid(self, *entries, **options):
        if paid:
            raise LedgerError("The disk is full.")
        await append(self, *entries, **options)

    with ScriptedModel(REFUND, "Refunded.", "Yes.", "Refunded.") as model:
        agent = model.agent(start(sqlite, refunder(paid)), api=api)
        with monkeypatch.context() as patch, pytest.raises(LedgerError) as caught:
            patch.setattr(HeldJournal, "append", fail_once_paid)
            await agent.run("Refund me.", caller=ANA, conversation_id="c")
        later = await agent.run("Was I refunded?", caller=ANA, conversation_id="c")
        retried = await agent.resume(caught.value.run.id, caller=ANA)
    assert outputs(later.history)[0]["data"] == {"refunded": 900}
    assert (codes(caught.value.run), retried.text, paid) == ([None], "Refunded.", [("O-1", 900)])


@pytest.mark.parametrize("how", ["cancel the run", "cancel the reader", "close the stream"])
async def test_leaving_in_the_middle_of_a_write_loses_nothing_and_frees_the_run(api, ledger, start, how):
    paid, writing = [], asyncio.Event()

    async def hang():
        writing.set()
        await asyncio.Event().wait()

    with ScriptedModel(REFUND, "I cannot tell yet whether it went through.") as model:
        agent = model.agent(start(ledger, refunder(paid, fault=hang)), api=api)
        options = {"caller": ANA, "run_id": "r1"}
        if how == "close the stream":
            async with contextlib.aclosing(agent.stream("Refund me.", **options)) as events:
                await anext(events)
                await writing.wait()
        else:
            work = agent.run("Refund me.", **options) if "run" in how else watch(agent.stream("Refund me.", **options))
            task = asyncio.create_task(work)
            await writing.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError) as caught:
                await task
            left = caught.value.run
            assert (left.status, outputs(left.history)[0]["error"]["code"]) == ("interrupted", "OUTCOME_UNKNOWN")
        run = await agent.resume("r1", caller=ANA)
    assert (run.status, codes(run), paid) == ("completed", ["OUTCOME_UNKNOWN"], [("O-1", 900)])


async def test_a_stream_that_nobody_reads_any_more_does_not_hold_its_run(sqlite, start):
    with ScriptedModel(LOOKUP, "Shipped.") as model:
        agent = model.agent(start(sqlite))
        events = agent.stream("?", caller=ANA, run_id="r1")
        await anext(events)
        assert (await agent.resume("r1", caller=ANA)).text == "Shipped."
        await events.aclose()


WORKER = """
import os, signal, sys, openai
from callwarden import Agent, Caller, Runtime, Write, tool
ledger, url, bank = sys.argv[1:]

@tool(Write(key=["order_id"]))
def create_refund(order_id: str, cents: int) -> None:
    "Refund an order."
    with open(bank, "a") as file:
        file.write(order_id)
    os.kill(os.getpid(), signal.SIGKILL)

client = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAsyncHttpxClient(trust_env=False))
agent = Agent(Runtime([create_refund], ledger=ledger, lease=1), model="scripted", client=client)
agent.run_sync("Refund me.", caller=Caller(tenant="acme", user="ana"), run_id="r1")
"""


@pytest.mark.slow
async def test_a_run_goes_on_after_its_worker_was_killed_and_pays_once(ledger, start, tmp_path):
    paid, bank = [], tmp_path / "bank"
    with ScriptedModel(REFUND, "Done.", "Done.") as model:
        worker = await asyncio.create_subprocess_exec(sys.executable, "-c", WORKER, ledger, model.base_url, bank)
        assert await worker.wait() == -signal.SIGKILL
        run = await model.agent(start(ledger, refunder(paid))).resume("r1", caller=ANA)
    assert (bank.read_text(), paid, codes(run), run.revision) == ("O-1", [], ["OUTCOME_UNKNOWN"], "replaced")


CALL = {"type": "function_call", "call_id": "c1", "name": "create_refund", "arguments": '{"order_id":"O-1"}'}
PENDING = {"tool": "create_refund", "status": "awaiting_approval", "output": "{}", "operation_id": "op", "write": True}
FIRST_FORMAT = [
    {"type": "start", "api": "responses", "prompt": [{"role": "user", "content": "Refund me."}], "choice": "required"},
    {"type": "reply", "items": [CALL], "versions": {"create_refund": 1}, "usage": {"input_tokens": 7}},
    {"type": "results", "results": [PENDING]},
    {"type": "results", "results": [PENDING | {"status": "failed", "code": "APPROVAL_DENIED"}]},
    {"type": "reply", "items": [{"role": "assistant", "content": "Done."}], "usage": {"input_tokens": 9}},
    {"type": "correction", "fault": "claim", "text": "Write it again."},
    {"type": "end", "status": "completed", "text": "It was denied."},
]


def test_entries_of_the_first_format_replay_to_the_same_steps_and_history():
    state, steps = RunState(), []
    for entry in FIRST_FORMAT:
        state.apply(entry)
        steps.append(next_step(state, RunLimits(turns=9)))
    assert steps == ["ask", "execute", "execute", "ask", "review", "ask", None]
    assert state.history[1:] == [
        CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "{}"},
        {"role": "assistant", "content": "It was denied."},
    ]
    assert (state.tool_choice, state.usage.input_tokens, state.revision) == ("auto", 16, "replaced")
    with pytest.raises(LedgerError, match="newer"):
        state.apply({"type": "invented_next_year"})


def test_a_timeline_tells_a_run_to_a_person():
    assert [(moment.kind, moment.status or moment.text) for moment in timeline(FIRST_FORMAT)] == [
        ("prompt", "Refund me."),
        ("call", '{"order_id":"O-1"}'),
        ("result", "awaiting_approval"),
        ("result", "failed"),
        ("withheld", "Done."),
        ("correction", "Write it again."),
        ("answer", "It was denied."),
        ("end", "completed"),
    ]
    assert timeline([]) == []
