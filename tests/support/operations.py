"""A ledger as an operator finds it, filled by the real runtime. Also a target for `ops reconcile`."""

import uuid
from pathlib import Path

from callwarden import Call, Caller, Context, Runtime, ToolError, Write, tool

# Markup, terminal controls, NUL, a mark that reverses text, a line break and half of a surrogate pair.
HOSTILE = "<script>alert(1)</script>\"'\x1b[2J\x9b\x00\u202e\nforged\ud800"


class Bank:
    """Its books are a file in the current folder, so that another process can ask it."""

    def look_up(self, reference):
        print("asking the bank")
        return {"refund_id": "re_7"} if reference in Path("paid.txt").read_text() else None


def find_refund(ctx, args):
    return ctx.deps.look_up(ctx.operation_id)


@tool(
    Write(key=["order_id"], reconcile=find_refund, settle=3600),
    resource="order:{order_id}",
    approval=lambda ctx, args: args["cents"] > 2000,
    preview=lambda ctx, args: f"Refund {args['cents'] / 100:.2f} EUR on order {args['order_id']}",
)
def refund(ctx: Context, order_id: str, cents: int, reason: str = "") -> dict:
    """Refund an order."""
    if ctx.deps == "lost":
        raise ConnectionError
    if ctx.deps == "declined":
        raise ToolError("CARD_EXPIRED", "The card has expired.")
    return {"refund_id": "re_1"}


@tool(Write(), approval=lambda ctx, args: ctx.deps != "now", preview=lambda ctx, args: str(ctx.deps))
def note(ctx: Context, text: str) -> str:
    """Add a note. Its preview is whatever it is given as deps."""
    return "noted"


def tools():
    return Runtime([refund, note], ledger="own.db")


class Books:
    """Each method makes one operation and gives its id."""

    def __init__(self, ledger, **options):
        self.ledger, self.runtime = ledger, Runtime([refund, note], ledger=ledger, **options)

    def call(self, name, arguments, *, deps=None, tenant="acme", user="camille", run_id=None):
        calls, caller = [Call(id="call_1", name=name, arguments=arguments)], Caller(tenant=tenant, user=user)
        return self.runtime.execute_sync(calls, caller=caller, deps=deps, run_id=run_id or uuid.uuid4().hex)[0]

    def refund(self, order_id=None, cents=500, reason="", **options):
        arguments = {"order_id": order_id or uuid.uuid4().hex, "cents": cents, "reason": reason}
        return self.call("refund", arguments, **options).operation_id

    def pending(self, order_id=None, cents=4990, **options):
        return self.refund(order_id, cents, **options)

    def unknown(self, order_id=None, **options):
        return self.refund(order_id, deps="lost", **options)

    def noted(self, **options):
        return self.call("note", {"text": "hello"}, deps="now", **options).operation_id

    def hostile(self):
        # Arguments must be whole Unicode, so they go without the surrogate.
        return self.call("note", {"text": HOSTILE[:-1]}, deps=HOSTILE, user=HOSTILE, run_id=HOSTILE).operation_id

    def get(self, id, tenant="acme"):
        return self.runtime.operation_sync(id, tenant=tenant)

    def ids(self):
        return [operation.id for operation in self.runtime.operations_sync(all_tenants=True)]
