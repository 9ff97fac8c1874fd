"""`Notice`, and a worker's duty to deliver each one until its receiver takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from callwarden.agent._agent import Agent
from callwarden.agent._run import Run
from callwarden.agent._stored_runs import stored_run
from callwarden.ledger._notices import NoticeRecord
from callwarden.ledger._operation import Operation, present
from callwarden.runtime._events import logger
from callwarden.tools._effects import Retry
from callwarden.worker._application import call

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

# A notice is never given up, so only the waits matter here.
_BACKOFF = Retry(wait=1, max_wait=300)


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Says that something has happened which no call has told the application. It is delivered at least once."""

    id: str
    """The same on each delivery, so that a receiver can ignore a repeat."""
    type: str
    """`operation.` and the state that it entered, `run.finished` or `run.given_up`. More types may come."""
    tenant: str
    operation: Operation | None = None
    """As it stands at this delivery, so its state may be later than the one in `type`."""
    run: Run[Any] | None = None
    """For a notice about a run. Exactly one of `operation` and `run` is set."""
    created_at: datetime
    """When the change was stored, in UTC."""


class DeliveryFailed(Exception):
    """The receiver did not take a notice. The message holds nothing of the notice or the URL, so it can be logged."""


@dataclass(kw_only=True)
class DeliverNotices:
    agent: Agent[Any]
    """Reads the runs that notices are about."""
    receiver: Callable[[Notice], object]
    timeout: float
    head_start: float = 0.25  # A quick receiver gets its notices in order, and a slow one holds up no other notice.

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[str]:
        return tx.notices.due(due_by, most)

    async def handle(self, item: str, due_by: float) -> None:
        ledger = self.agent.runtime._books
        record = await ledger.write(lambda tx: tx.notices.take(item, due_by=due_by, lease=ledger.lease))
        if record is None:
            return
        is_delivered = False
        try:
            is_delivered = await self._deliver(record)
        finally:
            if is_delivered:
                await ledger.write(lambda tx: tx.notices.delete(record.id))
            else:
                wait = _BACKOFF._delay(record.attempts, self.agent.runtime._services.jitter())
                await ledger.write(lambda tx: tx.notices.give_back(record, retry_in=wait))

    async def _deliver(self, record: NoticeRecord) -> bool:
        """Call the receiver, and renew the notice's lease while it works."""
        ledger = self.agent.runtime._books
        notice = await self._read(record)
        if notice is None:  # What it was about has just been erased.
            return True
        delivery = asyncio.create_task(call(self.receiver, notice, self.timeout))
        try:
            await asyncio.wait([delivery], timeout=ledger.lease / 3)
            while not delivery.done():
                await ledger.write(lambda tx: tx.notices.renew(record, lease=ledger.lease))
                await asyncio.wait([delivery], timeout=ledger.lease / 3)
        finally:
            delivery.cancel()
        error = delivery.exception()
        if isinstance(error, DeliveryFailed):
            logger.warning("Notice %s was not delivered: %s", notice.id, error)
        elif error is not None:
            self.agent.runtime._services.reporter.crashed(f"The delivery of {notice.id}", error)
        return error is None

    async def _read(self, record: NoticeRecord) -> Notice | None:
        ledger = self.agent.runtime._books
        notice = partial(Notice, id=record.id, type=record.type, created_at=datetime.fromtimestamp(record.created, UTC))
        if record.operation is not None:
            operation = await ledger.read(lambda tx: tx.notices.operation_of(record))
            return None if operation is None else notice(tenant=operation.tenant, operation=present(operation))
        summary = await ledger.read(lambda tx: tx.run_listing.with_seq(record.run))
        if summary is None:
            return None
        return notice(tenant=summary.head.tenant, run=await stored_run(self.agent._setup, summary))
