"""Cancelling a run.

`record_cancellation` is one transaction that needs no lease: it sets the run's status, and withdraws the operations
that have not started. From then on, a process that holds the run can store nothing more. Every claim reads that
status, so no call of that run starts an attempt or asks for approval, not even one whose turn is under way.

Whoever takes the run next finds that status, and ends its journal with `closing_entries`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from callwarden.agent._entries import Entry, make_entry, stored_results
from callwarden.agent._loading import results_from_ledger
from callwarden.agent._state import RunState, next_step
from callwarden.agent._steps import Steps
from callwarden.ledger import _record
from callwarden.ledger._states import UNSTARTED
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._context import Caller
from callwarden.tools._errors import refusal

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

_WITHDRAWN = _envelope.failure(refusal("CANCELLED", "Not done: it was cancelled before it started."))


def record_cancellation(tx: Transaction, caller: Caller, run_id: str) -> None:
    """A run that has ended in another way is left as it is. Raises `LookupError` if the caller has no such run."""
    tenant = caller.tenant
    user = caller.user
    if not tx.runs.cancel(tenant, user, run_id):
        return
    for operation in (*tx.operations.of_run(tenant, user, run_id), *tx.operations.joined_by_run(tenant, user, run_id)):
        if operation.state in UNSTARTED:
            tx.operations.change(operation.id, tenant, partial(_record.withdraw, output=_WITHDRAWN))


async def closing_entries(steps: Steps, state: RunState) -> list[Entry]:
    """The entries that end a cancelled run, with a result for each call of its open turn. Nothing is executed."""
    end = make_entry("end", status="cancelled", text="")
    if next_step(state, steps.setup.limits) != "execute":
        return [end]
    current = await results_from_ledger(steps, state)
    results = [_final(old, new) for old, new in zip(state.paused_results or current, current, strict=True)]
    # The text that came with the calls may not have been checked, or may say that they are still to come.
    text = await steps.receipts.statement(state, results) if state.last_reply.full_text else None
    return [make_entry("results", results=stored_results(results), text=text), end]


def _final(stored: Result, current: Result) -> Result:
    if stored is not current and stored.status != "awaiting_approval":
        return stored
    if current.status == "awaiting_approval" or current.code == "FORBIDDEN":
        return replace(current, status="failed", code="CANCELLED", output=_WITHDRAWN)
    return replace(current, _shows=())  # No model has read it.
