"""A small shop, and ways to look at a run, for the agent's tests."""

import json

from callwarden import Caller, Context, Read, ToolError, Write, tool

ANA = Caller(tenant="acme", user="ana")
REFUND = [("create_refund", {"order_id": "O-1", "cents": 900})]
LOOKUP = [("get_order", {"order_id": "O-1"})]


@tool(Read())
def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "status": "shipped"}


@tool(Read())
def list_orders() -> list[str]:
    """List the caller's orders."""
    return ["O-1"]


def refunder(paid, *, fault=None, name="create_refund", **options):
    """A refund tool that notes each payment in `paid`. Order O-BAD is declined; `fault` is awaited after paying."""

    @tool(Write(key=["order_id"]), name=name, **options)
    async def create_refund(ctx: Context, order_id: str, cents: int) -> dict:
        """Refund an order."""
        if order_id == "O-BAD":
            raise ToolError("DECLINED", "The bank declined the refund.")
        paid.append((order_id, cents))
        if fault:
            await fault()
        return {"refunded": cents}

    return create_refund


async def watch(events):
    """The text that a user would have seen, and the run."""
    seen = [event async for event in events]
    assert [event.type for event in seen].index("done") == len(seen) - 1
    return "".join(event.text for event in seen if event.type == "text"), seen[-1].run


async def finish(agent, prompt, *, stream, **options):
    """Run either way; a plain run shows its text."""
    if stream:
        return await watch(agent.stream(prompt, **options))
    run = await agent.run(prompt, **options)
    return run.text, run


def history(request):
    return request.get("messages") or request["input"]


def outputs(items):
    """The envelopes in a history."""
    results = [item for item in items if item.get("role") == "tool" or item.get("type") == "function_call_output"]
    return [json.loads(item.get("content") or item["output"]) for item in results]


def offered(request):
    return [definition.get("function", definition)["name"] for definition in request.get("tools", [])]


def codes(run):
    return [result.code for result in run.results]
