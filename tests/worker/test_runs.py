"""Runs that go on with nobody calling, and those that a worker must leave alone."""

import asyncio
import threading

import pytest
from support.agent_tools import REFUND, refunder
from support.bank import ANA, LEAD, eventually
from support.workers import as_if_killed, pass_time, refund_then_answer, running, types, undelivered

from callwarden import Caller, Context, DefinitionError, LedgerError, ModelError, Retry, Runtime, Worker, Write, tool
from callwarden.ledger._runs import RunHead
from callwarden.ledger.sql._schedule import Schedule
from callwarden.testing import ScriptedModel, Step

DAY = 86_400


@pytest.fixture
def model():
    with ScriptedModel(always=refund_then_answer) as model:
        yield model


async def approved(agent, order_id="O-1", caller=ANA):
    run = await agent.run(order_id, caller=caller)
    await agent.runtime.approve(run.pending[0].id, **LEAD)
    return run


async def statuses(agent):
    return [run.status for run in await agent.runs(tenant="acme")]


async def test_several_workers_finish_each_approved_run_once(bank, model, open_runtime):
    agents = [model.agent(open_runtime(bank.tool(approval=True))) for _ in range(3)]
    runs = [await approved(agents[0], f"O-{number}") for number in range(6)]
    received = []
    await asyncio.gather(*(Worker(agent, on_notice=received.append, concurrency=2).run_once() for agent in agents))
    finished = [notice.run for notice in received if notice.type == "run.finished"]
    assert sorted((run.id, run.text, run.caller) for run in finished) == sorted((r.id, "Refunded.", ANA) for r in runs)
    assert (len(bank.paid), len(model.requests), len(received)) == (6, 12, 18)


@pytest.mark.parametrize("ending", ["denied", "expired"])
async def test_a_refused_or_expired_request_ends_its_run(bank, model, open_runtime, ending):
    agent, received = model.agent(open_runtime(bank.tool(approval=True), approval_ttl=600)), []
    run = await agent.run("O-1", caller=ANA)
    await (agent.runtime.deny(run.pending[0].id, **LEAD) if ending == "denied" else pass_time(agent.runtime, 601))
    await Worker(agent, on_notice=received.append).run_once()
    assert sorted(types(received)) == ["operation.awaiting_approval", f"operation.{ending}", "run.finished"]
    assert (await statuses(agent), bank.paid) == (["completed"], [])


async def test_an_approval_that_comes_before_the_run_has_paused_is_not_missed(bank, model, open_runtime):
    async def approve_at_once(event):
        if event.status == "awaiting_approval":
            await agent.runtime.approve(event.operation_id, **LEAD)

    agent = model.agent(open_runtime(bank.tool(approval=True), on_event=approve_at_once))
    assert (await agent.run("O-1", caller=ANA)).status == "awaiting_approval"
    async with running(Worker(agent)):
        await eventually(lambda: bank.paid)


async def test_an_approved_write_that_cannot_start_yet_is_tried_until_it_can(bank, model, open_runtime):
    def authorize(ctx, args):
        if is_down:
            raise ConnectionError
        return True

    is_down = False
    agent = model.agent(open_runtime(bank.tool(approval=True), authorize=authorize))
    await approved(agent)
    is_down = True
    for _ in range(3):
        await Worker(agent, retry=Retry(attempts=1)).run_once()
        await pass_time(agent.runtime, 61)
    assert await statuses(agent) == ["awaiting_approval"]
    is_down = False
    await Worker(agent).run_once()
    assert (await statuses(agent), len(bank.paid)) == (["completed"], 1)


@pytest.mark.parametrize(
    ("scopes", "status", "paid"), [(["refunds"], "completed", 1), ([], "completed", 0), (None, "cancelled", 0)]
)
async def test_refresh_decides_with_which_rights_a_run_goes_on(bank, model, open_runtime, scopes, status, paid):
    def refresh(caller):
        assert caller == stored
        return None if scopes is None else Caller(tenant=caller.tenant, user=caller.user, scopes=scopes)

    stored, received = Caller(tenant="acme", user="ana", scopes=["refunds"]), []
    agent = model.agent(open_runtime(bank.tool(approval=True, scopes=["refunds"])))
    await approved(agent, caller=stored)
    await Worker(agent, refresh=refresh, on_notice=received.append).run_once()
    assert (received[-1].type, received[-1].run.status, len(bank.paid)) == ("run.finished", status, paid)
    assert await agent.runtime.operations(tenant="acme", state="approved") == []


