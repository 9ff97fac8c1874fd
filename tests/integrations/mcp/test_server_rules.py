"""The application's rules, and writes that end later, hold for the clients of our MCP server."""

import contextlib

import pytest
from mcp import Client

from callwarden import Accepted, Caller, Limit, Rejected, Runtime, ToolError, Write, tool
from callwarden.integrations.mcp._server import Service

LEAD = {"tenant": "acme", "by": "lead"}


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def serve(sqlite, paid):
    """Serves one refund tool with these options. Gives its runtime, and a function that calls it."""
    async with contextlib.AsyncExitStack() as stack:

        async def serve(*, ends_later=False, **options):
            @tool(Write(), resource="order:{order_id}", **options)
            def refund(order_id: str, cents: int) -> dict:
                """Refund an order."""
                paid.append((order_id, cents))
                return Accepted({"state": "sent"}) if ends_later else {"card": "CANARY"}

            runtime = Runtime([refund], ledger=sqlite)
            service = Service(runtime, caller=Caller(tenant="acme", user="u1"), deps=None, window=3600)
            await stack.enter_async_context(service.running())

            async def call(order_id, cents):
                async with Client(service.server) as client:
                    reply = await client.call_tool("refund", {"order_id": order_id, "cents": cents})
                assert reply.is_error is not reply.structured_content["ok"]
                return reply.structured_content

            return runtime, call

        yield serve


async def test_a_rule_gives_its_reason_and_does_not_judge_a_replay(serve, paid):
    def first_refund_only(ctx, args):
        if paid:
            raise ToolError("REFUNDED", "One refund has been made.")

    _, refund = await serve(require=first_refund_only)
    await refund("A", 900)
    assert (await refund("A", 900))["replayed"]
    assert ((await refund("B", 900))["error"]["code"], paid) == ("REFUNDED", [("A", 900)])


@pytest.mark.parametrize(("per", "payments"), [("user", 1), ("conversation", 0)])
async def test_a_limit_refuses(serve, paid, per, payments):
    _, refund = await serve(limits=[Limit("refunds", at_most=1000, of="cents", per=per)])
    await refund("A", 900)
    assert ((await refund("B", 900))["error"]["limit"], len(paid)) == ("refunds", payments)


async def test_a_limit_asks_a_person_who_may_edit_the_request(serve, paid):
    limit = Limit("refunds", at_most=1000, of="cents", per="user", then="approval")
    runtime, refund = await serve(limits=[limit], editable=["cents"])
    waiting = await refund("A", 5000)
    assert (waiting["error"]["code"], paid) == ("APPROVAL_REQUIRED", [])
    await runtime.approve(waiting["operation_id"], **LEAD, arguments={"cents": 2000})
    assert (await refund("A", 5000))["edited"] == {"cents": 2000}
    assert [(await refund("A", cents)).get("replayed") for cents in (5000, 2000)] == [True, True]
    assert paid == [("A", 2000)]


async def test_a_hidden_field_is_in_no_result_replay_or_conflict(serve):
    _, refund = await serve(hide=["card"])
    replies = [await refund("A", cents) for cents in (900, 900, 901)]
    assert replies[0]["data"] == {"card": "[hidden]"} and replies[2]["error"]["code"] == "CONFLICT"
    assert "CANARY" not in str(replies)


async def test_an_accepted_write_is_not_to_be_called_done_until_it_is_completed(serve, paid):
    runtime, refund = await serve(ends_later=True)
    for _ in range(2):
        accepted = await refund("A", 900)
        assert accepted["ok"] and "do not say that it is done" in accepted["next"]
    assert "already done" not in (await refund("A", 901))["next"]
    await runtime.complete(accepted["operation_id"], tenant="acme", result={"state": "paid"})
    completed = await refund("A", 900)
    assert completed["data"] == {"state": "paid"} and "do not say" not in completed["next"]
    assert paid == [("A", 900)]


async def test_an_accepted_write_that_is_rejected_can_be_made_again(serve, paid):
    runtime, refund = await serve(ends_later=True)
    first = (await refund("A", 900))["operation_id"]
    await runtime.complete(first, tenant="acme", result=Rejected("CLOSED", "The account is closed."))
    assert (await refund("A", 900))["operation_id"] != first and len(paid) == 2
