"""Not knowing: reconciliation, resending and late successes."""

import asyncio
import threading
from dataclasses import dataclass, replace

import pytest
from support.bank import BEN, LEAD, QUICK, becomes, call, envelope, eventually, execute, refund, state_of

from callwarden import BusyError, Retry, Runtime, ToolError, Write, tool
from callwarden.agent._outcomes import outcome_of, update_unknown_outcomes

ON_ORDER = {"resource": "order:{order_id}"}


async def outcomes(runtime, result):
    return [a.outcome for a in (await runtime.operation(result.operation_id, tenant="acme")).attempts]


@pytest.mark.parametrize(
    ("faults", "status", "attempts"),
    [
        (["try later"], "succeeded", ["refused", "succeeded"]),
        (["try later"] * 3, "failed", ["refused"] * 3),
        (["reply lost"], "succeeded", ["unknown"]),
        (["request lost", "try later"], "succeeded", ["absent", "refused", "succeeded"]),
        (["request lost", "declined"], "failed", ["absent", "refused"]),
        (["request lost"] * 3, "failed", ["absent"] * 3),
    ],
)
async def test_attempts_share_one_id_and_pay_at_most_once(bank, ledger, faults, status, attempts):
    runtime = Runtime([bank.tool(bank.reconciled(settle=0.02), *faults)], ledger=ledger)
    result = await execute(runtime, refund())
    assert (result.status, await outcomes(runtime, result)) == (status, attempts)
    assert bank.payments == [(result.operation_id, "O-1", 900)] * (status == "succeeded")
    assert "replayed" not in envelope(result)


async def test_a_passing_fault_of_a_write_is_not_retried_on_a_guess(bank, ledger):
    effect = Write(retry=Retry(wait=0.001, on=[ConnectionError]))
    assert (await execute(Runtime([bank.tool(effect, "reply lost")], ledger=ledger), refund())).status == "unknown"
    assert len(bank.paid) == 1


def _raise(ctx, args):
    raise ToolError("NOT_FOUND", "No such refund.")


@pytest.mark.parametrize("reconcile", [lambda c, a: False, lambda c, a: {}, lambda c, a: {"ok": False}, _raise])
async def test_only_a_value_or_none_settles_anything(bank, ledger, reconcile):
    runtime = Runtime([bank.tool(bank.reconciled(reconcile=reconcile, settle=0), "request lost")], ledger=ledger)
    assert ((await execute(runtime, refund())).status, bank.paid) == ("unknown", [])


async def test_not_there_is_not_believed_before_the_settle_time(bank, ledger):
    runtime = Runtime([bank.tool(bank.reconciled(settle=3600), "request lost")], ledger=ledger)
    result = await execute(runtime, refund())
    assert (await runtime.reconcile(result.operation_id, tenant="acme")).state == "unknown" and bank.paid == []


async def test_reconcile_gets_the_stored_caller_and_arguments_and_never_sends(bank, ledger):
    asked, turn = [], refund()
    lost = await execute(Runtime([bank.tool(None, "request lost")], ledger=ledger), turn, caller=BEN)
    effect = bank.reconciled(reconcile=lambda c, a: asked.append((c.caller, c.operation_id, c.deps, a)), settle=0)
    runtime = Runtime([bank.tool(effect)], ledger=ledger)
    assert (await runtime.reconcile(lost.operation_id, tenant="acme", deps="shop")).state == "failed"
    assert asked == [(BEN, lost.operation_id, "shop", {"order_id": "O-1", "cents": 900, "reason": ""})]
    assert ((await execute(runtime, turn, caller=BEN)).code, bank.paid) == ("NOT_APPLIED", [])
    assert (await execute(runtime, refund(), caller=BEN)).status == "succeeded"


async def test_an_idempotent_write_is_sent_again_under_its_id(bank, ledger):
    runtime = Runtime([bank.tool(Write(idempotent_for=3600, retry=QUICK), "reply lost")], ledger=ledger)
    result = await execute(runtime, refund())
    assert (result.status, {ref for ref, *_ in bank.payments}) == ("succeeded", {result.operation_id})


