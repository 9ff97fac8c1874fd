"""The application's rules, and writes that end later, hold through every adapter."""

from dataclasses import replace

import pytest
from support.frameworks import LARGE, SMALL, YES, codes, heard, refund, scripted

from callwarden import Accepted, Limit, Rejected, Runtime, ToolError, Write

POSTAGE = ("refund", {"order_id": "A", "cents": 200})


async def test_nobody_is_asked_to_approve_what_a_rule_forbids(driver, sqlite, asked, bank):
    def never_paid(ctx, args):
        raise ToolError("NOT_PAID", "This order was never paid.")

    async with Runtime([refund._replace(require=never_paid)], ledger=sqlite) as runtime:
        with scripted([LARGE]) as model:
            stop = await driver(runtime, model.base_url).run(asked)
    assert (stop.pending, codes(model), bank.paid) == ([], ["NOT_PAID"], [])


async def test_a_rule_is_asked_again_after_the_approval(driver, sqlite, asked, bank):
    closed = []

    def is_open(ctx, args):
        if closed:
            raise ToolError("CLOSED", "This order is closed.")

    async with Runtime([refund._replace(require=is_open)], ledger=sqlite) as runtime:
        with scripted([LARGE]) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            closed.append(True)
            await agent.resume(stop, asked, YES)
    assert (codes(model), bank.paid) == (["CLOSED"], [])


async def test_the_calls_of_one_reply_cannot_pass_a_limit_together(driver, sqlite, asked, bank):
    limit = Limit("refunds", at_most=2000, of="cents", per="user")
    async with Runtime([refund._replace(limits=[limit])], ledger=sqlite) as runtime:
        with scripted([("refund", {"order_id": order, "cents": 900}) for order in "ABC"]) as model:
            await driver(runtime, model.base_url).run(asked)
    assert (codes(model).count("LIMIT_EXCEEDED"), len(bank.paid)) == (1, 2)


async def test_a_reply_whose_calls_pass_a_limit_together_never_pays_past_it_unasked(driver, sqlite, asked, bank):
    calls = {order: ("refund", {"order_id": order, "cents": 900}) for order in "AB"}

    def again_if_asked(request):
        # The Agents SDK decides whether to pause either call before one of them has taken its share.
        [(paid_order, _), *_] = bank.paid
        return [calls["B" if paid_order == "A" else "A"]] if "make the same call again" in str(request) else "End."

    limit = Limit("refunds", at_most=1000, of="cents", per="user", then="approval")
    async with Runtime([refund._replace(approval=False, limits=[limit])], ledger=sqlite) as runtime:
        with scripted(list(calls.values()), again_if_asked) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            assert (len(stop.pending), len(bank.paid)) == (1, 1)
            await agent.resume(stop, asked, YES)
    assert (codes(model).count(None), sorted(bank.paid)) == (2, [["A", 900], ["B", 900]])


async def test_a_hidden_field_never_reaches_the_model(driver, sqlite, asked):
    async with Runtime([refund._replace(hide=["refunded"])], ledger=sqlite) as runtime:
        with scripted([SMALL]) as model:
            await driver(runtime, model.base_url).run(asked)
    assert heard(model)[0]["data"] == {"refunded": "[hidden]"}


async def test_an_edited_approval_runs_as_edited_and_counts_as_seen(driver, sqlite, asked, bank):
    async with Runtime([refund._replace(editable=["cents"])], ledger=sqlite) as runtime:
        with scripted([LARGE], [POSTAGE]) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="lead", arguments={"cents": 2000})
            await agent.resume(stop, asked, YES)
    assert (heard(model)[0]["edited"], bank.paid) == ({"cents": 2000}, [["A", 2000], ["A", 200]])


@pytest.mark.parametrize(
    ("outcome", "then_read", "payments"),
    [({"state": "paid"}, {"state": "paid"}, 1), (Rejected("CLOSED", "The account is closed."), {"state": "sent"}, 2)],
    ids=["paid", "rejected"],
)
async def test_an_accepted_write_is_sent_again_only_once_it_is_rejected(
    driver, sqlite, asked, bank, outcome, then_read, payments
):
    def transfer(ctx, args):
        bank.pay(*args.values())
        return Accepted({"state": "sent"})

    async with Runtime([refund._replace(handler=transfer, effect=Write(key=["order_id"]))], ledger=sqlite) as runtime:
        with scripted([SMALL], [SMALL], "End.", [SMALL]) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            [operation] = await runtime.operations(tenant="acme")
            assert (operation.state, codes(model), len(bank.paid)) == ("accepted", [None, None], 1)
            await runtime.complete(operation.id, tenant="acme", result=outcome)
            await agent.run(replace(asked, run_id="message-2"), after=stop)
    assert (heard(model)[-1]["data"], len(bank.paid)) == (then_read, payments)
