"""The application's side of a run that Temporal's workers drive: storing its prompt, and reading it from the ledger.

A `Run` is built by the agent's loop, so reading one means entering that loop and allowing it no step.
"""

from typing import Any

from callwarden._internals import RuntimeView
from callwarden.agent._engine import drive_journal
from callwarden.agent._entries import Entry
from callwarden.agent._loading import load
from callwarden.agent._run import Run
from callwarden.agent._steps import Steps
from callwarden.ledger.sql._run_store import StoredRun
from callwarden.runtime._journal import Journal


async def store_prompt(steps: Steps, start: Entry | None) -> bool:
    """Store the run's first entry, or check it against the one that is stored. True if the run has already ended."""
    # This reads without the run's lease, which a worker may hold for as long as the model takes.
    stored = await _read_stored(steps, with_earlier_runs=False)
    if stored and stored.entries and steps.conversation_id in (None, stored.conversation_id):
        state = await load(steps, [], stored.entries, start)
        return state.end is not None
    await read_run_under_lease(steps, start)
    return False


async def read_run_under_lease(steps: Steps, start: Entry | None = None) -> Run[Any]:
    """The run, once no worker holds it or its conversation. With `start`, the run is created if it is new."""
    runtime = RuntimeView(steps.setup.runtime)
    async with runtime.hold_run(steps.caller, steps.run_id, steps.conversation_id, create=start is not None) as journal:
        return await _build_run(steps, journal, start)


async def read_run_now(steps: Steps) -> Run[Any]:
    """The run as it stands. Its answer must not wait for a worker that holds the next run of its conversation."""
    stored = await _read_stored(steps, with_earlier_runs=True)
    if stored is None:
        raise LookupError(f"There is no run {steps.run_id!r} for this caller.")
    return await _build_run(steps, Journal(stored), None)


async def _read_stored(steps: Steps, *, with_earlier_runs: bool) -> StoredRun | None:
    tenant = steps.caller.tenant
    user = steps.caller.user
    runtime = RuntimeView(steps.setup.runtime)
    return await runtime.read_ledger(lambda tx: tx.runs.read(tenant, user, steps.run_id, earlier=with_earlier_runs))


async def _build_run(steps: Steps, journal: Journal, start: Entry | None) -> Run[Any]:
    return await drive_journal(steps, journal, start, observe=lambda run, conversation_id: None, only=())
