"""Reading and writing operations. Every update names the revision that it read, so none overwrites another."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import OperationDigests, digests_of, run_digest, tenant_digest
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.ledger._states import LAPSES, UNSTARTED, WITHOUT_EFFECT, State
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, decode, encode
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import MAY_HAVE_EFFECT, Now, calls, clock, operations
from callwarden.ledger.sql._total_store import TotalStore

_column = operations.c
_WITH_TIME = sa.select(*OPERATION_COLUMNS, Now().label("now"))
_BY_ID = Statement(_WITH_TIME.where(_column.id == param("id")))
_LOCK_BY_ID = Statement(_WITH_TIME.where(_column.id == param("id")).with_for_update(key_share=True))
_KEY_TAKEN = sa.select(_column.seq).where(_column.identity == param("identity"), MAY_HAVE_EFFECT)
_INSERT = Statement(operations.insert().inline())
_UNCHANGED = operations.update().where(_column.id == param("which"), _column.revision == param("read"))
_UPDATE = Statement(_UNCHANGED)
_UPDATE_UNLESS_LAPSED = Statement(_UNCHANGED.where(_column.until > Now()))


class OperationStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, id: str, *, tenant: str, lock: bool = False) -> tuple[OperationRecord, float]:
        """An operation as it reads now, and the time. Another tenant's raises `LookupError`, as a missing one does."""
        row = self._row(_LOCK_BY_ID if lock else _BY_ID, id)
        record = None if row is None else decode(row)
        if record is None or record.tenant != tenant:
            raise LookupError(f"There is no operation {id!r} for this tenant.")
        return as_of(record, row.now), row.now

    def _row(self, query: Statement, id: object) -> Any:
        # An id can come from a URL or a command line, and a driver would refuse NUL or a lone surrogate.
        if not (isinstance(id, str) and id.isascii() and id.isprintable()):
            return None
        return query.first(self._connection, {"id": id})

    def change(
        self, id: str, tenant: str, how: Callable[[OperationRecord, float], OperationRecord]
    ) -> tuple[OperationRecord, OperationRecord]:
        """Apply one of the pure changes of `ledger/_record.py`. Gives the operation before and after."""
        before, now = self.get(id, tenant=tenant, lock=True)
        after = how(before, now)
        if after is before:
            return before, before
        is_late_success = before.state in WITHOUT_EFFECT and after.state not in WITHOUT_EFFECT
        if is_late_success and self._connection.execute(_KEY_TAKEN, {"identity": after.identity}).first():
            # Its key went to another operation while it counted as failed.
            after = after.replace(identity=None)
        saved = self.save(after, now)
        has_failed = before.state not in WITHOUT_EFFECT and after.state in WITHOUT_EFFECT
        if after.has_shares and (has_failed or is_late_success):
            TotalStore(self._connection).recount(after.id, counts=is_late_success)
        return before, saved

    def add(self, record: OperationRecord, now: float, digests: OperationDigests | None = None) -> OperationRecord:
        record = record.replace(created=now, updated=now)
        digests = digests or digests_of(record)
        _INSERT.send(self._connection, {**encode(record), **digests._asdict(), "created": now})
        return record

    def save(self, record: OperationRecord, now: float) -> OperationRecord:
        """Store a changed record. If another worker has changed it since it was read, the transaction starts again."""
        return self._update(_UPDATE, record, now, unchanged=())

    def save_outcome(self, record: OperationRecord, now: float) -> OperationRecord:
        """Like `save`, for a running operation that was not read again. It also requires that it has not lapsed."""
        # SQLite rewrites the index of each column that is set, changed or not.
        return self._update(_UPDATE_UNLESS_LAPSED, record, now, unchanged=("rank", "identity", "declarations"))

    def _update(
        self, statement: Statement, record: OperationRecord, now: float, *, unchanged: tuple[str, ...]
    ) -> OperationRecord:
        saved = record.replace(revision=record.revision + 1, updated=now)
        row = {**encode(saved), "which": record.id, "read": record.revision}
        for name in ("id", "keyed", "turn", *unchanged):
            del row[name]
        statement.send(self._connection, row, fenced=True)
        return saved

    def page(
        self, *, tenant: str | None, state: State | None, after: str | None, limit: int | None, newest_first: bool
    ) -> list[OperationRecord]:
        """Operations in the order of their creation. `tenant=None` means all tenants."""
        now = clock(self._connection)
        order = _column.seq.desc() if newest_first else _column.seq
        query = sa.select(*OPERATION_COLUMNS).order_by(order).limit(limit)
        if tenant is not None:
            query = query.where(_column.tenant == tenant_digest(tenant))
        if after is not None:
            cursor = self._cursor(after, tenant)
            query = query.where(_column.seq < cursor if newest_first else _column.seq > cursor)
        queries = [query] if state is None else [query.where(*condition) for condition in _reading_as(state, now)]
        rows = sorted((row for each in queries for row in self._connection.execute(each)), reverse=newest_first)
        return [as_of(decode(row), now) for row in rows[:limit]]

    def _cursor(self, id: str, tenant: str | None) -> int | None:
        row = self._row(_BY_ID, id) if tenant is None else None
        if row is not None:
            return decode(row).seq
        return self.get(id, tenant=tenant or "")[0].seq

    def of_run(self, tenant: str, user: str | None, run_id: str) -> list[OperationRecord]:
        """The operations that this run proposed."""
        query = _WITH_TIME.where(_column.run == run_digest(tenant, user, run_id)).order_by(_column.seq)
        return [as_of(decode(row), row.now) for row in self._connection.execute(query)]

    def joined_by_run(self, tenant: str, user: str | None, run_id: str) -> list[OperationRecord]:
        """The operations that have not started, that another run proposed, and that answer a call of this run."""
        run = run_digest(tenant, user, run_id)
        joined = sa.exists().where(calls.c.operation == _column.seq, calls.c.run == run)
        query = _WITH_TIME.where(
            _column.tenant == tenant_digest(tenant), _column.state.in_(UNSTARTED), _column.run != run, joined
        )
        records = [as_of(decode(row), row.now) for row in self._connection.execute(query)]
        return [record for record in records if record.state in UNSTARTED]


def _reading_as(state: State, now: float) -> list[tuple[sa.ColumnElement[bool], ...]]:
    """One condition, and so one scan of an index, for each stored state that can read as `state`."""
    itself = (_column.state == state, _column.until > now) if state in LAPSES else (_column.state == state,)
    lapsed = [(_column.state == old, _column.until <= now) for old, new in LAPSES.items() if new == state]
    return [itself, *lapsed]
