"""The statements that every write runs. On SQLite, SQLAlchemy's work around one costs more than the statement does."""

import sqlite3
from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any, cast

import sqlalchemy as sa


class Contended(Exception):
    """Another worker changed what this transaction had read, so it must start again."""


class Statement:
    """Compiled once, and given straight to SQLite's driver. Its values must be text, numbers or None."""

    def __init__(self, clause: Any) -> None:
        self._clause = clause
        self._compiled: dict[tuple[str, ...], tuple[str, list[str], dict[str, Any]]] = {}
        names = clause.selected_columns.keys() if isinstance(clause, sa.Select) else []
        self._row: Any = cast(Any, namedtuple)("Row", names)

    def rows(self, connection: sa.Connection, values: Mapping[str, Any]) -> list[Any]:
        if connection.dialect.name != "sqlite":
            return list(connection.execute(self._clause, values))
        return list(map(self._row._make, self._on_sqlite(connection, values)[1]))

    def first(self, connection: sa.Connection, values: Mapping[str, Any]) -> Any:
        return next(iter(self.rows(connection, values)), None)

    def count(self, connection: sa.Connection, values: Mapping[str, Any]) -> int:
        """Run it, and give the number of rows that it changed."""
        if connection.dialect.name != "sqlite":
            return int(connection.execute(self._clause, values).rowcount)
        return self._on_sqlite(connection, values)[0].rowcount

    def send(self, connection: sa.Connection, values: Mapping[str, Any], *, fenced: bool = False) -> None:
        """Run it when its result is not needed, so that it may travel with the next statement or the commit.

        A `fenced` statement must change exactly one row. Otherwise the transaction is rolled back and starts again.
        """
        changed = self.count(connection, values)
        if fenced and changed != 1:
            raise Contended

    def key(self, connection: sa.Connection, values: Mapping[str, Any]) -> Any:
        """Run it, and give the serial number of the row that it inserted."""
        if connection.dialect.name != "sqlite":
            return (connection.execute(self._clause, values).inserted_primary_key or [None])[0]
        return self._on_sqlite(connection, values)[0].lastrowid

    def _on_sqlite(self, connection: sa.Connection, values: Mapping[str, Any]) -> tuple[sqlite3.Cursor, list[Any]]:
        if (keys := tuple(values)) not in self._compiled:  # an insert or an update sets the columns that it is given
            compiled = self._clause.compile(dialect=connection.dialect, column_keys=list(keys))
            fixed = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
            self._compiled[keys] = compiled.string, compiled.positiontup or [], fixed
        sql, names, fixed = self._compiled[keys]
        driver: Any = connection.connection.dbapi_connection
        try:
            cursor = driver.execute(sql, [values[name] if name in values else fixed[name] for name in names])
            return cursor, cursor.fetchall()
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(None, None, error, sqlite3.Error) from None


_LOCK = Statement(sa.select(sa.func.pg_advisory_xact_lock(sa.bindparam("key", type_=sa.BigInteger))))


def lock(connection: sa.Connection, digests: Iterable[str]) -> None:
    """Keep every other transaction that locks one of these digests waiting until this one ends.

    The next statement sees all that such a transaction has committed. SQLite has one writer at a time, and needs none.
    """
    if connection.dialect.name == "sqlite":
        return
    # One order for all workers, so that two of them never wait for each other.
    for digest in sorted(digests):
        _LOCK.send(connection, {"key": int(digest[:15], 16)})
