"""The database under the ledger: what it refuses, what it costs, and how it fails."""

import asyncio
import multiprocessing
import os
import shutil
import socket
import sqlite3
import stat
import threading
import traceback
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.bank import ANA, LEAD, Bank, becomes, call, eventually, execute, refund

from callwarden import BusyError, DefinitionError, LedgerError, Runtime, Write, tool
from callwarden.ledger.sql import _database, _ledger
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._statement import Contended
from callwarden.testing import ScriptedModel


async def test_a_write_costs_two_commits_off_the_event_loop(bank, ledger, monkeypatch):
    async with Runtime([bank.tool(Write(key=["order_id"]), resource="order:{order_id}")], ledger=ledger) as runtime:
        database, committers = runtime._ledger._database, []

        def run_once(work, write, run=database._run_once):
            committers.extend([threading.get_ident()] * write)
            return run(work, write)

        monkeypatch.setattr(database, "_run_once", run_once)
        await execute(runtime, refund())
    assert len(committers) == 2 and threading.get_ident() not in committers


async def test_every_lookup_of_a_run_and_of_a_listing_uses_an_index(bank, sqlite):
    effect = bank.reconciled(key=["order_id"])
    async with Runtime(
        [bank.tool(effect, "reply lost", approval=True, resource="{order_id}")], ledger=sqlite
    ) as runtime:
        turn = [("create_refund", {"order_id": "O-1", "cents": 9})]
        statements = []
        await runtime._ledger.read(
            lambda tx: tx.connection.connection.driver_connection.set_trace_callback(statements.append)
        )
        with ScriptedModel(turn, "Done.") as model:
            run = await model.agent(runtime).run("Refund.", caller=ANA, conversation_id="c")
            await runtime.approve(run.pending[0].id, **LEAD)
            await model.agent(runtime).resume(run.id, caller=ANA)
            for state in (None, "unknown", "succeeded"):
                await runtime.operations(tenant="acme", state=state, limit=5)
    with closing(sqlite3.connect(sqlite)) as db:
        plans = {row[3] for sql in statements for row in db.execute(f"explain query plan {sql}")}
    on_tables = [plan for plan in plans if " callwarden_" in plan]
    assert len(on_tables) > 10 and [plan for plan in on_tables if not plan.startswith("SEARCH")] == []
    assert not any("callwarden_by_state" in plan for plan in on_tables)  # every operation of a state is no lookup


@pytest.mark.parametrize(
    "change",
    [
        {"resource": "other"},
        {"identity": None, "fingerprint": "other", "rank": 9},
        {"identity": None, "resource": "other"},
    ],
    ids=["key", "resource", "equal arguments"],
)
async def test_the_database_itself_refuses_a_second_operation_in_flight(bank, ledger, change):
    runtime = Runtime([bank.tool(Write(key=["order_id"]), "reply lost", resource="{order_id}")], ledger=ledger)
    id = (await execute(runtime, refund())).operation_id

    def insert_twin(tx):
        record, now = tx.operations.get(id, tenant="acme")
        with pytest.raises(sa.exc.IntegrityError):
            tx.operations.add(replace(record, id="op_twin", **change), now)
            clock(tx.connection)  # On PostgreSQL, the insert travels with the next read.

    await runtime._ledger.read(insert_twin)


