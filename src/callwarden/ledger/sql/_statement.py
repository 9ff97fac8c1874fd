"""Statements that run often. Each is compiled once by SQLAlchemy, and from then on goes straight to the driver.

SQLAlchemy's work around one statement costs more than SQLite needs to run it, and on PostgreSQL it would cost a round
trip for each. Rare statements can still use `connection.execute`; both kinds run in the order in which they are given.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, cast

import sqlalchemy as sa


class Contended(Exception):
    """Another worker changed what this transaction had read, so it must start again."""


class Compiled(NamedTuple):
    """A statement as one database takes it."""

    sql: str
    parameters: list[str]
    """The names of its parameters, by position."""
    constants: dict[str, Any]
    """The values of the parameters that are fixed in the statement itself."""

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] if name in values else self.constants[name] for name in self.parameters]


class Statement:
    """A SQLAlchemy statement whose values are text, numbers or None.

    With `plan_once`, PostgreSQL keeps the plan of this query, in a function that is created when the ledger is opened.
    It is for a long query that only looks rows up by index, and must be made when its module is imported.
    """

    planned_once: ClassVar[list["Statement"]] = []

    def __init__(self, clause: Any, *, plan_once: bool = False) -> None:
        # `inline` keeps SQLAlchemy from adding a RETURNING clause of its own.
        self._clause: Any = clause.inline() if isinstance(clause, sa.Insert) else clause
        self._compiled: dict[tuple[str, ...], Compiled] = {}
        columns = [] if isinstance(clause, sa.TextClause) else clause.exported_columns.keys()
        self._make_row = cast(Any, namedtuple)("Row", columns)._make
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

        A `fenced` statement must change exactly one row. Otherwise the transaction is rolled back and starts again.
        """
        if _is_sqlite(connection):
            changed = self.count(connection, values)
            if fenced and changed != 1:
                raise Contended
        else:
            sql, arguments = self._bind(connection, values)
            driver_of(connection).enqueue(sql, arguments, fenced=fenced)

    def insert(self, connection: sa.Connection, values: Mapping[str, Any]) -> Any:
        """Run it, and give the serial number of the row that it inserted."""
        sql, arguments = self._bind(connection, values)
        if _is_sqlite(connection):
            return _run_on_sqlite(connection, sql, arguments)[0].lastrowid
        serial = self._clause.table.autoincrement_column
        return driver_of(connection).fetch_rows(f"{sql} RETURNING {serial.name}", arguments)[0][0]

    def compile(self, dialect: sa.Dialect, names: Iterable[str] = ()) -> Compiled:
        """`names` are those of the values, because an insert or an update sets the columns that it is given."""
        if dialect.name != "sqlite":
            dialect = cast(Any, type(dialect))(paramstyle="numeric_dollar")  # This gives $1, $2 and so on.
        compiled = self._clause.compile(dialect=dialect, column_keys=list(names))
        constants = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
        return Compiled(compiled.string, compiled.positiontup or [], constants)

    def _bind(self, connection: sa.Connection, values: Mapping[str, Any]) -> tuple[str, list[Any]]:
        key = (connection.dialect.name, *values)
        compiled = self._compiled.get(key)
        if compiled is None:
            compiled = self.compile(connection.dialect, values)
            self._compiled[key] = compiled
        return compiled.sql, compiled.arguments(values)


def driver_of(connection: sa.Connection) -> Any:
    """The driver's connection under SQLAlchemy's: a `sqlite3.Connection` or a `PipelinedConnection`."""
    return connection.connection.dbapi_connection


def _is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _run_on_sqlite(connection: sa.Connection, sql: str, arguments: list[Any]) -> tuple[sqlite3.Cursor, list[Any]]:
    try:
        cursor = driver_of(connection).execute(sql, arguments)
        return cursor, cursor.fetchall()
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(None, None, error, sqlite3.Error) from None


_LOCK = Statement(sa.text("SELECT pg_advisory_xact_lock(key) FROM unnest(CAST(:keys AS bigint[])) AS key"))
_LOCK_SHARED = Statement(sa.text("SELECT pg_advisory_xact_lock_shared(CAST(:key AS bigint))"))


def lock(connection: sa.Connection, digests: Iterable[str]) -> None:
    """Keep every other transaction that locks one of these digests waiting until this one ends.

    The next statement sees all that such a transaction has committed. SQLite has one writer at a time, and needs none.
    """
    if _is_sqlite(connection):
        return
    # All workers lock in the same order, so that two of them never wait for each other.
    keys = ",".join(str(_lock_key(digest)) for digest in sorted(digests))
    _LOCK.send(connection, {"keys": f"{{{keys}}}"})


def lock_shared(connection: sa.Connection, digest: str) -> None:
    """Like `lock`, except that the transactions which share a lock do not wait for each other. Take it first."""
    if not _is_sqlite(connection):
        _LOCK_SHARED.send(connection, {"key": _lock_key(digest)})


def _lock_key(digest: str) -> int:
    return int(digest[:15], 16)
