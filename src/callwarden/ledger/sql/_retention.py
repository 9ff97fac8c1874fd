"""Which rows may be deleted, and their deletion in batches short enough to keep no worker waiting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from callwarden.ledger._marks import owner_mark, tenant_mark
from callwarden.ledger._states import IN_FLIGHT, UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger.sql._tables import FLYING, clock, operations, runs

BATCH = 500
_FINISHED = ("completed", "refused", "incomplete")


class Selection(NamedTuple):
    table: sa.Table
    where: Sequence[sa.ColumnElement[bool] | sa.TextClause]


class Batch(NamedTuple):
    table: sa.Table
    rows: list[dict[str, Any]]

    def delete(self, tx: Any) -> int:
        """Delete those of the rows that nobody has changed or taken since they were found."""
        c = self.table.c
        statement = self.table.delete().where(c.seq == sa.bindparam("which"), c.updated == sa.bindparam("seen"))
        return int(tx.connection.execute(statement, self.rows).rowcount)


class Retention:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def prunable(
        self, tenant: str | None, older_than: float, *, live_keys: bool, unfinished_runs: bool
    ) -> list[Selection]:
        """Old runs, then old operations: a run must never outlive the operations that it would recall."""
        now = clock(self._connection)
        cutoff, op = now - older_than, operations.c

        other = operations.alias().c
        is_open = sa.or_(other.state.in_(IN_FLIGHT), sa.and_(other.state.in_(UNSTARTED), other.until > now))

        def needed(run: sa.FromClause) -> sa.ColumnElement[bool]:
            reasons = [run.c.updated > cutoff, sa.and_(run.c.holder.is_not(None), run.c.until > now)]
            reasons.append(sa.exists().where(other.run == run.c.run, is_open).correlate(run))
            if not unfinished_runs:
                reasons.append(sa.func.coalesce(run.c.status, "").not_in(_FINISHED))
            return sa.or_(*reasons)

        sibling = runs.alias()
        kept_conversation = sa.exists().where(sibling.c.conversation == runs.c.conversation, needed(sibling))
        old_runs: list[sa.ColumnElement[bool]] = [~needed(runs), ~kept_conversation]
        settled = sa.or_(
            op.state.in_(("succeeded", *WITHOUT_EFFECT)), sa.and_(op.state.in_(UNSTARTED), op.until <= cutoff)
        )
        old_operations = [settled, op.updated <= cutoff, op.untold == 0]
        # An own loop stores no run, but executes an open operation's whole turn again.
        old_operations.append(op.run.not_in(sa.select(other.run).where(is_open)))
        # Stated as "its run is not kept" rather than "its run is gone", so that a dry run counts the same rows.
        kept_run = sa.select(runs.c.run).where(sa.or_(*(~condition for condition in old_runs))).correlate(None)
        old_operations.append(op.run.not_in(kept_run))
        if not live_keys:
            old_operations.append(sa.or_(op.keyed == 0, op.identity.is_(None), op.state != "succeeded"))
        if tenant is not None:
            old_runs.append(runs.c.tenant == tenant_mark(tenant))
            old_operations.append(op.tenant == tenant_mark(tenant))
        return [Selection(runs, old_runs), Selection(operations, old_operations)]

    def belonging_to(self, tenant: str, user: str | None) -> list[Selection]:
        """All runs, then all operations, of a user; of the whole tenant with `user=None`."""
        selections = []
        for table in (runs, operations):
            where = [table.c.tenant == tenant_mark(tenant)]
            if user is not None:
                where.append(table.c.owner == owner_mark(tenant, user))
            selections.append(Selection(table, where))
        return selections

    def in_flight(self, selection: Selection) -> int:
        return self._connection.execute(sa.select(sa.func.count()).where(*selection.where, FLYING)).scalar_one()

    def find(self, selection: Selection) -> list[Batch]:
        table = selection.table
        found = self._connection.execute(sa.select(table.c.seq, table.c.updated).where(*selection.where))
        return [Batch(table, [{"which": seq, "seen": at} for seq, at in rows]) for rows in found.partitions(BATCH)]

    def scrub(self) -> None:
        """Empty SQLite's log, which still holds the deleted text."""
        if self._connection.dialect.name == "sqlite":
            self._connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