async def test_an_update_from_a_stale_read_is_fenced_out(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    id = (await execute(runtime, refund())).operation_id
    stale, now = await runtime._ledger.read(lambda tx: tx.operations.get(id, tenant="acme"))
    await runtime.resolve(id, **LEAD, happened=True)

    def overwrite(tx):
        with pytest.raises(Contended):
            tx.operations.save(replace(stale, state="failed"), now)
            clock(tx.connection)  # On PostgreSQL, the update travels with the next read.
        raise LookupError  # Nothing of this transaction is to be committed.

    with pytest.raises(LookupError):
        await runtime._ledger.write(overwrite)


async def test_a_new_file_is_private_and_in_wal_mode(sqlite):
    async with Runtime([], ledger=Path(sqlite)):
        assert {stat.S_IMODE(file.stat().st_mode) for file in Path(sqlite).parent.iterdir()} == {0o600}
    with closing(sqlite3.connect(sqlite)) as db:
        assert db.execute("pragma journal_mode").fetchone() == ("wal",)


async def test_the_ledger_can_live_in_the_applications_database(bank, sqlite):
    with closing(sqlite3.connect(sqlite, isolation_level=None)) as db:
        db.execute("create table operations as select 'theirs'")
        assert (await execute(Runtime([bank.tool()], ledger=sqlite), refund())).status == "succeeded"
        assert db.execute("select * from operations").fetchall() == [("theirs",)]


def _sql(statement):
    def spoil(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text("order,cents\n"),
        lambda path: path.write_text("\n"),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: path.write_bytes((data := path.read_bytes())[:-8192] + b"\xff" * 4096 + data[-4096:]),
        _sql("update callwarden_format set version = 99"),
        _sql("delete from callwarden_format"),
        _sql("drop table callwarden_calls"),
    ],
    ids=["text", "one byte", "cut", "overwritten", "newer", "no version", "no table"],
)
async def test_a_spoilt_file_is_refused_by_name_and_left_untouched(bank, sqlite, spoil):
    async with Runtime([], ledger=sqlite):
        pass
    spoil(path := Path(sqlite))
    before = path.read_bytes()
    with pytest.raises(LedgerError, match=r"ledger\.db"):
        await execute(Runtime([bank.tool()], ledger=sqlite), refund())
    assert (path.read_bytes() == before, bank.paid, list(path.parent.iterdir())) == (True, [], [path])


async def test_a_refused_file_keeps_even_the_log_of_its_last_writer(sqlite, tmp_path):
    copy = tmp_path / "copy.db"
    async with Runtime([], ledger=sqlite):
        _sql("update callwarden_format set version = 99")(sqlite)
        for suffix in ("", "-wal"):
            shutil.copy(sqlite + suffix, f"{copy}{suffix}")
    before = copy.read_bytes()
    with pytest.raises(LedgerError, match="newer"):
        await Runtime([], ledger=copy).operations(tenant="acme")
    assert copy.read_bytes() == before


@pytest.mark.parametrize("body", ["{}", "[]", "{"])
async def test_a_damaged_row_is_not_taken_for_a_missing_one(bank, sqlite, body):
    runtime = Runtime([bank.tool()], ledger=sqlite)
    id = (await execute(runtime, refund())).operation_id
    _sql(f"update callwarden_operations set body = '{body}'")(sqlite)
    with pytest.raises(LedgerError, match="damaged"):
        await runtime.operation(id, tenant="acme")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:CANARY@127.0.0.1:{port}/shop",
        "postgres://app@127.0.0.1:{port}/shop?password=CANARY",
        "postgresql://app:CANARY%zzCANARY@127.0.0.1:{port}/shop",
        "postgresql://app:CAN%41RY@127.0.0.1:{port}/shop?nonsense=1",
        "mysql://app:CANARY@127.0.0.1:{port}/shop",
        "host=127.0.0.1 port={port} password=CANARY",
    ],
)
async def test_a_password_is_in_no_message(url, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises((LedgerError, DefinitionError)) as caught:
            await Runtime([], ledger=url.format(port=closed.getsockname()[1])).operations(tenant="acme")
    assert "CAN" not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(_database, "LOCK_WAIT", 0.05)


async def test_a_locked_database_runs_no_handler(bank, sqlite, impatient):
    async with Runtime([bank.tool()], ledger=sqlite) as runtime:
        with closing(sqlite3.connect(sqlite, isolation_level=None)) as other:
            other.execute("begin immediate")
            assert ((await execute(runtime, refund())).code, bank.paid) == ("BUSY", [])
        assert (await execute(runtime, refund())).status == "succeeded"


async def test_a_full_disk_runs_no_handler(bank, sqlite):
    runtime = Runtime([bank.tool()], ledger=sqlite)
    await runtime._ledger.read(lambda tx: tx.connection.exec_driver_sql("pragma max_page_count = 1").close())
    result = await execute(runtime, refund(reason="x" * 100_000))
    assert (result.status, result.code, bank.paid) == ("failed", "INTERNAL_ERROR", [])


async def test_an_outcome_that_cannot_be_committed_is_not_run_again_and_is_stored_later(sqlite, impatient):
    other, paid = sqlite3.connect(sqlite, isolation_level=None), []

    @tool(Write(), timeout=5)
    async def pay() -> str:
        """Pay, while someone locks the ledger."""
        other.execute("begin immediate")
        paid.append(1)
        return "re_1"

    runtime = Runtime([pay], ledger=sqlite, lease=1)
    result = await execute(runtime, call("pay"))
    assert result.status == "succeeded" != (await execute(runtime, call("pay"))).status
    other.close()
    await becomes(runtime, result, "succeeded")
    assert "re_1" in (await execute(runtime, call("pay"))).output and paid == [1]


async def test_a_task_that_is_cut_off_from_the_ledger_stops_before_another_worker_may_resend(sqlite, impatient):
    other, stopped = sqlite3.connect(sqlite, isolation_level=None), []

    @tool(Write(reconcile=lambda ctx, args: None, settle=5), timeout=10_000)
    async def pay() -> None:
        """Prepare a payment for ever, while someone locks the ledger."""
        other.execute("begin immediate")
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    async with Runtime([pay], ledger=sqlite, lease=1) as runtime:
        assert ((await execute(runtime, call("pay"))).status, stopped) == ("unknown", [True])
        other.close()


async def test_a_full_server_is_waited_for(bank, postgres):
    import psycopg

    role = postgres.rpartition("/")[2]
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"create role {role} login connection limit 2; grant all on schema public to {role}")
        async with Runtime([bank.tool()], ledger=f"{postgres}?user={role}") as runtime:
            results = await asyncio.gather(*(execute(runtime, refund(n), run_id=f"run-{n}") for n in range(20)))
        admin.execute(f"drop owned by {role}; drop role {role}")
    assert {result.status for result in results} == {"succeeded"}


