"""Reading and writing the agent's runs.

A run is one row, which holds its status and its lease, and a list of entries that only grows. A conversation has no row
of its own: it is all the runs that name it. One worker at a time holds a run, and a unique index lets only one run of a
conversation be held. The `holder` of a lease is a random token, and every change to a run names it.
"""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._checkpoint import Checkpoint
from callwarden.ledger._digests import agent_digest, conversation_digest, owner_digest, run_digest, tenant_digest
from callwarden.ledger._runs import ResumedBy, RunHead
from callwarden.ledger._terms import run_terms
from callwarden.ledger.sql._expressions import InList, Now, as_list, constant
from callwarden.ledger.sql._rows import compact_json
from callwarden.ledger.sql._statement import Statement, lock, lock_shared
from callwarden.ledger.sql._tables import HAS_HOLDER, HAS_LATE_CHANGES, IS_UNFINISHED_RUN, entries, runs
from callwarden.ledger.sql._term_index import RUN_INDEX

_column = runs.c
_END_OF_LEASE = Now() + param("lease", type_=sa.Double())
_IS_LEASED = (_column.until > Now()).label("is_leased")

_FIND = Statement(
    sa.select(
        _column.seq,
        _column.status,
        _column.body,
        _column.holder,
        _IS_LEASED,
        _column.resumed_by,
        _column.has_late_changes,
    ).where(_column.run == param("run"))
)
_HELD_IN_CONVERSATION = Statement(
    sa.select(_column.seq, _IS_LEASED).where(_column.conversation == param("conversation"), HAS_HOLDER)
)
_NEW = runs.insert().values(until=_END_OF_LEASE, updated=Now())
_CREATE = Statement(_NEW)
_CREATE_FOR_WORKERS = Statement(_NEW.values(resumed_by=constant("worker"), due=Now()))

_IS_FREE = sa.or_(_column.holder.is_(None), _column.until <= Now())
_SET_HOLDER_IF_FREE = Statement(
    runs.update().where(_column.seq == param("which"), _IS_FREE).values(until=_END_OF_LEASE, updated=Now())
)
_IF_STILL_HELD = runs.update().where(_column.seq == param("which"), _column.holder == param("current_holder"))
_SET_LEASE = Statement(_IF_STILL_HELD.values(until=_END_OF_LEASE))
_CHANGE = _IF_STILL_HELD.values(until=_END_OF_LEASE, updated=Now())
_MARK_CHANGED = Statement(_CHANGE)
_MARK_CHANGED_UNLESS_CANCELLED = Statement(_CHANGE.where(_column.status.is_distinct_from(constant("cancelled"))))
# A cancelled run becomes due, so that a worker ends its journal if nobody else does.
_CANCEL = Statement(
    runs.update()
    .where(_column.seq == param("which"), IS_UNFINISHED_RUN)
    .values(status=constant("cancelled"), updated=Now(), failures=0)
    .values(due=sa.case((_column.resumed_by == constant("worker"), Now())))
)

_ADD_ENTRIES = Statement(entries.insert())
_ENTRIES = Statement(sa.select(entries.c.body).where(entries.c.run == param("which")).order_by(entries.c.position))
_JOURNALS = (
    sa.select(_column.body.label("run"), entries.c.body.label("entries"), _column.has_late_changes)
    .join_from(runs, entries)
    .order_by(_column.seq, entries.c.position)
)
_IN_CONVERSATION = _column.conversation == param("of_conversation")
_IS_EARLIER = sa.and_(_IN_CONVERSATION, _column.seq < param("which"))
_EARLIER_JOURNALS = Statement(_JOURNALS.where(_IS_EARLIER, _column.seq > param("after")))
_JOURNALS_OF_RUNS = Statement(_JOURNALS.where(InList(_column.run, param("runs"))))

_WITH_LATE_CHANGES = Statement(sa.select(_column.seq, _column.body).where(_IS_EARLIER, HAS_LATE_CHANGES))

_HAS_CHECKPOINT = _column.checkpoint.is_not(None)
_LATEST_CHECKPOINT = Statement(
    sa.select(_column.seq, _column.checkpoint).where(_IS_EARLIER, _HAS_CHECKPOINT).order_by(_column.seq.desc()).limit(1)
)
_DROP_CHECKPOINTS = Statement(runs.update().where(_IN_CONVERSATION, _HAS_CHECKPOINT).values(checkpoint=sa.null()))
_SET_CHECKPOINT = Statement(runs.update().where(_column.run == param("of_run")))

RunJournal: TypeAlias = tuple[str, list[dict[str, Any]]]
"""A run's id and its entries."""


