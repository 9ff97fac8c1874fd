"""Copies a SQLite ledger into an empty PostgreSQL one.

The file is locked against every other process for the whole time, and is not changed. All rows go over in one
transaction. Before it commits, each table is read back and compared with what was read from the file, so the target
ends up either whole or empty. Rows keep their serial numbers, because other rows refer to them.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from callwarden.ledger._errors import LedgerError
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._database import Transaction, open_database
from callwarden.ledger.sql._sqlite import Sqlite
from callwarden.ledger.sql._statement import driver_of
from callwarden.ledger.sql._tables import format_, metadata

BATCH = 1000  # The most rows that are in memory at once.

Stage = Literal["copy", "verify"]
OnProgress = Callable[[Stage, int, int], object]
"""Is told the stage, the rows that it has finished, and the rows of the whole ledger."""


def copy_ledger(source: Address, target: Address, on_progress: OnProgress = lambda *_: None) -> dict[str, int]:
    """Copy every table, and give the number of rows of each by its name.

    Raises:
        ValueError: The source is not a file, or the target is not PostgreSQL.
        LedgerError: The source is in use or damaged, the target is not empty, or either cannot be used.
    """
    if source.kind != "file":
        raise ValueError(f"the ledger to copy must be a SQLite file, and {source.name} is not one")
    if target.kind != "postgres":
        raise ValueError(f"the target must be a postgresql:// URL, and {target.name} is not one")
    database = open_database(target, create=True)
    file = Sqlite(source, create=False)
    try:
        with file.exclusive_connection() as reader:
            return database.run(lambda tx: _Copy(file, reader, tx, target, on_progress).run(), write=True)
    finally:
        database.close()


class _Checksum:
    """Of a table's rows in any order, since the two databases do not sort text alike."""

    def __init__(self) -> None:
        self.value = 0

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.value += int.from_bytes(hashlib.sha256(ascii(tuple(row)).encode()).digest())


class _Copy:
    def __init__(
        self, file: Sqlite, reader: sa.Connection, tx: Transaction, target: Address, on_progress: OnProgress
    ) -> None:
        self._file = file
        self._reader = reader
        self._writer = tx.connection
        self._target = target
        self._on_progress = on_progress
        self._tables = metadata.sorted_tables  # A table comes after those that it refers to.
        with file.ledger_errors():
            self._counts = {table.name: _count(reader, table) for table in self._tables}
        self._finished: dict[Stage, int] = {"copy": 0, "verify": 0}

    def run(self) -> dict[str, int]:
        from callwarden.ledger.sql.postgres._database import allow_bulk_work

        self._lock_empty_target()
        allow_bulk_work(self._writer)
        checksums = {table: self._copy_rows(table) for table in self._tables}
        for table in self._tables:
            if self._read_back(table) != checksums[table]:
                raise LedgerError(f"The copy of {table.name} differs from the original, so nothing was kept.")
            self._continue_serial_numbers(table)
            self._writer.exec_driver_sql(f"ANALYZE {table.name}")
        return self._counts

    def _lock_empty_target(self) -> None:
        names = ", ".join(table.name for table in self._tables)
        self._writer.exec_driver_sql(f"LOCK TABLE {names} IN ACCESS EXCLUSIVE MODE")
        # Even a new ledger has the row that gives its format. The source's row takes its place.
        self._writer.execute(format_.delete())
        for table in self._tables:
            if self._writer.execute(table.select().limit(1)).first() is not None:
                raise LedgerError(f"The ledger {self._target.name} is not empty; copy into a new database.")

    def _copy_rows(self, table: sa.Table) -> int:
        checksum = _Checksum()
        driver = driver_of(self._writer)
        statement = f"COPY {table.name} ({self._column_list(table)}) FROM STDIN"
        for rows in self._source_rows(table):
            checksum.add(rows)
            try:
                with driver.direct_use(), driver.cursor() as cursor, cursor.copy(statement) as stream:
                    for row in rows:
                        stream.write_row(row)
            except driver.Error as error:
                # Of the driver's text, only the first line is free of stored values.
                detail = self._target.redact(str(error).partition("\n")[0])
                raise LedgerError(f"{table.name} could not be copied, so nothing was kept: {detail}") from None
            self._advance("copy", len(rows))
        return checksum.value

    def _source_rows(self, table: sa.Table) -> Iterator[Sequence[Sequence[Any]]]:
        with self._file.ledger_errors():
            yield from self._reader.execute(table.select().order_by(*table.primary_key)).partitions(BATCH)

    def _read_back(self, table: sa.Table) -> int:
        checksum = _Checksum()
        self._writer.exec_driver_sql("SET LOCAL extra_float_digits = 3")  # Times must come back to the last digit.
        self._writer.exec_driver_sql(f"DECLARE copied CURSOR FOR SELECT {self._column_list(table)} FROM {table.name}")
        while True:
            rows = self._writer.exec_driver_sql(f"FETCH {BATCH} FROM copied").all()
            if not rows:
                break
            checksum.add(rows)
            self._advance("verify", len(rows))
        self._writer.exec_driver_sql("CLOSE copied")
        return checksum.value

    def _continue_serial_numbers(self, table: sa.Table) -> None:
        """Make new rows come after every row that the source has ever had, even one that has been deleted."""
        serial = table.autoincrement_column
        if serial is None:
            return
        highest = self._writer.scalar(sa.select(sa.func.max(serial))) or 0
        if table.dialect_options["sqlite"]["autoincrement"]:
            with self._file.ledger_errors():
                ever = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :table")
                highest = max(highest, self._reader.scalar(ever, {"table": table.name}) or 0)
        if highest > 0:
            sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
            self._writer.execute(sa.select(sa.func.setval(sequence, sa.literal(highest, sa.BigInteger))))

    def _column_list(self, table: sa.Table) -> str:
        return ", ".join(self._writer.dialect.identifier_preparer.quote(column.name) for column in table.columns)

    def _advance(self, stage: Stage, rows: int) -> None:
        self._finished[stage] += rows
        self._on_progress(stage, self._finished[stage], sum(self._counts.values()))


def _count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
