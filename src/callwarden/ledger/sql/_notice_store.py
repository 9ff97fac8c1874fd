"""Notices that have yet to be delivered. A row is made in the transaction of its change, and deleted on delivery.

A row only names its operation or its run, and is deleted with it. `due` is when a worker may next take it. While one
holds it, that is the end of the worker's lease, so the notice of a worker that dies becomes due by itself.
"""

import json
import secrets
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import tenant_digest
from callwarden.ledger._notices import NoticeRecord, NoticeSummary
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.ledger._states import OPEN
from callwarden.ledger.sql._expressions import Now
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, decode
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import notices, operations, runs

_column = notices.c
_SEQ_OF_OPERATION = sa.select(operations.c.seq).where(operations.c.id == param("operation_id")).scalar_subquery()
_NEW = notices.insert().values(created=Now(), due=Now())
_ADD_FOR_OPERATION = Statement(_NEW.values(operation=_SEQ_OF_OPERATION))
_ADD_FOR_RUN = Statement(_NEW)

_IN_SECONDS = Now() + param("seconds", type_=sa.Double())
_IS_DUE = _column.due <= param("by")
_ALL = sa.select(*(_column[name] for name in ("id", "type", "operation", "run", "created", "due", "attempts")))
_DUE = Statement(
    sa.select(_column.id).where(_IS_DUE).order_by(_column.due, _column.seq).limit(param("most", type_=sa.Integer()))
)
_THIS = _column.id == param("which")
_BY_ID = Statement(_ALL.where(_THIS))
_TAKE = Statement(notices.update().where(_THIS, _IS_DUE).values(due=_IN_SECONDS, attempts=_column.attempts + 1))
# The count of attempts goes up each time that a notice is taken, so it tells whether a worker still holds it.
_POSTPONE = Statement(notices.update().where(_THIS, _column.attempts == param("attempt")).values(due=_IN_SECONDS))
_DELETE = Statement(notices.delete().where(_THIS))


class NoticeStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add_for_operation(self, type: str, operation: OperationRecord) -> None:
        values = {**_new_row(type, operation.tenant), "operation_id": operation.id}
        _ADD_FOR_OPERATION.send(self._connection, values)

    def add_for_run(self, type: str, tenant: str, run_seq: int) -> None:
        _ADD_FOR_RUN.send(self._connection, {**_new_row(type, tenant), "run": run_seq})

    def due(self, by: float, most: int) -> list[str]:
        return [row.id for row in _DUE.rows(self._connection, {"by": by, "most": most})]

    def take(self, id: str, *, due_by: float, lease: float) -> NoticeRecord | None:
        """Hold a notice, and count this attempt. None if another worker was first."""
        values = {"which": id, "by": due_by, "seconds": lease}
        if _TAKE.count(self._connection, values) != 1:
            return None
        return NoticeRecord(*_BY_ID.first(self._connection, {"which": id}))

    def renew(self, notice: NoticeRecord, *, lease: float) -> None:
        _POSTPONE.send(self._connection, {"which": notice.id, "attempt": notice.attempts, "seconds": lease})

    def give_back(self, notice: NoticeRecord, *, retry_in: float) -> None:
        _POSTPONE.send(self._connection, {"which": notice.id, "attempt": notice.attempts, "seconds": retry_in})

    def delete(self, id: str) -> None:
        _DELETE.send(self._connection, {"which": id})

    def operation_of(self, notice: NoticeRecord) -> OperationRecord | None:
        """Its operation as that reads now. None if it is about a run, or the operation has just been deleted."""
        query = sa.select(*OPERATION_COLUMNS, Now().label("now")).where(operations.c.seq == notice.operation)
        row = self._connection.execute(query).first()
        return None if row is None else as_of(decode(row), row.now)

    def page(self, tenant: str | None, *, after: int | None = None, limit: int | None = None) -> list[NoticeSummary]:
        """Oldest first. `tenant=None` means all tenants."""
        body = sa.func.coalesce(operations.c.body, runs.c.body).label("body")
        query = (
            _ALL.add_columns(_column.seq, operations.c.id.label("operation_id"), body)
            .select_from(notices.outerjoin(operations).outerjoin(runs, runs.c.seq == _column.run))
            .where(_column.seq > (after or 0))
            .order_by(_column.seq)
            .limit(limit)
        )
        if tenant is not None:
            query = query.where(_column.tenant == tenant_digest(tenant))
        return [_summary(row) for row in self._connection.execute(query)]

    def count(self, tenant: str) -> int:
        query = sa.select(sa.func.count()).where(_column.tenant == tenant_digest(tenant))
        return self._connection.execute(query).scalar_one()

    def prune(self, tenant: str | None, created_by: float, most: int) -> int:
        """Delete some old notices, and say how many. That of an operation which is still open stays."""
        is_open = sa.exists().where(operations.c.seq == _column.operation, operations.c.state.in_(OPEN))
        old = sa.select(_column.seq).where(_column.created <= created_by, ~is_open).limit(most)
        if tenant is not None:
            old = old.where(_column.tenant == tenant_digest(tenant))
        found = self._connection.scalars(old).all()
        self._connection.execute(notices.delete().where(_column.seq.in_(found)))
        return len(found)


def _summary(row: Any) -> NoticeSummary:
    subject = json.loads(row.body)  # The bodies of an operation and of a run both say whose they are.
    return NoticeSummary(
        id=row.id,
        type=row.type,
        tenant=subject["tenant"],
        user=subject["user"],
        run_id=subject["run_id"],
        operation_id=row.operation_id,
        created=row.created,
        due=row.due,
        attempts=row.attempts,
        seq=row.seq,
    )


def _new_row(type: str, tenant: str) -> dict[str, Any]:
    return {"id": f"notice_{secrets.token_hex(16)}", "type": type, "tenant": tenant_digest(tenant)}
