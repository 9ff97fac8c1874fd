"""The totals of limits in SQL. `ledger/_totals.py` says how they are counted.

A claim locks the totals that it will take from. A failure gives its shares back without that lock, so every update of a
total also names the revision that it read.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import OperationDigests
from callwarden.ledger._totals import Share, Total, moved_to, window_start
from callwarden.ledger.sql._rows import compact_json
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import shares, totals

_total = totals.c
_share = shares.c
_TOTAL_COLUMNS = (_total.name, _total.used, _total.counts_after, _total.last_taken, _total.owner, _total.revision)

_INSERT_TOTAL = Statement(totals.insert().inline())
_UPDATE_TOTAL = Statement(totals.update().where(_total.name == param("which"), _total.revision == param("read")))
_INSERT_SHARE = Statement(shares.insert().inline())
_SHARES_OF_OPERATION = Statement(
    sa.select(*_TOTAL_COLUMNS, _share.amount, _share.owner.label("share_owner"), _share.taken, _share.counts)
    .join_from(shares, totals)
    .where(_share.operation_id == param("operation_id"))
    .order_by(_total.name)
)
_SET_COUNTS = Statement(shares.update().where(_share.operation_id == param("which")))


@lru_cache
def _reading(count: int) -> Statement:
    """Reads that many totals, each with the shares between the old start of its window and the new."""
    selects = []
    for index in range(count):
        start = param(f"start_{index}", type_=sa.Double)
        moves_on = start > _total.counts_after
        earlier = sa.case((moves_on, _total.counts_after), else_=start)
        later = sa.case((moves_on, start), else_=_total.counts_after)
        # If even the last share has left the window, the total is zero, and none of them needs to be read.
        later = sa.case((_total.last_taken <= start, earlier), else_=later)
        between = sa.and_(_share.total == _total.name, _share.taken > earlier, _share.taken <= later)
        select = sa.select(*_TOTAL_COLUMNS, _share.amount, _share.owner.label("share_owner"), _share.counts)
        select = select.select_from(totals.outerjoin(shares, between))
        selects.append(select.where(_total.name == param(f"total_{index}", type_=sa.Text)))
    return Statement(sa.select(sa.union_all(*selects).subquery()))


class TotalStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def read(self, wanted: Sequence[Share], now: float) -> dict[str, Total]:
        """The totals that these shares belong to, as they stand at this time, by name."""
        if not wanted:
            return {}
        values: dict[str, Any] = {}
        for index, share in enumerate(wanted):
            values[f"total_{index}"] = share.total
            values[f"start_{index}"] = window_start(now, share.within)
        rows = _reading(len(wanted)).rows(self._connection, values)

        found = {}
        for share in wanted:
            own = [row for row in rows if row.name == share.total]
            between = [(Decimal(row.amount), row.share_owner) for row in own if row.counts]
            stored = decode_total(own[0]) if own else Total()
            found[share.total] = moved_to(stored, window_start(now, share.within), between)
        return found

    def take(self, share: Share, total: Total, operation_id: str, of: OperationDigests, now: float) -> None:
        """Add the share of a write that starts now. `total` is what `read` gave in this transaction."""
        total = replace(total.plus(share.amount, of.owner), last_taken=max(now, total.last_taken))
        description = {"limit": share.limit, "per": share.per, "label": share.label, "within": share.within}
        body = compact_json({**description, "at_most": str(share.at_most)})
        if total.revision is None:
            row = {"name": share.total, "tenant": of.tenant, "revision": 0, "body": body, "last_owner": of.owner}
            _INSERT_TOTAL.send(self._connection, {**row, **_encode(total)})
        else:
            self.update(share.total, total, body=body, last_owner=of.owner)
        row = {"operation_id": operation_id, "total": share.total, "owner": of.owner, "taken": now}
        _INSERT_SHARE.send(self._connection, {**row, "amount": str(share.amount), "counts": 1})

    def keep_window(self, share: Share, total: Total) -> None:
        """Store how far a total's window has moved, so that the next refused call does not read those shares again."""
        if total.revision is not None and share.within is not None:
            self.update(share.total, total)

    def recount(self, operation_id: str, *, counts: bool) -> None:
        """Give back the shares of an operation that has failed, or take them again for one that succeeded after all."""
        for row in _SHARES_OF_OPERATION.rows(self._connection, {"operation_id": operation_id}):
            total = decode_total(row)
            amount = Decimal(row.amount)
            if bool(row.counts) != counts and row.taken > total.counts_after:
                total = total.plus(amount, row.share_owner) if counts else total.minus(amount)
            # Even an unchanged total gets a new revision, in case a claim is moving its window over this share.
            self.update(row.name, total)
        _SET_COUNTS.send(self._connection, {"which": operation_id, "counts": int(counts)})

    def update(self, name: str, total: Total, **more: object) -> None:
        """Store a total that was read in this transaction. `more` are the values of other columns."""
        assert total.revision is not None
        row = {**_encode(total), **more, "revision": total.revision + 1, "which": name, "read": total.revision}
        _UPDATE_TOTAL.send(self._connection, row, fenced=True)


def decode_total(row: Any) -> Total:
    return Total(
        used=Decimal(row.used),
        counts_after=row.counts_after,
        last_taken=row.last_taken,
        owner=row.owner,
        revision=row.revision,
    )


def _encode(total: Total) -> dict[str, object]:
    return {
        "used": str(total.used),
        "counts_after": total.counts_after,
        "last_taken": total.last_taken,
        "owner": total.owner,
    }
