"""Transactions on PostgreSQL: getting a connection, preparing the database, and what to do about each failure."""

import contextlib
import re
import time
from collections.abc import Callable
from typing import TypeVar

import psycopg
import sqlalchemy as sa

from callwarden.ledger._errors import BusyError, LedgerError, UnavailableError
from callwarden.ledger.sql import _database, _format
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._database import Database, Transaction
from callwarden.ledger.sql._statement import Contended, driver_of
from callwarden.ledger.sql.postgres import _pool
from callwarden.ledger.sql.postgres._connection import PipelinedConnection
from callwarden.ledger.sql.postgres._function import Function

T = TypeVar("T")

BULK_TIMEOUT = 3600  # Seconds for one statement of a migration or a copy, which may rewrite millions of rows.

# Error codes, from the appendix "PostgreSQL Error Codes" of its manual.
_LOST_RACE = ("23505", "23503", "40P01")  # A duplicate in a unique index, a row deleted meanwhile, or a deadlock.
_LOCK_TIMEOUT = "55P03"
_NO_SUCH_FUNCTION = "42883"
# A failed connection, a server that stops or starts, a transaction that the server ended for being idle, and a
# primary that has become a replica.
_OUTAGE = ("08", "57P", "25P03", "25006")
# A failure to connect carries no code. The last of these is PgBouncer's.
_SERVER_FULL = re.compile("too many (clients|connections)|connection slots|no more connections allowed")


class _ConnectionLost(Exception):
    """A connection from the pool failed before the commit was sent, so nothing was stored."""


class Postgres(Database):
    def __init__(self, address: Address, *, create: bool) -> None:
        super().__init__(address, create=create)
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            use_native_hstore=False,
        )
        self._pool = _pool.Pool()
        self._parents_pools: list[_pool.Pool] = []
        self._function: Function | None = None
        """None until it is known to exist, and for a role that may not call it."""

    def _run_once(self, work: Callable[[Transaction], T], write: bool) -> T:
        """If the server is full, wait until it frees a place or one of our own connections comes back."""
        give_up_at = time.monotonic() + _database.LOCK_WAIT
        while True:
            connection = self._pool.take()
            if connection is not None:
                # A connection can die unnoticed while it is idle. The server may be well, so a new one is tried.
                with contextlib.suppress(_ConnectionLost):
                    return self._run_on(connection, work, write, was_idle=True)
            try:
                connection = self._new_connection()
            except sa.exc.OperationalError as error:
                if not _SERVER_FULL.search(str(error.orig)) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)
            else:
                return self._run_on(connection, work, write, was_idle=False)

    def _run_on(self, connection: sa.Connection, work: Callable[[Transaction], T], write: bool, *, was_idle: bool) -> T:
        """Run one transaction, and then give the connection back or close it."""
        driver: PipelinedConnection = driver_of(connection)
        try:
            driver.start_transaction(write=write, function=self._function)
            value = work(Transaction.on(connection))
            driver.commit()
        except sa.exc.DBAPIError as error:
            code = _code_of(error.orig)
            if code in _LOST_RACE:
                self._roll_back(connection)
                raise Contended from None
            if code == _LOCK_TIMEOUT:
                self._roll_back(connection)
                raise
            _pool.close(connection)
            if code == _NO_SUCH_FUNCTION and driver.function is not None:
                self._forget_function()
                raise Contended from None
            if _is_outage(error.orig):
                self._pool.close_idle()  # Whatever broke this connection has probably broken the others.
                if was_idle and not driver.commit_sent:
                    raise _ConnectionLost from None
            if driver.timed_out:
                raise self._no_answer(driver) from None
            raise
        except BaseException:
            self._roll_back(connection)
            raise
        self._pool.give_back(connection)
        return value

    def _roll_back(self, connection: sa.Connection) -> None:
        try:
            driver_of(connection).rollback()
        except sa.exc.SQLAlchemyError:
            _pool.close(connection)
        else:
            self._pool.give_back(connection)

    def _no_answer(self, driver: PipelinedConnection) -> UnavailableError:
        detail = f"the server did not answer in {driver.answer_timeout:g} s"
        return UnavailableError(f"The ledger {self._address.name} cannot be used: {detail}.")

    def _forget_function(self) -> None:
        """Someone has dropped our function. The next new connection creates it again."""
        self._function = None
        self._ready = False
        self._pool.close_idle()

    def _new_connection(self) -> sa.Connection:
        connection = self._engine.connect()
        if not self._ready:
            try:
                self._prepare_tables(connection)
                self._prepare_function(connection)
            except BaseException:
                _pool.close(connection)
                raise
            self._ready = True
        return connection

    def _connect(self) -> PipelinedConnection:
        driver = PipelinedConnection.open(self._address.target, self._engine.dialect)
        self._pool.add(driver)
        return driver

    def _prepare_tables(self, connection: sa.Connection) -> None:
        if self._stored_format(connection) != _format.current():
            _begin_schema_change(connection)
            allow_bulk_work(connection)
            _format.create_or_migrate(connection, self._address.name)
            driver_of(connection).commit()

    def _prepare_function(self, connection: sa.Connection) -> None:
        function = Function(connection.dialect)
        if function.may_be_called(connection) is None and function.may_be_created(connection):
            _begin_schema_change(connection)
            if function.may_be_called(connection) is None:  # Another worker may have come first.
                function.create(connection)
            driver_of(connection).commit()
        if function.may_be_called(connection):
            self._function = function

    def _error_class(self, error: BaseException | None) -> type[LedgerError]:
        if _code_of(error) == _LOCK_TIMEOUT or _SERVER_FULL.search(str(error)):
            return BusyError
        return UnavailableError if _is_outage(error) else LedgerError

    def close(self) -> None:
        self._pool.close_idle()

    def after_fork(self, *, child: bool) -> None:
        if child:
            # The sockets are the parent's. The child must never use them, nor close them by letting go of the pool.
            self._parents_pools.append(self._pool)
            self._pool = _pool.Pool()


def _begin_schema_change(connection: sa.Connection) -> None:
    """Begin a transaction that keeps other processes from creating or migrating anything until it ends."""
    driver_of(connection).start_transaction(write=True)
    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('callwarden_format'))")


def allow_bulk_work(connection: sa.Connection) -> None:
    """Let this write transaction take long over each statement, and between two of them."""
    driver_of(connection).answer_timeout = BULK_TIMEOUT
    connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{BULK_TIMEOUT}s'")


def _code_of(error: BaseException | None) -> str | None:
    return error.sqlstate if isinstance(error, psycopg.Error) else None


def _is_outage(error: BaseException | None) -> bool:
    code = _code_of(error)
    if code is None:  # The error comes from the connection itself, not from a statement.
        return isinstance(error, psycopg.OperationalError)
    return code.startswith(_OUTAGE)
