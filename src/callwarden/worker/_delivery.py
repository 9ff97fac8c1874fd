"""A worker's duty to deliver each notice, again and again until its receiver takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from callwarden.ledger._notices import NoticeRecord
from callwarden.runtime._events import logger
from callwarden.runtime._runtime import Runtime
from callwarden.tools._effects import Retry
from callwarden.worker._application import call_application
from callwarden.worker._notices import Notice

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

# A notice is never given up, so only the waits matter here.
_BACKOFF = Retry(wait=1, max_wait=300)


class DeliveryFailed(Exception):
    """The receiver did not take a notice. The message holds nothing of the notice or the URL, so it can be logged."""


@dataclass(kw_only=True)
class DeliverNotices:
    """Hands each due notice to the receiver. It deletes the notice if that works, and otherwise sets its next try."""

    runtime: Runtime
    read: Callable[[NoticeRecord], Awaitable[Notice | None]]
    receiver: Callable[[Notice], object]
    timeout: float
    head_start: float = 0.05  # Notices start in their order, and a slow delivery holds up no other.

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[str]:
        return tx.notices.due(due_by, most)

    async def handle(self, item: str, due_by: float) -> None:
        ledger = self.runtime._required_ledger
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
                wait = _BACKOFF._delay(record.attempts, self.runtime._services.jitter())
                await ledger.write(lambda tx: tx.notices.give_back(record, retry_in=wait))

    async def _deliver(self, record: NoticeRecord) -> bool:
        """Call the receiver, and renew the notice's lease meanwhile. Says whether the notice can be deleted."""
        ledger = self.runtime._required_ledger
        notice = await self.read(record)
        if notice is None:  # What it was about has just been erased.
            return True
        delivery = asyncio.create_task(call_application(self.receiver, notice, self.timeout))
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
            self.runtime._services.reporter.crashed(f"The delivery of {notice.id}", error)
        return error is None
