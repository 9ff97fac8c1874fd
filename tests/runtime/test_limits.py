"""Limits: totals over writes, taken with the intent."""

import asyncio
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel
from support.bank import BEN, EVE, LEAD, becomes, call, envelope, execute, message, refund

from callwarden import Accepted, Caller, DefinitionError, Limit, Read, Rejected, Runtime, ToolError, Write, tool

ON_ORDER = {"resource": "order:{order_id}"}


def cents(at_most=1000, per="user", **options):
    return Limit("refunds", at_most=at_most, of="cents", per=per, **options)


def limited(bank, ledger, limit, *faults, **options):
    return Runtime([bank.tool(None, *faults, limits=[limit], **ON_ORDER, **options)], ledger=ledger)


async def test_workers_that_race_for_a_limit_fill_it_and_do_not_pass_it(bank, ledger):
    workers = [limited(bank, ledger, cents(per="tenant")) for _ in range(4)] * 6
    racing = (execute(worker, refund(100, f"O-{n}"), run_id=f"run-{n}") for n, worker in enumerate(workers))
    codes = [result.code for result in await asyncio.gather(*racing)]
    assert (codes.count("LIMIT_EXCEEDED"), len(bank.paid)) == (14, 10)


@pytest.mark.parametrize(
    ("per", "elsewhere"),
    [
        ("user", {"caller": BEN}),
        ("tenant", {"caller": EVE}),
        ("conversation", {"conversation_id": "other"}),
        ("conversation", {"caller": BEN}),
        (lambda ctx, args: ctx.deps, {"deps": "another card"}),
    ],
)
async def test_each_user_tenant_or_conversation_has_a_total_of_its_own(bank, ledger, per, elsewhere):
    runtime, here = limited(bank, ledger, cents(per=per)), {"conversation_id": "c", "deps": "a card"}
    await execute(runtime, refund(600), **here)
    refused = await execute(runtime, refund(600, "O-2"), **here)
    assert envelope(refused)["error"]["limit"] == "refunds" and not envelope(refused)["error"]["retryable"]
    assert (await execute(runtime, refund(600, "O-3"), **here | elsewhere)).status == "succeeded"


async def test_the_room_that_is_left_is_told_unless_it_shows_what_another_user_spent(bank, ledger):
    runtime = limited(bank, ledger, cents(per="resource"))
    await execute(runtime, refund(917))
    own, other = [
        await execute(runtime, refund(500), caller=caller) for caller in (Caller(tenant="acme", user="ana"), BEN)
    ]
    assert "83" in message(own) and envelope(own)["error"]["room"] == "83"
    assert other.code == "LIMIT_EXCEEDED" and "83" not in other.output and "917" not in other.output


async def test_sums_are_exact_and_a_negative_amount_makes_no_room(ledger):
    class Line(BaseModel):
        euros: float

    @tool(Write(dedupe=False), limits=[Limit("euros", at_most=Decimal("0.3"), of="line.euros", per="user")])
    def pay(line: Line) -> None:
        """Pay."""

    runtime = Runtime([pay], ledger=ledger)
    results = [await execute(runtime, call("pay", line={"euros": euros})) for euros in (0.1, 0.2, -5, 1e-30, 0)]
    assert [result.code for result in results] == [None, None, None, "LIMIT_EXCEEDED", None]


async def test_a_window_rolls_and_can_be_made_longer(bank, ledger):
    runtime = limited(bank, ledger, cents(within=2))
    await execute(runtime, refund(600, "O-1"))
    await asyncio.sleep(2.05)
    assert [(await execute(runtime, refund(600, order))).code for order in ("O-2", "O-3")] == [None, "LIMIT_EXCEEDED"]
    longer = limited(bank, ledger, cents(1500, within=3600))
    assert envelope(await execute(longer, refund(600, "O-4")))["error"]["room"] == "300"


async def test_a_share_that_leaves_the_window_beside_a_newer_one_is_taken_off_once(bank, ledger):
    runtime = limited(bank, ledger, cents(within=3), "request lost")
    old = await execute(runtime, refund(600, "O-1"))
    await asyncio.sleep(2)
    await execute(runtime, refund(300, "O-2"))
    await asyncio.sleep(1.05)
    assert envelope(await execute(runtime, refund(999, "O-3")))["error"]["room"] == "700"
    await runtime.resolve(old.operation_id, **LEAD, happened=False)
    assert (
        envelope(await execute(limited(bank, ledger, cents(within=3600)), refund(999, "O-3")))["error"]["room"] == "700"
    )


async def test_a_late_success_takes_its_share_again(bank, ledger):
    release = threading.Event()
    runtime = limited(bank, ledger, cents(), release, timeout=0.3)
    slow = await execute(runtime, refund(600))
    await runtime.resolve(slow.operation_id, **LEAD, happened=False)
    release.set()
    await becomes(runtime, slow, "succeeded")
    assert (await execute(runtime, refund(600, "O-2"))).code == "LIMIT_EXCEEDED"


