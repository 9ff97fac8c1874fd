"""What taking a run and letting it go mean for the workers, when it is the application that calls the agent.

Each method runs in the transaction that takes or gives up the run's lease. So whenever a process dies, the run's row
says whether a worker should go on with it. `ledger/sql/_schedule.py` explains how a worker finds that out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from callwarden.agent._entries import Entry
from callwarden.ledger._runs import FINISHED, RunHead
from callwarden.runtime._journal import RunDriver, RunExit
from callwarden.tools._context import Caller

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._run_store import StoredRun

# Seconds before a worker looks again at a run that has paused although nobody has anything left to decide.
_SHORTEST_WAIT = 0.5
_LONGEST_WAIT = 60.0


class ApplicationDriver(RunDriver):
    """Drives a run for one call of `run`, `stream` or `resume`."""

    def __init__(self, agent: str, caller: Caller, run_id: str, *, wait: bool, is_detached: bool) -> None:
        self.agent = agent
        self.waits_for_holder = wait
        self._caller = caller
        self._run_id = run_id
        self._is_detached = is_detached

    def on_take(self, tx: Transaction, run: StoredRun) -> None:
        if not run.is_new and run.status not in FINISHED:
            tx.schedule.note_resume(run.seq, RunHead.of(self._caller, self._run_id, run.conversation_id, self.agent))

    def on_let_go(self, tx: Transaction, run: StoredRun, run_exit: RunExit) -> None:
        if run_exit.status == "awaiting_approval":
            wait_for_decision(tx, run.seq, self._caller.tenant, run_exit.entries)
        elif run_exit.status not in FINISHED and run_exit.was_stopped and self._is_detached:
            # Its user has no way to cancel its task, so the process is shutting down.
            tx.schedule.resume_in(run.seq, 0)
        elif run_exit.status == "interrupted":
            tx.schedule.hand_over(run.seq, "nobody" if run_exit.was_stopped else "application")
        elif run_exit.status is None and run.resumed_by not in ("worker", None):
            # It took no step, as when it was given another prompt, so the run stays with whoever had it.
            tx.schedule.hand_over(run.seq, run.resumed_by or "nobody")
        elif run_exit.status is None and run.is_new and run_exit.was_stopped:
            tx.schedule.hand_over(run.seq, "nobody")


def wait_for_decision(tx: Transaction, seq: int, tenant: str, entries: Sequence[Entry]) -> None:
    """A run is pausing. The next decision will make it due, so only those that have been made already matter here.

    One may have come while the turn was being executed. Or an approved write cannot start yet, because it is held. The
    wait is as long as the time since the decision, so it doubles while that lasts.
    """
    results = next(entry["results"] for entry in reversed(entries) if entry["type"] == "results")
    waiting = {each.get("operation_id") for each in results if each["status"] == "awaiting_approval"}
    waits = []
    for operation_id in waiting - {None}:
        operation, now = tx.operations.get(operation_id, tenant=tenant)
        if operation.state != "awaiting_approval":
            waits.append(min(max(now - operation.settled_at, _SHORTEST_WAIT), _LONGEST_WAIT))
    tx.schedule.resume_in(seq, min(waits, default=None))
