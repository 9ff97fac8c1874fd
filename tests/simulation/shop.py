"""The tools of the simulated shop, as a seed declares them and as a deploy changes them."""

import functools
from typing import NamedTuple

from callwarden import Context, Limit, Retry, Write, tool

SETTLE = 0.8  # Seconds for which a request can be on its way to the bank.
WINDOW = 6.0  # Seconds for which a write may be sent again under its idempotency key.
SLOWEST_HANDLER = 3  # Seconds that a handler can take before it sends its request.
TIMEOUT = 0.6
APPROVAL_ABOVE = 50  # Cents, for a tool whose approval is conditional.

RECOVERIES = ("neither", "reconcile", "reconcile", "reconcile without settle", "idempotent", "both")
DEPLOYS = ("renamed resource", "added parameter", "reordered key", "new version")
LIMIT_WINDOW = 5.0
LIMITS = (
    Limit("cents for a user", at_most=150, of="cents", per="user"),
    Limit("payments of a tenant", at_most=2, per="tenant"),
    Limit("cents lately", at_most=110, of="cents", per="user", within=LIMIT_WINDOW),
    Limit("cents for an order", at_most=110, of="cents", per="resource", then="approval"),
)


class Declaration(NamedTuple):
    name: str
    identity: str
    """`run` for a plain `Write()`, `key`, or `none` for `dedupe=False`."""
    recovery: str
    has_resource: bool
    approval: str = "never"
    """`never`, `always` or `conditional`."""
    limit: Limit | None = None

    @property
    def settles(self):
        return self.recovery in ("reconcile", "both")

    @property
    def reconciles(self):
        return self.settles or self.recovery == "reconcile without settle"

    @property
    def is_idempotent(self):
        return self.recovery in ("idempotent", "both")

    def needs_approval(self, cents):
        return self.approval == "always" or (self.approval == "conditional" and cents > APPROVAL_ABOVE)


def draw_declarations(random):
    has_resource = random.random() < 0.7
    limits = [limit for limit in LIMITS if has_resource or limit.per != "resource"]
    limit = random.choice(limits) if random.random() < 0.25 else None

    def draw(name, identities, approvals):
        identity, recovery = random.choice(identities), random.choice(RECOVERIES)
        return Declaration(
            name, identity, recovery, has_resource, random.choice(approvals), None if name == "set_address" else limit
        )

    declarations = [
        draw("refund", ["run", "run", "key", "key", "none"], ["never"] * 4 + ["always", "conditional", "conditional"]),
        draw("credit", ["run", "run", "key"], ["never"] * 4 + ["conditional"]),
        # A tool that overwrites a value says so with `dedupe=False`, or names its record.
        draw("set_address", ["none", "run"] if has_resource else ["none"], ["never"]),
    ]
    return {declared.name: declared for declared in declarations}


@functools.cache
def make_tool(declared, deploy):
    """`deploy` is one of `DEPLOYS`, or None for the tool as it was at first."""
    key = ["item", "order_id"] if deploy == "reordered key" else ["order_id", "item"]
    effect = Write(
        key=key if declared.identity == "key" else None,
        dedupe=declared.identity != "none",
        reconcile=_look_up if declared.reconciles else None,
        settle=SETTLE if declared.settles else None,
        idempotent_for=WINDOW if declared.is_idempotent else None,
        retry=Retry(attempts=2, wait=0.1),
    )
    resource = "purchase:{order_id}" if deploy == "renamed resource" else "order:{order_id}"
    declare = tool(
        effect,
        name=declared.name,
        description="Change an order.",
        resource=resource if declared.has_resource else None,
        approval={"never": False, "always": True, "conditional": _is_large}[declared.approval],
        limits=[declared.limit] if declared.limit else [],
        timeout=TIMEOUT,
        version=2 if deploy == "new version" else 1,
    )
    if declared.name == "set_address":
        return declare(_set_address_and_notify if deploy == "added parameter" else _set_address)
    return declare(_pay_and_notify if deploy == "added parameter" else _pay)


async def _pay(ctx: Context, order_id: str, item: str, cents: int, reason: str) -> dict:
    return await ctx.deps.handle(ctx, {"order_id": order_id, "item": item, "cents": cents, "reason": reason})


async def _pay_and_notify(ctx: Context, order_id: str, item: str, cents: int, reason: str, notify: bool = True) -> dict:
    return await _pay(ctx, order_id, item, cents, reason)


async def _set_address(ctx: Context, order_id: str, city: str) -> dict:
    return await ctx.deps.handle(ctx, {"order_id": order_id, "city": city})


async def _set_address_and_notify(ctx: Context, order_id: str, city: str, notify: bool = True) -> dict:
    return await _set_address(ctx, order_id, city)


async def _look_up(ctx, args):
    return await ctx.deps.look_up(ctx.operation_id)


async def _is_large(ctx, args):
    return args["cents"] > APPROVAL_ABOVE
