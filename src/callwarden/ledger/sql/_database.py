"""Connections and transactions, and the little that differs between SQLite and PostgreSQL. Everything here blocks."""

import contextlib
import json
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger.sql import _format
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._operation_store import Damaged, OperationStore
from callwarden.ledger.sql._retention import Retention
from callwarden.ledger.sql._run_store import RunStore
from callwarden.ledger.sql._statement import Contended, Statement

T = TypeVar("T")

LOCK_WAIT = 10  # seconds: far above any transaction of ours, well below a usual lease
ROUNDS = 100  # each lost race means that another worker got through, so this is only a backstop
CHECKED_BYTES = 16 * 2**20  # a file up to this size is checked whole when opened, in some tens of milliseconds
# A unique index, a row deleted meanwhile, a deadlock. SQLite has one writer at a time, and so no races.
_LOST_RACE = ("23505", "23503", "40P01")
_FULL = re.compile("too many (clients|connections)|connection slots")  # a failure to connect carries no error code


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.operations = OperationStore(connection)
        self.runs = RunStore(connection)
        self.retention = Retention(connection)


class Database:
    """Runs functions in transactions. The driver is in autocommit, so that a plain read costs one statement."""

    _url: str
    _begin: Statement

    def __init__(self, address: Address, *, create: bool) -> None:
        self._address, self._create = address, create
        self._engine = sa.create_engine(
            self._url,
            creator=self._connect,
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._idle: list[sa.Connection] = []
        self._ready = False
        self._exclusive: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()

    def run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        """Run `work`, from the start again whenever it loses a race to another worker."""
        with self._exclusive:
            try:
                for _ in range(ROUNDS):
                    with contextlib.suppress(Contended):
                        return self._once(work, write)
            except sa.exc.DBAPIError as error:
                raise self._explain(error.orig) from None
            except (Damaged, json.JSONDecodeError):
                raise LedgerError(f"The ledger {self._address.name} is damaged; restore it from a backup.") from None
            except OSError as error:
                raise self._explain(error) from None
        raise BusyError(f"The ledger {self._address.name} is too busy: other workers won {ROUNDS} times in a row.")

    def _once(self, work: Callable[[Transaction], T], write: bool) -> T:
        connection, reused = self._borrow()
        committing = False
        try:
            if write:
                self._start(connection)
            value = work(Transaction(connection))
            if write:
                committing = True
                connection.commit()
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) in _LOST_RACE:
                self._give_back(connection, rollback=True)
                raise Contended from None
            self._discard(connection)
            # An idle connection dies with a restart of the server. Short of a commit, nothing was done on it.
            if reused and error.connection_invalidated and not committing:
                raise Contended from None
            raise
        except BaseException:
            self._give_back(connection, rollback=True)
            raise
        self._give_back(connection)
        return value

    def _start(self, connection: sa.Connection) -> None:
        if not connection.in_transaction():
            connection.begin()  # only SQLAlchemy's own note of it, without which it would not commit
        self._begin.count(connection, {})

    def _borrow(self) -> tuple[sa.Connection, bool]:
        give_up = time.monotonic() + LOCK_WAIT
        while True:
            with contextlib.suppress(IndexError):
                return self._idle.pop(), True
            try:
                return self._new_connection(), False
            except sa.exc.OperationalError as error:  # a full server frees a place, or one of ours comes back
                if not _FULL.search(str(error.orig)) or time.monotonic() > give_up:
                    raise
                time.sleep(0.05)

    def _new_connection(self) -> sa.Connection:
        connection = self._engine.connect()
        try:
            if not self._ready:
                self._open(connection)
                self._ready = True
        except BaseException:
            connection.close()
            raise
        return connection

    def _give_back(self, connection: sa.Connection, *, rollback: bool = False) -> None:
        if rollback:
            connection.rollback()
        self._idle.append(connection)

    def _discard(self, connection: sa.Connection) -> None:
        with contextlib.suppress(sa.exc.DBAPIError):
            connection.close()

    def _examine(self, connection: sa.Connection) -> int | None:
        version = _format.stored(connection, self._address.name)
        if version is None and not self._create:
            raise LedgerError(f"{self._address.name} holds no callwarden ledger.")
        return version

    def _open(self, connection: sa.Connection) -> None:
        version = self._examine(connection)
        self._accept(connection)
        if version != _format.current():
            self._start(connection)
            self._lock_format(connection)
            _format.bring_up(connection, self._address.name)
            connection.commit()

    def _explain(self, error: BaseException | None) -> LedgerError:
        detail = self._address.redact(str(error).strip().partition("\n")[0])
        busy = "locked" in detail or getattr(error, "sqlstate", None) == "55P03" or _FULL.search(detail)
        return (BusyError if busy else LedgerError)(f"The ledger {self._address.name} cannot be used: {detail}")

    def close(self) -> None:
        """Close the idle connections. A later use opens new ones."""
        with self._exclusive:
            self._close_idle()

    def _close_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._discard(self._idle.pop())

    def _connect(self) -> Any:
        raise NotImplementedError

    def _accept(self, connection: sa.Connection) -> None:
        """Set up a database that is known to be ours to change."""

    def _lock_format(self, connection: sa.Connection) -> None:
        """Keep other processes from creating or migrating the tables until the commit."""

    def before_fork(self) -> None: ...

    def after_fork(self, *, child: bool) -> None: ...


