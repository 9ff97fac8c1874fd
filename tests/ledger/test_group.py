"""Transactions that wait at the same time share a commit, and end as each would have alone."""

import asyncio
import contextlib
import threading
import time
from contextlib import closing

import pytest
from support.bank import ANA, eventually, execute, refund
from support.relay import Relay

from callwarden import BusyError, LedgerError, Limit, Runtime, Write
from callwarden.ledger._digests import resource_digest
from callwarden.ledger._errors import UnavailableError
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._group import Grouping, OpenGroups
from callwarden.ledger.sql._ledger import Ledger
from callwarden.ledger.sql._statement import _lock_key, driver_of

NOTES = "create table notes (n integer primary key, parent integer references notes deferrable initially deferred)"


def open_notes(url):
    ledger = Ledger(parse(url), lease=30, pool_size=1)
    ledger.submit(lambda tx: tx.connection.exec_driver_sql(NOTES).close()).result()
    return ledger


def note(n, parent="null"):
    return lambda tx: tx.connection.exec_driver_sql(f"insert into notes values ({n}, {parent}) returning n").scalar()


def query(ledger, sql):
    return ledger.submit(lambda tx: tx.connection.exec_driver_sql(sql).scalars().all(), write=False).result()


@contextlib.contextmanager
def connection_taken(ledger):
    """Keeps the ledger's one thread busy, so that all transactions of the block have to wait together."""
    release = threading.Event()
    ledger.submit(lambda tx: release.wait(60), write=False)
    try:
        yield
    finally:
        release.set()


def together(ledger, *works):
    """What became of each, and the notes that are stored."""
    with connection_taken(ledger):
        futures = [ledger.submit(work, grouping=Grouping("notes")) for work in works]
    outcomes = [type(future.exception()) if future.exception() else future.result() for future in futures]
    return outcomes, query(ledger, "select n from notes order by n")


def test_queued_transactions_share_one_commit_on_sqlite(sqlite):
    ledger, statements = open_notes(sqlite), []
    ledger.submit(lambda tx: driver_of(tx.connection).set_trace_callback(statements.append), write=False).result()
    assert together(ledger, note(1), note(2), note(3)) == ([1, 2, 3], [1, 2, 3])
    assert statements.count("COMMIT") == 1


def test_on_postgres_only_those_of_one_kind_with_no_lock_in_common_do(postgres):
    ledger = open_notes(postgres)
    groupings = [
        Grouping("a", locks=["1"]),
        Grouping("b"),
        Grouping("a", locks=["2"]),
        None,
        Grouping("a", locks=["1", "3"]),
        None,
    ]
    with connection_taken(ledger):
        futures = [ledger.submit(note(n), grouping=grouping) for n, grouping in enumerate(groupings)]
    assert [future.result() for future in futures] == [0, 1, 2, 3, 4, 5]
    by_commit = query(ledger, "select array_agg(n order by n) from notes group by xmin::text order by 1")
    assert by_commit == [[0, 2], [1], [3], [4], [5]]


def test_one_that_raises_is_undone_and_spares_the_others(ledger):
    def broken(tx):
        note(2)(tx)
        raise LookupError

    outcomes = together(open_notes(ledger), note(1), broken, note(3, parent="no_such_column"), note(4))
    assert outcomes == ([1, LookupError, LedgerError, 4], [1, 4])


def test_none_succeeds_if_their_commit_fails_on_sqlite_and_each_gets_its_own_error(sqlite):
    ledger = open_notes(sqlite)
    with connection_taken(ledger):
        futures = [ledger.submit(note(1)), ledger.submit(note(2, parent=9))]
    first, second = (future.exception() for future in futures)
    assert (type(first), str(first), query(ledger, "select n from notes")) == (LedgerError, str(second), [])
    assert first is not second  # An agent attaches its caller's run to the error.


def test_a_commit_that_postgres_refuses_fails_only_the_one_at_fault(postgres):
    # A missing parent counts as a lost race, so that note is tried again until the ledger gives up.
    assert together(open_notes(postgres), note(1), note(2, parent=9)) == ([1, BusyError], [1])


def test_none_is_run_again_if_the_answer_to_their_commit_is_lost(postgres):
    with closing(Relay(postgres)) as relay:
        ledger = open_notes(relay.url)
        relay.lose_answer_to = b"COMMIT\0"
        assert together(ledger, note(1), note(2)) == ([UnavailableError, UnavailableError], [1, 2])


