"""The plans that PostgreSQL keeps for a write stay right as the ledger grows."""

import re

import pytest
from support.bank import execute, refund

from callwarden import Runtime, Write
from callwarden.ledger.sql._statement import Statement

psycopg = pytest.importorskip("psycopg")
from sqlalchemy.dialects.postgresql.psycopg import dialect  # noqa: E402

from callwarden.ledger.sql.postgres import _function  # noqa: E402

SETTINGS = re.findall(r"SET \w+ = \w+", _function._DEFINITION)
# These lead to all the operations of a tenant or of a state.
BROAD_INDEXES = {"callwarden_by_tenant", "callwarden_by_tenant_state", "callwarden_by_state"}


def nodes(plan):
    yield plan
    for child in plan.get("Plans", ()):
        yield from nodes(child)


def broad_scans(url, settings):
    """The tables and indexes of which a kept plan reads a part that grows with the ledger, and any parallel workers."""
    found = set()
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as db:
        partial = {name for (name,) in db.execute("select indexname from pg_indexes where indexdef ~ 'WHERE'")}
        # With these, a small ledger is as likely to get parallel workers as a large one.
        db.execute("set parallel_setup_cost = 0; set parallel_tuple_cost = 0; set min_parallel_index_scan_size = 0")
        db.execute("; ".join(settings))
        for statement in Statement.planned_once:
            sql, parameters, _ = statement.compiled(dialect())
            db.execute(f"deallocate all; prepare kept as {sql}")
            [[plan]] = db.execute(
                f"explain (format json) execute kept({', '.join(['null'] * len(parameters))})"
            ).fetchone()
            for node in nodes(plan["Plan"]):
                index = node.get("Index Name")
                if node["Node Type"] == "Seq Scan":
                    found.add(node["Relation Name"])
                elif node["Node Type"] == "Gather":
                    found.add("parallel workers")
                elif index in BROAD_INDEXES or (index and "Index Cond" not in node and index not in partial):
                    found.add(index)
    return found


async def test_no_kept_plan_reads_more_as_the_ledger_grows(bank, postgres):
    """All the writes are of one user and one tool, which makes every operation look like a match for a query."""
    async with Runtime([bank.tool(Write(key=["order_id"]), resource="{order_id}")], ledger=postgres) as runtime:
        assert broad_scans(postgres, SETTINGS) == set()
        # Autovacuum first analyzes a table after 50 changes, and each write makes two.
        for batch, size in enumerate([25, 75, 200]):
            for n in range(size):
                await execute(runtime, refund(order_id=f"O-{batch}-{n}"), run_id=f"run-{batch}-{n}")
            with psycopg.connect(postgres, autocommit=True) as db:
                db.execute("analyze")
            assert broad_scans(postgres, SETTINGS) == set()
    # The check does find what the settings rule out.
    assert "callwarden_calls" in broad_scans(postgres, SETTINGS[:1])
    assert "parallel workers" in broad_scans(postgres, SETTINGS[:-1])
