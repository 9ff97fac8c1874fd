"""The connections to PostgreSQL: what a transaction costs, what it leaves behind, and how it ends when they fail."""

import asyncio
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa
from support.bank import call, envelope, eventually, execute, refund
from support.relay import Relay

from callwarden import BusyError, DefinitionError, LedgerError, Limit, Runtime, Write, tool
from callwarden.ledger._errors import UnavailableError
from callwarden.ledger.sql import _database
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._ledger import Ledger
from callwarden.ledger.sql._statement import Statement, lock

psycopg = pytest.importorskip("psycopg")
from callwarden.ledger.sql.postgres import _connection, _pool  # noqa: E402

notes = sa.Table("notes", sa.MetaData(), sa.Column("n", sa.Integer, primary_key=True), sa.Column("text", sa.Text))
ADD = Statement(notes.insert())
EDIT = Statement(notes.update().where(notes.c.n == sa.bindparam("which")))
READ = Statement(sa.select(notes).order_by(notes.c.n))


@pytest.fixture
def admin(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("create table notes (n serial primary key, text text)")
        yield connection


@pytest.fixture
def relay(postgres):
    with closing(Relay(postgres)) as relay:
        yield relay


@pytest.fixture
async def store(admin, relay):
    """An open ledger behind the relay, with one idle connection."""
    ledger = Ledger(parse(relay.url), lease=30)
    await ledger.read(lambda tx: None)
    relay.round_trips = 0
    yield ledger
    await ledger.close()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(_connection, "ANSWER_TIMEOUT", 2)


def stored(admin):
    return admin.execute("select n, text from notes order by n").fetchall()


def add(n, text=None):
    return lambda tx: ADD.send(tx.connection, {"n": n, "text": text})


def read(tx):
    return READ.rows(tx.connection, {})


def connections(admin):
    others = "datname = current_database() and pid <> pg_backend_pid() and backend_type = 'client backend'"
    return admin.execute(f"select count(*) from pg_stat_activity where {others}").fetchone()[0]


async def test_a_transaction_costs_one_round_trip_for_each_read_and_one_for_its_commit(store, relay, admin):
    def work(tx):
        lock(tx.connection, ["f" * 32, "0" * 32])
        read(tx)
        add(1)(tx)
        add(2)(tx)

    await store.write(work)
    assert relay.round_trips == 2
    await store.write(add(3))
    assert relay.round_trips == 3
    assert await store.read(read) == stored(admin) == [(1, None), (2, None), (3, None)]
    assert relay.round_trips == 4


async def test_queued_and_direct_statements_run_in_their_order_and_in_one_transaction(store, admin):
    def work(tx):
        add(1, "queued")(tx)
        tx.connection.execute(notes.update().values(text=notes.c.text + ", direct"))
        assert read(tx) == [(1, "queued, direct")]
        raise LookupError

    with pytest.raises(LookupError):
        await store.write(work)
    assert stored(admin) == []


async def test_a_fence_that_fails_undoes_its_whole_transaction_and_starts_it_again(store, admin):
    await store.write(add(1))
    rounds = []

    def work(tx):
        rounds.append(stored(admin))
        add(10 + len(rounds))(tx)
        EDIT.send(tx.connection, {"which": 99 if len(rounds) == 1 else 1, "text": "edited"}, fenced=True)
        add(20 + len(rounds))(tx)

    await store.write(work)
    assert rounds == [[(1, None)]] * 2
    assert stored(admin) == [(1, "edited"), (12, None), (22, None)]


async def test_a_failed_statement_that_the_work_ignores_is_not_taken_for_a_commit(store, admin):
    def work(tx):
        add(1)(tx)
        with pytest.raises(sa.exc.DBAPIError):
            tx.connection.exec_driver_sql("select 1 / 0")

    with pytest.raises(LedgerError):
        await store.write(work)
    assert stored(admin) == []


@pytest.mark.parametrize("text", ["'; drop table notes; -- $1 %s {} \\", "é" * 5_000_000], ids=["sql", "long"])
async def test_text_is_stored_as_it_is(store, text):
    await store.write(add(1, text))
    assert await store.read(read) == [(1, text)]


async def test_text_is_never_cut_at_a_nul(store, admin):
    with pytest.raises(LedgerError, match="NUL"):
        await store.write(add(1, "a\0b"))
    assert stored(admin) == []


async def test_nothing_outlives_a_transaction_in_its_session(store, admin):
    state = """
        select current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'),
               (select count(*) from pg_prepared_statements),
               (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())
    """

    def work(tx):
        lock(tx.connection, ["a" * 32])
        read(tx)
        return tx.connection.exec_driver_sql(state).one()

    for _ in range(10):
        assert await store.write(work) == ("10s", "10s", 0, 1)
    after = await store.read(lambda tx: tx.connection.exec_driver_sql(state).one())
    assert after == admin.execute(state).fetchone()


@pytest.mark.parametrize("write", [True, False])
async def test_a_lock_that_is_not_given_up_ends_in_busy(postgres, admin, monkeypatch, write):
    monkeypatch.setattr(_database, "LOCK_WAIT", 1)
    ledger = Ledger(parse(postgres), lease=30)
    with admin.transaction(), pytest.raises(BusyError, match="lock timeout"):
        admin.execute("lock table notes")
        await (ledger.write if write else ledger.read)(read)


@pytest.mark.parametrize("work", [read, lambda tx: tx.connection.execute(notes.select()).all()])
async def test_a_silent_connection_is_replaced_when_nothing_was_committed(store, relay, impatient, work):
    relay.go_silent()
    assert await store.read(work) == []


async def test_a_commit_that_gets_no_answer_ends_in_an_error_and_is_not_sent_again(store, relay, admin, impatient):
    relay.go_silent()
    with pytest.raises(UnavailableError, match="did not answer in 2 s"):
        await store.write(add(1))
    relay.lose_answer_to = b"COMMIT"
    with pytest.raises(UnavailableError):
        await store.write(lambda tx: ADD.send(tx.connection, {"text": "once"}))
    assert stored(admin) == [(1, "once")]


async def test_cancelling_and_closing_end_although_the_connection_is_silent(store, relay, impatient):
    relay.go_silent()
    task = asyncio.create_task(store.write(add(1)))
    await eventually(lambda: relay.round_trips)
    task.cancel()
    await store.close()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_connection_that_the_server_closed_while_idle_costs_no_transaction(store, relay, admin):
    relay.cut()
    with pytest.raises(UnavailableError):
        await store.write(add(1))
    relay.down = False
    await store.write(add(2))
    relay.cut()
    relay.down = False
    await store.write(add(3))
    assert stored(admin) == [(2, None), (3, None)]


async def test_a_connection_that_was_closed_while_idle_costs_no_write(bank, relay):
    async with Runtime([bank.tool()], ledger=relay.url) as runtime:
        relay.cut()
        relay.down = False
        assert (await execute(runtime, refund())).status == "succeeded"


async def test_a_dead_connection_that_comes_back_while_the_server_is_full_costs_no_transaction(relay, admin):
    role = relay.url.rpartition("/")[2]
    admin.execute(f"create role {role} login; grant all on schema public to {role}; grant all on notes to {role}")
    ledger = Ledger(parse(f"{relay.url}?user={role}"), lease=30)
    await ledger.read(lambda tx: None)
    pool = ledger._database._pool
    in_use = pool.take()
    relay.cut()
    relay.down = False
    admin.execute(f"alter role {role} connection limit 0")
    relay.round_trips = 0
    waiting = ledger.submit(add(1))
    await eventually(lambda: relay.round_trips)  # It has found the pool empty, and is asking the server.
    pool.give_back(in_use)
    await eventually(lambda: not pool._idle)
    admin.execute(f"alter role {role} connection limit -1")
    error = waiting.exception()
    await ledger.close()
    admin.execute(f"drop owned by {role}; drop role {role}")
    assert (error, stored(admin)) == (None, [(1, None)])


async def test_the_pool_has_the_size_that_was_asked_for_and_shrinks_to_two(postgres, admin, monkeypatch):
    async with Runtime([], ledger=postgres, pool_size=5) as runtime:
        all_five = threading.Barrier(5, timeout=60)
        await asyncio.gather(*(runtime._ledger.read(lambda tx: all_five.wait()) for _ in range(20)))
        assert connections(admin) == 5
        monkeypatch.setattr(_pool, "IDLE_SECONDS", 0)
        await eventually(lambda: connections(admin) == 2)
    await eventually(lambda: connections(admin) == 0)


@pytest.mark.parametrize("size", [0, -1, 1.5, True, "8"])
def test_a_pool_size_is_a_whole_number_from_one(size):
    with pytest.raises(DefinitionError, match="pool_size"):
        Runtime([], pool_size=size)


async def test_a_read_only_ledger_is_refused_for_writes_and_can_still_be_read(bank, postgres):
    await execute(Runtime([bank.tool()], ledger=postgres), refund())
    replica = f"{postgres}?options=-c%20default_transaction_read_only%3Don"
    with pytest.raises(LedgerError, match="read-only"):
        async with Runtime([bank.tool()], ledger=replica):
            pass
    async with Runtime([], ledger=replica) as reader:
        assert len(await reader.operations(tenant="acme")) == 1


async def test_a_sql_ascii_database_works(bank, postgres, admin):
    name = f"{postgres.rpartition('/')[2]}_ascii"
    admin.execute(f"create database {name} template template0 encoding 'SQL_ASCII' locale 'C'")
    try:
        async with Runtime([bank.tool()], ledger=f"{postgres}_ascii") as runtime:
            result = await execute(runtime, refund(reason="cassé"))
            assert (await runtime.operation(result.operation_id, tenant="acme")).arguments["reason"] == "cassé"
    finally:
        admin.execute(f"drop database {name} with (force)")


class TestAQueryThatIsPlannedOnce:
    @pytest.fixture(autouse=True)
    def no_others(self, monkeypatch):
        monkeypatch.setattr(Statement, "planned_once", [_connection._SET_TIMEOUTS])

    def release(self, url, column):
        """A worker whose one query gives this column. Gives a function that runs it."""
        del Statement.planned_once[1:]
        query = Statement(sa.select(column).where(notes.c.n == sa.bindparam("n")), plan_once=True)
        ledger = Ledger(parse(url), lease=30)
        ledger.submit(lambda tx: None).result()
        return lambda: ledger.submit(lambda tx: query.rows(tx.connection, {"n": 1}), write=False).result()

    def functions(self, admin):
        return [row[0] for row in admin.execute("select proname from pg_proc where proname like 'callwarden%'")]

    def test_runs_in_a_function_beside_that_of_an_older_release(self, postgres, admin):
        admin.execute("insert into notes values (1, 'one')")
        old = self.release(postgres, notes.c.text)
        new = self.release(postgres, sa.func.current_query().label("query"))
        assert old() == [("one",)] and new()[0].query.startswith("SELECT callwarden_statements_")
        assert len(self.functions(admin)) == 2

    def test_gets_its_function_back_when_that_is_dropped(self, postgres, admin):
        run = self.release(postgres, notes.c.text)
        [name] = self.functions(admin)
        admin.execute(f"drop function {name}")
        assert (run(), self.functions(admin)) == ([], [name])

    def test_is_sent_as_it_is_by_a_role_that_may_not_create(self, postgres, admin):
        Ledger(parse(postgres), lease=30).submit(lambda tx: None).result()
        role = postgres.rpartition("/")[2]
        admin.execute(f"create role {role} login; revoke create on schema public from public")
        admin.execute(f"grant all on all tables in schema public to {role}; insert into notes values (1, 'one')")
        try:
            before = self.functions(admin)
            assert self.release(f"{postgres}?user={role}", notes.c.text)() == [("one",)]
            assert self.functions(admin) == before
        finally:
            admin.execute(f"drop owned by {role}; drop role {role}")

    def test_keeps_its_place_among_other_statements_and_its_fence(self, postgres, admin):
        insert = Statement(notes.insert(), plan_once=True, sets=["n", "text"])
        edit = Statement(notes.update().where(notes.c.n == sa.bindparam("which")), plan_once=True, sets=["text"])
        query = Statement(sa.select(notes).where(notes.c.n == sa.bindparam("n")), plan_once=True)
        text, tries = "'; -- $1 {} \\u0000 \"é", []

        def work(tx):
            tries.append(query.rows(tx.connection, {"n": 1}))
            insert.send(tx.connection, {"n": 1, "text": None})
            EDIT.send(tx.connection, {"which": 1, "text": "outside the function"})
            edit.send(tx.connection, {"which": 99 if len(tries) == 1 else 1, "text": text}, fenced=True)
            return query.rows(tx.connection, {"n": 1})

        assert Ledger(parse(postgres), lease=30).submit(work).result() == stored(admin) == [(1, text)]
        assert tries == [[], []]


async def test_a_role_that_may_not_create_the_function_writes_all_the_same(bank, postgres, admin):
    await Runtime([], ledger=postgres).operations(tenant="acme")
    role = postgres.rpartition("/")[2]
    [function] = admin.execute("select proname from pg_proc where proname like 'callwarden%'").fetchone()
    admin.execute(f"drop function {function}; create role {role} login; revoke create on schema public from public")
    admin.execute(f"grant all on all tables in schema public to {role}")
    admin.execute(f"grant all on all sequences in schema public to {role}")
    try:
        async with Runtime([bank.tool(Write(key=["order_id"]))], ledger=f"{postgres}?user={role}") as runtime:
            refunds = [execute(runtime, refund(1, f"O-{n % 10}"), run_id=f"run-{n}") for n in range(20)]
            assert {result.status for result in await asyncio.gather(*refunds)} == {"succeeded"}
        assert len(bank.paid) == 10
    finally:
        admin.execute(f"drop owned by {role}; drop role {role}")


def slow_tool(started, finish):
    @tool(Write(key=["n"]), timeout=200)
    async def pay(n: int) -> None:
        """Pay, when the test says so."""
        started.append(n)
        await finish.wait()

    return pay


async def test_many_leases_are_renewed_in_a_few_round_trips_and_a_locked_one_holds_up_no_other(relay, admin):
    started, finish = [], asyncio.Event()
    leases = "select until from callwarden_operations order by seq"
    async with Runtime([slow_tool(started, finish)], ledger=relay.url, lease=150) as runtime:
        writes = asyncio.gather(*(execute(runtime, call("pay", n=n), run_id=f"run-{n}") for n in range(120)))
        await eventually(lambda: len(started) == 120)
        before, relay.round_trips = admin.execute(leases).fetchall(), 0
        with admin.transaction():
            admin.execute(f"{leases} limit 1 for update")
            runtime._ledger._renew_and_retry()
        renewed = [new > old for old, new in zip(before, admin.execute(leases).fetchall(), strict=True)]
        assert (relay.round_trips, renewed) == (4, [False] + [True] * 119)
        finish.set()
        assert {result.status for result in await writes} == {"succeeded"}


async def test_a_write_that_meets_an_outage_before_it_starts_may_be_tried_again(bank, relay):
    outages = [relay.cut]

    def authorize(ctx, args):
        while outages:
            outages.pop()()
        return True

    async with Runtime([bank.tool()], ledger=relay.url, authorize=authorize) as runtime:
        refused = await execute(runtime, refund())
        assert (refused.code, envelope(refused)["error"]["retryable"], bank.paid) == ("BUSY", True, [])
        relay.down = False
        assert ((await execute(runtime, refund())).status, len(bank.paid)) == ("succeeded", 1)


async def test_an_ordinary_write_costs_four_round_trips(bank, relay):
    async with Runtime([bank.tool(Write(key=["order_id"]), resource="{order_id}")], ledger=relay.url) as runtime:
        relay.round_trips = 0
        assert ((await execute(runtime, refund())).status, relay.round_trips) == ("succeeded", 4)


async def test_limits_add_one_round_trip_and_no_commit(bank, relay, admin):
    limits = [Limit(per, at_most=10**6, of="cents", per=per, within=3600) for per in ("user", "tenant")]
    limited = bank.tool(Write(key=["order_id"]), resource="{order_id}", limits=limits)
    # `xmin` is the transaction that wrote a row. The call's link is written with the intent.
    writers = " union ".join(f"select xmin::text from callwarden_{name}" for name in ("calls", "totals", "shares"))
    async with Runtime([limited], ledger=relay.url) as runtime:
        for count in (1, 2):  # The first write creates the totals, and the second updates them.
            relay.round_trips = 0
            result = await execute(runtime, refund(order_id=f"O-{count}"), run_id=f"run-{count}")
            assert (result.status, relay.round_trips) == ("succeeded", 5)
            assert len(admin.execute(writers).fetchall()) == count


async def test_the_search_of_a_prune_may_take_longer_than_other_answers(postgres, admin, monkeypatch):
    async with Runtime([], ledger=postgres) as runtime:
        monkeypatch.setattr("callwarden.ledger.sql.postgres._connection.ANSWER_TIMEOUT", 0.1)
        with admin.transaction():
            admin.execute("lock table callwarden_runs")  # This makes the search as slow as a large ledger would.
            prune = asyncio.ensure_future(runtime.prune(older_than=0, all_tenants=True, dry_run=True))
            await asyncio.sleep(1.5)
        assert (await prune).runs == 0
