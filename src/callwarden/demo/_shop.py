"""The demo's application: a shop with a few orders, a bank, and two tools, all in memory.

It is written with the public API alone, as a real application would be. `lookup_order` is a read. `create_refund` is
a write with a key, a way to reconcile, a receipt, and approval above 20 euros.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from callwarden import Agent, Caller, Context, Read, Runtime, ToolError, Write, tool

CUSTOMER = Caller(tenant="acme", user="camille", scopes=["refunds"])
APPROVAL_ABOVE_CENTS = 2_000

OrderId = Annotated[str, Field(pattern=r"^ORD-[0-9]{4}$")]


@dataclass(frozen=True)
class Order:
    order_id: str
    status: str
    location: str
    total_cents: int


@dataclass(frozen=True)
class Refund:
    refund_id: str
    order_id: str
    amount_cents: int


_ORDERS = {
    "acme": [
        Order("ORD-1042", "shipped", "Lyon", 8_900),
        Order("ORD-1043", "delivered", "Nantes", 4_990),
        Order("ORD-1044", "delivered", "Lille", 1_500),
        Order("ORD-1045", "delivered", "Paris", 1_200),
    ],
    "globex": [Order("ORD-2001", "shipped", "Genève", 25_000)],
}
_EXPIRED_CARDS = {"ORD-1044"}
_REASONS = {
    "en": {"reasons": {"CARD_EXPIRED": "The card has expired."}},
    "fr": {"reasons": {"CARD_EXPIRED": "La carte a expiré."}},
}


@dataclass
class Bank:
    """Pays whatever it is asked to, repeats included, so its count shows what callwarden let through."""

    payments: list[tuple[str | None, Refund]] = field(default_factory=list)
    """Each refund that was paid, after the reference that the shop sent with it."""
    answers_lookups: bool = True
    """False stages an outage, during which nobody can find out whether a refund was paid."""

    def pay(self, order_id: str, amount_cents: int, *, reference: str | None) -> Refund:
        if order_id in _EXPIRED_CARDS:
            raise ToolError("CARD_EXPIRED", "The bank declined the refund: the card has expired.")
        refund = Refund(f"RF-{len(self.payments) + 1}", order_id, amount_cents)
        self.payments.append((reference, refund))
        return refund

    def find(self, *, reference: str | None) -> Refund | None:
        if not self.answers_lookups:
            raise ConnectionError("The bank does not answer.")
        return next((refund for paid_for, refund in self.payments if paid_for == reference), None)


@dataclass
class Shop:
    """The dependencies that the handlers find in `ctx.deps`."""

    bank: Bank = field(default_factory=Bank)

    def order(self, caller: Caller, order_id: str) -> Order:
        for order in _ORDERS.get(caller.tenant, ()):
            if order.order_id == order_id:
                return order
        # Another tenant's order gets the same error as a missing one, so that nobody learns which ids exist.
        raise ToolError("ORDER_NOT_VISIBLE", "No such order in the caller's account.")


@tool(Read(), timeout=5, resource="order:{order_id}", log=["order_id"])
def lookup_order(ctx: Context[Shop], order_id: OrderId) -> Order:
    """Return the status, location and total of one of the customer's orders.

    Args:
        order_id: The order's id, such as ORD-1042.
    """
    return ctx.deps.order(ctx.caller, order_id)


def find_refund(ctx: Context[Shop], args: Mapping[str, Any]) -> Refund | None:
    """Ask the bank whether it paid an operation whose reply was lost."""
    return ctx.deps.bank.find(reference=ctx.operation_id)


@tool(
    Write(key=["order_id"], reconcile=find_refund, settle=30),
    timeout=5,
    resource="order:{order_id}",
    scopes=["refunds"],
    approval=lambda ctx, args: args["amount_cents"] > APPROVAL_ABOVE_CENTS,
    preview=lambda ctx, args: f"Refund {args['amount_cents'] / 100:.2f} EUR on order {args['order_id']}",
    receipt={
        "en": "Refund of {amount_cents:minor_units EUR} on order {order_id}",
        "fr": "Remboursement de {amount_cents:minor_units EUR} sur la commande {order_id}",
    },
    log=["order_id", "amount_cents"],
)
def create_refund(
    ctx: Context[Shop],
    order_id: OrderId,
    amount_cents: Annotated[int, Field(ge=1, le=50_000)],
    reason: Annotated[str, Field(max_length=200)] = "",
) -> Refund:
    """Pay money back to the customer's card for one order. Use it only when a refund is asked for.

    Args:
        order_id: The order's id, such as ORD-1042.
        amount_cents: The amount to pay back, in euro cents.
        reason: Why the customer wants a refund, in a few words.
    """
    if amount_cents > ctx.deps.order(ctx.caller, order_id).total_cents:
        raise ToolError("AMOUNT_TOO_HIGH", "A refund cannot exceed the order's total.")
    return ctx.deps.bank.pay(order_id, amount_cents, reference=ctx.operation_id)


def authorize(ctx: Context[Shop], args: Mapping[str, Any]) -> bool:
    """Refuse a refund of an order that is not the caller's before anyone is asked to approve it."""
    if ctx.tool != create_refund.name:
        return True
    return any(order.order_id == args["order_id"] for order in _ORDERS.get(ctx.caller.tenant, ()))


def runtime() -> Runtime:
    return Runtime([lookup_order, create_refund], ledger=":memory:", authorize=authorize, receipt_words=_REASONS)


def agent() -> Agent:
    instructions = "You are the assistant of an online shop. Answer briefly, in the customer's language."
    return Agent(runtime(), model="gpt-6-astra", instructions=instructions, max_turns=6)
