"""The application that wrote the format-1 fixtures. Neither it nor they may ever change."""

from decimal import Decimal

from callwarden import Call, Caller, Context, Runtime, ToolError, Write, tool

ANA = Caller(tenant="acme", user="anaïs", scopes=["refunds"])
CENTURY = 100 * 365 * 86_400


def application(ledger, paid):
    def pay(ctx: Context, order_id: str, amount: Decimal, tags: dict[str, int] | None = None) -> dict:
        """Pay."""
        if order_id == "declined":
            raise ToolError("DECLINED", "The bank declined.")
        paid.append(order_id)
        if order_id.startswith("lost"):
            raise ConnectionError
        return {"paid": amount}

    tools = [
        tool(Write(key=["order_id"]), name="keyed", resource="order:{order_id}")(pay),
        tool(Write(), name="plain")(pay),
        tool(Write(dedupe=False), name="setter")(pay),
        tool(Write(), name="guarded", approval=True)(pay),
    ]
    return Runtime(tools, ledger=ledger, approval_ttl=CENTURY)


async def send(runtime, name, order_id, amount="19.90", *, id="call_1", run_id="own-loop", **options):
    call = Call(id=id, name=name, arguments={"order_id": order_id, "amount": amount, "tags": {"é": 1}})
    return (await runtime.execute([call], caller=ANA, run_id=run_id, **options))[0]
