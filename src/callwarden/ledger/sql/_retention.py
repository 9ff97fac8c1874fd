"""Which rows `prune` and `erase` may delete, and their deletion in batches short enough to keep no worker waiting.

A run is *unfinished* if it can still be resumed, or if one of its calls is answered by an operation that is still
open. Such a run may be executed again, and must then find all that it would have found before the pruning: the
operations that answer its calls, what its turns had seen, and the writes of its conversation that they had not seen.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from callwarden.ledger._digests import owner_digest, tenant_digest
from callwarden.ledger._runs import FINISHED
from callwarden.ledger._states import IN_FLIGHT, UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._tables import calls, operations, reports, runs, turns

BATCH = 500  # The most rows that one transaction deletes.
SEARCH_TIMEOUT = 600  # Seconds allowed for a query that finds what to delete. It reads whole tables.


class Selection(NamedTuple):
    """The rows of one table that are to be deleted: those that match `where`, except those in `spared`."""

    table: sa.Table
    where: Sequence[sa.ColumnElement[bool] | sa.TextClause]
    spared: sa.Select[Any] | sa.CompoundSelect[Any] | None = None
    """A query for the `seq` of each row to keep. Python subtracts them, as NOT IN is quadratic on a large ledger."""


class Selections(NamedTuple):
    """In the order of deletion: a run or a turn must never outlive the operations that it would recall."""

    runs: Selection
    operations: Selection
    turns: Selection


class Batch(NamedTuple):
    """Rows to delete in one transaction, each given by its `seq` and the time of its last change."""

    table: sa.Table
    rows: list[dict[str, Any]]

    def delete(self, tx: Any) -> int:
        """Delete those of the rows that nobody has changed or taken since they were found."""
        column = self.table.c
        unchanged = (column.seq == sa.bindparam("which"), column.updated == sa.bindparam("last_updated"))
        if self.table is turns:
            # A report that shows an operation goes with that operation. The others go with their turn.
            name = sa.select(column.name).where(*unchanged).scalar_subquery()
            of_turn = reports.delete().where(reports.c.operation.is_(None), reports.c.turn_name == name)
            tx.connection.execute(of_turn, self.rows)
        return int(tx.connection.execute(self.table.delete().where(*unchanged), self.rows).rowcount)


class Retention:
    """Finds the rows to delete. The caller then deletes each `Batch` in a transaction of its own."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def prunable(self, tenant: str | None, older_than: float, *, live_keys: bool, unfinished_runs: bool) -> Selections:
        """What has not changed for `older_than` seconds and is no longer needed, in one tenant or, with None, in all.

        Args:
            live_keys: Whether to include successes whose key still refuses a second write.
            unfinished_runs: Whether to include runs that could still be resumed, as long as no process holds them.
        """
        now = clock(self._connection)
        cutoff = now - older_than
        kept = _KeptRuns(now, cutoff, unfinished_runs_too=not unfinished_runs)
        operation = operations.c

        is_settled = operation.state.in_(("succeeded", *WITHOUT_EFFECT))
        has_expired = sa.and_(operation.state.in_(UNSTARTED), operation.until <= cutoff)
        old_operations = [sa.or_(is_settled, has_expired), operation.updated <= cutoff, operation.unreported == 0]
        if not live_keys:
            holds_no_key = sa.or_(operation.keyed == 0, operation.identity.is_(None), operation.state != "succeeded")
            old_operations.append(holds_no_key)
        needed_operations = sa.union(
            *kept.rows_of(operations),
            sa.select(calls.c.operation).where(calls.c.run.in_(kept.runs)),
            # An unfinished turn of another conversation may have arrived before the user was told of this success.
            sa.select(operation.seq).where(operation.first_report.is_not(None), operation.owner.in_(kept.owners)),
            *_overwriting_unreported(),
        )
        # Without its record, a turn that is delivered again would count as having seen the writes that followed it.
        recent = operations.alias().c
        needed_turns = sa.union(
            *kept.rows_of(turns),
            sa.select(turns.c.seq).where(turns.c.run.in_(sa.select(recent.run).where(recent.updated > cutoff))),
            sa.select(turns.c.seq).where(
                turns.c.conversation.in_(sa.select(recent.conversation).where(recent.updated > cutoff))
            ),
        )

        def selection(table: sa.Table, where: list[sa.ColumnElement[bool]], spared: Any) -> Selection:
            of_tenant = [] if tenant is None else [table.c.tenant == tenant_digest(tenant)]
            return Selection(table, where + of_tenant, spared)

        return Selections(
            runs=selection(runs, [runs.c.updated <= cutoff], sa.union(*kept.rows_of(runs))),
            operations=selection(operations, old_operations, needed_operations),
            turns=selection(turns, [turns.c.updated <= cutoff], needed_turns),
        )

    def belonging_to(self, tenant: str, user: str | None) -> Selections:
        """All that is stored about a user or, with `user=None`, about the whole tenant."""

        def selection(table: sa.Table) -> Selection:
            where = [table.c.tenant == tenant_digest(tenant)]
            if user is not None:
                where.append(table.c.owner == owner_digest(tenant, user))
            return Selection(table, where)

        return Selections(selection(runs), selection(operations), selection(turns))

    def count_in_flight(self, selection: Selection) -> int:
        query = sa.select(sa.func.count()).where(*selection.where, operations.c.state.in_((*IN_FLIGHT, "accepted")))
        return self._connection.execute(query).scalar_one()

    def find(self, selection: Selection) -> list[Batch]:
        table = selection.table
        spared = set() if selection.spared is None else set(self._connection.scalars(selection.spared))
        found = self._connection.execute(sa.select(table.c.seq, table.c.updated).where(*selection.where))
        rows = [{"which": seq, "last_updated": updated} for seq, updated in found if seq not in spared]
        return [Batch(table, rows[start : start + BATCH]) for start in range(0, len(rows), BATCH)]

    def empty_sqlite_log(self) -> None:
        """The write-ahead log still holds the text that was deleted, until it is emptied."""
        if self._connection.dialect.name == "sqlite":
            self._connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def _overwriting_unreported() -> list[sa.Select[Any]]:
    """Queries for one later success on the record of each success that its user has not been told of.

    That one is never pruned. Without the later one, it would be replayed as if the record were unchanged.
    """
    unreported, later = operations.alias().c, operations.alias().c
    latest = sa.select(sa.func.max(later.seq)).where(later.state == "succeeded")
    on_resource = latest.where(later.resource_or_tool == unreported.resource_or_tool, later.rank > unreported.rank)
    of_setter = latest.where(later.owner == unreported.owner, later.tool == unreported.tool, later.seq > unreported.seq)
    unreported_successes = sa.select(unreported.seq).where(unreported.unreported == 1)
    of_unreported_setters = unreported_successes.where(unreported.identity.is_(None))
    return [
        unreported_successes.with_only_columns(on_resource.scalar_subquery(), maintain_column_froms=True),
        of_unreported_setters.with_only_columns(of_setter.scalar_subquery(), maintain_column_froms=True),
    ]


