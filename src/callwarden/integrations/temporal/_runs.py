"""The application's side of a run that workers play: storing its prompt, and reading it back. No step is taken."""

from typing import Any

from callwarden.agent._engine import drive_journal
from callwarden.agent._entries import Entry
from callwarden.agent._loading import load
from callwarden.agent._run import Run
from callwarden.agent._steps import Steps
from callwarden.ledger.sql._database import Transaction
from callwarden.ledger.sql._run_store import StoredRun
from callwarden.runtime._journal import Journal


async def admit(steps: Steps, start: Entry | None) -> bool:
    """Store the prompt, or check it against the stored one, and say whether the run has ended."""
    tenant, user = steps.caller.tenant, steps.caller.user
    # Without the lease, which a worker may hold for as long as a model takes.
    stored = await steps.setup.runtime._books.read(lambda tx: tx.runs.read(tenant, user, steps.run_id))
    if stored and stored.entries and steps.conversation_id in (None, stored.conversation_id):
        return (await load(steps, [], stored.entries, start)).end is not None
    await take(steps, start)
    return False


async def take(steps: Steps, start: Entry | None = None) -> Run[Any]:
    """The run, once no worker is at work on it or on its conversation."""
    opening = steps.setup.runtime._journal(steps.caller, steps.run_id, steps.conversation_id, start is not None)
    async with opening as journal:
        return await drive_journal(steps, journal, start, lambda *_: None, only=())


async def glance(steps: Steps) -> Run[Any]:
    """The run, at once: an answer must not wait while a worker plays the next run of its conversation."""
    tenant, user = steps.caller.tenant, steps.caller.user

    def read(tx: Transaction) -> StoredRun:
        if (stored := tx.runs.read(tenant, user, steps.run_id, earlier=True)) is None:
            raise LookupError(f"There is no run {steps.run_id!r} for this caller.")
        return stored

    return await drive_journal(
        steps, _Copy(await steps.setup.runtime._books.read(read)), None, lambda *_: None, only=()
    )


class _Copy(Journal):
    """A journal that holds no lease, and so stores nothing."""

    def __init__(self, stored: StoredRun) -> None:
        self.conversation_id, self.entries, self.earlier = stored.conversation_id, stored.entries, stored.earlier
        self.checkpoint = stored.checkpoint

    async def append(self, *entries: dict[str, Any], **options: Any) -> None:
        pass