async def test_an_accepted_write_counts_until_it_is_rejected(ledger):
    @tool(Write(), limits=[Limit("payouts", at_most=1, per="user")])
    def pay(number: int) -> Accepted:
        """Pay."""
        return Accepted()

    runtime = Runtime([pay], ledger=ledger)
    first, second = await execute(runtime, call("pay", number=1), call("pay", number=2))
    for _ in range(2):
        await runtime.complete(first.operation_id, tenant="acme", result=Rejected("CLOSED", "No such account."))
    later = await execute(runtime, call("pay", number=3), call("pay", number=4))
    assert [result.code for result in (second, *later)] == ["LIMIT_EXCEEDED", None, "LIMIT_EXCEEDED"]


async def test_pruning_resets_no_total(bank, ledger):
    runtime = limited(bank, ledger, cents(within=3600))
    await execute(runtime, refund(600))
    assert (await runtime.prune(tenant="acme", older_than=0)).operations == 1
    assert (await execute(runtime, refund(600), run_id="run-2")).code == "LIMIT_EXCEEDED"


async def test_nobody_is_asked_past_a_limit_and_an_approved_write_meets_it_again(bank, ledger):
    runtime = limited(bank, ledger, cents(), approval=True)
    turns = [refund(600, "O-1"), refund(600, "O-2"), refund(1001, "O-3")]
    *waiting, too_much = [await execute(runtime, turn) for turn in turns]
    for result in waiting:
        await runtime.approve(result.operation_id, **LEAD)
    codes = [(await execute(runtime, turn)).code for turn in turns[:2]]
    assert (too_much.code, codes) == ("LIMIT_EXCEEDED", [None, "LIMIT_EXCEEDED"])
    assert await runtime.operations(tenant="acme", state="approved") == []


async def test_a_limit_can_ask_a_person_whose_approval_then_counts(bank, ledger):
    runtime = limited(bank, ledger, cents(then="approval"), preview=lambda ctx, args: "Look at this.")
    waiting = await execute(runtime, turn := refund(1500))
    assert (await runtime.approve(waiting.operation_id, **LEAD)).preview == "Look at this."
    codes = [(await execute(runtime, each)).code for each in (turn, refund(1, "O-2"))]
    assert codes == [None, "APPROVAL_REQUIRED"]


def _no_such_order(ctx, args):
    raise ToolError("NO_ORDER", "No such order.")


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        (cents(per="user"), "LIMIT_EXCEEDED"),
        (cents(per="conversation"), "LIMIT_EXCEEDED"),
        (cents(per=lambda ctx, args: None), "LIMIT_EXCEEDED"),
        (cents(lambda ctx, args: args["CANARY"], per="tenant"), "LIMIT_EXCEEDED"),
        (cents(lambda ctx, args: asyncio.sleep(60), per="tenant"), "LIMIT_EXCEEDED"),
        (cents(lambda ctx, args: float("nan"), per="tenant", then="approval"), "LIMIT_EXCEEDED"),
        (cents(_no_such_order, per="tenant"), "NO_ORDER"),
    ],
)
async def test_a_call_whose_share_cannot_be_counted_is_refused(bank, limit, code):
    result = await execute(limited(bank, ":memory:", limit, timeout=0.3), refund(), caller=Caller(tenant="acme"))
    assert (result.code, bank.paid, "CANARY" in result.output) == (code, [], False)


async def test_a_limit_that_can_no_longer_be_worked_out_does_not_fail_a_replay(bank, ledger):
    runtime = limited(bank, ledger, cents(lambda ctx, args: 1 / 0 if bank.paid else 1000))
    assert [(await execute(runtime, refund())).status for _ in range(2)] == ["succeeded"] * 2


@pytest.mark.parametrize(
    ("declare", "says"),
    [
        (lambda bank: bank.tool(limits=[Limit("a", at_most=1, of="euros", per="user")]), "not a parameter"),
        (lambda bank: bank.tool(limits=[Limit("a", at_most=1, of="reason", per="user")]), "not a number"),
        (lambda bank: bank.tool(limits=[cents(per="resource")]), "resource="),
        (lambda bank: bank.tool(Read(), limits=[cents()]), "for writes"),
        (lambda bank: bank.tool(limits=cents()), "give a list"),
        (lambda bank: Runtime([bank.tool(limits=[cents(1), cents(2)])], ledger=":memory:"), "two different limits"),
        (lambda bank: cents(-1), "at_most"),
        (lambda bank: cents(per="day"), "per"),
        (lambda bank: cents(within=0), "within"),
        (lambda bank: cents(then="warn"), "then"),
    ],
)
def test_a_senseless_limit_is_refused_at_definition(bank, declare, says):
    with pytest.raises(DefinitionError, match=says):
        declare(bank)
