"""Targets for `callwarden mcp serve`. Payments are lines of the file `paid`, in the current folder."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from callwarden import Context, Read, Runtime, ToolError, Write, tool

print("A target that prints when it is imported.")


def pay(ctx: Context, order_id: str, cents: int = 900, reason: str = "") -> dict:
    """Pay a customer."""
    if cents > 10_000:
        raise ToolError("TOO_MUCH", "Over the limit.")
    with open("paid", "a") as file:
        print(ctx.tool, order_id, cents, file=file)
    while Path("slow").exists():
        time.sleep(0.02)
    if reason == "bank lost":
        raise ConnectionError("secret")
    return {"cents": cents}


@tool(Read())
async def echo(ctx: Context, value: Any = None, limit: int | None = 5) -> dict:
    """Say it back, noisily."""
    print("A handler that prints.")
    subprocess.run([sys.executable, "-S", "-c", "print('A child that prints.')"], check=True)
    loop = asyncio.get_running_loop()
    return {"value": value, "limit": limit, "user": ctx.caller.user, "on_its_loop": ctx.deps is loop}


async def deps():
    return asyncio.get_running_loop()


def shop():
    order = "order:{order_id}"
    tools = [
        echo,
        tool(Write(key=["order_id"]), name="keyed")(pay),
        tool(Write(), name="refund", resource=order)(pay),
        tool(Write(key=["order_id"]), name="voucher", resource=order)(pay),
        tool(Write(dedupe=False), name="set_limit", resource=order)(pay),
        tool(Write(), name="bare")(pay),
        tool(Write(), name="nowhere", resource=lambda ctx, args: None)(pay),
        tool(Write(), name="approved", approval=True)(pay),
        tool(Write(dedupe=False), name="approved_setter", approval=True)(pay),
        tool(Write(), name="admin", scopes=["admin"])(pay),
    ]
    return Runtime(
        tools, ledger=os.environ["LEDGER"], authorize=lambda ctx, args: not Path("revoked").exists(), lease=2
    )


def git():
    from callwarden.integrations.mcp import MCPTools

    server = MCPTools(json.loads(os.environ["GIT_SERVER"]), declare={"git_status": Read(), "git_add": Write()})
    return Runtime(server.connect_sync().tools, ledger=os.environ["LEDGER"])