@pytest.mark.parametrize(("then", "now"), [(0.05, 0.05), (None, 3600), (0.05, 3600)])
async def test_nothing_is_resent_outside_the_window_that_the_first_attempt_had(bank, ledger, then, now):
    first = bank.tool(Write(idempotent_for=then, retry=Retry(attempts=1)), "reply lost")
    await execute(Runtime([first], ledger=ledger), refund())
    await asyncio.sleep(0.06)
    assert (await execute(Runtime([bank.tool(Write(idempotent_for=now))], ledger=ledger), refund())).status == "unknown"
    assert len(bank.paid) == 1


@pytest.mark.parametrize(("fault", "status"), [("reply lost", "unknown"), ("try later", "failed")])
async def test_a_resend_is_authorized_again(bank, ledger, fault, status):
    effect = Write(idempotent_for=3600, retry=QUICK)
    runtime = Runtime([bank.tool(effect, fault)], ledger=ledger, authorize=lambda ctx, args: ctx.attempt == 1)
    result = await execute(runtime, refund())
    assert (result.status, await state_of(runtime, result), len(await outcomes(runtime, result))) == (status, status, 1)


async def test_a_live_thread_is_not_raced_by_another_worker_and_its_late_success_counts(bank, ledger):
    release, effect = threading.Event(), bank.reconciled(settle=0)
    runtime, other = (Runtime([bank.tool(effect, fault, timeout=0.3)], ledger=ledger) for fault in (release, None))
    first = await execute(runtime, refund())
    assert (first.status, (await execute(other, refund())).status, bank.paid) == ("unknown", "unknown", [])
    release.set()
    await becomes(other, first, "succeeded")
    assert ((await execute(other, refund(reason="reworded"))).code, len(bank.paid)) == ("CONFLICT", 1)


def test_a_late_success_is_recorded_after_its_event_loop_has_closed(bank, ledger):
    release = threading.Event()
    runtime = Runtime([bank.tool(None, release, timeout=0.3)], ledger=ledger)
    result = asyncio.run(execute(runtime, refund()))
    release.set()
    asyncio.run(becomes(runtime, result, "succeeded"))
    assert (result.status, len(bank.paid)) == ("unknown", 1)


async def test_a_late_success_overturns_an_operator_and_raises_an_event(bank, ledger):
    release, events = threading.Event(), []
    runtime = Runtime([bank.tool(Write(key=["order_id"]), release, timeout=0.3)], ledger=ledger, on_event=events.append)
    slow = await execute(runtime, refund())
    await runtime.resolve(slow.operation_id, **LEAD, happened=False)
    await execute(Runtime([bank.tool(Write(key=["order_id"]))], ledger=ledger), refund())
    release.set()
    await eventually(lambda: events[-1].code == "CONTRADICTED")
    operation = await runtime.operation(events[-1].operation_id, tenant="acme")
    assert (operation.id, operation.state) == (slow.operation_id, "succeeded")
    assert [decision.action for decision in operation.decisions] == ["resolved", "contradicted"]


async def test_a_cancelled_write_is_unknown_and_the_one_behind_it_never_starts(ledger):
    started, events = asyncio.Event(), []

    @tool(Write())
    async def pay(cents: int) -> None:
        """Pay."""
        started.set()
        await asyncio.Event().wait()

    runtime = Runtime([pay], ledger=ledger, on_event=events.append)
    turn = asyncio.create_task(execute(runtime, call("pay", cents=1), call("pay", cents=2)))
    await started.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert sorted((e.status, e.code) for e in events) == [("failed", "CANCELLED"), ("unknown", "OUTCOME_UNKNOWN")]
    assert [op.state for op in await runtime.operations(tenant="acme")] == ["unknown"]