class StoredRun(NamedTuple):
    """A run with its journal, and with what is needed of the earlier runs of its conversation."""

    seq: int
    head: RunHead
    status: str | None
    entries: list[dict[str, Any]]
    earlier: list[RunJournal]
    """The runs before it in its conversation, oldest first. Of those that `checkpoint` covers, only the open ones."""
    checkpoint: Checkpoint | None = None
    changed_runs: frozenset[str] = frozenset()
    """The ids of those runs, this one included, with a write that ended after its call had returned."""
    resumed_by: ResumedBy | None = None
    """Who was to resume the run before this transaction took it."""
    is_new: bool = False

    @property
    def conversation_id(self) -> str | None:
        return self.head.conversation_id


class RunStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def read(self, tenant: str, user: str | None, run_id: str, *, earlier: bool = False) -> StoredRun | None:
        """A run as it stands, without taking its lease. `earlier` adds the runs before it in its conversation."""
        row = _FIND.first(self._connection, {"run": run_digest(tenant, user, run_id)})
        if row is None:
            return None
        stored = self._stored(row)
        return self._with_earlier(stored) if earlier else stored

    def _stored(self, row: Any) -> StoredRun:
        head = RunHead.from_json(row.body)
        changed = frozenset([head.run_id] if row.has_late_changes else [])
        own_entries = self._entries(row.seq)
        return StoredRun(row.seq, head, row.status, own_entries, [], changed_runs=changed, resumed_by=row.resumed_by)

    def cancel(self, tenant: str, user: str | None, run_id: str) -> bool:
        """Set the status of a run that has not ended, whoever holds it. Says whether it now counts as cancelled."""
        run = run_digest(tenant, user, run_id)
        lock(self._connection, [run])  # Each claim of the run has either been committed, or will see the status.
        row = _FIND.first(self._connection, {"run": run})
        if row is None:
            raise LookupError(f"There is no run {run_id!r} for this caller.")
        return row.status == "cancelled" or _CANCEL.count(self._connection, {"which": row.seq}) == 1

    def delay_cancellation(self, tenant: str, user: str | None, run_id: str) -> None:
        """Keep `cancel` waiting until this transaction ends. It must come before any other lock."""
        lock_shared(self._connection, [run_digest(tenant, user, run_id)])

    def is_cancelled(self, tenant: str, user: str | None, run_id: str) -> bool:
        row = _FIND.first(self._connection, {"run": run_digest(tenant, user, run_id)})
        return row is not None and row.status == "cancelled"

    def all_earlier(self, tenant: str, user: str | None, run_id: str) -> list[RunJournal]:
        """Every run before this one in its conversation, whether or not a checkpoint covers it."""
        row = _FIND.first(self._connection, {"run": run_digest(tenant, user, run_id)})
        if row is None:
            return []
        conversation = conversation_digest(tenant, user, json.loads(row.body)["conversation_id"])
        values = {"of_conversation": conversation, "which": row.seq, "after": 0}
        return _journals(_EARLIER_JOURNALS.rows(self._connection, values))

    def store_checkpoint(
        self, tenant: str, user: str | None, conversation_id: str | None, checkpoint: Checkpoint
    ) -> None:
        """Make this the conversation's only checkpoint. The transaction must have just checked the lease."""
        conversation = conversation_digest(tenant, user, conversation_id)
        _DROP_CHECKPOINTS.send(self._connection, {"of_conversation": conversation})
        run = run_digest(tenant, user, checkpoint.run_id)
        _SET_CHECKPOINT.send(self._connection, {"of_run": run, "checkpoint": compact_json(checkpoint._asdict())})

    def take(self, head: RunHead, *, holder: str, lease: float, create: bool) -> StoredRun | None:
        """Take the lease on a run and its conversation. None while another worker has either.

        A new run is stored with this head. If that names an agent, workers resume the run when its process dies.
        """
        tenant = head.tenant
        user = head.user
        run_id = head.run_id
        conversation_id = head.conversation_id
        run = run_digest(tenant, user, run_id)
        row = _FIND.first(self._connection, {"run": run})
        if row is None and not create:
            raise LookupError(f"There is no run {run_id!r} for this caller.")
        if row is not None:
            stored_conversation_id = json.loads(row.body)["conversation_id"]
            if conversation_id not in (None, stored_conversation_id):
                raise ValueError(f"Run {run_id!r} is not part of conversation {conversation_id!r}; use a new run id.")
            if row.holder is not None and row.is_leased:
                return None
            conversation_id = stored_conversation_id

        conversation = conversation_digest(tenant, user, conversation_id)
        if conversation is not None and not self._free_conversation(conversation):
            return None
        if row is not None:
            self._set_holder(row.seq, holder, lease)
            stored = self._stored(row)
            if conversation is not None and not stored.entries:
                # This run stopped before its prompt was stored, so a checkpoint made since knows nothing of it.
                _DROP_CHECKPOINTS.send(self._connection, {"of_conversation": conversation})
            return self._with_earlier(stored)

        new_row = {
            "run": run,
            "tenant": tenant_digest(tenant),
            "owner": owner_digest(tenant, user),
            "conversation": conversation,
            "holder": holder,
            "lease": lease,
            "body": head.to_json(),
            "agent": None if head.agent is None else agent_digest(head.agent),
        }
        statement = _CREATE if head.agent is None else _CREATE_FOR_WORKERS
        seq = statement.insert(self._connection, new_row)
        RUN_INDEX.add(self._connection, run, run_terms(tenant, user, head.run_id, head.conversation_id))
        return self._with_earlier(StoredRun(seq, head, None, [], [], is_new=True))

    def _free_conversation(self, conversation: str) -> bool:
        """Take the conversation from a worker whose lease has run out. False if a live worker holds it."""
        held = _HELD_IN_CONVERSATION.first(self._connection, {"conversation": conversation})
        if held is None:
            return True
        if held.is_leased:
            return False
        self._set_holder(held.seq, None, 0)
        return True

    def _set_holder(self, seq: int, holder: str | None, lease: float) -> None:
        """If another worker has taken or renewed the run since it was read, the transaction starts again."""
        _SET_HOLDER_IF_FREE.send(self._connection, {"which": seq, "holder": holder, "lease": lease}, fenced=True)

    def _entries(self, seq: int) -> list[dict[str, Any]]:
        rows = _ENTRIES.rows(self._connection, {"which": seq})
        return [entry for row in rows for entry in json.loads(row.body)]

    def _with_earlier(self, run: StoredRun) -> StoredRun:
        tenant = run.head.tenant
        user = run.head.user
        conversation = conversation_digest(tenant, user, run.conversation_id)
        if conversation is None:
            return run
        before_run = {"of_conversation": conversation, "which": run.seq}
        checkpoint, covers_up_to = self._checkpoint(before_run)
        rows = _EARLIER_JOURNALS.rows(self._connection, {**before_run, "after": covers_up_to})
        if checkpoint is not None and checkpoint.open_runs:
            open_runs = as_list(run_digest(tenant, user, run_id) for run_id in checkpoint.open_runs)
            rows = _JOURNALS_OF_RUNS.rows(self._connection, {"runs": open_runs}) + rows
        changed = {json.loads(row.run)["run_id"] for row in rows if row.has_late_changes}
        return run._replace(earlier=_journals(rows), checkpoint=checkpoint, changed_runs=run.changed_runs | changed)

    def _checkpoint(self, before_run: dict[str, Any]) -> tuple[Checkpoint | None, int]:
        """The conversation's checkpoint and the `seq` of the last run that it covers, or None and 0."""
        row = _LATEST_CHECKPOINT.first(self._connection, before_run)
        if row is None:
            return None, 0
        checkpoint = Checkpoint(**json.loads(row.checkpoint))
        for changed in _WITH_LATE_CHANGES.rows(self._connection, before_run):
            if changed.seq <= row.seq and json.loads(changed.body)["run_id"] not in checkpoint.open_runs:
                return None, 0  # The checkpoint treats a result as final that has changed since.
        return checkpoint, row.seq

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
        """Store entries and renew the lease or, with `last`, give it up.

        False if the lease has gone to another worker, or if the run has been cancelled and `status` does not say so.
        """
        values: dict[str, Any] = {"which": seq, "current_holder": holder, "lease": lease}
        if status is not None:
            values["status"] = status
        if last:
            values["holder"] = None
            values["due"] = None
        statement = _MARK_CHANGED if status == "cancelled" else _MARK_CHANGED_UNLESS_CANCELLED
        if statement.count(self._connection, values) != 1:
            return False
        if added:
            self.add_entries(seq, position, added)
        return True

    def add_entries(self, seq: int, position: int, added: Sequence[dict[str, Any]]) -> None:
        """Store them in one row. The transaction must have just taken or checked the lease."""
        _ADD_ENTRIES.send(self._connection, {"run": seq, "position": position, "body": compact_json(added)})

    def renew(self, seq: int, *, holder: str, lease: float) -> None:
        """Does nothing if the run has gone to another worker."""
        _SET_LEASE.send(self._connection, {"which": seq, "current_holder": holder, "lease": lease})

    def let_go(self, seq: int, *, holder: str) -> bool:
        """Give up the lease. False if the run has gone to another worker."""
        values = {"which": seq, "current_holder": holder, "lease": 0, "holder": None}
        return _SET_LEASE.count(self._connection, values) == 1


def _journals(rows: Sequence[Any]) -> list[RunJournal]:
    """Each row holds the body of a run, and some of its entries."""
    journals = []
    for run, rows_of_run in groupby(rows, key=lambda row: row.run):
        its_entries = [entry for row in rows_of_run for entry in json.loads(row.entries)]
        journals.append((json.loads(run)["run_id"], its_entries))
    return journals
