"""A `Run` made from the ledger alone, for lists and notices. No lease is taken, and nothing is executed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from callwarden.agent._engine import describe_run
from callwarden.agent._entries import as_it_ended
from callwarden.agent._run import Run, RunStatus
from callwarden.agent._setup import Setup
from callwarden.agent._state import RunState
from callwarden.agent._steps import Steps
from callwarden.ledger._runs import STATUSES, RunHead, RunSummary
from callwarden.tools._context import Caller
from callwarden.wire._types import Item

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction


async def list_runs(
    setup: Setup,
    *,
    tenant: str,
    status: str | None,
    user: str | None,
    after: Run[Any] | None,
    limit: int | None,
    newest_first: bool,
) -> list[Run[Any]]:
    """The arguments are those of `Agent.runs`."""
    Caller(tenant=tenant, user=user)  # It checks the names.
    if status is not None and status not in STATUSES:
        raise ValueError(f"status is {status!r}; give one of {', '.join(STATUSES)}.")
    if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**31):
        raise ValueError(f"limit is {limit!r}; give a whole number from 1, or None for all.")
    if not isinstance(after, Run | None):
        raise TypeError(f"after is a {type(after).__name__}; give the last Run of the page before.")

    def read_page(tx: Transaction) -> list[RunSummary]:
        cursor = None
        if after is not None:
            last = tx.run_listing.find(tenant, after.caller.user, after.id)
            if last is None:
                raise LookupError(f"There is no run {after.id!r} for this tenant.")
            cursor = last.seq
        return tx.run_listing.page(
            tenant, status=status, user=user, agent=setup.name, after=cursor, limit=limit, newest_first=newest_first
        )

    return [await stored_run(setup, summary) for summary in await setup.runtime._required_ledger.read(read_page)]


async def stored_run(setup: Setup, summary: RunSummary, deps: Any = None) -> Run[Any]:
    """The run with its results as they were stored. `deps` are for the tools' `receipt` callbacks."""
    head = summary.head
    if head.agent not in (None, setup.name):
        setup = replace(setup, shape=None)  # Only its own agent knows the type of its output.
    stored = await setup.runtime._required_ledger.read(lambda tx: tx.runs.read(head.tenant, head.user, head.run_id))
    state = RunState(as_it_ended(stored.entries) if stored else (), run_id=head.run_id)
    steps = Steps(setup=setup, run_id=head.run_id, caller=head.caller, deps=deps, conversation_id=head.conversation_id)
    run = await describe_run(steps, state, cast(RunStatus, summary.status))
    if head.conversation_id is not None:
        run._defer_start_of_history(partial(_history_before, setup, head))
    return run


def _history_before(setup: Setup, head: RunHead) -> list[Item]:
    def read(tx: Transaction) -> list[Item]:
        earlier = tx.runs.all_earlier(head.tenant, head.user, head.run_id)
        return [item for _, entries in earlier for item in RunState(entries).history_with_paused_turn()]

    return setup.runtime._required_ledger.submit(read, write=False).result()
