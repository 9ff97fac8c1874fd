"""Not knowing: reconciliation, resending, holds and late successes."""

import asyncio
import threading
from dataclasses import dataclass, replace

import pytest
from runtime_support import BEN, LEAD, QUICK, becomes, call, envelope, eventually, execute, refund, state_of

from callwarden import BusyError, Retry, Runtime, ToolError, Write, tool
from callwarden.agent._state import _outcome, _with_doubts_lifted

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


async def test_a_write_cancelled_between_attempts_frees_its_key(bank, ledger):
    runtime = Runtime([bank.tool(Write(retry=Retry(wait=60, max_wait=60)), "try later")], ledger=ledger)
    turn = asyncio.create_task(execute(runtime, refund()))

    async def paused():
        return [op for op in await runtime.operations(tenant="acme") if op.attempts[0].outcome == "refused"]

    await eventually(paused)
    turn.cancel()
    await asyncio.wait([turn])
    assert (await execute(runtime, refund())).status == "succeeded" and len(bank.paid) == 1


@pytest.mark.parametrize(
    ("declared", "retry", "where", "code"),
    [
        ({}, {"cents": 1}, {}, "HELD"),
        ({}, {"cents": 1}, {"run_id": "run-2", "conversation_id": "c"}, "HELD"),
        ({}, {}, {"run_id": "run-2"}, "HELD"),
        ({}, {"cents": 1}, {"run_id": "run-2"}, None),
        ({}, {}, {"caller": BEN, "conversation_id": "c"}, None),
        (ON_ORDER, {"cents": 1}, {"caller": BEN}, "HELD"),
        (ON_ORDER, {"order_id": "O-2"}, {}, None),
        ({"effect": Write(dedupe=False)}, {}, {}, "HELD"),
        ({"effect": Write(key=["order_id"])}, {"cents": 1}, {}, "CONFLICT"),
        ({"effect": Write(key=["order_id"])}, {"order_id": "O-2"}, {}, None),
        ({"effect": Write(key=["order_id"]), **ON_ORDER}, {"cents": 1}, {}, "HELD"),
    ],
)
async def test_what_an_unknown_operation_holds(bank, ledger, declared, retry, where, code):
    options = dict(declared)
    runtime = Runtime([bank.tool(options.pop("effect", None), "reply lost", **options)], ledger=ledger)
    await execute(runtime, refund(), conversation_id="c")
    result = await execute(runtime, refund(**retry), **where)
    assert (result.code, len(bank.paid)) == (code, 1 if code else 2)
    assert "caller" not in where or code is None or "900" not in result.output


