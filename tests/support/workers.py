"""What the tests of the worker share."""

import asyncio
import contextlib
import json

import sqlalchemy as sa

from callwarden import Accepted, Context, Write, tool
from callwarden.ledger.sql._tables import notices, operations, runs


def types(received):
    return [notice.type for notice in received]


async def pass_time(runtime, seconds):
    """Move the times that a worker goes by into the past, as if that long had gone by."""

    def move(tx):
        for table, names in (
            (notices, ["due", "created"]),
            (runs, ["due", "until"]),
            (operations, ["until", "next_check"]),
        ):
            tx.connection.execute(table.update().values({name: table.c[name] - seconds for name in names}))

    await runtime._required_ledger.write(move)


async def undelivered(runtime):
    return await runtime._required_ledger.read(
        lambda tx: list(tx.connection.scalars(sa.select(notices.c.type).order_by("seq")))
    )


async def as_if_killed(runtime, caller, run_id, *, attempts=0):
    """Leave a run's row as a process does that dies while it holds the run."""

    def abandon(tx):
        seq = tx.run_listing.find(caller.tenant, caller.user, run_id).seq
        now = tx.now() - 1
        dead = {"holder": "dead", "until": now, "due": now, "resumed_by": "worker", "failures": attempts}
        tx.connection.execute(runs.update().where(runs.c.seq == seq).values(dead))

    await runtime._required_ledger.write(abandon)


@contextlib.asynccontextmanager
async def running(worker):
    task = asyncio.create_task(worker.run())
    try:
        yield task
    finally:
        worker.stop()
        await task


def accepting_refunder(**declared):
    @tool(Write(key=["order_id"], **declared))
    async def create_refund(ctx: Context, order_id: str, cents: int) -> Accepted:
        """Refund an order."""
        return Accepted({"refund_id": "re_1"})

    return create_refund


def refund_then_answer(request):
    """A scripted turn that asks for the refund of the order that the prompt names, and then answers."""
    last = (request.get("messages") or request["input"])[-1]
    if last.get("role") == "user":
        return [("create_refund", {"order_id": last["content"], "cents": 900})]
    return "Refunded." if json.loads(last.get("content") or last["output"])["ok"] else "The refund was not made."
