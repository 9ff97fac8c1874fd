"""A small shop, and ways to look at a run, for the agent's tests."""

import json

import pytest

from callwarden import Caller, Context, Read, ToolError, Write, tool

ANA = Caller(tenant="acme", user="ana")
REFUND = [("create_refund", {"order_id": "O-1", "cents": 900})]
LOOKUP = [("get_order", {"order_id": "O-1"})]

on_openai = pytest.mark.parametrize("api", ["responses", "chat"])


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
    """The items of a request, without Anthropic's cache mark, which moves on with each turn."""
    items = request.get("messages") or request.get("contents") or request["input"]
    return json.loads(json.dumps(items).replace(', "cache_control": {"type": "ephemeral"}', ""))


def _pieces(item):
    """The parts or the blocks of an item, or else the item itself."""
    pieces = item.get("parts") or item.get("content")
    return pieces if isinstance(pieces, list) else [item]


def text_of(item):
    texts = [piece.get("text") or piece.get("content") or "" for piece in _pieces(item) if not _output(piece)]
    return "".join(texts)


def _output(piece):
    if "functionResponse" in piece:
        [text] = piece["functionResponse"]["response"].values()
        return text
    is_result = piece.get("role") == "tool" or piece.get("type") in ("function_call_output", "tool_result")
    return (piece.get("content") or piece["output"]) if is_result else None


def outputs(items):
    """The envelopes in a history."""
    return [json.loads(_output(piece)) for item in items for piece in _pieces(item) if _output(piece)]


def calls_in(items):
    """The name and the arguments of each call in a history."""
    pieces = [piece for item in items for piece in item.get("tool_calls") or _pieces(item)]
    calls = [piece.get("function") or piece.get("functionCall") or piece for piece in pieces]
    return [
        (call["name"], json.loads(call["arguments"]) if "arguments" in call else call.get("input", call.get("args")))
        for call in calls
        if "name" in call
    ]


def definitions_in(tools):
    return [each for tool in tools for each in tool.get("functionDeclarations", [tool.get("function", tool)])]


def offered(request):
    return [definition["name"] for definition in definitions_in(request.get("tools", []))]


def choice(request):
    """A request's choice of tool: "auto", "none", "required" or a tool's name."""
    if "contents" in request:
        config = request.get("toolConfig", {}).get("functionCallingConfig", {})
        mode = {"ANY": "required", "NONE": "none"}.get(config.get("mode"), "auto")
        return config.get("allowedFunctionNames", [mode])[0]
    chosen = request.get("tool_choice", "auto")
    if isinstance(chosen, str):
        return chosen
    return chosen.get("function", chosen).get("name") or chosen["type"].replace("any", "required")


def can_call(request):
    """The tools that a request lets the model call."""
    chosen = choice(request)
    if chosen in ("auto", "required"):
        return offered(request)
    return [] if chosen == "none" else [chosen]


def raw_reply(api, calls, ending):
    """The body of a reply with these calls, and this word for how it ended. Each call's id is its name."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    if api == "chat":
        tool_calls = [{"id": each["name"], "function": each} for each in functions]
        return {"choices": [{"message": {"tool_calls": tool_calls}, "finish_reason": ending}]}
    if api == "responses":
        output = [{"type": "function_call", "call_id": each["name"], **each} for each in functions]
        return {"status": ending, "output": output}
    if api == "anthropic":
        blocks = [{"type": "tool_use", "id": name, "name": name, "input": arguments} for name, arguments in calls]
        return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": ending}
    parts = [{"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"} for name, args in calls]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": ending}]}


def codes(run):
    return [result.code for result in run.results]
