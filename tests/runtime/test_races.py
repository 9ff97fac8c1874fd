"""Sequences in which a commit, a cancellation or a joined request falls between two steps of a write."""

import asyncio
from contextlib import closing

import pytest
from support.bank import ANA, BEN, LEAD, call, eventually, execute, refund, reply
from support.relay import Relay

from callwarden import ModelError, Retry, Runtime, Worker, Write
from callwarden.testing import ScriptedModel, Step

ON_ORDER = {"resource": "order:{order_id}"}
ONCE = Retry(attempts=1)

STALL_THE_NEXT_REPORT = """
create sequence reports_so_far;
create function stall() returns trigger language plpgsql as $$
begin
    if nextval('reports_so_far') = 1 then perform pg_advisory_xact_lock(1); end if;
    return null;
end $$;
create constraint trigger stall after insert on callwarden_reports deferrable initially deferred
    for each row execute function stall();
select pg_advisory_lock(1);
"""


@pytest.mark.parametrize("after_doubt", [False, True], ids=["in its conversation", "in another, after a doubt"])
@pytest.mark.parametrize("other_caller", [BEN, ANA], ids=["another user's", "the same user's"])
async def test_a_result_whose_commit_is_slow_is_not_seen_because_another_came_first(
    bank, postgres, after_doubt, other_caller
):
    import psycopg

    def is_stalled():
        return admin.execute("select is_called from reports_so_far").fetchone()[0]

    def other_is_done_or_waits():
        waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"
        return other.done() or admin.execute(waiting).fetchone()[0] == 2

    async def let_the_commit_through(ctx, args):
        if args["reason"] == "again":  # The retry's turn has arrived by now.
            admin.execute("select pg_advisory_unlock(1)")
            await first
        return True

    tool = bank.tool(None, *["reply lost"] * 2 * after_doubt, **ON_ORDER)
    other_run = {"caller": other_caller, "run_id": "run-3", "conversation_id": "elsewhere" if after_doubt else "c"}
    async with Runtime([tool], ledger=postgres, authorize=let_the_commit_through) as runtime:
        if after_doubt:
            lost = await execute(runtime, refund(), conversation_id="c")
            for result in (lost, await execute(runtime, refund(5, "O-2"), **other_run)):
                await runtime.resolve(result.operation_id, **LEAD, happened=True)
        with psycopg.connect(postgres, autocommit=True) as admin:
            admin.execute(STALL_THE_NEXT_REPORT)
            first = asyncio.create_task(execute(runtime, refund(), conversation_id="c"))
            await eventually(is_stalled)
            other = asyncio.create_task(execute(runtime, refund(5, "O-2"), **other_run))
            await eventually(other_is_done_or_waits)
            conversation_id = "other" if after_doubt else "c"
            retry = await execute(runtime, refund(reason="again"), run_id="run-2", conversation_id=conversation_id)
            await other

    assert (retry.code, bank.paid) == ("CONFLICT", [("O-1", 900), ("O-2", 5)])


async def test_a_paused_turn_has_not_seen_the_writes_of_the_turn_whose_request_it_joined(bank, ledger):
    runtime = Runtime([bank.tool(**ON_ORDER), bank.tool(name="credit", approval=True, **ON_ORDER)], ledger=ledger)

    def turn(id, **more):
        return reply(id, refund(**more), call("credit", order_id="O-2", cents=5))

    await runtime.execute(turn("lost"), caller=ANA, run_id="run-1", history=[])
    retry = turn("retry", reason="again")
    paused = await runtime.execute(retry, caller=ANA, run_id="run-1", history=[])
    await runtime.approve(paused[1].operation_id, **LEAD)
    grown = [retry["choices"][0]["message"], *(result.to_item("chat") for result in paused)]

    resumed = await runtime.execute(retry, caller=ANA, run_id="run-1", history=grown)

    assert [result.code for result in resumed] == ["CONFLICT", None]
    assert bank.paid == [("O-1", 900), ("O-2", 5)]


@pytest.mark.parametrize("approval", [False, True])
async def test_a_call_that_cancel_has_reported_as_not_done_never_starts(bank, ledger, approval):
    async def cancel(ctx, args):
        told.append(await agent.cancel("r", caller=ANA))

    told = []
    runtime = Runtime([bank.tool(require=cancel, approval=approval)], ledger=ledger)
    with ScriptedModel([("create_refund", {"order_id": "O-1", "cents": 900})], "Bye.") as model:
        agent = model.agent(runtime)
        run = await agent.run("Refund me.", caller=ANA, run_id="r")

    assert [result.code for result in (*told[0].results, *run.results)] == ["CANCELLED", "CANCELLED"]
    assert (bank.paid, await runtime.operations(tenant="acme")) == ([], [])


@pytest.mark.parametrize(
    ("declared", "state"), [({"settle": 0}, "failed"), ({"idempotent_for": 3600}, "unknown")], ids=["absent", "keyed"]
)
async def test_a_worker_sends_nothing_for_a_run_that_is_cancelled_while_it_asks(bank, ledger, declared, state):
    async def find(ctx, args):
        if ctx.deps != "worker":
            raise ConnectionError
        await agent.cancel("r", caller=ANA)

    runtime = Runtime([bank.tool(Write(reconcile=find, retry=ONCE, **declared), "request lost")], ledger=ledger)
    with ScriptedModel([("create_refund", {"order_id": "O-1", "cents": 900})], Step.error(400)) as model:
        agent = model.agent(runtime)
        with pytest.raises(ModelError):
            await agent.run("Refund me.", caller=ANA, run_id="r")
        await Worker(runtime, deps="worker").run_once()

    assert (bank.paid, [each.state for each in await runtime.operations(tenant="acme")]) == ([], [state])


@pytest.mark.parametrize(("idempotent_for", "code"), [(3600, "OUTCOME_UNKNOWN"), (None, "BUSY")])
async def test_a_write_that_a_worker_may_yet_send_is_not_reported_as_not_run(bank, postgres, idempotent_for, code):
    def lose_the_answer_to_the_intent(ctx, args):
        relay.lose_answer_to = ctx.call_id.encode()

    tool = bank.tool(Write(idempotent_for=idempotent_for), require=lose_the_answer_to_the_intent)
    with closing(Relay(postgres)) as relay:
        async with Runtime([tool], ledger=relay.url, lease=0.2) as runtime:
            result = await execute(runtime, refund())
    async with Runtime([tool], ledger=postgres) as runtime:
        await eventually(lambda: runtime.operations(tenant="acme", state="unknown"))
        await Worker(runtime).run_once()
        assert await runtime.receipts(caller=ANA, run_id="run-1", results=[result])

    assert (result.code, len(bank.paid)) == (code, 1 if idempotent_for else 0)
