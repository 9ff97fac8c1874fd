"""The step from format 1 to format 2, which adds what each turn had seen.

A worker of format 1 may still be running. It looks every write up in `callwarden_links` before it starts one, so
renaming that table stops it from starting any. The table of operations only gains columns, so a write that it has
already started keeps its lease and is recorded. Otherwise a new worker would take that write for lost, and resend it.
"""

import json

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from callwarden.ledger._digests import conversation_digest, is_from_mcp, tool_digest
from callwarden.ledger.sql._rows import Damaged
from callwarden.ledger.sql._tables import calls, operations, reports, turns

_NEW_COLUMNS = {
    operations: ("conversation", "tool", "created", "turn", "declarations", "first_report", "tracked", "was_unknown"),
    calls: ("run", "turn", "position"),
}
_NEW_INDEXES = (
    "callwarden_in_flight_by_declarations",
    "callwarden_by_first_report",
    "callwarden_by_conversation",
    "callwarden_by_owner_tool",
)
_BATCH = 2000  # Rows that are in memory at once.


def migrate(connection: sa.Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE callwarden_links RENAME TO callwarden_calls")
    for table, names in _NEW_COLUMNS.items():
        for name in names:
            column = CreateColumn(table.c[name]).compile(dialect=connection.dialect)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {column}")
    _fill_new_columns(connection)
    for index in operations.indexes:
        if index.name in _NEW_INDEXES:
            index.create(connection)
    turns.create(connection)
    reports.create(connection)


def _fill_new_columns(connection: sa.Connection) -> None:
    seq = operations.c.seq
    next_rows = sa.select(seq, operations.c.body).where(seq > sa.bindparam("after")).order_by(seq).limit(_BATCH)
    update = operations.update().where(seq == sa.bindparam("which"))
    rows = connection.execute(next_rows, {"after": 0}).all()
    while rows:
        connection.execute(update, [{"which": row.seq, **_new_values(row.body)} for row in rows])
        rows = connection.execute(next_rows, {"after": rows[-1].seq}).all()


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
