"""`callwarden ops copy`: the copy protects what the file protected, and a refusal changes nothing."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.bank import ANA, LEAD, execute, refund
from support.command import callwarden

from callwarden import LedgerError, Limit, Runtime, Write
from callwarden.ledger.sql import _copy
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._tables import metadata
from callwarden.testing import ScriptedModel

pytestmark = pytest.mark.slow


def copy(source, target, *options, **settings):
    return callwarden("ops", "copy", "--ledger", source, "--to", target, *options, **settings)


async def contents(ledger):
    def rows(tx):
        return {t.name: sorted(map(repr, tx.connection.execute(t.select()))) for t in metadata.sorted_tables}

    async with Runtime([], ledger=ledger) as runtime:
        return await runtime._ledger.read(rows)


@pytest.fixture
async def source(bank, sqlite):
    async with Runtime([bank.tool(Write(key=["order_id"]))], ledger=sqlite) as runtime:
        for n in range(3):
            await execute(runtime, refund(order_id=f"O-{n}"), run_id=f"run-{n}")
    return sqlite


async def test_keys_and_paused_runs_go_on_in_the_copy(bank, source, postgres):
    guarded = [bank.tool(Write(key=["order_id"]), approval=True)]
    with ScriptedModel([("create_refund", {"order_id": "O-7", "cents": 9})], "Done.") as model:
        async with Runtime(guarded, ledger=source) as runtime:
            run = await model.agent(runtime).run("Refund.", caller=ANA)
        done = copy(source, postgres, "--json")
        counts = json.loads(done.stdout)
        assert (done.returncode, done.stderr, counts["operations"], counts["runs"]) == (0, "", 4, 1)
        assert await contents(postgres) == await contents(source)
        async with Runtime(guarded, ledger=postgres) as runtime:
            await runtime.approve(run.pending[0].id, **LEAD)
            assert (await model.agent(runtime).resume(run.id, caller=ANA)).text == "Done."
    async with Runtime([bank.tool(Write(key=["order_id"]))], ledger=postgres) as runtime:
        repeat = await execute(runtime, refund(order_id="O-1"), run_id="later")
        new = await execute(runtime, refund(order_id="O-8"), run_id="later")
        listed = await runtime.operations(tenant="acme")
    assert json.loads(repeat.output)["replayed"] and len(bank.paid) == 5 and listed[-1].id == new.operation_id


async def test_what_a_limit_has_counted_still_counts_in_the_copy(bank, sqlite, postgres):
    limited = [bank.tool(limits=[Limit("refunds", at_most=1, per="user")])]
    async with Runtime(limited, ledger=sqlite) as runtime:
        await execute(runtime, refund(order_id="O-1"))
    assert copy(sqlite, postgres).returncode == 0
    async with Runtime(limited, ledger=postgres) as runtime:
        second = await execute(runtime, refund(order_id="O-2"), run_id="later")
    assert (second.code, len(bank.paid)) == ("LIMIT_EXCEEDED", 1)


def test_a_file_of_the_first_release_is_copied_and_stays_as_it_was(sqlite, postgres):
    fixtures = Path(__file__).parent.parent / "ledger"
    with closing(sqlite3.connect(sqlite)) as db:
        db.executescript((fixtures / "format-1.sqlite.sql").read_text("utf-8"))
        db.execute("pragma journal_mode = wal")
    before = Path(sqlite).read_bytes()
    done = copy(sqlite, postgres, env={"FORCE_COLOR": "1", "TERM": "xterm"})
    assert done.returncode == 0 and "operations: 14" in done.stdout and "Verifying" in done.stderr
    assert Path(sqlite).read_bytes() == before
    assert len(Runtime([], ledger=postgres).operations_sync(tenant="acme")) == 14


async def test_a_ledger_that_an_idle_worker_has_open_is_refused(source, postgres):
    async with Runtime([], ledger=source):
        done = copy(source, postgres)
    assert done.returncode == 2 and "is in use" in done.stderr
    assert copy(source, postgres).returncode == 0


async def test_a_target_that_is_not_empty_is_refused_and_kept(bank, source, postgres):
    await execute(Runtime([bank.tool()], ledger=postgres), refund())
    before = await contents(postgres)
    done = copy(source, postgres)
    assert (done.returncode, "not empty" in done.stderr, await contents(postgres)) == (2, True, before)


async def test_a_copy_that_differs_is_not_kept(source, postgres):
    import psycopg

    empty = await contents(postgres)
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(
            "create function spoil() returns trigger language plpgsql as $$ begin new.updated = 0; return new; end $$;"
            "create trigger spoil before insert on callwarden_operations for each row execute function spoil()"
        )
    with pytest.raises(LedgerError, match="differs"):
        _copy.copy_ledger(parse(source), parse(postgres))
    assert await contents(postgres) == empty


def test_what_cannot_be_copied_is_named(source, postgres, tmp_path):
    (tmp_path / "notes.txt").write_text("order,cents\n")
    refusals = {
        "must be a SQLite file": (postgres, source),
        "must be a postgresql:// URL": (source, tmp_path / "other.db"),
        "no ledger file": (tmp_path / "missing.db", postgres),
        "not a database": (tmp_path / "notes.txt", postgres),
    }
    for reason, ledgers in refusals.items():
        done = copy(*ledgers)
        assert done.returncode == 2 and reason in done.stderr
