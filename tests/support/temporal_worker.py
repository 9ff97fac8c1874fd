"""A shop whose bank is a file, and a Temporal worker for it that runs as a process of its own."""

import asyncio
import sys
from pathlib import Path

from temporalio.client import Client

from callwarden import Agent, Context, Runtime, Write, tool
from callwarden.integrations.temporal import TemporalAgent


def shop(ledger, bank, *, hang=False):
    """Each refund adds its operation's id to the file `bank`. With `hang`, the bank's answer never comes."""

    def find(ctx, args):
        return {"refunded": args["cents"]} if ctx.operation_id in Path(bank).read_text() else None

    @tool(Write(reconcile=find, settle=0))
    async def create_refund(ctx: Context, order_id: str, cents: int) -> dict:
        """Refund an order."""
        with open(bank, "a") as file:
            print(ctx.operation_id, file=file)
        if hang:
            await asyncio.Event().wait()
        return {"refunded": cents}

    return Runtime([create_refund], ledger=ledger, lease=3)


async def hanging_worker(server, task_queue, ledger, bank):
    agent = Agent(shop(ledger, bank, hang=True), model="scripted")
    await TemporalAgent(agent, client=await Client.connect(server), task_queue=task_queue).worker().run()


if __name__ == "__main__":
    asyncio.run(hanging_worker(*sys.argv[1:]))
