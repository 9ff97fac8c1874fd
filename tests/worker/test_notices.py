"""Which changes make a notice, and how it reaches a callback."""

import asyncio

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from support.bank import ANA, BEN, LEAD, eventually, execute, refund
from support.workers import accepting_refunder, pass_time, refund_then_answer, running, types, undelivered

from callwarden import Rejected, Worker
from callwarden.testing import ScriptedModel
from callwarden.worker import _metrics


async def test_a_write_that_ends_during_its_call_makes_no_notice(bank, open_runtime):
    runtime = open_runtime(bank.tool(None, None, "declined", "try later"))
    results = [await execute(runtime, refund(order_id=f"O-{number}")) for number in range(3)]
    assert ([result.status for result in results], await undelivered(runtime)) == (
        ["succeeded", "failed", "succeeded"],
        [],
    )


async def test_each_late_change_is_announced_once_and_in_order(open_runtime):
    runtime, received = open_runtime(accepting_refunder()), []
    sent = await execute(runtime, refund())
    for result in ({}, {}, Rejected("RETURNED", "It came back."), {}):
        await runtime.complete(sent.operation_id, tenant="acme", result=result)
    await Worker(runtime).run_once()  # It has no receiver, so it takes none.
    await Worker(runtime, on_notice=received.append, concurrency=1).run_once()
    assert (types(received), await undelivered(runtime)) == (["operation.succeeded", "operation.failed"], [])


async def test_a_decision_that_is_refused_makes_no_notice(bank, open_runtime):
    runtime = open_runtime(bank.tool(approval=True))
    asked = await execute(runtime, refund())
    await runtime.deny(asked.operation_id, **LEAD)
    with pytest.raises(ValueError, match="denied"):
        await runtime.approve(asked.operation_id, **LEAD)
    assert await undelivered(runtime) == ["operation.awaiting_approval", "operation.denied"]


async def test_a_notice_outlasts_a_day_s_outage(bank, open_runtime):
    def receiver(notice):
        tried.append(notice.id)
        if len(tried) <= 26:
            raise ConnectionError

    runtime, tried = open_runtime(bank.tool(approval=True), approval_ttl=10**6), []
    await execute(runtime, refund())
    for _ in range(28):
        await Worker(runtime, on_notice=receiver).run_once()
        await pass_time(runtime, 3600)
    assert (tried, await undelivered(runtime)) == (tried[:1] * 27, [])


async def test_a_receiver_that_hangs_keeps_its_notice_from_others_and_holds_up_no_other(bank, open_runtime):
    async def receiver(notice):
        received.append(notice.operation.arguments["order_id"])
        if received[-1] == "O-1":
            await release.wait()

    runtime, received, release = open_runtime(bank.tool(approval=True)), [], asyncio.Event()
    await execute(runtime, refund(order_id="O-1"))
    await execute(runtime, refund(order_id="O-2"))
    async with running(Worker(runtime, on_notice=receiver, notice_timeout=120)):
        await eventually(lambda: len(received) == 2)
        await Worker(runtime, on_notice=receiver).run_once()
        release.set()
    assert (received, await undelivered(runtime)) == (["O-1", "O-2"], [])


async def test_the_notice_of_a_dead_worker_is_delivered_by_the_next(bank, open_runtime):
    runtime, received = open_runtime(bank.tool(approval=True)), []
    await execute(runtime, refund())
    held = await runtime._required_ledger.write(
        lambda tx: tx.notices.take(tx.notices.page(None)[0].id, due_by=2e10, lease=600)
    )
    for expected in ([], [held.id]):
        await Worker(runtime, on_notice=received.append).run_once()
        assert [notice.id for notice in received] == expected
        await pass_time(runtime, 600)


async def test_erase_and_prune_delete_notices_but_not_that_of_an_open_request(bank, open_runtime):
    runtime = open_runtime(bank.tool(approval=True), approval_ttl=10**6)
    await execute(runtime, refund(order_id="O-1"))
    await execute(runtime, refund(order_id="O-2"), caller=BEN)
    await runtime.deny((await execute(runtime, refund(order_id="O-3"))).operation_id, **LEAD)
    await runtime.erase(tenant="acme", user="ben")
    await runtime.prune(tenant="acme", older_than=3600)
    assert len(await undelivered(runtime)) == 3
    await pass_time(runtime, 7200)
    await runtime.prune(tenant="globex", older_than=3600)
    assert len(await undelivered(runtime)) == 3
    await runtime.prune(tenant="acme", older_than=3600)
    assert await undelivered(runtime) == ["operation.awaiting_approval"]


async def test_the_gauges_give_the_number_and_age_of_what_is_open(bank, open_runtime, monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader])
    monkeypatch.setattr(_metrics, "meter_provider", lambda: provider)
    monkeypatch.setattr(_metrics, "_latest", {})
    runtime = open_runtime(bank.tool(None, "request lost", approval=lambda ctx, args: args["cents"] > 900))
    for number, cents in enumerate((900, 901, 902)):
        await execute(runtime, refund(cents, f"O-{number}"), run_id=f"run-{number}")
    await pass_time(runtime, 600)
    await Worker(runtime).run_once()
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    found = {(m.name, p.attributes.get("callwarden.state")): p.value for m in metrics for p in m.data.data_points}
    counts = [found["callwarden.operations.open", state] for state in ("unknown", "awaiting_approval", "accepted")]
    assert (counts, found["callwarden.notices.undelivered", None]) == ([1, 2, 0], 3)
    assert found["callwarden.notices.oldest_age", None] >= 600
    assert (
        found["callwarden.operations.oldest_age", "unknown"]
        > found["callwarden.operations.oldest_age", "accepted"]
        == 0
    )


@pytest.mark.parametrize("has_deps", [True, False])
async def test_a_notice_has_receipts_in_the_language_of_its_run(bank, open_runtime, has_deps):
    def deps(caller):
        return {"name": "Le remboursement"} if has_deps else {}["gone"]

    runtime, received = open_runtime(bank.tool(approval=True, receipt=lambda ctx, args: ctx.deps["name"])), []
    with ScriptedModel(always=refund_then_answer) as model:
        agent = model.agent(runtime)
        run = await agent.run("O-1", caller=ANA, locale="fr")
        await runtime.approve(run.pending[0].id, **LEAD)
        await Worker(agent).run_once()
    await Worker(runtime, deps=deps, on_notice=received.append).run_once()
    expected = await runtime.receipt(
        run.pending[0].id, tenant="acme", locale="fr", deps=deps(ANA) if has_deps else None
    )
    assert expected.text.startswith("Le remboursement") is has_deps
    assert [notice.receipts for notice in received] == [(expected,)] * 3
