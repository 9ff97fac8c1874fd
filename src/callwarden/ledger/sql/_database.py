"""What SQLite and PostgreSQL have in common: a transaction, its retries, and opening a ledger. Everything here blocks.

Work on the ledger is a function of a `Transaction`. When it loses a race to another worker, it is rolled back and
called again, so it must have no effect outside the database. The subclasses of `Database` supply the connections.
"""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import sqlalchemy as sa

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger.sql import _format
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._keyed_calls import KeyedCalls
from callwarden.ledger.sql._notice_store import NoticeStore
from callwarden.ledger.sql._operation_store import OperationStore
from callwarden.ledger.sql._related import RelatedOperations
from callwarden.ledger.sql._retention import Retention
from callwarden.ledger.sql._rows import Damaged
from callwarden.ledger.sql._run_listing import RunListing
from callwarden.ledger.sql._run_store import RunStore
from callwarden.ledger.sql._schedule import Schedule
from callwarden.ledger.sql._statement import Contended, driver_of, lock, lock_shared
from callwarden.ledger.sql._tables import operations
from callwarden.ledger.sql._total_store import TotalStore
from callwarden.ledger.sql._turn_store import TurnStore

T = TypeVar("T")

# Seconds to wait for a lock. That is far longer than any transaction of ours, and well below a usual lease.
LOCK_WAIT = 10
# How often one transaction is tried. Each lost race means that another worker got through, so this is seldom reached.
MAX_TRIES = 100

_FAILURES = (sa.exc.DBAPIError, OSError, Damaged, json.JSONDecodeError)


class Transaction:
    """One transaction, with a store for each kind of row. All the stores use its one connection."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.operations = OperationStore(connection)
        self.related = RelatedOperations(connection)
        self.turns = TurnStore(connection)
        self.keyed_calls = KeyedCalls(connection)
        self.totals = TotalStore(connection)
        self.runs = RunStore(connection)
        self.run_listing = RunListing(connection)
        self.notices = NoticeStore(connection)
        self.schedule = Schedule(connection)
        self.retention = Retention(connection)

    @classmethod
    def on(cls, connection: sa.Connection) -> "Transaction":
        """The stores hold no state, so those of a connection are made once."""
        transaction: Transaction | None = connection.info.get("transaction")
        if transaction is None:
            transaction = cls(connection)
            connection.info["transaction"] = transaction
        return transaction

    def lock(self, names: Iterable[str], *, shared: Iterable[str]) -> None:
        """Keep other transactions that lock one of these names waiting until the commit, unless both share it."""
        lock_shared(self.connection, shared)
        lock(self.connection, names)

    def set_lock_timeout(self, seconds: float) -> None:
        """On PostgreSQL, change how long this transaction waits for a lock. Call it before any statement."""
        driver_of(self.connection).lock_timeout = seconds

    def set_answer_timeout(self, seconds: float) -> None:
        """Change how long this transaction waits for each answer of the server. SQLite has no server to wait for."""
        if self.connection.dialect.name != "sqlite":
            driver_of(self.connection).answer_timeout = seconds

    def now(self) -> float:
        """Seconds since 1970, by the database's clock."""
        return clock(self.connection)

    def check_writable(self) -> None:
        """Fail on a replica, a read-only file, or a role that may only read. No row is changed."""
        self.connection.execute(operations.update().where(sa.false()).values(updated=0))


class Database:
    """Runs functions in transactions. The drivers are in autocommit, so that a plain read costs one statement."""

    def __init__(self, address: Address, *, create: bool) -> None:
        self._address = address
        self._create = create
        self._ready = False
        """Whether the tables are known to exist in the current format."""

    def run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        """Run `work`, from the start again whenever it loses a race to another worker. Raises `LedgerError`."""
        for _ in range(MAX_TRIES):
            try:
                return self._run_once(work, write)
            except Contended:
                continue
            except _FAILURES as error:
                raise self._ledger_error(error) from None
        raise BusyError(f"The ledger {self._address.name} is too busy: other workers won {MAX_TRIES} times in a row.")

    @contextlib.contextmanager
    def ledger_errors(self) -> Iterator[None]:
        """Turn the errors of the driver and the file system into a `LedgerError` that is safe to show."""
        try:
            yield
        except _FAILURES as error:
            raise self._ledger_error(error) from None

    def _ledger_error(self, failure: Exception) -> LedgerError:
        if isinstance(failure, Damaged | json.JSONDecodeError):
            return LedgerError(f"The ledger {self._address.name} is damaged; restore it from a backup.")
        error = failure.orig if isinstance(failure, sa.exc.DBAPIError) else failure
        # The lines after the first may quote the statement or a stored value.
        first_line = str(error).strip().partition("\n")[0]
        detail = self._address.redact(first_line)
        return self._error_class(error)(f"The ledger {self._address.name} cannot be used: {detail}")

    def _stored_format(self, connection: sa.Connection) -> int | None:
        """The format of the ledger in this database, or None if it holds none and one may be created."""
        version = _format.stored(connection, self._address.name)
        if version is None and not self._create:
            raise LedgerError(f"{self._address.name} holds no callwarden ledger.")
        return version

    def _run_once(self, work: Callable[[Transaction], T], write: bool) -> T:
        """Run `work` and commit. Raises `Contended` if it was rolled back and should be run again."""
        raise NotImplementedError

    def _error_class(self, error: BaseException | None) -> type[LedgerError]:
        """The kind of `LedgerError` that stands for this error of the driver."""
        raise NotImplementedError

    def close(self) -> None:
        """Close the connections that are not in use. A later transaction opens new ones."""
        raise NotImplementedError

    def before_fork(self) -> None:
        """Called in the parent, just before the process forks."""

    def after_fork(self, *, child: bool) -> None:
        """Called in both processes, just after the fork."""


def open_database(address: Address, *, create: bool) -> Database:
    """The database at an address. Nothing is connected until the first transaction."""
    if address.kind != "postgres":
        from callwarden.ledger.sql._sqlite import Sqlite, SqliteInMemory

        database_class = Sqlite if address.kind == "file" else SqliteInMemory
        return database_class(address, create=create)
    try:
        from callwarden.ledger.sql.postgres._database import Postgres
    except ImportError:
        raise LedgerError(
            f'{address.name} needs the postgres extra. In a clone of callwarden, run: pip install ".[postgres]"'
        ) from None
    return Postgres(address, create=create)