async def test_connections_that_the_server_dropped_are_replaced(bank, postgres):
    import psycopg

    runtime = Runtime([bank.tool()], ledger=postgres)
    await asyncio.gather(*(execute(runtime, refund(n), run_id=f"run-{n}") for n in range(8)))
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity"
            " where datname = current_database() and pid <> pg_backend_pid()"
        )
    assert (await execute(runtime, refund())).status == "succeeded"


async def test_past_its_connections_the_ledger_waits_a_bounded_time_then_refuses(sqlite, monkeypatch):
    async with Runtime([], ledger=sqlite) as runtime:
        release = threading.Event()
        hog = runtime._ledger.submit(lambda tx: release.wait(60), write=False)
        monkeypatch.setattr(_ledger, "QUEUE_WAIT", 0.05)
        queued = runtime._ledger.submit(lambda tx: None, write=False)
        await asyncio.sleep(0.1)
        release.set()
        with pytest.raises(BusyError, match="connection"):
            await asyncio.to_thread(queued.result)
        await eventually(hog.done)


def _refund_once(ledger, start):
    runtime = Runtime([Bank().tool(Write(key=["order_id"]))], ledger=ledger)
    start.wait(100)
    raise SystemExit(runtime.execute_sync([refund()], caller=ANA, run_id="run-1")[0].status != "succeeded")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_several_processes_may_open_a_new_ledger_at_once(ledger):
    fork = multiprocessing.get_context("fork")
    start = fork.Barrier(6)
    processes = [fork.Process(target=_refund_once, args=(ledger, start)) for _ in range(6)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(100)
    assert [process.exitcode for process in processes] == [0] * 6
    assert len(Runtime([], ledger=ledger).operations_sync(tenant="acme")) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_runtime_made_and_used_before_a_fork_works_on_both_sides(bank, ledger):
    runtime = Runtime([bank.tool()], ledger=ledger)

    def pay(cents):
        return runtime.execute_sync([refund(cents)], caller=ANA, run_id="run-1")[0].status

    pay(1)
    if (child := os.fork()) == 0:
        try:
            os._exit(pay(2) != "succeeded")
        finally:
            os._exit(2)
    assert (os.waitpid(child, 0)[1], pay(3)) == (0, "succeeded")
    assert [op.arguments["cents"] for op in runtime.operations_sync(tenant="acme")] == [1, 2, 3]
