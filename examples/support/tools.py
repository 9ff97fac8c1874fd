"""What the model may do: look up an order, and refund it.

callwarden lint examples/support/tools.py:create_runtime --strict
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from callwarden import Context, Limit, Read, Runtime, ToolError, Write, tool

from .bank import Bank, Outcome
from .shop import Shop

HOUR = 3600
OrderId = Annotated[str, Field(pattern=r"^ORD-[0-9]{4}$")]


@dataclass(frozen=True)
class Deps:
    shop: Shop
    bank: Bank


@tool(Read(), timeout=10, resource="order:{order_id}", hide=["payment_id"])
async def lookup_order(ctx: Context[Deps], order_id: OrderId) -> dict:
    """Return the status and the total of one of the customer's orders.

    Args:
        order_id: The order's id, such as ORD-1042.
    """
    return await ctx.deps.shop.order(ctx.caller, order_id)


async def is_refundable(ctx: Context[Deps], args) -> None:
    order = await ctx.deps.shop.order(ctx.caller, args["order_id"])
    if order["status"] != "delivered":
        raise ToolError("NOT_DELIVERED", "An order can be refunded only once it has been delivered.")


async def order_total(ctx: Context[Deps], args) -> int:
    order = await ctx.deps.shop.order(ctx.caller, args["order_id"])
    return order["total_cents"]


async def find_refund(ctx: Context[Deps], args) -> Outcome | None:
    """Asked when the bank's reply was lost, and for as long as the refund is pending."""
    order = await ctx.deps.shop.order(ctx.caller, args["order_id"])
    return await ctx.deps.bank.find_refund(order["payment_id"], operation_id=ctx.operation_id)


# It has no key, since an order may be refunded in several parts. The first limit keeps their sum within its total.
@tool(
    Write(reconcile=find_refund, idempotent_for=23 * HOUR),  # The bank keeps a key for 24 hours.
    resource="order:{order_id}",
    scopes=["refunds"],
    require=is_refundable,
    limits=[
        Limit("order total", at_most=order_total, of="amount_cents", per="resource"),
        Limit("unattended refunds", at_most=2000, of="amount_cents", per="user", within=24 * HOUR, then="approval"),
    ],
    editable=["amount_cents"],
    preview=lambda ctx, args: f"Refund {args['amount_cents'] / 100:.2f} EUR on order {args['order_id']}",
    receipt={
        "en": "Refund of {amount_cents:minor_units EUR} on order {order_id}",
        "fr": "Remboursement de {amount_cents:minor_units EUR} sur la commande {order_id}",
    },
)
async def create_refund(
    ctx: Context[Deps], order_id: OrderId, amount_cents: Annotated[int, Field(ge=1, le=50_000)]
) -> Outcome:
    """Pay money back to the customer's card for one delivered order. Use it only when a refund is asked for.

    Args:
        order_id: The order's id, such as ORD-1042.
        amount_cents: The amount to pay back, in euro cents.
    """
    order = await ctx.deps.shop.order(ctx.caller, order_id)
    return await ctx.deps.bank.refund(
        order["payment_id"], amount_cents, operation_id=ctx.operation_id, tenant=ctx.caller.tenant
    )


RECEIPT_WORDS = {
    "en": {
        "reasons": {
            "NOT_DELIVERED": "The order has not been delivered yet.",
            "REFUND_FAILED": "The bank could not pay it to your card.",
        }
    },
    "fr": {
        "reasons": {
            "NOT_DELIVERED": "La commande n’a pas encore été livrée.",
            "REFUND_FAILED": "La banque n’a pas pu créditer votre carte.",
        }
    },
}


def create_runtime(ledger: str = "support.db", *, lease: float = 30) -> Runtime:
    return Runtime([lookup_order, create_refund], ledger=ledger, lease=lease, receipt_words=RECEIPT_WORDS)
