"""The ledger in a SQLite file or in memory: one connection, used by one thread at a time.

SQLite has one writer at a time anyway. A write transaction takes that lock when it begins, so it never meets a race.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger.sql import _database, _format
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._database import Database, Transaction
from callwarden.ledger.sql._rows import Damaged
from callwarden.ledger.sql._statement import Statement, driver_of

T = TypeVar("T")

# A file up to this size is checked for damage when it is opened, which takes some tens of milliseconds.
CHECKED_BYTES = 16 * 2**20
_BEGIN = Statement(sa.text("BEGIN IMMEDIATE"))
_COMMIT = Statement(sa.text("COMMIT"))

# Closing any descriptor of a file drops all of the process's locks on it. So no thread may connect to a new file
# while another, which has just created it, still has it open.
_creating_file = threading.Lock()


class Sqlite(Database):
    """A ledger in a file, which only its owner may read if we create it."""

    def __init__(self, address: Address, *, create: bool) -> None:
        super().__init__(address, create=create)
        self._engine = _engine(self._connect)
        self._connection: sa.Connection | None = None
        self._lock = threading.Lock()

    def _run_once(self, work: Callable[[Transaction], T], write: bool) -> T:
        with self._lock:
            if self._connection is None:
                self._connection = self._open()
            connection = self._connection
            try:
                if write:
                    _BEGIN.send(connection, {})
                value = work(Transaction.on(connection))
                if write:
                    _COMMIT.send(connection, {})
            except sa.exc.DBAPIError:
                self._disconnect()
                raise
            except BaseException:
                driver_of(connection).rollback()
                raise
            return value

    def _open(self) -> sa.Connection:
        """Connect, and on the first connection create or migrate the tables."""
        connection = self._engine.connect()
        if self._ready:
            return connection
        try:
            # The format is read first, so that a file that is refused is left as it was.
            version = self._stored_format(connection)
            self._prepare_file(connection)
            if version != _format.current():
                _BEGIN.send(connection, {})
                _format.create_or_migrate(connection, self._address.name)
                _COMMIT.send(connection, {})
        except BaseException:
            connection.close()  # This rolls back.
            raise
        self._ready = True
        return connection

    def _connect(self) -> sqlite3.Connection:
        path = Path(self._address.target)
        with _creating_file:
            if self._create and not self._ready:
                with contextlib.suppress(FileExistsError):
                    path.touch(mode=0o600, exist_ok=False)
        if not path.is_file():
            raise LedgerError(f"There is no ledger file at {self._address.name}.")
        size = path.stat().st_size
        if size == 1:  # SQLite takes a single byte for an empty database.
            raise LedgerError(f"The ledger {self._address.name} cannot be used: file is not a database")
        if size == 0 and self._create:
            os.chmod(path, 0o600)
        if not self._ready and Path(f"{path}-wal").exists():
            # Closing a connection that may write moves the log into the file. A file that we refuse must not be
            # changed, so its format is first read on a connection that cannot write.
            with _engine(partial(_connect_to, f"{path.as_uri()}?mode=ro")).connect() as reader:
                self._stored_format(reader)
        return _connect_to(f"{path.as_uri()}?mode=rw")

    def _prepare_file(self, connection: sa.Connection) -> None:
        """Check the file for damage, and switch it to write-ahead logging."""
        is_small = os.path.getsize(self._address.target) <= CHECKED_BYTES
        if is_small and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise Damaged
        # This pragma does not wait for its lock, and processes that start together all run it.
        give_up_at = time.monotonic() + _database.LOCK_WAIT
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                return
            except sa.exc.OperationalError as error:
                if not _is_locked(error.orig) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.01)

    @contextlib.contextmanager
    def exclusive_connection(self) -> Iterator[sa.Connection]:
        """A connection that keeps all others out of the file, and shows the ledger in the current format.

        Nothing is committed, so a ledger in an older format stays in it. Raises `BusyError` if the file is open
        anywhere else, even in a worker that is idle.
        """
        with self.ledger_errors(), self._engine.connect() as connection:
            # In WAL mode every open connection holds a shared lock on the file, so any of them makes this one fail.
            connection.exec_driver_sql("PRAGMA busy_timeout = 0").close()
            connection.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE").close()
            try:
                connection.exec_driver_sql("BEGIN EXCLUSIVE").close()
            except sa.exc.OperationalError as error:
                if not _is_locked(error.orig):
                    raise
                raise BusyError(f"The ledger {self._address.name} is in use; stop all that have it open.") from None
            self._stored_format(connection)
            if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                raise Damaged
            _format.create_or_migrate(connection, self._address.name)
            yield connection

    def _error_class(self, error: BaseException | None) -> type[LedgerError]:
        return BusyError if _is_locked(error) else LedgerError

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            with contextlib.suppress(sa.exc.DBAPIError):
                connection.close()

    def before_fork(self) -> None:
        # A child would inherit SQLite's belief that it holds the file's locks, but not the locks.
        self._lock.acquire()
        self._disconnect()

    def after_fork(self, *, child: bool) -> None:
        self._lock.release()


class SqliteInMemory(Sqlite):
    """The data lives in the one connection, so that is never closed."""

    def _connect(self) -> sqlite3.Connection:
        return _connect_to("file::memory:")

    def _prepare_file(self, connection: sa.Connection) -> None:
        """There is no file."""

    def _disconnect(self) -> None:
        if self._connection is not None:
            driver_of(self._connection).rollback()


def _engine(connect: Callable[[], sqlite3.Connection]) -> sa.Engine:
    return sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT", hide_parameters=True
    )


def _connect_to(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=_database.LOCK_WAIT, isolation_level=None, check_same_thread=False
    )
    try:
        # FULL, because an intent that a power cut could take back would let a write run twice.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        # With a log of 16 MB rather than 4, the pages that every write touches are copied to the file less often.
        connection.execute("PRAGMA wal_autocheckpoint = 4000").close()
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_locked(error: BaseException | None) -> bool:
    return "locked" in str(error)
