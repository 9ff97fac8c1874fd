"""When a worker should next look at each operation and run.

There is no queue. Each row that may need a worker holds the time at which it does, in a partial index. So finding what
is due costs a few look-ups, however large the ledger is.

    operations.until        Its request for approval runs out, or its worker's lease.
    operations.next_check   The service should be asked about it, if it is unknown or accepted.
    runs.due                It should be resumed, unless a live process holds it.

A run is due from the moment when an agent takes it, so one whose process dies needs nobody to say so. The agent clears
that time when it lets go of the run, and a decision about an operation that the run waits for sets it again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import agent_digest, run_digest, tool_digest
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._runs import ResumedBy, RunHead
from callwarden.ledger._states import State
from callwarden.ledger.sql._expressions import InList, Now, as_list, constant
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, decode
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import AWAITS_SERVICE, IS_UNFINISHED_RUN, IS_UNSTARTED, calls, operations, runs

_operation = operations.c
_run = runs.c
_BY: sa.BindParameter[float] = param("by", type_=sa.Double())
_MOST = param("most", type_=sa.Integer())
_IN_SECONDS = Now() + param("seconds", type_=sa.Double())

_HAS_LAPSED = sa.select(_operation.id).where(_operation.until <= _BY)
_EXPIRED = Statement(_HAS_LAPSED.where(IS_UNSTARTED).order_by(_operation.until).limit(_MOST))
# An index on the end of their leases would slow every write. Only the writes that are under way are running.
_LOST = Statement(_HAS_LAPSED.where(_operation.state == constant("running")))
_LOCK = sa.select(*OPERATION_COLUMNS, Now().label("now")).with_for_update(key_share=True)

_CHECK_IS_DUE = _operation.next_check <= _BY
_TO_CHECK = Statement(
    sa.select(_operation.id)
    .where(AWAITS_SERVICE, _operation.state == param("state"), _CHECK_IS_DUE)
    .where(InList(_operation.tool, param("tools", type_=sa.Text)))
    .order_by(_operation.tool, _operation.next_check)
    .limit(_MOST)
)
_SET_CHECK = operations.update().where(_operation.id == param("which")).values(next_check=_IN_SECONDS)
_TAKE_CHECK = Statement(_SET_CHECK.where(_CHECK_IS_DUE))
_POSTPONE_CHECK = Statement(_SET_CHECK)

_other_run = runs.alias().c
_NOW: sa.BindParameter[float] = param("now", type_=sa.Double())
_CONVERSATION_IS_HELD = sa.exists().where(
    _other_run.conversation == _run.conversation, _other_run.holder.is_not(None), _other_run.until > _NOW
)
_DUE_RUNS = Statement(
    sa.select(_run.body)
    .where(_run.agent == param("agent"), _run.due <= _BY, _run.due > param("since"))
    .where(sa.or_(_run.holder.is_(None), _run.until <= _NOW), ~_CONVERSATION_IS_HELD)
    .order_by(_run.due)
    .limit(_MOST)
)
_IS_FOR_A_WORKER = _run.resumed_by == constant("worker")
_THE_RUN = runs.update().where(_run.seq == param("which"))
_SET_DUE = Statement(_THE_RUN.where(_IS_FOR_A_WORKER).values(due=_IN_SECONDS))
_BEGIN_ATTEMPT = Statement(_THE_RUN.where(_run.due <= _BY).values(failures=_run.failures + 1, due=Now()))
_FAILURES = Statement(sa.select(_run.failures).where(_run.seq == param("which")))
_IF_A_WORKER_MAY_HAVE_IT = _THE_RUN.where(_run.resumed_by.is_not(None))
_NOTE_RESUME = Statement(_IF_A_WORKER_MAY_HAVE_IT.values(resumed_by=constant("worker"), due=Now(), failures=0))
_HAND_OVER = Statement(_IF_A_WORKER_MAY_HAVE_IT.values(due=sa.null()))

_OF_OPERATION = runs.update().where(
    _run.run.in_(
        sa.union(
            sa.select(_operation.run).where(_operation.id == param("operation_id")),
            sa.select(calls.c.run).join_from(calls, operations).where(_operation.id == param("operation_id")),
        )
    )
)
_AT: sa.BindParameter[float] = param("at", type_=sa.Double())
# An expiry that is stored long after it happened must not hide a recent decision about another operation of the run.
_LATER = sa.case((_run.due > _AT, sa.case((_run.due > Now(), Now()), else_=_run.due)), else_=_AT)
_WAKE = Statement(_OF_OPERATION.where(_IS_FOR_A_WORKER, IS_UNFINISHED_RUN).values(due=_LATER, failures=0))
_NOTE_LATE_CHANGE = Statement(_OF_OPERATION.values(has_late_changes=1))


class Locked(NamedTuple):
    operation: OperationRecord
    """As it is stored, even if its state has lapsed."""
    now: float


class Schedule:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    # Operations.

    def lapsed_operations(self, by: float, most: int) -> list[str]:
        """The ids of operations that read as expired or unknown, although their rows do not say so yet."""
        lost = _LOST.rows(self._connection, {"by": by})
        expired = _EXPIRED.rows(self._connection, {"by": by, "most": most})
        return [row.id for row in (*lost, *expired)]

    def lock_operation(self, id: str) -> Locked | None:
        """Any tenant's operation, for a worker. None if it has been deleted."""
        row = self._connection.execute(_LOCK.where(_operation.id == id)).first()
        return None if row is None else Locked(decode(row), row.now)

    def operations_to_check(self, state: State, tools: Sequence[str], by: float, most: int) -> list[str]:
        if not tools:
            return []
        values = {"state": state, "tools": as_list(map(tool_digest, tools)), "by": by, "most": most}
        return [row.id for row in _TO_CHECK.rows(self._connection, values)]

    def take_check(self, id: str, *, due_by: float, lease: float) -> bool:
        """Keep other workers from checking this operation for a while. False if one of them was first."""
        return _TAKE_CHECK.count(self._connection, {"which": id, "by": due_by, "seconds": lease}) == 1

    def check_again_in(self, id: str, seconds: float) -> None:
        _POSTPONE_CHECK.send(self._connection, {"which": id, "seconds": seconds})

    def was_stopped(self, operation: OperationRecord) -> bool:
        """Whether its run is stored, and has been cancelled, stopped by its user, or given up."""
        run = run_digest(operation.tenant, operation.user, operation.run_id)
        row = self._connection.execute(sa.select(_run.resumed_by, _run.status).where(_run.run == run)).first()
        return row is not None and (row.resumed_by == "nobody" or row.status == "cancelled")

    # What an operation's change means for the runs whose calls it answers.

    def wake_runs_of(self, operation: OperationRecord, decided_at: float) -> None:
        _WAKE.send(self._connection, {"operation_id": operation.id, "at": decided_at})

    def note_late_change(self, operation: OperationRecord) -> None:
        """Mark the runs whose stored results may no longer be true."""
        _NOTE_LATE_CHANGE.send(self._connection, {"operation_id": operation.id})

    # Runs. Each change is for a transaction that has taken or checked the run's lease.

    def due_runs(self, agent: str, *, since: float, by: float, now: float, most: int) -> list[RunHead]:
        """The agent's runs that became due between two times, and that can be taken now."""
        values = {"agent": agent_digest(agent), "since": since, "by": by, "now": now, "most": most}
        return [RunHead.from_json(row.body) for row in _DUE_RUNS.rows(self._connection, values)]

    def begin_attempt(self, seq: int, *, due_by: float) -> int | None:
        """Begin a worker's attempt at a run, and give its number. None if the run is no longer due.

        The attempt counts as a failure from the start, so that a run which kills its worker is given up too.
        """
        if _BEGIN_ATTEMPT.count(self._connection, {"which": seq, "by": due_by}) != 1:
            return None
        attempt: int = _FAILURES.first(self._connection, {"which": seq}).failures
        return attempt

    def note_resume(self, seq: int, head: RunHead) -> None:
        """The application has resumed the run. If its process dies, a worker is to go on as this caller."""
        assert head.agent is not None
        _NOTE_RESUME.send(self._connection, {"which": seq, "body": head.to_json(), "agent": agent_digest(head.agent)})

    def resume_in(self, seq: int, seconds: float | None, *, failures: int = 0) -> None:
        """With None, the run waits until one of its operations is decided."""
        _SET_DUE.send(self._connection, {"which": seq, "seconds": seconds, "failures": failures})

    def hand_over(self, seq: int, to: ResumedBy) -> None:
        """No worker resumes the run, unless the application resumes it first."""
        _HAND_OVER.send(self._connection, {"which": seq, "resumed_by": to})
