"""Runs in SQL: a lease on each, and a list of entries that only grows. A conversation is the runs that name it."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._checkpoint import Checkpoint
from callwarden.ledger._digests import conversation_digest, owner_digest, run_digest, tenant_digest
from callwarden.ledger.sql._statement import Contended, Statement
from callwarden.ledger.sql._tables import HELD, Now, entries, runs

_c = runs.c
_LEASE = Now() + param("lease", type_=sa.Double())
_FIND = Statement(
    sa.select(_c.seq, _c.status, _c.body, _c.holder, (_c.until > Now()).label("leased")).where(_c.run == param("mark"))
)
_RIVAL = sa.select(_c.seq, _c.holder, (_c.until > Now()).label("leased")).where(_c.conversation == param("mark"), HELD)
_CREATE = Statement(runs.insert().values(until=_LEASE, updated=Now()))
_TAKE = runs.update().where(_c.seq == param("which"), sa.or_(_c.holder.is_(None), _c.until <= Now()))
_TAKE = _TAKE.values(until=_LEASE, updated=Now())
_MINE = runs.update().where(_c.seq == param("which"), _c.holder == param("me"))
_RENEW = _MINE.values(until=_LEASE)
_TOUCH = Statement(_MINE.values(until=_LEASE, updated=Now()))
_APPEND = Statement(entries.insert())
_ENTRIES = sa.select(entries.c.body).where(entries.c.run == param("which")).order_by(entries.c.position)
_JOURNALS = (
    sa.select(_c.body.label("head"), entries.c.body).join_from(runs, entries).order_by(_c.seq, entries.c.position)
)
_IN_CONVERSATION = _c.conversation == param("mark")
_BETWEEN = Statement(_JOURNALS.where(_IN_CONVERSATION, _c.seq > param("after"), _c.seq < param("which")))
_NAMED = _JOURNALS.where(_c.run.in_(param("marks", expanding=True)))
_HAS_CHECKPOINT = _c.checkpoint.is_not(None)
_CHECKPOINT = Statement(
    sa.select(_c.seq, _c.checkpoint)
    .where(_IN_CONVERSATION, _c.seq < param("which"), _HAS_CHECKPOINT)
    .order_by(_c.seq.desc())
    .limit(1)
)
_DROP_CHECKPOINTS = runs.update().where(_IN_CONVERSATION, _HAS_CHECKPOINT).values(checkpoint=None)
_SET_CHECKPOINT = runs.update().where(_c.run == param("mark"))

RunJournal: TypeAlias = tuple[str, list[dict[str, Any]]]
"""A run's id and its entries."""


class StoredRun(NamedTuple):
    seq: int
    conversation_id: str | None
    status: str | None
    entries: list[dict[str, Any]]
    earlier: list[RunJournal]
    """The runs before it in its conversation, oldest first. Of those that `checkpoint` covers, only the open ones."""
    checkpoint: Checkpoint | None = None


class RunStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def read(self, tenant: str, user: str | None, run_id: str, *, earlier: bool = False) -> StoredRun | None:
        """A run as it stands, without its lease. `earlier` adds the runs before it in its conversation."""
        row = _FIND.first(self._connection, {"mark": run_digest(tenant, user, run_id)})
        if row is None:
            return None
        conversation_id = json.loads(row.body)["conversation_id"]
        stored = StoredRun(row.seq, conversation_id, row.status, self._entries(row.seq), [])
        return self._with_earlier(stored, tenant, user) if earlier else stored

    def all_earlier(self, tenant: str, user: str | None, run_id: str) -> list[RunJournal]:
        """Every run before this one in its conversation, whether or not a checkpoint covers it."""
        row = _FIND.first(self._connection, {"mark": run_digest(tenant, user, run_id)})
        if row is None:
            return []
        conversation = conversation_digest(tenant, user, json.loads(row.body)["conversation_id"])
        return _journals(_BETWEEN.rows(self._connection, {"mark": conversation, "after": 0, "which": row.seq}))

    def store_checkpoint(
        self, tenant: str, user: str | None, conversation_id: str | None, checkpoint: Checkpoint
    ) -> None:
        """Make this the conversation's only checkpoint. Only for a transaction that has just checked the lease."""
        self._connection.execute(_DROP_CHECKPOINTS, {"mark": conversation_digest(tenant, user, conversation_id)})
        body = json.dumps(checkpoint._asdict(), separators=(",", ":"))
        mark = run_digest(tenant, user, checkpoint.run_id)
        self._connection.execute(_SET_CHECKPOINT, {"mark": mark, "checkpoint": body})

    def take(
        self,
        tenant: str,
        user: str | None,
        run_id: str,
        conversation_id: str | None,
        *,
        holder: str,
        lease: float,
        create: bool,
    ) -> StoredRun | None:
        """Take the lease on a run and its conversation; None while another worker has either."""
        mark, owner = run_digest(tenant, user, run_id), owner_digest(tenant, user)
        row = _FIND.first(self._connection, {"mark": mark})
        if row is None and not create:
            raise LookupError(f"There is no run {run_id!r} for this caller.")
        if row is not None:
            stored = json.loads(row.body)["conversation_id"]
            if conversation_id not in (None, stored):
                raise ValueError(f"Run {run_id!r} is not part of conversation {conversation_id!r}; use a new run id.")
            if row.holder is not None and row.leased:
                return None
            conversation_id = stored
        conversation = conversation_digest(tenant, user, conversation_id)
        if conversation is not None and not self._clear(conversation):
            return None
        if row is None:
            body = json.dumps({"tenant": tenant, "user": user, "run_id": run_id, "conversation_id": conversation_id})
            values = {"run": mark, "tenant": tenant_digest(tenant), "owner": owner, "conversation": conversation}
            seq = _CREATE.key(self._connection, {**values, "holder": holder, "lease": lease, "body": body})
            return self._with_earlier(StoredRun(seq, conversation_id, None, [], []), tenant, user)
        self._seize(row.seq, holder, lease)
        own_entries = self._entries(row.seq)
        if conversation is not None and not own_entries:
            # This run stopped before its prompt was stored, so a checkpoint that was made since knows nothing of it.
            self._connection.execute(_DROP_CHECKPOINTS, {"mark": conversation})
        return self._with_earlier(StoredRun(row.seq, conversation_id, row.status, own_entries, []), tenant, user)

    def _clear(self, conversation: str) -> bool:
        """Whether the conversation is free, after turning out a worker whose lease has run out."""
        rival = self._connection.execute(_RIVAL, {"mark": conversation}).first()
        if rival is not None and not rival.leased:
            self._seize(rival.seq, None, 0)
        return rival is None or not rival.leased

    def _seize(self, seq: int, holder: str | None, lease: float) -> None:
        if self._connection.execute(_TAKE, {"which": seq, "holder": holder, "lease": lease}).rowcount != 1:
            raise Contended

    def _entries(self, seq: int) -> list[dict[str, Any]]:
        return [entry for body in self._connection.scalars(_ENTRIES, {"which": seq}) for entry in json.loads(body)]

    def _with_earlier(self, run: StoredRun, tenant: str, user: str | None) -> StoredRun:
        conversation = conversation_digest(tenant, user, run.conversation_id)
        if conversation is None:
            return run
        before_run = {"mark": conversation, "which": run.seq}
        row = _CHECKPOINT.first(self._connection, before_run)
        earlier = _journals(_BETWEEN.rows(self._connection, {**before_run, "after": row.seq if row else 0}))
        if row is None:
            return run._replace(earlier=earlier)
        checkpoint = Checkpoint(**json.loads(row.checkpoint))
        if checkpoint.open_runs:
            marks = [run_digest(tenant, user, run_id) for run_id in checkpoint.open_runs]
            earlier = _journals(self._connection.execute(_NAMED, {"marks": marks}).all()) + earlier
        return run._replace(earlier=earlier, checkpoint=checkpoint)

    def append(
        self,
        seq: int,
        position: int,
        added: Sequence[dict[str, Any]],
        *,
        holder: str,
        lease: float,
        status: str | None,
        last: bool,
    ) -> bool:
        """Store entries, in one row; False if the lease has gone to another worker."""
        values: dict[str, Any] = {"which": seq, "me": holder, "lease": lease}
        if status is not None:
            values["status"] = status
        if last:
            values["holder"] = None
        if _TOUCH.count(self._connection, values) != 1:
            return False
        if added:
            self.add_entries(seq, position, added)
        return True

    def add_entries(self, seq: int, position: int, added: Sequence[dict[str, Any]]) -> None:
        """Only for a transaction that has just taken or checked the lease."""
        body = json.dumps(added, separators=(",", ":"))
        _APPEND.count(self._connection, {"run": seq, "position": position, "body": body})

    def renew(self, seq: int, *, holder: str, lease: float) -> None:
        self._connection.execute(_RENEW, {"which": seq, "me": holder, "lease": lease})

    def let_go(self, seq: int, *, holder: str) -> None:
        self._connection.execute(_RENEW, {"which": seq, "me": holder, "lease": 0, "holder": None})


def _journals(rows: Sequence[Any]) -> list[RunJournal]:
    """Each row holds the head of a run, and some of its entries."""
    return [
        (json.loads(head)["run_id"], [entry for row in group for entry in json.loads(row.body)])
        for head, group in groupby(rows, key=lambda row: row.head)
    ]