async def test_the_hold_on_its_user_lasts_until_one_result_has_told_them(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", **ON_ORDER), bank.tool(name="credit", **ON_ORDER)], ledger=ledger)
    lost, fallback = await execute(runtime, refund()), call("credit", order_id="O-1", cents=900)
    await runtime.resolve(lost.operation_id, **LEAD, happened=True, result={"id": "re_1"})
    assert (await execute(runtime, refund(1), caller=BEN)).status == "succeeded"
    for _ in range(2):  # the same turn, delivered again, is still not run
        told = await execute(runtime, fallback, run_id="run-2")
        assert told.code == "CONFLICT" and "re_1" in told.output
    assert (await execute(runtime, refund(2), run_id="run-2")).status == "succeeded"
    assert bank.paid == [("O-1", 900), ("O-1", 1), ("O-1", 2)]


async def test_a_held_call_reconciles_first_and_is_replayed_if_equal(bank, ledger):
    await execute(Runtime([bank.tool(None, "reply lost")], ledger=ledger), refund())
    again = await execute(Runtime([bank.tool(bank.reconciled())], ledger=ledger), refund(), run_id="run-2")
    assert (envelope(again), len(bank.paid)) == ({"ok": True, "data": {"refunded": 900}, "replayed": True}, 1)


@pytest.mark.parametrize("declared", [{}, ON_ORDER])
async def test_a_success_replayed_in_a_new_run_stands_for_the_rest_of_that_run(bank, ledger, declared):
    runtime = Runtime([bank.tool(None, "reply lost", **declared)], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    assert [envelope(await execute(runtime, refund(), run_id="run-2"))["replayed"] for _ in range(2)] == [True] * 2
    await execute(runtime, refund(5), run_id="run-2")
    assert ((await execute(runtime, refund(), run_id="run-2")).code, len(bank.paid)) == ("CONFLICT", 2)


async def test_a_reworded_retry_sent_twice_in_one_reply_is_refused_twice(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    assert [r.code for r in await execute(runtime, refund(reason="b"), refund(reason="b"))] == ["CONFLICT"] * 2


async def test_a_conflict_does_not_free_the_calls_written_beside_it(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    other, reworded = await execute(runtime, refund(5, "O-2"), refund(reason="again"))
    assert (other.code, reworded.code, bank.paid) == ("CONFLICT", "CONFLICT", [("O-1", 900)])
    assert (await execute(runtime, refund(5, "O-2"))).status == "succeeded"


async def test_an_equal_retry_behind_a_conflict_is_replayed(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    lost = await execute(runtime, refund(), conversation_id="c")
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    other, equal = await execute(runtime, refund(5, "O-2"), refund(), run_id="run-2", conversation_id="c")
    assert (other.code, envelope(equal)["replayed"], bank.paid) == ("CONFLICT", True, [("O-1", 900)])


async def test_a_turn_that_calls_its_write_unknown_does_not_end_the_hold(bank, ledger):
    answers = [False]  # the first inquiry settles nothing

    def find(ctx, args):
        return answers.pop() if answers else bank.find(ctx, args)

    runtime = Runtime([bank.tool(bank.reconciled(reconcile=find), "reply lost")], ledger=ledger)
    assert [r.code for r in await execute(runtime, refund(), refund(5, "O-2"))] == ["OUTCOME_UNKNOWN", "CONFLICT"]
    assert ((await execute(runtime, refund(reason="again"))).code, bank.paid) == ("CONFLICT", [("O-1", 900)])


@pytest.mark.parametrize(("committed", "then"), [(True, None), (False, "CONFLICT")])
async def test_a_conflict_is_reported_even_if_the_ledger_fails_as_the_hold_ends(
    bank, ledger, monkeypatch, committed, then
):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)

    async def failing(work, write=runtime._ledger.write):
        if committed:
            await write(work)
        raise BusyError("locked")

    with monkeypatch.context() as patch:
        patch.setattr(runtime._ledger, "write", failing)
        assert "has already been done" in (await execute(runtime, refund(reason="again"))).output
    assert (await execute(runtime, refund(5, "O-2"))).code == then


async def test_a_held_setter_is_not_replayed_over_a_later_write(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost", **ON_ORDER)], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund(1))).operation_id, **LEAD, happened=True)
    await execute(runtime, refund(2), caller=BEN)
    assert "a later write has changed" in (await execute(runtime, refund(1))).output
    assert (await execute(runtime, refund(1))).status == "succeeded"
    assert [cents for _, cents in bank.paid] == [1, 2, 1]


async def test_a_held_turn_of_setters_does_not_report_a_value_that_it_replaced(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost", **ON_ORDER)], ledger=ledger)
    lost, turn = await execute(runtime, refund(1)), [refund(1), refund(2), refund(1)]
    assert (await execute(runtime, *turn))[0].code == "HELD"
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    assert [result.code for result in await execute(runtime, *turn)] == [None, None, "CONFLICT"]


async def test_a_success_reported_just_past_its_deadline_holds_nothing(ledger):
    @tool(Write(), timeout=0.5)
    async def pay(cents: int) -> None:
        """Pay through a client that blocks."""
        threading.Event().wait(0.6 if cents == 1 else 0)

    runtime = Runtime([pay], ledger=ledger)
    assert [(await execute(runtime, call("pay", cents=n))).code for n in (1, 2)] == [None, None]


async def test_none_is_not_believed_from_another_users_session(bank, ledger):
    def in_this_session(ctx, args):
        return bank.find(ctx, args) if ctx.deps == "ana's session" else None

    effect = Write(reconcile=in_this_session, settle=0, retry=Retry(attempts=1))
    lost = await execute(Runtime([bank.tool(None, "reply lost", **ON_ORDER)], ledger=ledger), refund())
    runtime = Runtime([bank.tool(effect, **ON_ORDER)], ledger=ledger)
    other = await execute(runtime, refund(), caller=BEN, deps="ben's session")
    assert (other.code, await state_of(runtime, lost), bank.paid) == ("HELD", "unknown", [("O-1", 900)])


async def test_a_conflict_that_ends_a_hold_gives_the_status_even_without_the_data(bank, ledger):
    limit = [1000]
    tools = [bank.tool(None, "reply lost", **ON_ORDER)]
    runtime = Runtime(tools, ledger=ledger, authorize=lambda ctx, args: args["cents"] <= limit[0])
    lost = await execute(runtime, refund(900))
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    limit[0] = 500
    retry = await execute(runtime, refund(450))
    assert retry.code == "CONFLICT" and "has already been done" in retry.output and "900" not in retry.output
    assert bank.paid == [("O-1", 900)]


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
        raise ToolError("CONFLICT", "The order is being edited.")

    refused = await execute(Runtime([create_refund], ledger=ledger), refund())
    results = [replace(refused, status="unknown", code="IN_PROGRESS"), refused]
    assert [outcome.status for outcome in _with_doubts_lifted(results, list(map(_outcome, results)))] == ["failed"] * 2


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