class Sqlite(Database):
    """One connection, used by one thread at a time: SQLite has one writer anyway."""

    _url = "sqlite://"
    _begin = Statement(sa.text("BEGIN IMMEDIATE"))
    _creating = threading.Lock()  # closing any descriptor of a file drops the whole process's locks on it

    def __init__(self, address: Address, *, create: bool) -> None:
        super().__init__(address, create=create)
        self._exclusive = self._lock = threading.Lock()

    def _connect(self) -> sqlite3.Connection:
        path = Path(self._address.target)
        with self._creating:
            if self._create and not self._ready:
                with contextlib.suppress(FileExistsError):
                    path.touch(mode=0o600, exist_ok=False)
        if not path.is_file():
            raise LedgerError(f"There is no ledger file at {self._address.name}.")
        if (size := path.stat().st_size) == 1:  # SQLite takes a single byte for an empty database
            raise LedgerError(f"The ledger {self._address.name} cannot be used: file is not a database")
        if size == 0 and self._create:
            os.chmod(path, 0o600)
        if not self._ready and Path(f"{path}-wal").exists():
            # Closing a connection that may write folds the log into the file, which a refused file must be spared.
            reader = partial(self._configure, f"{path.as_uri()}?mode=ro")
            with sa.create_engine(self._url, creator=reader, poolclass=sa.NullPool).connect() as connection:
                self._examine(connection)
        return self._configure(f"{path.as_uri()}?mode=rw")

    @staticmethod
    def _configure(uri: str) -> sqlite3.Connection:
        connection = sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False)
        try:
            # FULL: an intent that a power cut could take back would let a write run twice.
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            # A log of 16 MB rather than 4: pages that every write touches are copied to the file less often.
            connection.execute("PRAGMA wal_autocheckpoint = 4000").close()
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _accept(self, connection: sa.Connection) -> None:
        if self._address.kind == "memory":
            return
        small = os.path.getsize(self._address.target) <= CHECKED_BYTES
        if small and connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise Damaged
        give_up = time.monotonic() + LOCK_WAIT
        while True:  # this pragma does not wait for its lock, and processes that start together all run it
            try:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                return
            except sa.exc.OperationalError as error:
                if "locked" not in str(error.orig) or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def before_fork(self) -> None:
        # A child inherits SQLite's belief that it holds the file's locks, but not the locks.
        self._lock.acquire()
        self._close_idle()

    def after_fork(self, *, child: bool) -> None:
        self._lock.release()


class Memory(Sqlite):
    """The one connection is the data, so it is never closed."""

    def _connect(self) -> sqlite3.Connection:
        return self._configure("file::memory:")

    def _discard(self, connection: sa.Connection) -> None:
        self._give_back(connection, rollback=True)

    def _close_idle(self) -> None: ...


class Postgres(Database):
    _url = "postgresql+psycopg://"
    _begin = Statement(sa.text("BEGIN ISOLATION LEVEL READ COMMITTED"))

    def __init__(self, address: Address, *, create: bool) -> None:
        try:
            super().__init__(address, create=create)
        except ImportError:
            raise LedgerError(
                f'{address.name} needs the postgres extra. In a clone of callwarden, run: pip install ".[postgres]"'
            ) from None
        self._inherited: list[sa.Connection] = []

    def _connect(self) -> Any:
        import psycopg

        # A server that stops answering must become an error rather than a stuck run. The URL's own settings win.
        limits = {"connect_timeout": LOCK_WAIT, "keepalives_idle": LOCK_WAIT, "tcp_user_timeout": 3000 * LOCK_WAIT}
        settings: dict[str, Any] = {**limits, **psycopg.conninfo.conninfo_to_dict(self._address.target)}
        connection = psycopg.connect(autocommit=True, **settings)
        # The second limit frees the rows of a worker that froze in the middle of a transaction.
        connection.execute(
            "SELECT set_config('lock_timeout', %(wait)s, false),"
            " set_config('idle_in_transaction_session_timeout', %(wait)s, false)",
            {"wait": f"{LOCK_WAIT}s"},
        )
        return connection

    def _lock_format(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('callwarden_format'))")

    def after_fork(self, *, child: bool) -> None:
        if child:  # the sockets are the parent's: never use them, and never let them be closed
            self._inherited += self._idle
            self._idle = []


def open_database(address: Address, *, create: bool) -> Database:
    kinds: dict[str, type[Database]] = {"file": Sqlite, "memory": Memory, "postgres": Postgres}
    return kinds[address.kind](address, create=create)
