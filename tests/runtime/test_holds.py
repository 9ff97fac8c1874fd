"""What an unknown operation holds back, and when that ends."""

import asyncio
import threading

import pytest
from support.bank import ANA, BEN, LEAD, QUICK, call, envelope, eventually, execute, refund, reply

from callwarden import BusyError, Context, Read, Runtime, Write, tool
from callwarden.testing import ScriptedModel

ON_ORDER = {"resource": "order:{order_id}"}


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
    assert [r.code for r in await execute(runtime, refund(), refund(5, "O-2"))] == ["OUTCOME_UNKNOWN", None]
    assert (await execute(runtime, refund(reason="again"))).code == "CONFLICT"
    assert bank.paid == [("O-1", 900), ("O-2", 5)]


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


async def test_a_held_turn_of_setters_ends_at_its_last_value(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost", **ON_ORDER)], ledger=ledger)
    lost, turn = await execute(runtime, refund(1)), [refund(1), refund(2), refund(1)]
    assert (await execute(runtime, *turn))[0].code == "HELD"
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    assert [result.code for result in await execute(runtime, *turn)] == [None] * 3
    assert [cents for _, cents in bank.paid] == [1, 2, 1]


async def test_a_success_reported_just_past_its_deadline_holds_nothing(ledger):
    @tool(Write(), timeout=0.5)
    async def pay(cents: int) -> None:
        """Pay through a client that blocks."""
        threading.Event().wait(0.6 if cents == 1 else 0)

    runtime = Runtime([pay], ledger=ledger)
    assert [(await execute(runtime, call("pay", cents=n))).code for n in (1, 2)] == [None, None]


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


async def test_a_conflict_says_that_it_was_done_however_small_the_output(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", max_output=400)], ledger=ledger)
    lost = await execute(runtime, refund(reason='"cassé" ' * 200))
    assert "may or may not have happened" in (await execute(runtime, refund())).output
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    assert "has already been done" in (await execute(runtime, refund())).output


async def test_a_replay_frees_the_write_listed_after_it(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", **ON_ORDER), bank.tool(name="fee", **ON_ORDER)], ledger=ledger)
    turn = [refund(), call("fee", order_id="O-1", cents=5)]
    lost, behind = await execute(runtime, *turn)
    await runtime.resolve(lost.operation_id, **LEAD, happened=True)
    assert (behind.code, [r.code for r in await execute(runtime, *turn)]) == ("DEPENDENCY_FAILED", [None, None])
    assert bank.paid == [("O-1", 900), ("O-1", 5)]


async def test_a_replay_in_a_turn_that_is_cancelled_ends_no_hold(bank, ledger):
    reading = asyncio.Event()

    @tool(Read())
    async def track() -> None:
        """Ask a carrier who never answers."""
        reading.set()
        await asyncio.Event().wait()

    runtime = Runtime([bank.tool(None, "reply lost", **ON_ORDER), track], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    turn = asyncio.create_task(execute(runtime, refund(), call("track"), run_id="run-2"))
    await reading.wait()
    turn.cancel()
    await asyncio.wait([turn])
    assert ((await execute(runtime, refund(reason="again"), run_id="run-3")).code, len(bank.paid)) == ("CONFLICT", 1)


async def test_an_approval_is_withdrawn_once_an_equal_success_has_answered_its_call(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", approval=True, **ON_ORDER)], ledger=ledger)
    first, second = refund(), refund()
    asked = [await execute(runtime, first), await execute(runtime, second, run_id="run-2")]
    for result in asked:
        await runtime.approve(result.operation_id, **LEAD)
    await runtime.resolve((await execute(runtime, first)).operation_id, **LEAD, happened=True)
    again = [await execute(runtime, each, run_id="run-2") for each in (second, second, refund())]
    assert ({result.operation_id for result in again}, len(bank.paid)) == ({asked[0].operation_id}, 1)
    assert (await runtime.operation(asked[1].operation_id, tenant="acme")).state == "expired"


@pytest.mark.parametrize(("between", "code"), [([], None), ([2], "CONFLICT")])
async def test_a_setter_with_no_resource_is_replayed_only_if_no_run_has_set_since(bank, ledger, between, code):
    runtime = Runtime([bank.tool(Write(dedupe=False), "reply lost")], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund(1))).operation_id, **LEAD, happened=True)
    for cents in between:
        await execute(runtime, refund(cents), run_id="run-2")
    assert (await execute(runtime, refund(1), run_id="run-3")).code == code
    assert [cents for _, cents in bank.paid] == [1, *between]


@pytest.mark.parametrize("whole_first", [True, False])
async def test_a_conflict_stands_whether_its_turn_comes_back_as_a_reply_or_as_calls(bank, ledger, whole_first):
    runtime, retry = Runtime([bank.tool(None, "reply lost")], ledger=ledger), refund(reason="again")
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    for form in sorted([[retry], reply("reply-1", retry)], key=lambda form: isinstance(form, dict) != whole_first):
        assert [result.code for result in await runtime.execute(form, caller=ANA, run_id="run-1")] == ["CONFLICT"]
    [meant] = await runtime.execute(reply("reply-2", refund(reason="again")), caller=ANA, run_id="run-1")
    assert (meant.status, len(bank.paid)) == ("succeeded", 2)


async def test_a_resume_that_stays_paused_reports_the_conflict_that_ends_a_hold(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost"), bank.tool(name="voucher", approval=True)], ledger=ledger)
    first, second = ({"order_id": "O-1", "cents": cents} for cents in (900, 899))
    with ScriptedModel([("create_refund", first)], [("create_refund", second), ("voucher", first)]) as model:
        paused = await model.agent(runtime).run("Refund me.", caller=ANA)
        await runtime.resolve(paused.results[0].operation_id, **LEAD, happened=True)
        polled = await model.agent(runtime).resume(paused.id, caller=ANA)
    assert [run.results[1].code for run in (paused, polled)] == ["HELD", "CONFLICT"]


async def test_a_reported_success_holds_nothing_when_an_earlier_attempt_recorded_it(bank, ledger):
    resent = threading.Event()

    async def recorded():
        return await runtime.operations(tenant="acme", state="succeeded")

    @tool(Write(idempotent_for=3600, retry=QUICK), timeout=2, **ON_ORDER)
    def charge(ctx: Context, order_id: str):
        """Charge through a service that finishes the first request before it answers the second."""
        if ctx.attempt == 1:
            return resent.wait(60)
        resent.set()
        return eventually(recorded)

    runtime = Runtime([charge, bank.tool(**ON_ORDER)], ledger=ledger)
    assert [(await execute(runtime, each)).code for each in (call("charge", order_id="O-1"), refund())] == [None, None]
