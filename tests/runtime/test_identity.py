"""When two calls are one operation."""

import asyncio
import threading
from dataclasses import replace
from decimal import Decimal

import pytest
from support.bank import ANA, BEN, EVE, LEAD, call, envelope, eventually, execute, message, refund, reply

from callwarden import Call, Caller, Runtime, Write, tool

KEYED = Write(key=["order_id"])


@pytest.mark.parametrize("options", [{"caller": None}, {"run_id": None}, {"run_id": 7}, {"caller": "acme"}])
async def test_forgetting_an_argument_never_switches_protection_off(bank, options):
    with pytest.raises(TypeError):
        await execute(Runtime([bank.tool()], ledger=":memory:"), refund(), **options)
    assert bank.paid == []


async def test_arguments_are_compared_after_validation(ledger):
    paid = []

    @tool(Write())
    def pay(amount: Decimal, note: str = "none") -> None:
        """Pay."""
        paid.append(amount)

    runtime, turn = Runtime([pay], ledger=ledger), [call("pay", amount="19.9"), call("pay", amount="19.90", note=None)]
    first, second = await execute(runtime, *turn)
    assert envelope(second)["replayed"] and paid == [Decimal("19.9")]
    assert (await runtime.operation(first.operation_id, tenant="acme")).call_ids == tuple(c.id for c in turn)


async def test_a_turn_is_recalled_whatever_dedupe_says_but_a_reused_call_id_is_not(bank, ledger):
    runtime, same = Runtime([bank.tool(Write(dedupe=False))], ledger=ledger), refund()
    for id in ("reply-1", "reply-1", "reply-2"):
        await runtime.execute(reply(id, same), caller=ANA, run_id="run-1")
    assert len(bank.paid) == 2


async def test_a_turn_is_recalled_when_its_arguments_come_back_as_a_mapping(bank, ledger):
    runtime, sent = Runtime([bank.tool(Write(dedupe=False))], ledger=ledger), refund()
    await execute(runtime, sent)
    assert envelope(await execute(runtime, replace(sent, arguments={"cents": 900, "order_id": "O-1"})))["replayed"]


async def test_one_turn_delivered_many_times_at_once_runs_once(bank, ledger):
    turn = refund()
    workers = [Runtime([bank.tool(Write(dedupe=False))], ledger=ledger) for _ in range(3)]
    results = await asyncio.gather(*(execute(worker, turn) for worker in workers * 4))
    assert {(r.status, r.operation_id) for r in results} == {("succeeded", bank.payments[0][0])} and len(bank.paid) == 1


async def test_a_cut_reply_writes_nothing(bank):
    runtime = Runtime([bank.tool()], ledger=":memory:")
    [result] = await runtime.execute(reply("r", refund(12), finish="length"), caller=ANA, run_id="run-1")
    assert (result.code, bank.paid) == ("INVALID_ARGUMENTS", [])


async def test_a_started_write_is_recalled_across_a_deploy(bank, ledger):
    @tool(Write(), version=2)
    def create_refund(amount: Decimal) -> None:
        """Another contract."""
        raise AssertionError

    turn = refund()
    await execute(Runtime([bank.tool()], ledger=ledger), turn)
    changed = await execute(Runtime([create_refund], ledger=ledger), turn, versions={"create_refund": 1})
    removed = await execute(Runtime([], ledger=ledger), turn)
    assert (envelope(changed)["data"], removed.status) == ({"refunded": 900}, "succeeded")


@pytest.mark.parametrize(("fault", "status"), [(None, "succeeded"), ("reply lost", "unknown"), ("declined", "failed")])
async def test_a_refused_authorization_hides_a_recalled_result_but_not_its_status(bank, ledger, fault, status):
    turn = refund()
    await execute(Runtime([bank.tool(None, fault)], ledger=ledger), turn)
    refusing = Runtime([bank.tool()], ledger=ledger, authorize=lambda ctx, args: False)
    again = await execute(refusing, turn)
    assert again.status == status and "900" not in again.output and "bank" not in again.output
    assert (await execute(refusing, refund())).code == "FORBIDDEN"


async def test_a_reworded_retry_under_a_key_is_a_conflict_that_shows_what_was_done(bank, ledger):
    runtime = Runtime([bank.tool(KEYED)], ledger=ledger)
    paid = await execute(runtime, refund(917, reason="broken"))
    own = await execute(runtime, refund(917, reason="arrived broken"), run_id="run-2")
    other = await execute(runtime, refund(917, reason="broken"), caller=BEN)
    assert (own.code, own.operation_id) == ("CONFLICT", paid.operation_id) and "917" in message(own)
    assert (other.code, other.operation_id) == ("CONFLICT", None) and "917" not in other.output
    assert (await execute(runtime, refund(), caller=EVE)).status == "succeeded"
    await runtime.release(paid.operation_id, **LEAD)
    assert (await execute(runtime, refund(5), run_id="run-3")).status == "succeeded" and len(bank.paid) == 3


