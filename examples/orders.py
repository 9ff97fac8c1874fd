"""A lookup and partial refunds. Each waits for approval, and together they never pass the order's total.

The ledger is ./orders.db.

python examples/orders.py
callwarden run examples/orders.py:agent "Où se trouve la commande ORD-1042 ?" \
    --tenant acme --deps examples/orders.py:Shop
"""

import asyncio
from typing import Annotated

from pydantic import Field

from callwarden import Agent, Caller, Context, Limit, Read, Runtime, ToolError, Write, tool

OrderId = Annotated[str, Field(pattern=r"^ORD-[0-9]{4}$")]


class Shop:
    """Stands in for your database and your payment provider."""

    def __init__(self):
        self.orders = {
            ("acme", "ORD-1042"): {"status": "shipped", "location": "Lyon", "total_cents": 4990},
            ("globex", "ORD-2001"): {"status": "delivered", "location": "Genève", "total_cents": 25000},
        }
        self.refunds = {}  # by the reference that each was sent with

    def order(self, tenant, order_id):
        if order := self.orders.get((tenant, order_id)):
            return order
        raise ToolError("ORDER_NOT_VISIBLE", "No such order in the caller's account.")


@tool(Read(), timeout=5, resource="order:{order_id}")
async def lookup_order(ctx: Context[Shop], order_id: OrderId) -> dict:
    """Return the status, location and total of one of the customer's orders.

    Args:
        order_id: The order's id, such as ORD-1042.
    """
    return ctx.deps.order(ctx.caller.tenant, order_id)


async def find_refund(ctx: Context[Shop], args) -> dict | None:
    """After a lost reply, callwarden asks this instead of paying again."""
    return ctx.deps.refunds.get(ctx.operation_id)


async def order_total(ctx: Context[Shop], args) -> int:
    return ctx.deps.order(ctx.caller.tenant, args["order_id"])["total_cents"]


# It has no key, since an order may be refunded in several parts. The limit keeps their sum within its total.
@tool(
    Write(reconcile=find_refund, settle=30),
    resource="order:{order_id}",
    scopes=["refunds"],
    limits=[Limit("order total", at_most=order_total, of="amount_cents", per="resource")],
    approval=True,
    editable=["amount_cents"],
    preview=lambda ctx, args: f"Refund {args['amount_cents'] / 100:.2f} EUR on order {args['order_id']}",
)
async def create_refund(
    ctx: Context[Shop], order_id: OrderId, amount_cents: Annotated[int, Field(ge=1, le=50_000)]
) -> dict:
    """Pay money back to the customer's card for one order. Use it only when a refund is asked for.

    Args:
        order_id: The order's id, such as ORD-1042.
        amount_cents: The amount to pay back, in euro cents.
    """
    if amount_cents < 50:
        raise ToolError("AMOUNT_TOO_LOW", "The bank does not refund less than 50 cents.")
    ctx.deps.refunds[ctx.operation_id] = {"order_id": order_id, "refunded_cents": amount_cents}
    return ctx.deps.refunds[ctx.operation_id]


runtime = Runtime([lookup_order, create_refund], ledger="orders.db")
agent = Agent(runtime, model="gpt-6-astra", instructions="Answer briefly, in the customer's language.")


async def main():
    caller, shop = Caller(tenant="acme", user="camille", scopes=["refunds"]), Shop()
    async with runtime:
        run = await agent.run("Rembourse la commande ORD-1042.", caller=caller, deps=shop)
        while run.status == "awaiting_approval":
            for operation in run.pending:  # a real application shows the preview to a person, and may resume days later
                print("Approving:", operation.preview)
                await runtime.approve(operation.id, tenant="acme", by="support-lead")
            run = await agent.resume(run.id, caller=caller, deps=shop)
    print(run.text)


if __name__ == "__main__":
    asyncio.run(main())