@pytest.mark.parametrize("answer", [True, Caller(tenant="acme", user="ben"), ConnectionError()])
async def test_a_refresh_that_goes_wrong_neither_pays_nor_cancels(bank, model, open_runtime, answer):
    async def refresh(caller):
        if isinstance(answer, Exception):
            raise answer
        return answer

    agent = model.agent(open_runtime(bank.tool(approval=True)))
    await approved(agent)
    await Worker(agent, refresh=refresh).run_once()
    assert (await statuses(agent), bank.paid) == (["awaiting_approval"], [])


@pytest.mark.parametrize("kind", ["value", "function", "no argument", "async", "generator", "async generator"])
async def test_each_run_gets_its_own_deps(model, sqlite, kind):
    @tool(Write(), approval=True)
    def create_refund(ctx: Context, order_id: str, cents: int) -> None:
        """Refund an order."""
        log.append(ctx.deps)

    async def made(caller):
        return caller.user

    def opened(caller):
        yield caller.user
        log.append("closed")

    async def opened_async(caller):
        yield caller.user
        log.append("closed")

    log = []
    deps = {"value": "ana", "function": lambda caller: caller.user, "async": made, "generator": opened}
    deps["no argument"] = lambda: "ana"
    async with Runtime([create_refund], ledger=sqlite) as runtime:
        agent = model.agent(runtime)
        await approved(agent)
        await Worker(agent, deps=deps.get(kind, opened_async)).run_once()
    assert log == ["ana", "closed"][: 1 + ("generator" in kind)]


async def test_a_failing_run_backs_off_is_given_up_and_blocks_no_other(bank, open_runtime):
    def turn(request):
        fails = "O-bad" in str(request["input"]) and len(request["input"]) > 1
        failures.extend([1] * fails)
        return Step.error(400) if fails else refund_then_answer(request)

    failures, received = [], []
    with ScriptedModel(always=turn) as model:
        agent = model.agent(open_runtime(bank.tool(approval=True)))
        bad, _ = await approved(agent, "O-bad"), await approved(agent)
        worker = Worker(
            agent, on_notice=received.append, retry=Retry(attempts=3, wait=600, max_wait=9000), concurrency=1
        )
        for seconds, expected in ((0, 1), (0, 1), (600, 2), (600, 2), (600, 3), (9000, 3)):
            await pass_time(agent.runtime, seconds)
            await worker.run_once()
            assert len(failures) == expected
    assert [notice.run.id for notice in received if notice.type == "run.given_up"] == [bad.id]
    assert (await statuses(agent), len(bank.paid)) == (["interrupted", "completed"], 2)


async def test_a_run_that_kills_its_workers_is_given_up(bank, model, open_runtime):
    agent = model.agent(open_runtime(bank.tool(approval=True)))
    run = await approved(agent)
    await as_if_killed(agent.runtime, ANA, run.id, attempts=3)
    assert await statuses(agent) == ["interrupted"]
    await Worker(agent, retry=Retry(attempts=3)).run_once()
    assert ((await undelivered(agent.runtime))[-1], bank.paid) == ("run.given_up", [])
    assert (await agent.resume(run.id, caller=ANA)).text == "Refunded."


async def test_runs_that_were_abandoned_long_ago_stay_asleep(bank, model, open_runtime):
    agent = model.agent(open_runtime(bank.tool(approval=True)))
    await agent.run("O-1", caller=ANA)
    await as_if_killed(agent.runtime, ANA, (await approved(agent, "O-2")).id)
    await pass_time(agent.runtime, 30 * DAY)
    await Worker(agent).run_once()
    assert (await statuses(agent), len(model.requests)) == (["awaiting_approval", "interrupted"], 2)


async def test_a_worker_leaves_the_runs_of_another_agent_and_of_an_outside_driver(bank, model, open_runtime):
    runtime = open_runtime(bank.tool(approval=True))
    support, billing = model.agent(runtime, name="support"), model.agent(runtime, name="billing")
    await approved(billing)
    taken_over = await support.run("O-2", caller=ANA)
    async with runtime._journal(ANA, taken_over.id, create=False):  # As a Temporal activity takes it.
        pass
    await runtime.approve(taken_over.pending[0].id, **LEAD)
    await Worker(support).run_once()
    await Worker(runtime).run_once()
    assert bank.paid == []
    await Worker(billing).run_once()
    assert (bank.paid, await statuses(billing)) == ([("O-1", 900)], ["completed"])


