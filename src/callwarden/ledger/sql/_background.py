"""What a person needs beside an operation to decide on it: the messages that led to it, and the room in its limits."""

import json
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import run_digest
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._totals import Share, Total
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import entries, runs
from callwarden.ledger.sql._total_store import TotalStore

Entries = list[dict[str, Any]]

_run = runs.c
_FIRST_ROW = sa.select(entries.c.body).where(entries.c.run == _run.seq).order_by(entries.c.position).limit(1)
_START = sa.select(_run.seq, _run.conversation, _FIRST_ROW.scalar_subquery().label("entries"))
_BY_SERIAL = Statement(_START.where(_run.seq == param("which")))
_BY_DIGEST = Statement(_START.where(_run.run == param("run")))
_EARLIER = Statement(
    _START.where(_run.conversation == param("conversation"), _run.seq < param("before"))
    .order_by(_run.seq.desc())
    .limit(param("most", type_=sa.Integer))
)


def start_of_run(connection: sa.Connection, seq: int) -> Entries:
    """The first entries of its journal, which have the user's message."""
    return _entries(_BY_SERIAL.first(connection, {"which": seq}))


def starts_leading_to(connection: sa.Connection, record: OperationRecord, most: int) -> list[Entries]:
    """The starts of the runs just before the operation's, and then of its own. Empty if no agent stored that run."""
    own = _BY_DIGEST.first(connection, {"run": run_digest(record.tenant, record.user, record.run_id)})
    if own is None:
        return []
    earlier = []
    if own.conversation is not None:
        earlier = _EARLIER.rows(connection, {"conversation": own.conversation, "before": own.seq, "most": most - 1})
    return [_entries(row) for row in (*reversed(earlier), own)]


def _entries(row: Any) -> Entries:
    return [] if row is None or row.entries is None else list(json.loads(row.entries))


def totals_awaited_by(connection: sa.Connection, record: OperationRecord, now: float) -> list[tuple[Share, Total]]:
    """Each share that a request for approval would take, with its total as it stands now."""
    shares = [
        Share(**{**stored, "amount": Decimal(stored["amount"]), "at_most": Decimal(stored["at_most"])})
        for stored in record.requested_shares or ()
    ]
    totals = TotalStore(connection).read(shares, now)
    return [(share, totals[share.total]) for share in shares]