async def test_a_key_that_the_model_makes_up_does_not_get_a_second_charge(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    assert [(await execute(runtime, refund(reason=key))).code for key in ("a1", "a2")] == ["OUTCOME_UNKNOWN", "HELD"]


@pytest.mark.parametrize("key", [lambda ctx, args: None, lambda ctx, args: 7, lambda ctx, args: 1 / 0])
async def test_a_write_does_not_run_without_its_key(bank, key):
    result = await execute(Runtime([bank.tool(Write(key=key))], ledger=":memory:"), refund())
    assert (result.code, bank.paid) == ("INTERNAL_ERROR", [])


async def test_a_replay_is_refused_once_another_user_has_written_on_the_resource(bank, ledger):
    runtime, first = Runtime([bank.tool(resource="order:{order_id}")], ledger=ledger), refund(1)
    await execute(runtime, first)
    await execute(runtime, refund(2, "O-2"))
    assert envelope(await execute(runtime, refund(1)))["replayed"]
    await execute(runtime, refund(2), caller=BEN)
    assert (await execute(runtime, refund(1))).code == "CONFLICT"
    assert envelope(await execute(runtime, first))["replayed"]


async def test_a_running_operation_is_waited_for_then_reported_as_in_progress(bank, ledger):
    release = threading.Event()
    slow = Runtime([bank.tool(KEYED, release, resource="order:{order_id}")], ledger=ledger)
    hasty = Runtime(
        [bank.tool(KEYED, name=n, resource="order:{order_id}", timeout=0.1) for n in ("create_refund", "credit")],
        ledger=ledger,
    )
    running = asyncio.create_task(execute(slow, refund()))
    await eventually(lambda: slow.operations(tenant="acme", state="running"))
    twin = await execute(hasty, refund(), run_id="run-2")
    other = await execute(hasty, call("credit", order_id="O-1", cents=1), run_id="run-2")
    release.set()
    assert ((twin.status, twin.code), other.code) == (("unknown", "IN_PROGRESS"), "BUSY")
    assert (await running).operation_id == twin.operation_id and len(bank.paid) == 1


async def test_a_slow_worker_keeps_its_lease_even_with_its_loop_blocked(ledger):
    seen = []

    @tool(Write(), timeout=60)
    async def block() -> None:
        """Block the event loop."""
        threading.Event().wait(3)
        seen.extend(op.state for op in Runtime([], ledger=ledger).operations_sync(tenant="acme"))

    assert (await execute(Runtime([block], ledger=ledger, lease=2), call("block"))).status == "succeeded"
    assert seen == ["running"]


async def test_a_huge_receipt_still_says_that_the_write_succeeded(ledger):
    @tool(Write())
    def pay() -> dict:
        """Pay."""
        return {"id": "re_1", "receipt": "x" * 2_000_000}

    for result in await execute(Runtime([pay], ledger=ledger), call("pay"), call("pay")):
        cut = envelope(result)
        assert len(result.output) <= 32_000 and cut["ok"] and cut["truncated"] and cut["data"]["id"] == "re_1"


@pytest.mark.parametrize("odd", ["a\0b", "\ud800", "'; drop table callwarden_operations; --", '"%s\\', "é" * 100_000])
async def test_odd_text_is_stored_and_told_apart_on_both_databases(bank, ledger, odd):
    key = Write(key=lambda ctx, args: odd + args["order_id"])
    runtime = Runtime(
        [bank.tool(key, approval=True, preview=lambda c, a: odd, resource=lambda c, a: odd)], ledger=ledger
    )
    caller, turn = Caller(tenant=odd, user=odd), Call(id=odd, name="create_refund", arguments=refund().arguments)
    where = {"caller": caller, "run_id": odd, "conversation_id": odd}
    pending = await execute(runtime, turn, **where)
    await runtime.approve(pending.operation_id, tenant=odd, by=odd)
    assert [(await execute(runtime, c, **where)).status for c in (turn, refund())] == ["succeeded"] * 2
    [op] = await runtime.operations(tenant=odd)
    assert (op.caller, op.run_id, op.preview, op.call_ids[0], op.decisions[0].by) == (caller, odd, odd, odd, odd)
    assert len(bank.paid) == 1 and await runtime.operations(tenant=odd + "\0") == []
    with pytest.raises(LookupError):
        await runtime.operation(odd, tenant=odd)


async def test_a_reply_is_recalled_when_only_its_calls_come_back(bank, ledger):
    runtime, same = Runtime([bank.tool(Write(dedupe=False))], ledger=ledger), refund()
    [first] = await runtime.execute(reply("reply-1", same), caller=ANA, run_id="run-1")
    assert ((await execute(runtime, same)).operation_id, len(bank.paid)) == (first.operation_id, 1)


async def test_calls_are_recalled_when_their_whole_reply_comes_back(bank, ledger):
    runtime, same = Runtime([bank.tool(Write(dedupe=False))], ledger=ledger), refund()
    first = await execute(runtime, same)
    [again] = await runtime.execute(reply("reply-1", same), caller=ANA, run_id="run-1")
    assert (again.operation_id, len(bank.paid)) == (first.operation_id, 1)


async def test_a_turn_delivered_at_once_as_a_reply_and_as_calls_runs_once(bank, ledger):
    asked = []

    async def authorize(ctx, args):  # neither goes on before both have found nothing to recall
        asked.append(ctx)
        await eventually(lambda: len(asked) > 1)
        return True

    runtime, same = Runtime([bank.tool(Write(dedupe=False))], ledger=ledger, authorize=authorize), refund()
    forms = [same], reply("reply-1", same)
    answers = await asyncio.gather(*(runtime.execute(form, caller=ANA, run_id="run-1") for form in forms))
    assert ([result.status for [result] in answers], len(bank.paid)) == (["succeeded"] * 2, 1)
