"""Transactions that queue on SQLite share a commit, and keep their own outcomes."""

import threading
from concurrent.futures import wait

import pytest
import sqlalchemy as sa

from callwarden import LedgerError
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._ledger import Ledger


@pytest.fixture
def books(sqlite):
    ledger = Ledger(parse(sqlite), lease=30)
    table = "create table notes (n integer primary key, parent references notes deferrable initially deferred)"
    ledger.submit(lambda tx: tx.connection.exec_driver_sql(table).close()).result()
    return ledger


def note(n, parent="null"):
    return lambda tx: tx.connection.exec_driver_sql(f"insert into notes values ({n}, {parent})").lastrowid


def together(books, *works):
    """Queue them while the connection is taken; gives what became of each, and the notes that are stored."""
    release = threading.Event()
    books.submit(lambda tx: release.wait(60), write=False)
    futures = [books.submit(work) for work in works]
    release.set()
    wait(futures)
    stored = books.submit(lambda tx: tx.connection.exec_driver_sql("select n from notes").scalars().all(), write=False)
    return [type(future.exception()) if future.exception() else future.result() for future in futures], stored.result()


def test_queued_transactions_share_one_commit(books):
    commits = []
    books._database.close()  # open connections do not hear of new listeners
    sa.event.listen(books._database._engine, "commit", lambda connection: commits.append(1))
    assert together(books, note(1), note(2), note(3)) == ([1, 2, 3], [1, 2, 3])
    assert commits == [1]


def test_one_that_raises_is_undone_and_spares_the_others(books):
    def broken(tx):
        note(2)(tx)
        raise LookupError

    assert together(books, note(1), broken, note(1), note(3)) == ([1, LookupError, LedgerError, 3], [1, 3])


def test_none_succeeds_if_their_commit_fails(books):
    assert together(books, note(1), note(2, parent=9)) == ([LedgerError, LedgerError], [])
