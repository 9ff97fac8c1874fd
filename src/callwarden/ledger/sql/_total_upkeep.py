"""What an operator does with the totals of limits: list them, prune them, and erase a user from them.

Every change to a total names the revision that it read, as in `_total_store.py`, so a write that takes a share at the
same moment is never lost.
"""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from callwarden.ledger._digests import erased_with_parameter, owner_digest, tenant_digest
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import IN_FLIGHT, SUCCESSES
from callwarden.ledger._totals import ZERO, LimitUsage, Share
from callwarden.ledger.sql._expressions import clock
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, compact_json, decode
from callwarden.ledger.sql._tables import erased_keys, operations, shares, totals
from callwarden.ledger.sql._total_store import TotalStore, decode_total

_total = totals.c
_share = shares.c
_BATCH = 2000  # Operations that are in memory at once.


def limit_usage(connection: sa.Connection, tenant: str) -> Iterator[LimitUsage]:
    """The tenant's totals of which something is used now. The one with the latest write comes first."""
    now = clock(connection)
    store = TotalStore(connection)
    query = sa.select(_total.name, _total.body).where(_total.tenant == tenant_digest(tenant))
    for name, body in connection.execute(query.order_by(_total.last_taken.desc())).all():
        described = json.loads(body)
        described["at_most"] = Decimal(described["at_most"])
        nothing_more = Share(total=name, amount=ZERO, asks_for_approval=False, **described)
        used = store.read([nothing_more], now)[name].used
        if used:
            yield LimitUsage(used=used, **described)


def expired_totals(connection: sa.Connection, tenant: str | None, older_than: float) -> list[dict[str, Any]]:
    """The totals that `prune` may delete: their last share is that old, and has left their window."""
    now = clock(connection)
    query = sa.select(_total.name, _total.revision, _total.last_taken, _total.body)
    query = query.where(_total.last_taken <= now - older_than, *_of_tenant(tenant))
    expired = []
    for row in connection.execute(query):
        within = json.loads(row.body)["within"]
        if within is not None and row.last_taken <= now - within:
            expired.append({"which": row.name, "read": row.revision})
    return expired


def delete_totals(connection: sa.Connection, expired: list[dict[str, Any]]) -> None:
    """Delete those that no write has taken from since they were found. Their shares go with them."""
    unchanged = (_total.name == sa.bindparam("which"), _total.revision == sa.bindparam("read"))
    connection.execute(totals.delete().where(*unchanged), expired)


def delete_old_shares(connection: sa.Connection, tenant: str | None, older_than: float, most: int) -> int:
    """Delete up to that many shares that are that old and are no longer part of their total. Gives their number."""
    has_left = sa.and_(_share.taken <= _total.counts_after, _share.taken <= clock(connection) - older_than)
    old = sa.select(_share.operation_id, _share.total).join_from(totals, shares).where(has_left, *_of_tenant(tenant))
    key = sa.tuple_(_share.operation_id, _share.total)
    return connection.execute(shares.delete().where(key.in_(old.limit(most).correlate(None)))).rowcount


def erase_from_totals(connection: sa.Connection, tenant: str, user: str | None, *, keep: bool) -> None:
    """Forget a user, or with `user=None` the whole tenant. With `keep`, keys and amounts stay, under their digests."""
    of_user = [] if user is None else [_share.owner == owner_digest(tenant, user)]
    if keep:
        _keep_keys(connection, tenant, user)
    elif user is None:
        connection.execute(erased_keys.delete().where(erased_keys.c.tenant == tenant_digest(tenant)))
        connection.execute(totals.delete().where(*_of_tenant(tenant)))
        return

    has_share = sa.exists().where(_share.total == _total.name, *of_user)
    # The shares that left a window may have been pruned, so a total for this user or their conversations may have none.
    is_the_users = sa.false() if user is None else _total.last_owner == owner_digest(tenant, user)
    for row in connection.execute(sa.select(totals).where(*_of_tenant(tenant), has_share | is_the_users)).all():
        total = decode_total(row)
        if not keep:
            own = (_share.total == row.name, *of_user)
            counted = sa.select(_share.amount).where(*own, _share.counts == 1, _share.taken > total.counts_after)
            for amount in connection.scalars(counted).all():
                total = total.minus(Decimal(amount))
            connection.execute(shares.delete().where(*own))
        # The label may name the user. The next write on this total puts its own back.
        body = compact_json({**json.loads(row.body), "label": None})
        TotalStore(connection).update(row.name, total, body=body, last_owner=None)
        is_empty = ~sa.exists().where(_share.total == _total.name)
        connection.execute(totals.delete().where(_total.name == row.name, is_empty))


def _keep_keys(connection: sa.Connection, tenant: str, user: str | None) -> None:
    operation = operations.c
    is_kept_already = sa.exists().where(erased_keys.c.identity == operation.identity)
    keys = sa.select(*OPERATION_COLUMNS).where(
        operation.tenant == tenant_digest(tenant) if user is None else operation.owner == owner_digest(tenant, user),
        operation.keyed == 1,
        operation.identity.is_not(None),
        operation.state.in_((*SUCCESSES, *IN_FLIGHT)),
        ~is_kept_already,
    )
    next_batch = keys.where(operation.seq > sa.bindparam("after")).order_by(operation.seq).limit(_BATCH)
    rows = connection.execute(next_batch, {"after": 0}).all()
    while rows:
        names = [name for row in rows for name in _kept_names(decode(row))]
        connection.execute(
            erased_keys.insert(), [{"identity": each, "tenant": tenant_digest(tenant)} for each in names]
        )
        rows = connection.execute(next_batch, {"after": rows[-1].seq}).all()


def _kept_names(record: OperationRecord) -> list[str]:
    assert record.identity is not None
    if record.turn is None:  # Format 1 stored a key's values in declared order, which the parameters do not show.
        return [record.identity]
    return [record.identity, *(erased_with_parameter(record.identity, name) for name in _paths_in(record.arguments))]


def _paths_in(fields: Mapping[str, Any]) -> set[str]:
    """Such as "order" and "order.id"."""
    paths = set(fields)
    for name, value in fields.items():
        if isinstance(value, dict):
            paths.update(f"{name}.{path}" for path in _paths_in(value))
    return paths


def _of_tenant(tenant: str | None) -> list[sa.ColumnElement[bool]]:
    return [] if tenant is None else [_total.tenant == tenant_digest(tenant)]
