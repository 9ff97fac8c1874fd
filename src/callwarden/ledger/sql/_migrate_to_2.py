"""The step from format 1 to format 2, which adds what each turn had seen, limits, notices, and the state "accepted".

A worker of format 1 may still be running. It looks every write up in `callwarden_links` before it starts one, so
renaming that table stops it from starting any. The table of operations only gains columns, so a write that it has
already started keeps its lease and is recorded. Otherwise a new worker would take that write for lost, and resend it.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn, CreateTable

from callwarden.ledger._digests import conversation_digest, is_from_mcp, tool_digest
from callwarden.ledger._terms import operation_terms, run_terms
from callwarden.ledger.sql._rows import Damaged
from callwarden.ledger.sql._tables import calls, metadata, operations, runs
from callwarden.ledger.sql._term_index import OPERATION_INDEX, RUN_INDEX

_NEW_COLUMNS = {
    operations: (
        *("conversation", "tool", "created", "turn", "declarations"),
        *("first_report", "tracked", "was_unknown", "next_check"),
    ),
    calls: ("run", "turn", "position"),
    runs: ("checkpoint", "agent", "resumed_by", "due", "failures", "has_late_changes"),
}
_CHANGED_CHECKS = ("callwarden_known_state", "callwarden_untold_success")  # Both now admit the state "accepted".
_BATCH = 2000  # Rows that are in memory at once.


def migrate(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        _rebuild_tables(connection)
    else:
        _alter_tables(connection)
    _add_columns(connection, runs)
    _fill_new_columns(connection)
    for index in (*operations.indexes, *calls.indexes, *runs.indexes):
        index.create(connection, checkfirst=True)
    metadata.create_all(connection)  # The tables that are new.
    _fill_terms(connection)


def _add_columns(connection: sa.Connection, table: sa.Table) -> None:
    for name in _NEW_COLUMNS[table]:
        column = CreateColumn(table.c[name]).compile(dialect=connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {column}")


def _alter_tables(connection: sa.Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE callwarden_links RENAME TO callwarden_calls")
    _add_columns(connection, operations)
    _add_columns(connection, calls)
    for check in operations.constraints:
        if isinstance(check, sa.CheckConstraint) and check.name in _CHANGED_CHECKS:
            condition = check.sqltext.compile(dialect=connection.dialect)
            change = f"DROP CONSTRAINT {check.name}, ADD CONSTRAINT {check.name} CHECK ({condition})"
            connection.exec_driver_sql(f"ALTER TABLE {operations.name} {change}")


def _rebuild_tables(connection: sa.Connection) -> None:
    """SQLite cannot change a check, so the rows are copied to new tables."""
    old_operations = "callwarden_operations_of_format_1"
    connection.exec_driver_sql(f"ALTER TABLE {operations.name} RENAME TO {old_operations}")
    for table, old_table in ((operations, old_operations), (calls, "callwarden_links")):
        connection.execute(CreateTable(table))
        columns = ", ".join(column.name for column in table.c if column.key not in _NEW_COLUMNS[table])
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {old_table}")
    connection.exec_driver_sql("DROP TABLE callwarden_links")
    connection.exec_driver_sql(f"DROP TABLE {old_operations}")


def _in_batches(connection: sa.Connection, table: sa.Table) -> Iterator[Sequence[Any]]:
    """The `seq` and the `body` of every row."""
    seq = table.c.seq
    next_rows = sa.select(seq, table.c.body).where(seq > sa.bindparam("after")).order_by(seq).limit(_BATCH)
    rows = connection.execute(next_rows, {"after": 0}).all()
    while rows:
        yield rows
        rows = connection.execute(next_rows, {"after": rows[-1].seq}).all()


def _fill_new_columns(connection: sa.Connection) -> None:
    update = operations.update().where(operations.c.seq == sa.bindparam("which"))
    for rows in _in_batches(connection, operations):
        connection.execute(update, [{"which": row.seq, **_new_values(row.body)} for row in rows])


def _fill_terms(connection: sa.Connection) -> None:
    for table, index in ((operations, OPERATION_INDEX), (runs, RUN_INDEX)):
        for rows in _in_batches(connection, table):
            index.add_many(connection, {row.seq: _terms_in(row.body) for row in rows})


def _terms_in(body: str) -> set[int]:
    """Of an operation or a run. The body of a run has neither a resource nor arguments."""
    try:
        fields = json.loads(body)
        terms = run_terms(fields["tenant"], fields["user"], fields["run_id"], fields["conversation_id"])
        return terms | operation_terms(fields["tenant"], fields.get("resource"), fields.get("arguments", {}))
    except (ValueError, KeyError, TypeError):
        raise Damaged from None


def _new_values(body: str) -> dict[str, object]:
    try:
        fields = json.loads(body)
        conversation_id = fields["conversation_id"]
        if is_from_mcp(fields["run_id"], conversation_id):
            conversation_id = None
        conversation = conversation_digest(fields["tenant"], fields["user"], conversation_id)
        return {"conversation": conversation, "tool": tool_digest(fields["tool"]), "created": fields["created"]}
    except (ValueError, KeyError, TypeError):
        raise Damaged from None