def test_a_thread_that_cannot_be_started_fails_one_transaction_and_no_later_one(sqlite, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    ledger = Ledger(parse(sqlite), lease=30)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert isinstance(ledger.submit(lambda tx: 1).exception(), BusyError)
    assert ledger.submit(lambda tx: 2).result() == 2


def test_only_the_member_that_has_waited_too_long_is_refused(sqlite):
    ledger = open_notes(sqlite)
    with connection_taken(ledger):
        futures = [ledger.submit(note(1)), ledger.submit(note(2))]
        ledger._groups._newest["writes"].members[0].queued_at -= 60
    assert (type(futures[0].exception()), futures[1].result()) == (BusyError, 2)


def test_a_group_that_meets_a_taken_lock_keeps_its_connection(postgres):
    import psycopg

    ledger = open_notes(postgres)
    before = query(ledger, "select pg_backend_pid()")
    with psycopg.connect(postgres) as other:
        other.execute("select pg_advisory_xact_lock(1)")
        # Only the group takes this lock, so each member succeeds once it runs alone.
        with connection_taken(ledger):
            futures = [ledger.submit(note(n), grouping=Grouping("a", locks=[str(n)])) for n in (1, 2)]
        assert [future.result() for future in futures] == [1, 2]
    assert query(ledger, "select count(distinct xmin::text) from notes") == [2]
    assert query(ledger, "select pg_backend_pid()") == before


class TestWritesAtTheSameTimeOnPostgres:
    @pytest.fixture
    def admin(self, postgres):
        import psycopg

        with psycopg.connect(postgres, autocommit=True) as connection:
            yield connection

    @pytest.fixture
    def gathered(self, monkeypatch):
        """Gives a function that executes refunds at once. Each of their groups is kept open for a moment, and then
        for as long as it has fewer than `group_size` members."""

        def refunds(runtime, calls, group_size=1):
            def run_later(self, group, run_members, run=OpenGroups.run):
                time.sleep(0.1)
                give_up_at = time.monotonic() + 20
                while group.kind and len(group.members) < group_size and time.monotonic() < give_up_at:
                    time.sleep(0.01)
                run(self, group, run_members)

            monkeypatch.setattr(OpenGroups, "run", run_later)
            return [asyncio.ensure_future(execute(runtime, each, run_id=f"run-{n}")) for n, each in enumerate(calls)]

        return refunds

    async def test_share_their_four_round_trips_and_two_commits(self, bank, postgres, admin, gathered):
        with closing(Relay(postgres)) as relay:
            tools = [bank.tool(Write(key=["order_id"]), resource="{order_id}")]
            async with Runtime(tools, ledger=relay.url) as runtime:
                relay.round_trips = 0
                results = await asyncio.gather(*gathered(runtime, [refund(n, f"O-{n}") for n in range(10)], 10))
                round_trips = relay.round_trips
        commits = "select xmin::text from callwarden_calls union select xmin::text from callwarden_reports"
        assert ({result.status for result in results}, len(bank.paid)) == ({"succeeded"}, 10)
        assert (round_trips, len(admin.execute(commits).fetchall())) == (4, 2)

    async def test_cannot_pass_a_limit_together(self, bank, postgres, gathered):
        limited = bank.tool(resource="{order_id}", limits=[Limit("refunds", at_most=3, per="tenant")])
        async with Runtime([limited], ledger=postgres) as runtime:
            results = await asyncio.gather(*gathered(runtime, [refund(1, f"O-{n}") for n in range(6)]))
        assert sorted(str(result.code) for result in results) == ["LIMIT_EXCEEDED"] * 3 + ["None"] * 3
        assert len(bank.paid) == 3

    async def test_pay_one_key_once(self, bank, postgres, gathered):
        async with Runtime([bank.tool(Write(key=["order_id"]))], ledger=postgres) as runtime:
            results = await asyncio.gather(*gathered(runtime, [refund(1, f"O-{n % 2}") for n in range(6)]))
            assert len(await runtime.operations(tenant=ANA.tenant)) == 2
        assert ({result.status for result in results}, len(bank.paid)) == ({"succeeded"}, 2)

    async def test_are_not_held_up_by_one_whose_lock_is_taken(self, bank, postgres, admin, gathered):
        async with Runtime([bank.tool(resource="{order_id}")], ledger=postgres) as runtime:
            with admin.transaction():
                admin.execute("select pg_advisory_xact_lock(%s)", [_lock_key(resource_digest(ANA.tenant, "O-0"))])
                blocked, *others = gathered(runtime, [refund(1, f"O-{n}") for n in range(4)])
                await eventually(lambda: all(other.done() for other in others))
                assert (blocked.done(), sorted(bank.paid)) == (False, [("O-1", 1), ("O-2", 1), ("O-3", 1)])
            assert (await blocked).status == "succeeded"
