"""Reading and writing operations. Every update names the revision that it read, so none overwrites another."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._changes import ends_later_than_its_call, newly_decided_at, state_to_announce
from callwarden.ledger._digests import (
    OperationDigests,
    conversation_digest,
    digests_of,
    owner_digest,
    resource_digest,
    run_digest,
    tenant_digest,
    tool_digest,
)
from callwarden.ledger._listing import Listing
from callwarden.ledger._record import OperationRecord, SavedState, as_of
from callwarden.ledger._states import LAPSES, UNSTARTED, WITHOUT_EFFECT, State
from callwarden.ledger.sql._expressions import InList, Now, TextPosition, as_list, clock, constant
from callwarden.ledger.sql._notice_store import NoticeStore
from callwarden.ledger.sql._rows import ENCODED_COLUMNS, OPERATION_COLUMNS, Damaged, compact_json, decode, encode
from callwarden.ledger.sql._schedule import Schedule
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import MAY_HAVE_EFFECT, calls, operations
from callwarden.ledger.sql._term_index import OPERATION_INDEX, terms_of
from callwarden.ledger.sql._total_store import TotalStore

_column = operations.c
_WITH_TIME = sa.select(*OPERATION_COLUMNS, Now().label("now"))
_BY_ID = Statement(_WITH_TIME.where(_column.id == param("id")))
_LOCK_BY_ID = Statement(_WITH_TIME.where(_column.id == param("id")).with_for_update(key_share=True))
_LOCK_THOSE_FREE = Statement(
    _WITH_TIME.where(InList(_column.id, param("ids", type_=sa.Text))).with_for_update(key_share=True, skip_locked=True)
)
_KEY_TAKEN = sa.select(_column.seq).where(_column.identity == param("identity"), MAY_HAVE_EFFECT)
_INSERT = Statement(operations.insert(), plan_once=True, sets=(*ENCODED_COLUMNS, *OperationDigests._fields, "created"))
_UNCHANGED = operations.update().where(_column.id == param("which"), _column.revision == param("read"))
# SQLite rewrites the index of each column that is set, changed or not, so an update names as few as it can.
_CHANGEABLE = [name for name in ENCODED_COLUMNS if name not in ("id", "keyed", "turn")]
_CHANGED_BY_OUTCOME = [name for name in _CHANGEABLE if name not in ("rank", "identity", "declarations")]
_UPDATE = Statement(_UNCHANGED, plan_once=True, sets=_CHANGEABLE)
_UPDATE_UNLESS_LAPSED = Statement(_UNCHANGED.where(_column.until > Now()), plan_once=True, sets=_CHANGED_BY_OUTCOME)


class OperationStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, id: str, *, tenant: str, lock: bool = False) -> tuple[OperationRecord, float]:
        """An operation as it reads now, and the time. Another tenant's raises `LookupError`, as a missing one does."""
        if not isinstance(id, str):
            raise LookupError(f"An operation's id is text, such as `operation.id`, and not {type(id).__name__}.")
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
        if after.arguments is not before.arguments:  # An approver has changed them.
            OPERATION_INDEX.replace(self._connection, after.id, terms_of(after))
        has_failed = before.state not in WITHOUT_EFFECT and after.state in WITHOUT_EFFECT
        if after.has_shares and (has_failed or is_late_success):
            TotalStore(self._connection).recount(after.id, counts=is_late_success)
        return before, saved

    def change_unless_locked(
        self, changes: Sequence[tuple[str, Callable[[OperationRecord, float], OperationRecord]]]
    ) -> dict[str, OperationRecord]:
        """Apply changes to many operations with one read, and give the results by id. It is for renewing leases.

        One operation must not hold up the others. So one that is locked, deleted or damaged is left out.
        """
        rows = _LOCK_THOSE_FREE.rows(self._connection, {"ids": as_list(id for id, _ in changes)})
        records = {}
        for row in rows:
            with contextlib.suppress(Damaged):
                records[row.id] = as_of(decode(row), row.now)
        read_at = {row.id: row.now for row in rows}
        for id, how in changes:
            if id in records:
                changed = how(records[id], read_at[id])
                if changed is not records[id]:
                    records[id] = self.save(changed, read_at[id])
        return records

    def add(self, record: OperationRecord, now: float, digests: OperationDigests | None = None) -> OperationRecord:
        record = record.replace(created=now, updated=now)
        digests = digests or digests_of(record)
        _INSERT.send(self._connection, {**encode(record), **digests._asdict(), "created": now})
        OPERATION_INDEX.add(self._connection, record.id, terms_of(record))
        return self._announce(record)

    def save(self, record: OperationRecord, now: float) -> OperationRecord:
        """Store a changed record. If another worker has changed it since it was read, the transaction starts again."""
        return self._update(_UPDATE, record, now)

    def save_outcome(self, record: OperationRecord, now: float) -> OperationRecord:
        """Like `save`, for a running operation that was not read again. It also requires that it has not lapsed."""
        return self._update(_UPDATE_UNLESS_LAPSED, record, now)

    def _update(self, statement: Statement, record: OperationRecord, now: float) -> OperationRecord:
        saved = record.replace(revision=record.revision + 1, updated=now)
        row = {**encode(saved), "which": record.id, "read": record.revision}
        statement.send(self._connection, row, fenced=True)
        return self._announce(saved)

    def _announce(self, saved: OperationRecord) -> OperationRecord:
        """In the same transaction, store the notice of a change and its effect on runs. A plain write has neither."""
        state = state_to_announce(saved)
        if state is not None:
            NoticeStore(self._connection).add_for_operation(f"operation.{state}", saved)
        decided_at = newly_decided_at(saved)
        if decided_at is not None:
            Schedule(self._connection).wake_runs_of(saved, decided_at)
        if ends_later_than_its_call(saved):
            Schedule(self._connection).note_late_change(saved)
        return saved.replace(stored=SavedState(saved.state, saved.until, saved.was_unknown))

    def page(self, listing: Listing) -> list[OperationRecord]:
        """The operations that the listing asks for, in the order of their creation."""
        now = clock(self._connection)
        newest_first = listing.newest_first
        order = _column.seq.desc() if newest_first else _column.seq
        query = sa.select(*OPERATION_COLUMNS).where(*_filters(listing)).order_by(order).limit(listing.limit)
        if listing.after is not None:
            cursor = self._cursor(listing.after, listing.tenant)
            query = query.where(_column.seq < cursor if newest_first else _column.seq > cursor)
        queries = [query]
        if listing.state is not None:
            queries = [query.where(*condition) for condition in reading_as(listing.state, now)]
        # A row's first column is its `seq`, so this merges the queries in the order of creation.
        rows = sorted((row for each in queries for row in self._connection.execute(each)), reverse=newest_first)
        return [as_of(decode(row), now) for row in rows[: listing.limit]]

    def _cursor(self, id: str, tenant: str | None) -> int | None:
        """The `seq` of the operation after which a page starts. Raises `LookupError` if there is none."""
        row = self._row(_BY_ID, id) if tenant is None else None
        if row is not None:
            return decode(row).seq
        return self.get(id, tenant=tenant or "")[0].seq

    def of_run(self, tenant: str, user: str | None, run_id: str) -> list[OperationRecord]:
        """The operations that this run proposed."""
        query = _WITH_TIME.where(_column.run == run_digest(tenant, user, run_id)).order_by(_column.seq)
        return [as_of(decode(row), row.now) for row in self._connection.execute(query)]

    def of_conversation(self, tenant: str, user: str | None, conversation_id: str) -> list[OperationRecord]:
        """The operations that its runs proposed."""
        conversation = conversation_digest(tenant, user, conversation_id)
        query = _WITH_TIME.where(_column.conversation == conversation).order_by(_column.seq)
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


