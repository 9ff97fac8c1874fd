"""How much work is open in the whole ledger, and how old it is. This reads every open row, so it is for metrics."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from callwarden.ledger._states import UNSTARTED
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._tables import notices, operations


class Backlog(NamedTuple):
    size: int
    oldest_age: float
    """Seconds since the oldest was created, or 0 if there is none."""


def operation_backlogs(connection: sa.Connection) -> dict[str, Backlog]:
    """By state, as the operations read now."""
    now = clock(connection)
    column = operations.c
    conditions = {state: sa.and_(column.state == state, column.until > now) for state in UNSTARTED}
    conditions["unknown"] = sa.or_(column.state == "unknown", sa.and_(column.state == "running", column.until <= now))
    conditions["accepted"] = column.state == "accepted"
    return {state: _backlog(connection, column.created, condition, now) for state, condition in conditions.items()}


def notice_backlog(connection: sa.Connection) -> Backlog:
    return _backlog(connection, notices.c.created, sa.true(), clock(connection))


def _backlog(connection: sa.Connection, created: sa.Column[Any], where: sa.ColumnElement[bool], now: float) -> Backlog:
    size, oldest = connection.execute(sa.select(sa.func.count(), sa.func.min(created)).where(where)).one()
    return Backlog(size, 0.0 if oldest is None else max(now - oldest, 0.0))