async def test_a_write_cancelled_while_its_refusal_is_committed_frees_its_key(bank, ledger, monkeypatch):
    runtime = Runtime([bank.tool(Write(retry=Retry(wait=60, max_wait=60)), "try later")], ledger=ledger)
    run_transaction, commits, answer = runtime._ledger._run, [], threading.Event()

    def answer_second_commit_late(work, write):
        value = run_transaction(work, write)
        commits.extend([value] * write)
        if write and len(commits) == 2:
            answer.wait(60)
        return value

    monkeypatch.setattr(runtime._ledger, "_run", answer_second_commit_late)
    turn = asyncio.create_task(execute(runtime, refund()))
    await eventually(lambda: len(commits) == 2)
    turn.cancel()
    await asyncio.sleep(0)
    answer.set()
    await asyncio.wait([turn])
    assert [operation.state for operation in await runtime.operations(tenant="acme")] == ["failed"]


async def test_a_write_cancelled_between_attempts_frees_its_key(bank, ledger):
    runtime = Runtime([bank.tool(Write(retry=Retry(wait=60, max_wait=60)), "try later")], ledger=ledger)
    turn = asyncio.create_task(execute(runtime, refund()))

    async def paused():
        return [op for op in await runtime.operations(tenant="acme") if op.attempts[0].outcome == "refused"]

    await eventually(paused)
    turn.cancel()
    await asyncio.wait([turn])
    assert (await execute(runtime, refund())).status == "succeeded" and len(bank.paid) == 1


async def test_none_is_not_believed_from_another_users_session(bank, ledger):
    def in_this_session(ctx, args):
        return bank.find(ctx, args) if ctx.deps == "ana's session" else None

    effect = Write(reconcile=in_this_session, settle=0, retry=Retry(attempts=1))
    lost = await execute(Runtime([bank.tool(None, "reply lost", **ON_ORDER)], ledger=ledger), refund())
    runtime = Runtime([bank.tool(effect, **ON_ORDER)], ledger=ledger)
    other = await execute(runtime, refund(), caller=BEN, deps="ben's session")
    assert (other.code, await state_of(runtime, lost), bank.paid) == ("HELD", "unknown", [("O-1", 900)])


async def test_a_ledger_error_does_not_show_a_result_that_the_caller_may_not_see(bank, ledger, monkeypatch):
    allowed, first = [True], refund()
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger, authorize=lambda ctx, args: allowed[0])
    lost = await execute(runtime, first)
    await runtime.resolve(lost.operation_id, **LEAD, happened=True, result={"iban": "CANARY"})

    async def locked(work):
        raise BusyError("locked")

    allowed[0] = False
    monkeypatch.setattr(runtime._ledger, "write", locked)
    again = await execute(runtime, first)
    assert again.status == "succeeded" and "CANARY" not in again.output


async def test_a_handlers_own_conflict_code_does_not_turn_a_doubt_into_a_success(ledger):
    @tool(Write())
    def create_refund(order_id: str, cents: int) -> dict:
        """Refund an order."""
        raise ToolError("CONFLICT", "Too late: the shipping has already been done.")

    refused = await execute(Runtime([create_refund], ledger=ledger), refund())
    results = [replace(refused, status="unknown", code="IN_PROGRESS"), refused]
    assert [outcome.status for outcome in update_unknown_outcomes(results, list(map(outcome_of, results)))] == [
        "failed"
    ] * 2


async def test_a_result_whose_attributes_cannot_be_read_is_still_a_recorded_success(ledger):
    @dataclass
    class DetachedRow:
        id: int = 7

        @property
        def message(self):
            raise RuntimeError("its session has closed")

    @tool(Write())
    def create_refund(order_id: str, cents: int) -> DetachedRow:
        """Refund an order."""
        return DetachedRow()

    runtime = Runtime([create_refund], ledger=ledger)
    result = await execute(runtime, refund())
    assert (result.status, await state_of(runtime, result)) == ("succeeded", "succeeded")