@pytest.mark.parametrize("how", ["task", "stream", "error"])
async def test_a_run_that_its_user_stopped_or_saw_fail_is_left_alone(bank, open_runtime, how):
    def first_turn(request):
        if how != "error":
            release.wait(60)
        return Step.error(400)

    async def read(events):
        return [event async for event in events]

    release = threading.Event()
    with ScriptedModel(first_turn, REFUND, "Refunded.") as model:
        agent = model.agent(open_runtime(bank.tool()))
        options = {"caller": ANA, "run_id": "r"}
        task = asyncio.create_task(
            read(agent.stream("O-1", **options)) if how == "stream" else agent.run("O-1", **options)
        )
        await eventually(lambda: model.requests)
        if how != "error":
            assert await statuses(agent) == ["running"]
            task.cancel()
        with pytest.raises((asyncio.CancelledError, ModelError)):
            await task
        release.set()
        with pytest.raises(ValueError, match="another prompt"):
            await agent.run("O-2", **options)
        await pass_time(agent.runtime, 600)
        await Worker(agent).run_once()
        assert (await statuses(agent), len(model.requests)) == (["interrupted"], 1)


@pytest.mark.parametrize("grace", [60, 0])
async def test_stopping_lets_a_run_finish_or_hands_it_to_the_next_worker(bank, open_runtime, grace):
    def slow(request):
        release.wait(60)
        return "Refunded."

    release = threading.Event()
    with ScriptedModel(REFUND, slow, "Refunded.") as model:
        agent = model.agent(open_runtime(bank.tool(approval=True)))
        await approved(agent)
        worker = Worker(agent, grace=grace, retry=Retry(attempts=1))
        async with running(worker) as task:
            await eventually(lambda: len(model.requests) == 2)
            worker.stop()
            if not grace:
                await task
            release.set()
        assert await statuses(agent) == ["completed" if grace else "interrupted"]
        await Worker(agent, retry=Retry(attempts=1)).run_once()
    assert (await statuses(agent), len(bank.paid)) == (["completed"], 1)


@pytest.mark.parametrize(
    "options",
    [
        {"deps": lambda tenant, user: None},
        {"refresh": 1},
        {"refresh": lambda tenant, user: None},
        {"on_notice": lambda: None},
        {"on_notice": "https://example.test"},
        {"retry": 3},
        {"concurrency": 0},
        {"interval": 0},
        {"webhook": "x"},
    ],
)
def test_an_option_that_cannot_be_used_is_refused(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Worker(Runtime([], ledger=":memory:"), **options)


def test_a_worker_needs_a_ledger():
    with pytest.raises(DefinitionError, match="ledger"):
        Worker(Runtime([]))


async def test_a_run_that_died_before_its_prompt_was_stored_is_given_up_at_once(model, open_runtime):
    agent, received = model.agent(open_runtime()), []
    head = RunHead.of(ANA, "r", "c", agent.name)
    await agent.runtime._required_ledger.write(lambda tx: tx.runs.take(head, holder="dead", lease=-1, create=True))
    await Worker(agent, on_notice=received.append).run_once()
    assert [(notice.type, notice.run.status) for notice in received] == [("run.given_up", "interrupted")]


async def test_a_ledger_that_fails_during_a_pass_cuts_no_write_short(model, sqlite, monkeypatch):
    def find_or_fail(*arguments, original=Schedule.due_runs, **options):
        looks.append(1)
        if len(looks) > 1:
            has_failed.set()
            raise LedgerError("The ledger is down.")
        return original(*arguments, **options)

    looks, has_failed = [], threading.Event()
    async with Runtime(
        [refunder([], approval=True, fault=lambda: eventually(has_failed.is_set))], ledger=sqlite
    ) as runtime:
        agent = model.agent(runtime)
        await approved(agent, "O-1")
        await approved(agent, "O-BAD")  # It is declined at once, and the worker then looks for more.
        monkeypatch.setattr(Schedule, "due_runs", find_or_fail)
        with pytest.raises(LedgerError):
            await Worker(agent).run_once()
        assert [operation.state for operation in await runtime.operations(tenant="acme")] == ["succeeded", "failed"]


async def test_a_run_with_no_prompt_can_be_cancelled(model, open_runtime):
    agent = model.agent(open_runtime())
    head = RunHead.of(ANA, "r", "c", agent.name)
    await agent.runtime._required_ledger.write(lambda tx: tx.runs.take(head, holder="dead", lease=-1, create=True))
    assert ((await agent.cancel("r", caller=ANA)).status, await statuses(agent)) == ("cancelled", ["cancelled"])
