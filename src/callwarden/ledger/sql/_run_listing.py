"""Lists and counts of a tenant's runs, by their status as it reads now.

The stored status is the one with which the run was last let go. A run that somebody holds is running whatever that
says, and it is interrupted if that holder's lease has run out.
"""

from typing import Any, TypeAlias

import sqlalchemy as sa

from callwarden.ledger._digests import agent_digest, owner_digest, run_digest, tenant_digest
from callwarden.ledger._runs import FINISHED, RunHead, RunSummary
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._tables import runs

_column = runs.c
_SUMMARY = sa.select(_column.body, _column.status, _column.holder, _column.until, _column.updated, _column.seq)
_Condition: TypeAlias = sa.ColumnElement[bool]


class RunListing:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def find(self, tenant: str, user: str | None, run_id: str) -> RunSummary | None:
        return self._one(_column.run == run_digest(tenant, user, run_id))

    def with_seq(self, seq: int | None) -> RunSummary | None:
        return self._one(_column.seq == seq)

    def _one(self, condition: _Condition) -> RunSummary | None:
        row = self._connection.execute(_SUMMARY.where(condition)).first()
        return None if row is None else _summary(row, clock(self._connection))

    def page(
        self,
        tenant: str,
        *,
        status: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        after: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> list[RunSummary]:
        """In the order of creation. With `agent`, that agent's runs and those that name none."""
        now = clock(self._connection)
        order = _column.seq.desc() if newest_first else _column.seq
        query = _SUMMARY.where(_column.tenant == tenant_digest(tenant)).order_by(order).limit(limit)
        if user is not None:
            query = query.where(_column.owner == owner_digest(tenant, user))
        if agent is not None:
            query = query.where(sa.or_(_column.agent.is_(None), _column.agent == agent_digest(agent)))
        if after is not None:
            query = query.where(_column.seq < after if newest_first else _column.seq > after)
        rows = [row for each in reading_as(status, now) for row in self._connection.execute(query.where(each))]
        rows.sort(key=lambda row: row.seq, reverse=newest_first)
        return [_summary(row, now) for row in rows[:limit]]

    def count(self, tenant: str, status: str) -> int:
        query = sa.select(sa.func.count()).where(_column.tenant == tenant_digest(tenant))
        conditions = reading_as(status, clock(self._connection))
        return sum(self._connection.execute(query.where(each)).scalar_one() for each in conditions)


def reading_as(status: str | None, now: float) -> list[_Condition]:
    """One condition, and so one scan of an index, for each stored status that can read as `status`."""
    if status is None:
        return [*(_column.status == each for each in (*FINISHED, "interrupted", "awaiting_approval")), _NO_STATUS]
    if status in FINISHED:
        return [_column.status == status]
    was_paused = _column.status == "awaiting_approval"
    was_interrupted = _column.status == "interrupted"
    is_held = _column.holder.is_not(None)
    is_alive = is_held & (_column.until > now)
    if status == "running":
        return [_NO_STATUS & is_alive, was_interrupted & is_alive, was_paused & is_alive]
    if status == "interrupted":
        return [_NO_STATUS & ~is_alive, was_interrupted & ~is_alive, was_paused & is_held & ~is_alive]
    return [was_paused & ~is_held]


_NO_STATUS = _column.status.is_(None)  # It has never been let go with one.


def _summary(row: Any, now: float) -> RunSummary:
    status = row.status or "interrupted"
    if row.holder is not None and status not in FINISHED:
        status = "running" if row.until > now else "interrupted"
    return RunSummary(RunHead.from_json(row.body), status, row.updated, row.seq)
