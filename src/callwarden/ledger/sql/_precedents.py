"""Look-ups for callers that have no runs, and must find the operation that a call may be a retry of."""

import sqlalchemy as sa

from callwarden.ledger._marks import Marks, tenant_mark
from callwarden.ledger._states import IN_FLIGHT, UNSTARTED
from callwarden.ledger.sql._database import Transaction
from callwarden.ledger.sql._tables import operations

_c = operations.c
_LAST_SUCCESS = (
    sa.select(_c.id)
    .where(_c.subject == sa.bindparam("subject"), _c.rank.is_not(None), _c.owner == sa.bindparam("owner"))
    # Setters, which are harmless to repeat, and released operations have no identity.
    .where(_c.state.concat("") == "succeeded", _c.identity.is_not(None))
    .order_by(_c.rank.desc())
    .limit(1)
)
_UNFINISHED = sa.select(_c.seq, _c.id).where(
    _c.tenant == sa.bindparam("tenant"),
    _c.state.in_((*UNSTARTED, *IN_FLIGHT, "denied")),
    _c.equal == sa.bindparam("equal"),
)


def last_success(tx: Transaction, of: Marks) -> str | None:
    """The id of this owner's latest success on this subject."""
    found: str | None = tx.connection.execute(_LAST_SUCCESS, {"subject": of.subject, "owner": of.owner}).scalar()
    return found


def unfinished(tx: Transaction, tenant: str, equal: str) -> list[str]:
    """The ids of the equal calls that are stored as pending, in flight or denied, newest first."""
    rows = tx.connection.execute(_UNFINISHED, {"tenant": tenant_mark(tenant), "equal": equal})
    return [row.id for row in sorted(rows, reverse=True)]