class _KeptRuns:
    """Queries for the runs and conversations whose rows must stay, and for their owners."""

    def __init__(self, now: float, cutoff: float, *, unfinished_runs_too: bool) -> None:
        operation = operations.alias().c
        run = runs.alias().c
        turn = turns.alias().c
        call = calls.alias().c
        may_still_start = sa.and_(operation.state.in_(UNSTARTED), operation.until > now)
        is_open = sa.or_(operation.state.in_((*IN_FLIGHT, "accepted")), may_still_start)
        is_unfinished = sa.and_(run.holder.is_not(None), run.until > now)
        if unfinished_runs_too:
            is_unfinished = sa.or_(is_unfinished, sa.func.coalesce(run.status, "").not_in(FINISHED))
        is_needed = sa.or_(is_unfinished, run.updated > cutoff)

        # An application with its own loop stores no run. Only its turns and open operations show that it is at work.
        with_open_call = sa.select(call.run).where(call.operation == operation.seq, is_open)
        self.runs = sa.union(
            sa.select(run.run).where(is_needed),
            sa.select(turn.run).where(turn.updated > cutoff),
            sa.select(operation.run).where(is_open),
            with_open_call,
        )
        self.conversations = sa.union(
            sa.select(run.conversation).where(is_needed),
            sa.select(operation.conversation).where(is_open),
            sa.select(turn.conversation).where(turn.run.in_(with_open_call)),
        )
        self.owners = sa.union(sa.select(run.owner).where(is_unfinished), sa.select(operation.owner).where(is_open))

    def rows_of(self, table: sa.Table) -> list[sa.Select[Any]]:
        """The `seq` of this table's rows that belong to a kept run or conversation."""
        return [
            sa.select(table.c.seq).where(table.c.run.in_(self.runs)),
            sa.select(table.c.seq).where(table.c.conversation.in_(self.conversations)),
        ]
