"""Every statement behind the worker, notices and lists of runs looks its rows up in an index, on both databases."""

import contextlib
import sqlite3

import psycopg
import pytest
import sqlalchemy as sa
from support.bank import ANA, LEAD, execute, refund
from support.workers import refund_then_answer

from callwarden import Rejected, Worker
from callwarden._internals import RuntimeView
from callwarden.ledger._runs import STATUSES
from callwarden.ledger.sql._statement import Statement
from callwarden.testing import ScriptedModel


@contextlib.contextmanager
def recording(monkeypatch):
    """By their text, the statements that are run, each with its arguments."""

    def bind(self, connection, values, original=Statement._bind):
        sql, arguments = original(self, connection, values)
        statements[sql] = arguments
        return sql, arguments

    def before_execute(connection, cursor, sql, arguments, context, many):
        statements[sql] = arguments

    statements = {}
    monkeypatch.setattr(Statement, "_bind", bind)
    sa.event.listen(sa.Engine, "before_cursor_execute", before_execute)
    try:
        yield statements
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", before_execute)


def whole_scans(ledger, statements):
    """The statements whose plan reads all of a table or of an index."""
    if not ledger.startswith("postgres"):
        with contextlib.closing(sqlite3.connect(ledger)) as db:
            plans = {
                sql: db.execute(f"explain query plan {sql}", values).fetchall() for sql, values in statements.items()
            }
        return [sql for sql, plan in plans.items() if any(row[3].startswith("SCAN callwarden_") for row in plan)]

    def reads_all(node):
        is_scan = node["Node Type"] in ("Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Index Scan")
        is_bounded = "Index Cond" in node or node.get("Index Name") in partial_indexes
        return (is_scan and not is_bounded) or any(map(reads_all, node.get("Plans", ())))

    with psycopg.connect(ledger) as db:
        db.execute("set enable_seqscan = off")  # The tables are so small that reading them whole would be cheapest.
        partial_indexes = {name for (name,) in db.execute("select indexname from pg_indexes where indexdef ~ 'WHERE'")}
        found = []
        for sql, values in statements.items():
            cursor = psycopg.RawCursor(db) if "$1" in sql else db.cursor()
            [[plan]] = cursor.execute(f"explain (format json) {sql}", values).fetchone()
            found += [sql] * reads_all(plan["Plan"])
        return found


async def test_no_statement_reads_a_whole_table(bank, ledger, open_runtime, monkeypatch):
    def receiver(notice):
        if notice.type == "operation.denied":
            raise ConnectionError

    approval = lambda ctx, args: args["cents"] == 900  # noqa: E731
    runtime = open_runtime(bank.tool(bank.reconciled(), "request lost", approval=approval), approval_ttl=600)
    lost = await execute(runtime, refund(1, "O-0"))
    view = RuntimeView(runtime)
    with ScriptedModel(always=refund_then_answer) as model, recording(monkeypatch) as statements:
        agent = model.agent(runtime)
        first, second, third = [await agent.run(f"O-{n}", caller=ANA, conversation_id="c") for n in (1, 2, 3)]
        await runtime.approve(first.pending[0].id, **LEAD)
        await runtime.deny(second.pending[0].id, **LEAD)
        await agent.resume(third.id, caller=ANA)
        await agent.cancel(third.id, caller=ANA)
        await Worker(agent, on_notice=receiver).run_once()
        await runtime.complete(lost.operation_id, tenant="acme", result=Rejected("NO", "No."))
        for status in (None, *STATUSES):
            await agent.runs(tenant="acme", status=status, user="ana", after=first, limit=5)
            await view.count_runs("acme", status)
        await view.undelivered_notices("acme", limit=5)
        await view.undelivered_notices(None, limit=5)
        await view.count_undelivered_notices("acme")
        await runtime._required_ledger.write(lambda tx: tx.notices.prune("acme", 0, 5))
    ours = {
        sql: values for sql, values in statements.items() if "callwarden_runs" in sql or "callwarden_notices" in sql
    }
    ours |= {sql: values for sql, values in statements.items() if "next_check" in sql or "until <=" in sql}
    assert len(ours) > 30
    assert whole_scans(ledger, ours) == []


@pytest.mark.parametrize("column", ["failures", "seq"])
async def test_the_check_finds_a_scan(ledger, open_runtime, column):
    await open_runtime().operations(tenant="acme")
    found = whole_scans(ledger, {f"select body from callwarden_runs where {column} = 1": ()})
    assert len(found) == (column == "failures")
