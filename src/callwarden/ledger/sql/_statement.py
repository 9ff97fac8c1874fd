"""Statements that run often. Each is compiled once by SQLAlchemy, and from then on goes straight to the driver.

SQLAlchemy's work around one statement costs more than SQLite needs to run it, and on PostgreSQL it would cost a round
trip for each. Rare statements can still use `connection.execute`; both kinds run in the order in which they are given.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, cast

import sqlalchemy as sa


class Contended(Exception):
    """Another worker changed what this transaction had read, so it must start again."""


class Compiled(NamedTuple):
    """A statement as one database takes it."""

    sql: str
    parameters: list[str] | None
    """For PostgreSQL, the names of its parameters by position. SQLite takes them by name."""
    constants: dict[str, Any]
    """The values of the parameters that are fixed in the statement itself."""


class Statement:
    """A SQLAlchemy statement whose values are text, numbers or None.

    With `plan_once`, PostgreSQL keeps its plan, in a function that is created when the ledger is opened. That is for
    the statements of an ordinary write. Such a statement must only look rows up by index, must be made when its module
    is imported, and is run with `rows` if it has columns and with `send` if it has none.

    An insert or an update sets the columns for which it is given values. With `plan_once`, `sets` must name them.
    """

    planned_once: ClassVar[list["Statement"]] = []

    def __init__(self, clause: Any, *, plan_once: bool = False, sets: Sequence[str] = ()) -> None:
        # `inline` keeps SQLAlchemy from adding a RETURNING clause of its own.
        self._clause: Any = clause.inline() if isinstance(clause, sa.Insert) else clause
        self._sets = sets
        self._sets_what_it_is_given = isinstance(clause, sa.Insert | sa.Update) and not plan_once
        self._compiled: dict[tuple[str, ...], Compiled] = {}
        self.columns: list[str] = [] if isinstance(clause, sa.TextClause) else clause.exported_columns.keys()
        self._make_row = cast(Any, namedtuple)("Row", self.columns)._make
        if plan_once:
            self.planned_once.append(self)

    def rows(self, connection: sa.Connection, values: Mapping[str, Any]) -> list[Any]:
        """Run it, and give its rows as named tuples."""
        sql, arguments = self._bind(connection, values)
        if _is_sqlite(connection):
            rows = _run_on_sqlite(connection, sql, arguments)[1]
        else:
            rows = driver_of(connection).fetch_rows(sql, arguments)
        return list(map(self._make_row, rows))

    def prefetch(self, connection: sa.Connection, values: Mapping[str, Any]) -> None:
        """On PostgreSQL, queue a query that is planned once. The next `rows` with these values gives its answer."""
        driver_of(connection).prefetch(*self._bind(connection, values))

    def first(self, connection: sa.Connection, values: Mapping[str, Any]) -> Any:
        """Run it, and give its first row or None."""
        rows = self.rows(connection, values)
        return rows[0] if rows else None

    def count(self, connection: sa.Connection, values: Mapping[str, Any]) -> int:
        """Run it, and give the number of rows that it changed."""
        sql, arguments = self._bind(connection, values)
        if _is_sqlite(connection):
            return _run_on_sqlite(connection, sql, arguments)[0].rowcount
        return int(driver_of(connection).count_changes(sql, arguments))

    def send(self, connection: sa.Connection, values: Mapping[str, Any], *, fenced: bool = False) -> None:
        """Run it when its result is not needed, so that it may travel with the next statement or the commit.

        A `fenced` statement must change the one row that it names. Otherwise the transaction starts again.
        """
        sql, arguments = self._bind(connection, values)
        if not _is_sqlite(connection):
            driver_of(connection).enqueue(sql, arguments, fenced=fenced)
            return
        cursor, _ = _run_on_sqlite(connection, sql, arguments)
        if fenced and cursor.rowcount != 1:
            raise Contended

    def insert(self, connection: sa.Connection, values: Mapping[str, Any]) -> Any:
        """Run it, and give the serial number of the row that it inserted."""
        sql, arguments = self._bind(connection, values)
        if _is_sqlite(connection):
            return _run_on_sqlite(connection, sql, arguments)[0].lastrowid
        serial = self._clause.table.autoincrement_column
        return driver_of(connection).fetch_rows(f"{sql} RETURNING {serial.name}", arguments)[0][0]

    def compiled(self, dialect: sa.Dialect, given: Iterable[str] = ()) -> Compiled:
        """`given` has the names of the values."""
        key = (dialect.name, *given) if self._sets_what_it_is_given else (dialect.name,)
        compiled = self._compiled.get(key)
        if compiled is None:
            compiled = self._compile(dialect, given if self._sets_what_it_is_given else self._sets)
            self._compiled[key] = compiled
        return compiled

    def _compile(self, dialect: sa.Dialect, columns_to_set: Iterable[str]) -> Compiled:
        # With either style, a parameter that is used several times is sent once. The second gives $1, $2 and so on.
        style = "named" if dialect.name == "sqlite" else "numeric_dollar"
        dialect = cast(Any, type(dialect))(paramstyle=style)
        compiled = self._clause.compile(dialect=dialect, column_keys=list(columns_to_set))
        constants = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
        return Compiled(compiled.string, compiled.positiontup, constants)

    def _bind(self, connection: sa.Connection, values: Mapping[str, Any]) -> tuple[str, Any]:
        """The SQL and its arguments, as the driver takes them."""
        sql, parameters, constants = self.compiled(connection.dialect, values)
        if constants:
            values = {**constants, **values}
        return sql, values if parameters is None else tuple(map(values.__getitem__, parameters))


def driver_of(connection: sa.Connection) -> Any:
    """The driver's connection under SQLAlchemy's: a `sqlite3.Connection` or a `PipelinedConnection`."""
    return connection.connection.dbapi_connection


def _is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _run_on_sqlite(connection: sa.Connection, sql: str, arguments: Any) -> tuple[sqlite3.Cursor, list[Any]]:
    try:
        cursor = driver_of(connection).execute(sql, arguments)
        return cursor, cursor.fetchall()
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(None, None, error, sqlite3.Error) from None


_LOCK = Statement(
    sa.text("SELECT pg_advisory_xact_lock(key) FROM unnest(CAST(:keys AS bigint[])) AS key"), plan_once=True
)
_LOCK_SHARED = Statement(
    sa.text("SELECT pg_advisory_xact_lock_shared(key) FROM unnest(CAST(:keys AS bigint[])) AS key"), plan_once=True
)


def lock(connection: sa.Connection, digests: Iterable[str]) -> None:
    """Keep every other transaction that locks one of these digests waiting until this one ends.

    The next statement sees all that such a transaction has committed. SQLite has one writer at a time, and needs none.
    """
    if not _is_sqlite(connection):
        _take_locks(connection, _LOCK, digests, held=driver_of(connection).held_locks)


def lock_shared(connection: sa.Connection, digests: Iterable[str]) -> None:
    """Like `lock`, except that the transactions which share a lock do not wait for each other. Take these first."""
    if not _is_sqlite(connection):
        _take_locks(connection, _LOCK_SHARED, digests, held=driver_of(connection).held_shared_locks)


def _take_locks(connection: sa.Connection, statement: Statement, digests: Iterable[str], *, held: set[str]) -> None:
    # All workers lock in the same order, so that two of them never wait for each other.
    wanted = sorted(set(digests) - held)
    if wanted:
        held.update(wanted)
        keys = ",".join(map(str, map(_lock_key, wanted)))
        statement.send(connection, {"keys": f"{{{keys}}}"})


def _lock_key(digest: str) -> int:
    return int(digest[:15], 16)
