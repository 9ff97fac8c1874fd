"""The worker: how soon a run goes on after its approval, what an idle pass costs, and what a plain write pays."""

import asyncio
import contextlib
import random
import secrets
import sqlite3
import time
from functools import partial
from statistics import median

from contenders import scratch
from harness import Failed, Remote, interleaved, timed
from large_ledger import CALLER, OPERATIONS, RANDOM, filler
from report import against, cpu, failures, number, paragraphs, ratio, table, wall

from callwarden import Call, Runtime, Worker, Write, tool
from callwarden.testing import ScriptedModel

APPROVALS, ROUNDS, PASSES, WRITES = 50, 9, 100, 200


def refunder(**options):
    @tool(Write(key=["order_id"]), resource="order:{order_id}", **options)
    async def refund(order_id: str) -> dict:
        """Refund an order."""
        return {"started": time.time()}

    return refund


def turn(request):
    last = request["input"][-1]
    return [("refund", {"order_id": last["content"]})] if last.get("role") == "user" else "Refunded."


@contextlib.asynccontextmanager
async def agent_on(path):
    async with Runtime([refunder(approval=True)], ledger=path) as runtime:
        with ScriptedModel(always=turn) as model:
            yield model.agent(runtime)


@contextlib.asynccontextmanager
async def running_worker(path):
    """A worker with its default settings. Each request lets it work for that many seconds."""
    async with agent_on(path) as agent:
        worker = Worker(agent, on_notice=lambda notice: None)
        task = asyncio.create_task(worker.run())
        yield asyncio.sleep
        worker.stop()
        await task


async def delays_after_approval(path, worker, count):
    """Seconds from the call of `approve` in this process to the start of the handler in the worker's."""
    delays, chance = [], random.Random(1)
    async with agent_on(path) as agent:
        for order in range(count):
            run = await agent.run(f"ORD-{order}", caller=CALLER)
            working = asyncio.create_task(asyncio.to_thread(worker, 2.0))
            await asyncio.sleep(0.3 + chance.random() / 2)  # So that it comes at any point between two looks.
            approved_at = time.time()
            await agent.runtime.approve(run.pending[0].id, tenant=CALLER.tenant, by="lead")
            await working
            operation = await agent.runtime.operation(run.pending[0].id, tenant=CALLER.tenant)
            if operation.state != "succeeded":
                raise Failed(f"a write was still {operation.state} over a second after its approval")
            delays.append(operation.result["started"] - approved_at)
    return delays


@contextlib.asynccontextmanager
async def idle_worker(path):
    async with agent_on(path) as agent:
        worker = Worker(agent, on_notice=lambda notice: None)
        await worker.run_once()  # It delivers the notices of the operations that the ledger was seeded with.
        yield partial(timed, worker.run_once)


def fill(path, count):
    """That many operations, and a completed run for each."""
    with Remote(filler, path) as fill_operations:
        fill_operations(count)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"""
            pragma synchronous = off; pragma cache_size = -1000000;
            insert into callwarden_runs (run, tenant, owner, status, until, updated, body, agent, resumed_by)
            select {RANDOM}, tenant, owner, 'completed', 0, updated, '{{}}', '', 'worker' from callwarden_operations;
        """)


async def plain_writes(path, count):
    """For each write: its commits, its notices, and its statements that change a table of runs or notices."""
    statements, notices = [], []
    async with Runtime([refunder()], ledger=path) as runtime:
        await runtime._required_ledger.read(
            lambda tx: tx.connection.connection.driver_connection.set_trace_callback(statements.append)
        )
        for _ in range(count):
            key = secrets.token_hex(6)
            await runtime.execute([Call(id="1", name="refund", arguments={"order_id": key})], caller=CALLER, run_id=key)
        commits = sum(sql.upper().startswith("COMMIT") for sql in statements)
        # The query for related operations also reads whether the run was cancelled, which costs no statement.
        changes = [sql for sql in statements if not sql.startswith("SELECT")]
        for_worker = sum("callwarden_notices" in sql or "callwarden_runs" in sql for sql in changes)
        await Worker(runtime, on_notice=notices.append).run_once()
    return commits / count, len(notices) / count, for_worker / count


def _approval_rows(path, count):
    with Remote(running_worker, path) as worker:
        worker(0)
        try:
            delays = [1000 * each for each in asyncio.run(delays_after_approval(path, worker, count))]
            middle, longest = median(delays), max(delays)
        except Failed as failure:
            middle = longest = failure
    return [
        ["From an approval to its write, median, ms", number(middle), ""],
        [f"The longest of {count}, ms", against(longest, 1000), "1,000"],
    ], longest


def section(page, *, quick):
    sizes = {"small": 100 if quick else 1000, "large": 5000 if quick else OPERATIONS}
    with scratch() as folder:
        rows, longest = _approval_rows(folder / "approvals.db", 3 if quick else APPROVALS)
        commits, notices, statements = asyncio.run(plain_writes(folder / "plain.db", 10 if quick else WRITES))
        for name, count in sizes.items():
            fill(folder / f"{name}.db", count)
        with Remote(idle_worker, folder / "small.db") as small, Remote(idle_worker, folder / "large.db") as large:
            repeat, rounds = (10, 3) if quick else (PASSES, ROUNDS)
            passes = interleaved({"small": partial(small, repeat), "large": partial(large, repeat)}, rounds)
    rows += [
        ["Commits of a plain write", against(commits, 2), 2],
        ["Its notices", against(notices, 0), 0],
        ["Its changes to the tables of runs and notices", against(statements, 0), 0],
    ]
    idle = []
    for title, read in (("CPU", cpu), ("Elapsed", wall)):
        on_small, on_large = map(read, passes.values())
        idle.append([title, number(on_small), number(on_large), against(ratio(on_large, on_small), 1.5), 1.5])
    columns = [f"{count:,} operations and runs" for count in sizes.values()]
    return paragraphs(
        table(["", "Measured", "Target, at most"], rows),
        table(["An idle pass, ms", *columns, "Ratio", "Target, at most"], idle),
        failures(passes | {"The approvals": longest}),
    )