def _filters(listing: Listing) -> list[sa.ColumnElement[bool]]:
    """The conditions for all but the state and the page."""
    tenant = listing.tenant
    user = listing.user
    run_id = listing.run_id
    # Each of these digests includes the tenant, and has an index that leads to few rows.
    narrow = []
    if tenant is not None and listing.resource is not None:
        narrow.append(_column.resource_or_tool == resource_digest(tenant, listing.resource))
    if tenant is not None and user is not None and run_id is not None:
        narrow.append(_column.run == run_digest(tenant, user, run_id))
    elif tenant is not None and user is not None:
        narrow.append(_column.owner == owner_digest(tenant, user))
    conditions = narrow if narrow or tenant is None else [_column.tenant == tenant_digest(tenant)]

    if run_id is not None and user is None:
        # A run's digest needs its user, so the id is looked for in the body, where it stands between these two keys.
        text = f'"run_id":{compact_json(run_id)},"conversation_id":'
        before_arguments = sa.func.substr(_column.body, 1, TextPosition(_column.body, constant(',"arguments":')))
        conditions.append(TextPosition(before_arguments, sa.literal(text, sa.Text)) > 0)
    if listing.tool is not None:
        conditions.append(_column.tool == tool_digest(listing.tool))
    if listing.since is not None:
        conditions.append(_column.created >= listing.since)
    if listing.until is not None:
        conditions.append(_column.created < listing.until)
    return conditions


def reading_as(state: State, now: float) -> list[tuple[sa.ColumnElement[bool], ...]]:
    """One condition, and so one scan of an index, for each stored state that can read as `state`."""
    itself = (_column.state == state, _column.until > now) if state in LAPSES else (_column.state == state,)
    lapsed = [(_column.state == old, _column.until <= now) for old, new in LAPSES.items() if new == state]
    return [itself, *lapsed]
