"""A ledger that a release has written opens whole in every later one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.agent_tools import on_openai
from support.first_release import ANA, application, send

from callwarden import Agent, LedgerError, Worker
from callwarden._internals import RuntimeView
from callwarden.cli._operations import as_json
from callwarden.ledger.sql import _browsing, _format, _tables
from callwarden.ledger.sql._browsing import Browser, Filter
from callwarden.ledger.sql._paging import Place
from callwarden.testing import ScriptedModel


def fixture_file(ledger, suffix):
    kind = "postgres" if ledger.startswith("postgres") else "sqlite"
    return Path(__file__).with_name(f"format-1.{kind}.{suffix}").read_text("utf-8")


@pytest.fixture
def old(ledger):
    if ledger.startswith("postgres"):
        import psycopg

        with psycopg.connect(ledger) as db:
            db.execute(fixture_file(ledger, "sql"))
    else:
        with closing(sqlite3.connect(ledger)) as db:
            db.executescript(fixture_file(ledger, "sql"))
    return ledger


async def test_every_operation_of_format_1_reads_as_it_did(old):
    then = [json.loads(line) for line in fixture_file(old, "jsonl").splitlines()]
    now = [as_json(operation) for operation in await application(old, []).operations(tenant="acme")]
    assert [{name: new[name] for name in stored} for stored, new in zip(then, now, strict=True)] == then


@pytest.mark.parametrize(("seconds_ago", "announced"), [(60, {"operation.expired"}), (90 * 86_400, set())])
async def test_a_first_worker_announces_no_request_that_expired_long_ago(old, seconds_ago, announced):
    def expire(tx):
        tx.connection.execute(
            _tables.operations.update().where(_tables.IS_UNSTARTED).values(until=tx.now() - seconds_ago)
        )

    paid, received = [], []
    async with application(old, paid) as runtime:
        await runtime._required_ledger.write(expire)
        await Worker(Agent(runtime, model="none"), on_notice=received.append).run_once()
        assert await runtime.operations(tenant="acme", state="expired")
    assert {notice.type for notice in received if notice.operation.state != "unknown"} == announced and not paid


async def test_the_operations_and_runs_of_format_1_are_in_the_search_index(old, monkeypatch):
    monkeypatch.setattr(_browsing, "RECENT", 0)  # So that only the index can find them.
    view, place = RuntimeView(application(old, [])), Place(50, newest_first=False)
    by_order, by_run = Filter(tenant="acme", text="o-1"), Filter(tenant="acme", text="CHAT-1")
    operations = await view.read_ledger(lambda tx: Browser(tx.connection).operations(by_order, place))
    runs = await view.read_ledger(lambda tx: Browser(tx.connection).runs(by_run, place))
    assert [record.tool for record in operations.items] == ["keyed"]
    assert [run.head.run_id for run in runs.items] == ["chat-1"]


async def test_the_keys_turns_holds_and_decisions_of_format_1_still_protect(old):
    runtime = application(old, paid := [])
    replays = [
        await send(runtime, "keyed", "O-1", "19.9", run_id="new"),
        await send(runtime, "setter", "O-2"),
        await send(runtime, "plain", "O-3", id="call_new"),
    ]
    refusals = [
        await send(runtime, "keyed", "lost-1", "1", run_id="new"),
        await send(runtime, "plain", "lost-2", run_id="new"),
        await send(runtime, "plain", "other", run_id="new", conversation_id="doubt"),
        await send(runtime, "keyed", "lost-3", "1", run_id="new"),
        await send(runtime, "guarded", "O-4", id="call_new"),
    ]
    assert all(json.loads(result.output)["replayed"] for result in replays)
    assert ([result.code for result in refusals], paid) == (["HELD"] * 3 + ["CONFLICT", "APPROVAL_DENIED"], [])
    await send(runtime, "guarded", "O-5")
    await send(runtime, "keyed", "O-6", run_id="new")
    assert paid == ["O-5", "O-6"]


@on_openai
async def test_a_paused_run_of_format_1_goes_on_with_its_conversation(old, api):
    runtime = application(old, paid := [])
    with ScriptedModel("C'est fait.") as model:
        agent = model.agent(runtime, api=api)
        assert (await agent.resume(f"{api}-1", caller=ANA)).text == "Bonjour."
        [pending] = (await agent.resume(f"{api}-2", caller=ANA)).pending
        await runtime.approve(pending.id, tenant="acme", by="lead")
        run = await agent.resume(f"{api}-2", caller=ANA)
    assert (run.text, paid) == ("C'est fait.", [api]) and "Bonjour." in json.dumps(model.requests)


def layout(tx):
    inspector = sa.inspect(tx.connection)
    return {
        table: (
            [c["name"] for c in inspector.get_columns(table)],
            sorted(i["name"] for i in inspector.get_indexes(table)),
        )
        for table in inspector.get_table_names()
    }


async def test_format_1_with_its_migrations_adds_up_to_todays_tables(old):
    migrated, new = [await application(ledger, [])._ledger.read(layout) for ledger in (old, ":memory:")]
    assert migrated.keys() == new.keys()
    for table, (columns, indexes) in new.items():
        assert set(columns) == set(migrated[table][0]) and set(indexes) <= set(migrated[table][1])


async def test_a_migration_is_applied_once_and_all_or_nothing(old, monkeypatch):
    def add_column(connection):
        connection.exec_driver_sql("alter table callwarden_runs add column note text")

    def fail(connection):
        connection.exec_driver_sql("select * from no_such_table")

    released = list(_format.MIGRATIONS)
    monkeypatch.setattr(_format, "MIGRATIONS", [*released, add_column, fail])
    with pytest.raises(LedgerError):
        await application(old, []).operations(tenant="acme")
    monkeypatch.setattr(_format, "MIGRATIONS", [*released, add_column])
    for _ in range(2):
        assert "note" in (await application(old, [])._ledger.read(layout))["callwarden_runs"][0]
    monkeypatch.setattr(_format, "MIGRATIONS", released)
    with pytest.raises(LedgerError, match="newer"):
        await application(old, []).operations(tenant="acme")
